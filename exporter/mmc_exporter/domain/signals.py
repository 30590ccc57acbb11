"""What a detector says of one subject, in one scope, on one day."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, NamedTuple

from mmc_exporter.domain.scope import Scope

Severity = Literal["critical", "warning"]


class SignalState(StrEnum):
    RAISED = "raised"  # the fault is there
    CLEAR = "clear"  # there is evidence that it is not
    UNKNOWN = "unknown"  # there is too little evidence either way

    @classmethod
    def of(cls, fault: bool | None) -> "SignalState":
        return cls.UNKNOWN if fault is None else cls.RAISED if fault else cls.CLEAR

    @classmethod
    def worst(cls, states: Iterable["SignalState"]) -> "SignalState":
        """Raised if any is, and clear only if all are."""
        return min(states, key=(cls.RAISED, cls.UNKNOWN, cls.CLEAR).index, default=cls.UNKNOWN)


@dataclass(frozen=True, slots=True)
class Rate:
    """A share of some images. It keeps their number, so that a share of very few is never shown."""

    share: float
    images: int


Figures = Mapping[str, float | str | Rate]
ORDINARY_DIP = 0.9  # a week with this share of the images has not thinned out
LACKING = "lacking"  # the figure that says why a signal which would be clear is unknown
DAYS_WITHOUT = "days_without"  # the figure of an unknown signal whose data ended some days ago
KNOWN_THROUGH = "known_through"  # the figure of a clear signal whose data comes late: the last day that it is about
IDLE_SETTING = "idle_setting"  # the figure that says, in a sentence, which setting asks for what cannot be judged
ANY_IMAGE = "images"  # what is lacking, if it is no one column


class AlertKey(NamedTuple):
    """What a signal or an alert is about. At most one alert is open for each."""

    alert: str  # the name of its kind
    scope: Scope
    subject: str = ""  # the field, finding or fault, if the kind has several


@dataclass(frozen=True, slots=True)
class Signal:
    """A detector that gives no signal for a key has said "unknown"."""

    key: AlertKey
    state: SignalState
    figures: Figures = field(default_factory=dict)
    # The next two are not stored. They let the monitor tell a recovery from data that has only thinned out.
    columns: tuple[str, ...] = field(default=(), compare=False)
    level: float = field(default=0.25, compare=False)

    def resting_on(self, *columns: str, level: float = 0.25) -> "Signal":
        """The signal with the source's columns that it was judged on, and its measure as a share of the bar."""
        return replace(self, columns=columns, level=level)

    def for_lack_of(self, column: str) -> "Signal":
        """A clear signal made unknown, because too few images now have this column."""
        return replace(self, state=SignalState.UNKNOWN, figures={**self.figures, LACKING: column})

    def as_measured(self) -> "Signal":
        """The opposite of `for_lack_of`."""
        figures = {name: figure for name, figure in self.figures.items() if name != LACKING}
        return replace(self, state=SignalState.CLEAR, figures=figures) if LACKING in self.figures else self


def _subject_label(subject: str) -> Mapping[str, str]:
    return {"subject": subject} if subject else {}


@dataclass(frozen=True, kw_only=True)
class AlertKind:
    """One alert of Prometheus: how grave it is, and how the pages, the report and `explain` word it."""

    name: str  # as in its rule, such as MMCResultsStuck
    severity: Severity
    label: str  # a word or two, for a badge
    text: str  # a sentence, in which {subjects} stands for all the subjects that are open in one scope
    figures_text: str = ""  # a format string over the signal's figures, which is put in brackets
    advice: str = ""
    # If the whole site has only unknown signals of a kind with a question, the verdict is "not watched".
    question: str = ""  # it follows "It cannot be said whether"
    unknown_because: str = "there are too few images"
    json_name: str = ""  # its `kind` in `explain --json`, if that is not its name
    subject_title: Callable[[str], str] = str
    subject_labels: Callable[[str], Mapping[str, str]] = _subject_label  # the subject as labels of a metric
    # Given its own key and another open alert's, whether that one says it all. Then this one is not open.
    gives_way_to: Callable[[AlertKey, AlertKey], bool] | None = None
    name_in_point_of_care: str = ""  # if the same alert has another name there
    about_absence: bool = False  # it says that data is lacking, so it needs no full window to be clear
    restarts_on_recalibration: bool = False  # it begins a new episode, even if it is still raised

    def key(self, scope: Scope, subject: str = "") -> AlertKey:
        return AlertKey(self.name, scope, subject)

    def signal(
        self, scope: Scope, state: SignalState, subject: str = "", **figures: float | str | Rate | None
    ) -> Signal:
        """A signal of this kind. A figure that is None or not finite is left out.

        If a setting decides when it is raised, give that as the figure `threshold`. An alert that ends because the
        setting was edited is then not taken for a recovery.
        """
        kept = {
            name: value if isinstance(value, str | Rate) else float(value)
            for name, value in figures.items()
            if value is not None and (isinstance(value, str | Rate) or math.isfinite(value))
        }
        return Signal(self.key(scope, subject), state, kept)
