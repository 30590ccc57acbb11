"""How often `explain` puts a planted cause first, finds its point of care, and dates it.

    python -m benchmarks.explain [--seeds 1 2 3]

Each simulated site is calibrated once. Every incident is then planted in it alone, and one day is scored and explained.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from benchmarks.storeless import as_images, run_here
from mmc_exporter.demo.hospital import REFERENCE_DAYS, SimulatedSite, simulate
from mmc_exporter.demo.incidents import CAUSES, POINTS_OF_CARE, Incident
from mmc_exporter.detectors.mmc_plus.calibration import Method, calibrate
from mmc_exporter.detectors.mmc_plus.score import ScopeWindows, score_windows
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.fields import STANDARD_FIELDS, kinds_of
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.ranking import MOSTLY, likeness_of, rank_components
from mmc_exporter.explain.statistics.onset import from_images

FIRST_DAY = date(2024, 9, 30)
START = REFERENCE_DAYS + 30
METHOD = Method(kinds_of(STANDARD_FIELDS), draws=5)


@dataclass(frozen=True)
class Result:
    incident: Incident
    first: str | None  # None if nothing stood out
    first_by_z: str
    first_by_contribution: str
    place: str | None  # the point of care said to carry most of it, or "mix"
    days_off: int | None

    @property
    def right(self) -> bool:
        return self.first in CAUSES[self.incident.kind]


def simulated(site: SimulatedSite) -> Images:
    return as_images(pa.concat_tables(simulate(site)))


def incidents(random: np.random.Generator) -> Iterator[tuple[Incident, int]]:
    """Every kind that has a cause, three times, each with the number of days after which it is explained."""
    for kind in (kind for kind, causes in CAUSES.items() if causes):
        place, other = (str(name) for name in random.choice(POINTS_OF_CARE, 2, replace=False))
        if kind == "closure":
            yield from ((Incident(kind, START, point_of_care=name), days) for name, days in ((place, 30), (other, 20)))
            yield Incident(kind, START, point_of_care=place, strength=0.7), 30
            continue
        yield Incident(kind, START), 12
        yield Incident(kind, START, strength=0.5), 30
        yield Incident(kind, START, point_of_care=place), 30


def trial(seed: int, images_per_day: float = 30, method: Method = METHOD) -> Iterator[Result]:
    site = SimulatedSite(
        first_day=FIRST_DAY, days=REFERENCE_DAYS, images_per_day=images_per_day, dimensions=16, seed=seed, seasons=1
    )
    first = FIRST_DAY.toordinal()
    reference = simulated(site)
    scope = calibrate(reference, first, first + REFERENCE_DAYS - 1, [WHOLE_SITE], method, {}, run_here)[WHOLE_SITE]
    for incident, after in incidents(np.random.default_rng(seed)):
        day = first + START + after - 1
        images = simulated(replace(site, days=START + after, incidents=(incident,)))
        window = images.window(day, method.window_days)
        wanted = ScopeWindows(
            scope=WHOLE_SITE, calibration=scope, method=method, reference=reference, images=window, days=[day]
        )
        score = score_windows([wanted], run_here)[0][day]
        lead = rank_components(score.components, scope.components, (reference, window))[0]
        days_off = None
        if likeness := likeness_of(scope.component(lead.component), reference, window):
            rows = images.window(day, after + method.window_days)
            which, likenesses = likeness.of(rows)
            start = from_images(rows.days[which], likenesses, float(likeness.of(reference)[1].mean()))
            days_off = start and start.day - first - START
        mixed = lead.component == POINT_OF_CARE or (lead.mix or 0) >= MOSTLY
        yield Result(
            incident,
            lead.component if lead.moved else None,
            max(score.components, key=lambda entry: entry.score or 0).component,
            max(score.components, key=lambda entry: entry.contribution or 0).component,
            "mix" if mixed else lead.within[0][0] if lead.within else None,
            days_off,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    results = [result for seed in parser.parse_args().seeds for result in trial(seed)]
    by_kind = defaultdict(list)
    for result in results:
        by_kind[result.incident.kind].append(result)
    for kind, own in by_kind.items():
        print(f"{kind:20} {sum(r.right for r in own)}/{len(own)}  first: {', '.join(str(r.first) for r in own)}")

    def report(what: str, hits: list[bool]) -> None:
        print(f"{what}: {sum(hits)} of {len(hits)} ({np.mean(hits):.0%})")

    def by_volume(result: Result) -> bool:
        return result.incident.kind in ("point_of_care_mix", "closure")

    report("a planted component is first", [r.right for r in results])
    report("  by z alone, even if small", [r.first_by_z in CAUSES[r.incident.kind] for r in results])
    report("  by contribution", [r.first_by_contribution in CAUSES[r.incident.kind] for r in results])
    report("a wrong component is first", [r.first is not None and not r.right for r in results])
    placed = [r for r in results if r.first not in (None, "appearance") and r.incident.kind != "case_mix"]
    report("a changed mix is told from a change inside", [(r.place == "mix") == by_volume(r) for r in placed])
    local = [r for r in placed if r.incident.point_of_care and not by_volume(r)]
    report("the point of care is named first", [r.place == r.incident.point_of_care for r in local])
    dated = [r for r in results if r.first not in (None, "appearance")]
    report("dated within 3 days", [r.days_off is not None and abs(r.days_off) <= 3 for r in dated])


if __name__ == "__main__":
    main()
