"""What the monitor did on a quiet stream and on each incident, and whether that meets the targets."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.detection.replay import Replayer
from benchmarks.detection.streams import TROUBLES, Stream, Trouble
from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS, OUTLOOK_HIGH, UNCALIBRATED, WINDOW_UNSCORED, MMCPlus
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.detectors.volume import VOLUME_LOW
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKey

INCIDENT_DAYS_AT_ONCE = 6
MOST_FALSE_WARNINGS = 1  # a site-year
LEAST_NAMED = LEAST_EARLY = 0.9

PAGES = {name for name, kind in ALERT_KINDS.items() if kind.severity == "critical"}
# That a scope has too few images is true on a quiet stream, whose thin month has a fifth, and names no incident.
NOT_COUNTED = {UNCALIBRATED.name, WINDOW_UNSCORED.name, VOLUME_LOW.name}


@dataclass(frozen=True)
class Quiet:
    """A stream without drift."""

    name: str
    alerts: dict[int, set[AlertKey]]  # those that are open, by day
    episodes: Counter[str]  # by the alert's name
    highest: float  # MMC+ of the whole site


@dataclass(kw_only=True)
class Trial:
    """One incident. Its first day is day 1, and None is never."""

    site: str
    kind: str
    abrupt: bool
    first: dict[str, int] = field(default_factory=dict)  # by the alert's name
    named: int | None = None

    def earliest(self, alerts: Iterable[str]) -> int | None:
        return min((self.first[alert] for alert in alerts if alert in self.first), default=None)

    @property
    def drift(self) -> int | None:
        return self.earliest(DRIFT_ALERTS)

    def warned_early(self, by: Iterable[str] = ALERT_KINDS.keys() - PAGES) -> bool:
        """Whether a warning came in half the days that MMC+ took to page."""
        return 2 * (self.earliest(by) or math.inf) <= (self.drift or 0)


class Target(NamedTuple):
    text: str
    measured: str
    met: bool


def watch(replayer: Replayer, stream: Stream) -> Quiet:
    alerts, episodes, highest = {}, Counter[str](), -math.inf
    for evaluation in replayer.replay(stream, len(stream.watched)):
        alerts[evaluation.day.toordinal()] = counted = _counted(evaluation)
        episodes.update(key.alert for key in counted if evaluation.open_alerts[key].opened == evaluation.day)
        if (score := evaluation.measurements[MMCPlus.name][WHOLE_SITE].mmc_plus) is not None:
            highest = max(highest, score)
    return Quiet(stream.name, alerts, episodes, highest)


def follow(replayer: Replayer, stream: Stream, kind: str, quiet: Quiet) -> Trial:
    """Follow an incident until it is named and has paged. An alert that the quiet stream also has earns nothing."""
    trial = Trial(site=quiet.name, kind=kind, abrupt=not stream.trouble.incident.ramp_days)
    for number, evaluation in enumerate(replayer.replay(stream, INCIDENT_DAYS_AT_ONCE), 1):
        for key in _counted(evaluation) - quiet.alerts.get(evaluation.day.toordinal(), set()):
            trial.first.setdefault(key.alert, number)
            if trial.named is None and _names(key, evaluation, stream.trouble):
                trial.named = number
        if trial.named and trial.drift:
            break
    return trial


def _counted(evaluation: Evaluation) -> set[AlertKey]:
    return {key for key in evaluation.open_alerts if key.alert not in NOT_COUNTED}


def _names(key: AlertKey, evaluation: Evaluation, trouble: Trouble) -> bool:
    """An alert names itself and its subject. A drift page also names the three components that add most."""
    named = {key.alert, key.subject}
    if key.alert in DRIFT_ALERTS:
        components = evaluation.measurements[MMCPlus.name][key.scope].components
        named |= {entry.component for entry in sorted(components, key=lambda entry: -(entry.contribution or 0))[:3]}
    return trouble.incident.point_of_care in (None, key.scope.name) and bool(named & set(trouble.named_by))


def site_years(quiet: Sequence[Quiet]) -> float:
    return sum(len(stream.alerts) for stream in quiet) / 365


def false_alarms(quiet: Sequence[Quiet]) -> tuple[int, int]:
    """The numbers of pages and of warnings."""
    episodes = sum((stream.episodes for stream in quiet), Counter())
    pages = sum(episodes[alert] for alert in PAGES)
    return pages, episodes.total() - pages


def paged(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.abrupt and trial.drift]


def targets(quiet: Sequence[Quiet], trials: Sequence[Trial]) -> list[Target]:
    years, (pages, warnings) = site_years(quiet), false_alarms(quiet)
    named, shifts = [trial for trial in trials if trial.named], paged(trials)
    kinds = len({trial.kind for trial in named})
    early = sum(trial.warned_early() for trial in shifts)
    by_outlook = sum(trial.warned_early([OUTLOOK_HIGH.name]) for trial in shifts)
    return [
        Target("No false page", f"{pages} in {years:.1f} site-years", pages == 0),
        Target(
            "At most one false warning a site-year", f"{warnings / years:.2f}", warnings <= MOST_FALSE_WARNINGS * years
        ),
        Target("Every kind of incident is named", f"{kinds} of {len(TROUBLES)} kinds", kinds == len(TROUBLES)),
        Target("90% of incidents are named", f"{len(named)} of {len(trials)}", len(named) >= LEAST_NAMED * len(trials)),
        Target(
            "90% of paging shifts warn in half the days",
            f"{early} of {len(shifts)}; by the outlook alone, {by_outlook}",
            bool(shifts) and early >= LEAST_EARLY * len(shifts),
        ),
    ]
