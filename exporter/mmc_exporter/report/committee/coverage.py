"""On which days of a period each question could be answered, as the stored signals have it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind


@dataclass(frozen=True)
class Stretch:
    """A run of days that were not watched."""

    first: date
    last: date | None  # None if it had not ended when the period did

    def __str__(self) -> str:
        if self.last is None:
            return f"since {self.first}"
        return f"on {self.first}" if self.first == self.last else f"from {self.first} to {self.last}"


@dataclass(frozen=True, kw_only=True)
class Coverage:
    days: Sequence[date]  # the period's scored days
    cut_short: bool  # later days belong to the period too, and were never checked
    judged: Mapping[tuple[str, Scope], set[date]]  # by kind of alert, the days with a raised or a clear signal

    def ever_watched(self, kind: AlertKind, scope: Scope = WHOLE_SITE) -> bool:
        return bool(self._judged_days(kind, scope))

    def unwatched(self, *kinds: AlertKind, scope: Scope = WHOLE_SITE) -> list[Stretch]:
        """The runs of days on which any of these kinds had only unknown signals, or none."""
        judged = set.intersection(*(self._judged_days(kind, scope) for kind in kinds))
        days = [*self.days, self.days[-1] + DAY] if self.cut_short else self.days
        runs = (list(run) for known, run in groupby(days, judged.__contains__) if not known)
        return [Stretch(run[0], None if run[-1] == days[-1] else run[-1]) for run in runs]

    def unknown_since(self, *kinds: AlertKind, scope: Scope = WHOLE_SITE) -> date | None:
        """The first day of an unwatched run that lasts to the period's end."""
        return next((run.first for run in self.unwatched(*kinds, scope=scope) if run.last is None), None)

    def _judged_days(self, kind: AlertKind, scope: Scope) -> set[date]:
        """On the days that release 0.1.0 scored, only the warning judged accuracy."""
        kinds = (kind, PERFORMANCE_LOW) if kind is PERFORMANCE_DROPPED else (kind,)
        return set().union(*(self.judged.get((own.name, scope), ()) for own in kinds))
