"""All that the detectors made of one day."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal, SignalState
from mmc_exporter.domain.targets import Targets

DETECTOR_FAILED = AlertKind(
    name="MMCDetectorFailed",
    severity="warning",
    label="Check failed",
    text="A part of the monitor failed, so what it watches is unknown: {subjects}.",
    figures_text="{cause}",
    advice="Report the failure to the monitor's maintainers. The other checks go on.",
)


@dataclass(frozen=True, kw_only=True)
class DayConditions:
    """What a day is judged by, apart from its images and its reference. It is stored with the day."""

    threshold: float
    sketch_threshold: float | None = None  # only if the config sets one
    dropped_share: float | None = None  # of the rows read, those without a usable id or time
    targets: Targets = field(default_factory=dict)
    # For each finding, the ordinal of the last day on which labels of earlier days came in.
    labels_arrived: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One model on one day. The next day's evaluation needs nothing older than this."""

    day: date
    conditions: DayConditions
    calibration_ids: Mapping[Scope, int]  # of the day's scopes. It is empty while the reference is being collected
    signals: Mapping[AlertKey, Signal]
    alerts: tuple[Alert, ...]  # those that are open, and those that closed on this day
    states: Mapping[str, Any] = field(default_factory=dict)  # by detector
    # Each kind of alert whose signals for the whole site are all unknown, with the day on which that began.
    # If the data of only one subject has stopped, its key is "kind/subject".
    unknown_since: Mapping[str, date] = field(default_factory=dict)
    # By detector. These are stored in tables of their own, and not with the rest.
    measurements: Mapping[str, Mapping[Scope, Any]] = field(default_factory=dict, compare=False)

    @cached_property
    def open_alerts(self) -> Mapping[AlertKey, Alert]:
        return {alert.key: alert for alert in self.alerts if not alert.closed}

    @cached_property
    def failures(self) -> Mapping[str, str]:
        """The cause for each detector that failed on this day."""
        return {
            key.subject: str(signal.figures["cause"])
            for key, signal in self.signals.items()
            if key.alert == DETECTOR_FAILED.name and signal.state is SignalState.RAISED
        }

    def signal(self, kind: AlertKind, scope: Scope = WHOLE_SITE, subject: str = "") -> Signal:
        key = kind.key(scope, subject)
        return self.signals.get(key) or Signal(key, SignalState.UNKNOWN)

    def recalibrated_by(self, calibration_ids: Mapping[Scope, int]) -> set[Scope]:
        """The scopes that the next day, with these ids, judges by another calibration. Absent ones follow the site."""
        before, after = self.calibration_ids, calibration_ids
        if not before or not after:
            return set()
        scopes = {*before, *after, *(key.scope for key in self.open_alerts)}
        return {s for s in scopes if before.get(s, before[WHOLE_SITE]) != after.get(s, after[WHOLE_SITE])}
