"""A study's figures, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median

from benchmarks.detection import trials
from benchmarks.detection.study import QUIET_STEP, Study
from benchmarks.detection.trials import PAGES, Trial, paged, site_years
from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS, OUTLOOK_HIGH


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def _found(days: Sequence[int | None]) -> str:
    """How many were found, and on which day at the median."""
    hits = [day for day in days if day]
    return f"{len(hits)} of {len(days)}" + (f", day {median(hits):g}" if hits else "")


def _first(trial: Trial) -> int | None:
    return trial.earliest(trial.first)


def targets(study: Study) -> str:
    rows = (
        (text, measured, "yes" if met else "NO") for text, measured, met in trials.targets(study.quiet, study.trials)
    )
    return table(("Target", "Measured", "Met"), rows)


def methods(study: Study) -> str:
    rows = [*_ours(study), *_rivals(study)]
    return table(("Method", "Site-years", "False alarms a year", "Quiet time in alarm", "Incidents found"), rows)


def _ours(study: Study) -> Iterator[tuple[object, ...]]:
    years = site_years(study.quiet)
    days = [alerts for quiet in study.quiet for alerts in quiet.alerts.values()]
    every = {topic.alert for alerts in days for topic in alerts}.union(*(trial.first for trial in study.trials))
    episodes = sum((quiet.episodes for quiet in study.quiet), Counter())
    ours = {
        "MMC+": set(DRIFT_ALERTS),
        "Any page": set(PAGES),
        "Outlook": {OUTLOOK_HIGH.name},
        "Any page or warning": every,
    }
    for name, kinds in ours.items():
        alarmed = sum(any(topic.alert in kinds for topic in alerts) for alerts in days) / len(days)
        rate = sum(episodes[kind] for kind in kinds) / years
        yield name, f"{years:.1f}", f"{rate:.2f}", f"{alarmed:.1%}", _found([t.earliest(kinds) for t in study.trials])


def _rivals(study: Study) -> Iterator[tuple[object, ...]]:
    for name, record in study.records.items():
        weeks = sum(map(len, record.quiet))
        years = weeks * QUIET_STEP / 365
        rate = sum(now and not before for quiet in record.quiet for before, now in pairwise([False, *quiet])) / years
        alarmed = sum(map(sum, record.quiet)) / weeks
        yield name, f"{years:.1f}", f"{rate:.2f}", f"{alarmed:.1%}", _found([day for _, day in record.found])


def incidents(study: Study) -> str:
    rows = []
    for kind in dict.fromkeys(trial.kind for trial in study.trials):
        own = [trial for trial in study.trials if trial.kind == kind]
        columns = [(_first(t), t.named, t.first.get(OUTLOOK_HIGH.name), t.drift) for t in own]
        rows.append((kind, *map(_found, zip(*columns, strict=True))))
    return table(("Incident", "Any alert", "An alert that names it", "Outlook", "MMC+"), rows)


def rivals_by_incident(study: Study) -> str:
    kinds = dict.fromkeys(trial.kind for trial in study.trials)
    records = study.records.values()
    rows = ((kind, *(_found([day for k, day in r.found if k == kind]) for r in records)) for kind in kinds)
    return table(("Incident", *study.records), rows)


def details(study: Study) -> str:
    """Each quiet stream, and each incident that was not named or not warned of in time."""
    quiet = ((stream.name, f"{stream.highest:.1f}", dict(stream.episodes) or "") for stream in study.quiet)
    late = [trial for trial in paged(study.trials) if not trial.warned_early()]
    misses = ((t.site, t.kind, t.named or "never", t.first) for t in study.trials if not t.named or t in late)
    return "\n".join(
        [
            table(("Quiet stream", "Highest MMC+", "False alarms"), quiet),
            table(("Miss", "Incident", "Named on day", "First days"), misses),
        ]
    )
