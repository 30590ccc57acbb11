"""The monitored model's performance."""

from collections.abc import Iterator

from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.serve.metrics.alerts import flag_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, labels_of
from mmc_exporter.store.status import DayStatus

VALUE = Metric("mmc_performance", "A measure of the model's performance in the latest window.")
LOWER = Metric("mmc_performance_band_lower", "The measure's reference mean, less three standard deviations.")
UPPER = Metric("mmc_performance_band_upper", "The measure's reference mean, plus three standard deviations.")
LOW = Metric("mmc_performance_low", "1 if an AUROC is under its band by more than its few labels can explain.")
LABELLED = Metric("mmc_labelled_images", "The images in the latest window that have an output and a label.")


def samples(status: DayStatus) -> Iterator[Sample]:
    yield from flag_samples(LOW, status.model, status.evaluation, PERFORMANCE_LOW, measure="auroc")
    for score in status.scores.values():
        labelled = {}
        for measure in status.performance.get(score.scope, ()):
            labelled[measure.finding] = measure.labelled
            labels = {**labels_of(score), "finding": measure.finding, "measure": measure.measure}
            yield VALUE, labels, measure.value
            yield LOWER, labels, measure.band_lower
            yield UPPER, labels, measure.band_upper
        for finding, count in labelled.items():
            yield LABELLED, {**labels_of(score), "finding": finding}, count
