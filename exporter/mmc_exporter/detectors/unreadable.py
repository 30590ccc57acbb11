"""Whether the image files can still be read."""

from dataclasses import dataclass
from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.rates import IMAGE_FAULT_MARGIN, RATES_TEXT, compare_rates
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.signals import AlertKind

UNREADABLE = AlertKind(
    name="MMCImagesUnreadable",
    severity="warning",
    label="Unreadable",
    text="Many image files cannot be read.",
    figures_text=RATES_TEXT,
    advice="Check that the image folder is mounted. `mmc-exporter export images` lists the unreadable images.",
    json_name="unreadable",
)


@dataclass(frozen=True)
class Unreadable(Detector):
    name = "unreadable"
    alerts = (UNREADABLE,)

    reference: Reference

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference)

    def step(self, day: Day, state: None) -> Step:
        signals = []
        for scope in day.scopes if self.reference.reads_files else ():
            usual = self.reference.images_of(scope).unreadable
            found, rates = compare_rates(day.week(scope).unreadable, usual, IMAGE_FAULT_MARGIN)
            signals.append(UNREADABLE.signal(scope, found, "", **rates))
        return Step(signals)
