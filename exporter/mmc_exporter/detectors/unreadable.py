"""Whether the image files can still be read."""

from dataclasses import dataclass
from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.rates import IMAGE_FAULT_MARGIN, RATES_TEXT, compare_rates
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.columns import IMAGE_PATH
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import AlertKind, SignalState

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
            signal = UNREADABLE.signal(scope, found, "", **rates)
            if found is SignalState.CLEAR and signal.key in day.open_keys and self._no_file_was_read(day, scope):
                signal = signal.for_lack_of(IMAGE_PATH)
            signals.append(signal)
        return Step(signals)

    def _no_file_was_read(self, day: Day, scope: Scope) -> bool:
        """A row that has lost its path is not unreadable, but neither does it bring the embedding that it used to."""
        now, then = ((images.embedding_rows >= 0).mean() for images in (day.week(scope), self.reference.images))
        return bool(now < then / 2)
