"""The drift state: the one definition that the metrics, the pages and the audit trail share."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

CLOSES_UNDER = 0.8  # of the threshold, so that a score that hovers there does not flap


@dataclass(frozen=True)
class DriftState:
    since: date | None = None
    crossing: Literal["opened", "closed"] | None = None  # what happened on this very day

    @property
    def active(self) -> bool:
        return self.since is not None


def advance(before: DriftState, day: date, score: float | None, threshold: float, recalibrated: bool) -> DriftState:
    """The state on `day`. An unscored day leaves it as it was; a recalibration starts it afresh."""
    carried = before.active and not recalibrated
    if score is not None and score >= threshold and not carried:
        return DriftState(day, "opened")
    if carried and (score is None or score >= CLOSES_UNDER * threshold):
        return DriftState(before.since)
    return DriftState(None, "closed" if before.active else None)
