"""Whether many of the source's rows are left out, because they have no usable id or time."""

from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKind, SignalState

MAX_DROPPED_SHARE = 0.01

ROWS_DROPPED = AlertKind(
    name="MMCSourceRowsDropped",
    severity="warning",
    label="Rows left out",
    text=f"Over {MAX_DROPPED_SHARE:.0%} of the source's rows have no usable id or time, and are left out.",
    advice="`mmc-exporter check` counts them.",
    json_name="dropped",
    about_absence=True,
)


class DroppedRows(Detector):
    """Such rows belong to no day, so they count on the latest day that was due when they were read."""

    name = "dropped_rows"
    alerts = (ROWS_DROPPED,)

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls()

    @classmethod
    def while_collecting(cls) -> Self:
        return cls()

    def step(self, day: Day, state: None) -> Step:
        share = day.conditions.dropped_share
        return Step(
            [ROWS_DROPPED.signal(WHOLE_SITE, SignalState.of(None if share is None else share > MAX_DROPPED_SHARE))]
        )
