"""What the monitor did on a quiet stream and on each incident, and whether that meets the targets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.detection.monitor import PAGES, Alert, Monitor
from benchmarks.detection.streams import Stream, Trouble

INCIDENT_BATCH_DAYS = 6
MOST_FALSE_WARNINGS = 1  # a site-year
LEAST_EARLY = 0.9


@dataclass(frozen=True)
class Quiet:
    """A stream without drift."""

    name: str
    alerts: dict[int, set[Alert]]  # by day
    highest: float  # MMC+ of the whole site

    @property
    def episodes(self) -> Counter[str]:
        """By kind. An alert that stays open on consecutive days counts once."""
        opened = (alert for day, now in self.alerts.items() for alert in now - self.alerts.get(day - 1, set()))
        return Counter(alert.kind for alert in opened)


@dataclass
class Trial:
    """One incident. Its first day is day 1, and None is never."""

    site: str
    kind: str
    abrupt: bool
    first: dict[str, int] = field(default_factory=dict)  # by kind of alert
    named: int | None = None

    def earliest(self, kinds: Iterable[str]) -> int | None:
        return min((self.first[kind] for kind in kinds if kind in self.first), default=None)

    @property
    def early(self) -> bool:
        """Whether a warning came in half the days that MMC+ took to page."""
        warning = self.earliest(self.first.keys() - set(PAGES))
        return warning is not None and 2 * warning <= self.first["drift"]


def watch(monitor: Monitor, stream: Stream) -> Quiet:
    scores, alerts = zip(*monitor.replay(stream, len(stream.watched)), strict=True)
    highest = max(score.mmc_plus for score in scores if score.mmc_plus is not None)
    return Quiet(stream.name, dict(zip(stream.watched, alerts, strict=True)), highest)


def follow(monitor: Monitor, stream: Stream, kind: str, quiet: Quiet) -> Trial:
    """Until it is named and has paged. An alert that the quiet stream also has on that day earns nothing."""
    trouble = stream.trouble
    trial = Trial(quiet.name, kind, abrupt=not trouble.incident.ramp_days)
    for number, (_, alerts) in enumerate(monitor.replay(stream, INCIDENT_BATCH_DAYS), 1):
        for alert in alerts - quiet.alerts.get(stream.watched[number - 1], set()):
            trial.first.setdefault(alert.kind, number)
            if trial.named is None and names(alert, trouble):
                trial.named = number
        if trial.named and "drift" in trial.first:
            break
    return trial


def names(alert: Alert, trouble: Trouble) -> bool:
    in_place = trouble.incident.point_of_care in (None, alert.point_of_care)
    return in_place and bool({alert.kind, alert.subject, *alert.mentions} & set(trouble.named_by))


def site_years(quiet: Sequence[Quiet]) -> float:
    return sum(len(stream.alerts) for stream in quiet) / 365


def false_alarms(quiet: Sequence[Quiet]) -> tuple[int, int]:
    """Pages and warnings."""
    episodes = sum((stream.episodes for stream in quiet), Counter())
    pages = sum(episodes[kind] for kind in PAGES)
    return pages, episodes.total() - pages


def paged(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.abrupt and "drift" in trial.first]
