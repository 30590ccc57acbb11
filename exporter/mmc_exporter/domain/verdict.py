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


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The worst that is known of a model, with its place and its date."""

    level: VerdictLevel
    reason: str
    scope: Scope = WHOLE_SITE
    since: date | None = None
