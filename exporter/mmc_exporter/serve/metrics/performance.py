"""The monitored model's performance."""

from collections.abc import Iterator

from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.domain.days import DAY, day_end
from mmc_exporter.serve.metrics.alerts import flag_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, labels_of
from mmc_exporter.store.status import DayStatus

VALUE = Metric("mmc_performance", "A measure of the model's performance in the finding's newest well-labelled window.")
LOWER = Metric("mmc_performance_band_lower", "The measure's reference mean, less three standard deviations.")
UPPER = Metric("mmc_performance_band_upper", "The measure's reference mean, plus three standard deviations.")
LOW = Metric("mmc_performance_low", "1 if an AUROC is under its band by more than its few labels can explain.")
DROPPED = Metric("mmc_performance_dropped", "1 while the finding is surely and materially worse against its labels.")
TARGET = Metric("mmc_performance_target", "The target that the config sets for a measure.")
START = Metric("mmc_performance_start_timestamp_seconds", "The start of the first labelled day of the measures.")
END = Metric("mmc_performance_end_timestamp_seconds", "The end of the last labelled day of the measures.")
IMAGES = Metric("mmc_performance_images", "The labelled images that the finding's measures rest on.")
LABELLED = Metric("mmc_labelled_images", "The images in the latest window that have an output and a label.")


def samples(status: DayStatus) -> Iterator[Sample]:
    yield from flag_samples(DROPPED, status.model, status.evaluation, PERFORMANCE_DROPPED)
    for finding, targets in status.evaluation.conditions.targets.items():
        for name, target in targets.items():
            yield TARGET, {"model": status.model, "finding": finding, "measure": name}, target
    newest = status.newest_performance
    for scope, score in status.scores.items():
        shown = newest.get(scope, ())
        for measure in shown:
            labels = {**labels_of(score), "finding": measure.finding, "measure": measure.measure}
            yield VALUE, labels, measure.value
            yield LOWER, labels, measure.band_lower
            yield UPPER, labels, measure.band_upper
            if measure.measure == "auroc" and measure.band_lower is not None:
                yield LOW, labels, measure.low
        spans = {m.finding: (m.labelled_from, m.labelled_through, m.labelled) for m in shown if m.labelled_through}
        for finding, (first, last, count) in spans.items():
            labels = {**labels_of(score), "finding": finding}
            yield START, labels, day_end(first - DAY, status.zone).timestamp() if first else None
            yield END, labels, day_end(last, status.zone).timestamp()
            yield IMAGES, labels, count
        for finding, count in {m.finding: m.labelled for m in status.performance.get(scope, ())}.items():
            yield LABELLED, {**labels_of(score), "finding": finding}, count
