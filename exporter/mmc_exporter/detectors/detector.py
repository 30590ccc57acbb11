"""What a detector is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Self

from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.detectors.reference import Reference, Runner
from mmc_exporter.detectors.reference_advice import RECENT_DAYS
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal


@dataclass(frozen=True, kw_only=True)
class AwaitedReference:
    """The reference that a model is still collecting."""

    first: date
    last: date
    window_days: int
    today: date  # the last day that has ended, if the source stops before it. Otherwise the day itself

    def days_seen(self, day: date) -> int:
        """How many days up to this one a detector is shown: the whole reference so far, and the recent volume."""
        return max(RECENT_DAYS, (day - self.first).days + 1)


@dataclass(frozen=True, kw_only=True)
class DayPlan:
    """A day to evaluate."""

    date: date
    scopes: Sequence[Scope]  # the whole site first
    conditions: DayConditions
    earlier: Evaluation | None = None  # of this same day, if it has had one
    unchanged: frozenset[Scope] = frozenset()  # the scopes whose window and calibration are as they were then
    awaited: AwaitedReference | None = None  # until there is a calibration

    @property
    def ordinal(self) -> int:
        """The day as `Images.days` counts it."""
        return self.date.toordinal()

    def reusable(self, detector: "Detector", scope: Scope) -> Evaluation | None:
        """The earlier evaluation, if what this detector measured of this scope still holds. Labels may have changed."""
        earlier = self.earlier
        return earlier if earlier and scope in self.unchanged and detector.name not in earlier.failures else None


@dataclass(frozen=True, kw_only=True)
class Day(DayPlan):
    """All that a detector may know of one day."""

    windows: Mapping[Scope, Images]  # each scope's images of the `window_days` days that end with this one
    open_keys: frozenset[AlertKey]  # of the alerts that were open yesterday, under the same calibration

    def last(self, days: int, scope: Scope = WHOLE_SITE) -> Images:
        """A scope's images of the last `days` days of its window. `last(1)` has this day's alone."""
        return self.windows[scope].window(self.ordinal, days)

    def week(self, scope: Scope = WHOLE_SITE) -> Images:
        return self.last(WEEK_DAYS, scope)


@dataclass(frozen=True)
class Step:
    """What a detector makes of one day."""

    signals: Sequence[Signal]
    state: Any = None  # any JSON value. It is stored, and handed to the next day's step
    measurements: Mapping[Scope, Any] = field(default_factory=dict)  # for a detector with a table of its own


class Detector(ABC):
    """Watches for one kind of trouble. It reads only what it is given, so a day gives the same signals every time."""

    name: ClassVar[str]
    alerts: ClassVar[tuple[AlertKind, ...]]  # the kinds of all its signals
    # Embeddings and similarities are slow to load. Without this, they are there only if a scope's window has changed.
    always_needs_embeddings: ClassVar[bool] = False
    keeps_state_on_recalibration: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn what is usual. Each pass fits anew on the frozen reference, so this should be quick."""

    @abstractmethod
    def step(self, day: Day, state: Any) -> Step:
        """Judge one day. `state` is what yesterday's step left, or None on the first day of a calibration."""

    @classmethod
    def while_collecting(cls) -> "Detector | None":
        """The detector for a model that has no reference yet, if it can work without one."""
        return None

    def annotate(self, images: Images) -> Images:
        """The images with what this detector works out for each one, which the others can then read."""
        return images

    def prepare(self, images: Mapping[Scope, Images], plans: Sequence[DayPlan], run: Runner) -> Self:
        """The detector to step through these days, with any slow work done for all of them at once."""
        return self
