"""One answer to "is this model all right?"."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from mmc_exporter.domain.scope import WHOLE_SITE, Scope


class VerdictLevel(StrEnum):
    """The worst comes first."""

    NEEDS_ACTION = "needs action"  # a critical alert is open
    NOT_WATCHED = "not watched"  # something that matters cannot be judged
    WORTH_A_LOOK = "worth a look"  # a warning is open
    FINE = "fine"


@dataclass(frozen=True)
class Gap:
    """Something that is not watched."""

    text: str  # a sentence, without the date
    since: date | None = None  # None if it never was watched

    def __str__(self) -> str:
        return f"{self.text} That has been so since {self.since}." if self.since else self.text


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The worst that is known of a model, with its place and its date."""

    level: VerdictLevel
    reason: str
    action: str = ""  # what to do, unless it is fine
    alert: str | None = None  # the name of the alert behind it
    scope: Scope = WHOLE_SITE
    since: date | None = None
    gaps: tuple[Gap, ...] = ()  # all that is not watched, whether or not it decides the level
