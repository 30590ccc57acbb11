"""The figures of docs/evidence/without-labels.md: python -m benchmarks.unlabelled [--sites N] [--nih FILE]

Simulated hospitals go through the real detectors of the positive rate and of slow results, without a store.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.csv
from scipy.signal import lfilter
from scipy.special import expit, logit

from benchmarks.storeless import as_images, run_here
from mmc_exporter.detectors.detector import DayPlan, Detector
from mmc_exporter.detectors.evaluation import DayConditions
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.detectors.positive_rate import PositiveRate
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.result_times import ResultTimes
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE

FIRST_SEED = 3000  # the detectors' constants were chosen on lower ones
REFERENCE_DAYS, ONSET, WATCHED_DAYS = 60, 71, 60  # days count from 1, which is a Monday
ROOMS = np.array(["Emergency", "Intensive Care", "Outpatient", "Ward"])
_SHARE, _WEEKEND = np.array([0.35, 0.15, 0.3, 0.2]), np.array([0.9, 1, 0.02, 0.3])
_SICKNESS, _MINUTES = np.array([0, 0.9, -0.9, 0.2]), np.array([3, 3, 12, 5])
FOURTEEN_RATES = tuple(np.geomspace(0.3, 0.005, 14))


@dataclass(frozen=True, kw_only=True)
class Hospital:
    """Four rooms whose days vary as real ones do: in their mix, their patients and their queues."""

    per_day: int  # images on a working day
    rates: Sequence[float] = (0.3,)  # of each finding's yes
    # What changes on the day ONSET, for this share of the images of this room or of all.
    rate_factor: float = 1  # of the first finding
    time_factor: float = 1
    room: str | None = None
    share: float = 1


def simulate(hospital: Hospital, days: int, seed: int) -> Images:
    random, day = np.random.default_rng(seed), np.arange(1, days + 1)
    weekend = np.isin(day % 7, (6, 0))
    idle = lfilter(np.ones(5), 1, random.random((days, len(ROOMS))) < 0.006, axis=0) > 0
    expected = hospital.per_day * _SHARE * np.where(weekend[:, None], _WEEKEND, 1) * np.where(idle, 0.03, 1)
    patients = random.poisson(expected * random.gamma(8, 1 / 8, expected.shape) / 1.16)
    at, room = np.divmod(np.repeat(np.arange(patients.size), patients.ravel()), len(ROOMS))

    def wander(columns: int, daily: float, slow: float) -> np.ndarray:
        """A deviation for each day: its own, and one that lasts about a week."""
        lasting = lfilter([np.sqrt(1 - 0.85**2)], [1, -0.85], random.standard_normal((days, columns)), axis=0)
        return daily * random.standard_normal((days, columns)) + slow * lasting

    findings = len(hospital.rates)
    season = 0.1 * np.sin(2 * np.pi * (day / 365 + random.random()))[:, None]
    sickness = wander(1, 0.25, 0.09) + wander(findings, 0.15, 0.05) + season
    chance = expit(logit(np.array(hospital.rates)) + sickness[at] + _SICKNESS[room, None])
    hit = (day[at] >= ONSET) & (random.random(len(at)) < hospital.share)
    hit &= np.isin(ROOMS[room], hospital.room or ROOMS)
    chance[hit, 0] *= hospital.rate_factor
    yes = random.random(chance.shape) < chance

    # Weekends have a nightly batch for outpatients and wards, and one day in 20 has a jam that holds up a part of it.
    seconds = 60 * _MINUTES[room] * np.exp(wander(1, 0.2, 0.1)[at, 0] + 0.6 * random.standard_normal(len(at)))
    jammed = random.random(len(at)) < np.where(random.random(days) < 0.05, random.uniform(0, 0.4, days), 0.02)[at]
    seconds += jammed * random.exponential(3600, len(at))
    seconds += (weekend[at] & (room >= 2)) * random.uniform(2, 14, len(at)) * 3600
    seconds[hit] *= hospital.time_factor

    image = np.repeat(np.arange(len(at)), random.geometric(0.86, len(at)))  # 14% repeat a patient
    return Images.from_columns(
        keys=np.arange(len(image), dtype=np.uint64),
        days=day[at][image],
        fields={"point_of_care": ROOMS[room][image].tolist()},
        predictions={f"finding_{index:02}": yes[image, index].tolist() for index in range(findings)},
        labels={},
        result_seconds=seconds[image].tolist(),
    )


def alerts_of(
    detector: type[Detector], images: Images, reference_days: int = REFERENCE_DAYS, **operating_points: float
) -> list[Alert]:
    """Each alert that opens after the reference, which is the images' first days."""
    first, last = int(images.days[0]), int(images.days[0]) + reference_days - 1
    reference = Reference(
        first=date.fromordinal(first),
        last=date.fromordinal(last),
        method=Method({}),
        images=images.window(last, reference_days),
        scopes={},
        operating_points=operating_points,
    )
    scopes, conditions = [WHOLE_SITE, *images.points_of_care()], DayConditions(threshold=10)
    days = map(date.fromordinal, range(last + 1, int(images.days[-1]) + 1))
    plans = [DayPlan(date=day, scopes=scopes, conditions=conditions) for day in days]
    evaluations = Monitor(reference, [detector]).evaluate(images, plans, None, run_here).days
    return [alert for day in evaluations for alert in day.alerts if alert.opened == day.day]


def false_warnings(detector: type[Detector], hospital: Hospital, seeds: range) -> int:
    """The alerts of one quiet year for each seed, each year with a reference of its own."""
    return sum(len(alerts_of(detector, simulate(hospital, REFERENCE_DAYS + 365, seed))) for seed in seeds)


def incident(detector: type[Detector], hospital: Hospital, seeds: range) -> str:
    """The cells of a table's row: how soon a change warns, how often in the right place, and with how many alerts."""
    days, placed, counts = [], 0, []
    for seed in seeds:
        alerts = alerts_of(detector, simulate(hospital, ONSET + WATCHED_DAYS - 1, seed))
        alerts = [a for a in alerts if a.key.subject in ("", "finding_00") and a.opened.toordinal() >= ONSET]
        days.append(alerts[0].opened.toordinal() - ONSET + 1 if alerts else np.inf)
        placed += bool(alerts) and alerts[0].key.scope.point_of_care == hospital.room
        counts += [len(alerts)] if alerts else []
    median, most = (f"{day:.0f}".replace("inf", "later") for day in np.quantile(days, [0.5, 0.9], method="higher"))
    return f"{len(counts)} | {median} | {most} | {placed} | {sum(counts) / max(1, len(counts)):.2f}"


def variance_multiples(hospital: Hospital) -> list[float]:
    """How many times more the first finding's rate varies than independent images', over a day, a week and a month."""
    images = simulate(hospital, 3000, FIRST_SEED)
    yes = images.predictions["finding_00"]
    return [(np.bincount(images.days // n, yes - yes.mean()) ** 2).sum() / (len(yes) * yes.var()) for n in (1, 7, 30)]


def nih_alerts(path: Path, specificity: float, through: date = date.max) -> list[Alert]:
    """The NIH stream's alerts, with each finding's operating point at this specificity in its reference."""
    images = as_images(pyarrow.csv.read_csv(path).sort_by("acquired_at"))
    reference = images.window(int(images.days[0]) + 91, 92)
    points = {
        finding: float(np.quantile(answers[reference.labels[finding] == 0], specificity))
        for finding, answers in reference.predictions.items()
    }
    return alerts_of(PositiveRate, images.take(images.days <= through.toordinal()), 92, **points)


def _tables(seeds: range) -> Iterator[str]:
    yield "| Images a day | Variance multiples | Rate, 1 finding | Rate, 14 findings | Slow results |"
    for per_day in (15, 60, 500):
        one, many = Hospital(per_day=per_day), Hospital(per_day=per_day, rates=FOURTEEN_RATES)
        counts = [
            false_warnings(*case, seeds) for case in ((PositiveRate, one), (PositiveRate, many), (ResultTimes, one))
        ]
        multiples = ", ".join(f"{multiple:.1f}" for multiple in variance_multiples(one))
        yield f"| {per_day} | {multiples} | {' | '.join(f'{count / len(seeds):.2f}' for count in counts)} |"
    yield "\n| Change | Images a day | Warned | Median day | Nine in ten by day | In the right place | Alerts |"
    base = Hospital(per_day=0)
    changes: dict[str, tuple[type[Detector], Hospital]] = {
        "Yes falls from 30% to 10%": (PositiveRate, replace(base, rate_factor=1 / 3)),
        "The same, among 14 findings": (PositiveRate, replace(base, rates=FOURTEEN_RATES, rate_factor=1 / 3)),
        "The same, in Emergency only": (PositiveRate, replace(base, rate_factor=1 / 3, room="Emergency")),
        "Yes falls from 30% to 15%": (PositiveRate, replace(base, rate_factor=1 / 2)),
        "Yes rises from 10% to 20%": (PositiveRate, replace(base, rates=(0.1,), rate_factor=2)),
        "Yes rises from 2% to 10%": (PositiveRate, replace(base, rates=(0.02,), rate_factor=5)),
        "Yes falls from 2% to none": (PositiveRate, replace(base, rates=(0.02,), rate_factor=0)),
        "Results take 40 times as long": (ResultTimes, replace(base, time_factor=40)),
        "The same, in Intensive Care only": (ResultTimes, replace(base, time_factor=40, room="Intensive Care")),
        "The same, for a third of the images": (ResultTimes, replace(base, time_factor=40, share=1 / 3)),
        "Results take 5 times as long": (ResultTimes, replace(base, time_factor=5)),
    }
    for name, (detector, hospital) in changes.items():
        for per_day in (15, 60, 500):
            yield f"| {name} | {per_day} | {incident(detector, replace(hospital, per_day=per_day), seeds)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=15, help="for each cell")
    parser.add_argument("--nih", type=Path, help="nih-stream.csv.gz")
    arguments = parser.parse_args()
    for specificity in (0.8, 0.9, 0.95) if arguments.nih else ():
        alerts = nih_alerts(arguments.nih, specificity)
        print(
            f"NIH at a specificity of {specificity}:",
            *(f"{a.opened} {a.key.subject} {a.key.scope.name};" for a in alerts),
        )
    for line in _tables(range(FIRST_SEED, FIRST_SEED + arguments.sites)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
