"""Whether each point of care still sends images."""

from dataclasses import dataclass
from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Signal, SignalState

SILENT = AlertKind(
    name="MMCPointOfCareSilent",
    severity="warning",
    label="Silent",
    text="No image has come in for a week.",
    advice="Ask whether work has stopped, or images go elsewhere.",
    json_name="silent",
)


@dataclass(frozen=True)
class Volume(Detector):
    name = "volume"
    alerts = (SILENT,)

    points_of_care: set[Scope]  # the calibrated ones, since a smaller one often has an empty week

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference.calibrated_scopes() - {WHOLE_SITE})

    def step(self, day: Day, state: None) -> Step:
        return Step([silence(scope, len(day.week(scope))) for scope in day.scopes if scope in self.points_of_care])


def silence(scope: Scope, images_in_week: int) -> Signal:
    return SILENT.signal(scope, SignalState.of(images_in_week == 0))
