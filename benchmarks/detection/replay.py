"""A stream put through the product's own monitor, at its default settings."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from benchmarks.detection.streams import Stream
from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.monitor import Monitor, scopes_of
from mmc_exporter.detectors.reference import Runner, bands_of, calibrate_reference
from mmc_exporter.domain.fields import STANDARD_FIELDS, kinds_of
from mmc_exporter.domain.scope import WHOLE_SITE

METHOD = Method(kinds_of(STANDARD_FIELDS))
THRESHOLD = ModelConfig.model_fields["threshold"].default


class Replayer:
    """A monitor that is calibrated on one stream's reference, and replays any stream of the same site."""

    def __init__(self, stream: Stream, run: Runner) -> None:
        first, last = (date.fromordinal(stream.reference_days[end]) for end in (0, -1))
        reference = calibrate_reference(stream.reference, first, last, WHOLE_SITE, METHOD, run)
        self._monitor = Monitor(replace(reference, bands=bands_of(reference, reference.images)))
        self._calibrated, self._run = reference.calibrated_scopes(), run

    def replay(self, stream: Stream, days_at_once: int) -> Iterator[Evaluation]:
        """The evaluation of each watched day."""
        yesterday, scopes = None, set()
        for start in range(0, len(stream.watched), days_at_once):
            days, plans = stream.watched[start : start + days_at_once], []
            images = stream.images.window(days[-1], len(days) + METHOD.window_days)
            for day in days:
                scopes = scopes_of(images.window(day, METHOD.window_days), self._calibrated, scopes)
                conditions = DayConditions(threshold=THRESHOLD)
                plans.append(DayPlan(date=date.fromordinal(day), scopes=sorted(scopes), conditions=conditions))
            evaluations = self._monitor.evaluate(images, plans, yesterday, self._run).days
            yesterday = evaluations[-1]
            if failed := next((evaluation for evaluation in evaluations if evaluation.failures), None):
                raise RuntimeError(f"{stream.name}, {failed.day}: {failed.failures}")
            yield from evaluations
