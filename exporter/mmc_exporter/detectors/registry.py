"""Every detector, and every kind of alert that they raise."""

from collections.abc import Mapping
from pkgutil import resolve_name

from mmc_exporter.detectors.detector import Detector
from mmc_exporter.detectors.evaluation import DETECTOR_FAILED
from mmc_exporter.domain.signals import AlertKind

# One line registers a detector. Alerts of the same severity are shown in this order.
_REGISTERED = (
    "answers:Answers",
    "stuck:Stuck",
    "performance.harm:Harm",
    "mmc_plus.detector:MMCPlus",
    "collecting:Collecting",
    "volume:Volume",
    "versions:Versions",
    "unreadable:Unreadable",
    "gate.detector:SketchGate",
    "performance.detector:Performance",
    "positive_rate:PositiveRate",
    "result_times:ResultTimes",
    "dropped_rows:DroppedRows",
    "error_codes:ErrorCodes",
)

DETECTORS: tuple[type[Detector], ...] = tuple(resolve_name(f"mmc_exporter.detectors.{name}") for name in _REGISTERED)


class _AlertKinds(dict[str, AlertKind]):
    def __missing__(self, name: str) -> AlertKind:
        """A store can hold the alerts of a detector that has since been removed."""
        text = "The check that raised this alert no longer exists, so only a recalibration closes it."
        return AlertKind(name=name, severity="warning", label=name, text=text)


ALERT_KINDS: Mapping[str, AlertKind] = _AlertKinds(
    (kind.name, kind) for kind in (*(kind for detector in DETECTORS for kind in detector.alerts), DETECTOR_FAILED)
)
