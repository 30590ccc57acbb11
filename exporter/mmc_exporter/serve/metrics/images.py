"""Image quality: the sketch gate, and files that cannot be read."""

from collections.abc import Iterator

from mmc_exporter.detectors import unreadable
from mmc_exporter.detectors.gate.detector import REJECTIONS_HIGH
from mmc_exporter.domain.signals import Signal
from mmc_exporter.serve.metrics.alerts import flag_samples, rate_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, labels_of
from mmc_exporter.store.status import DayStatus

JUDGED = Metric("mmc_sketch_images_total", "Images that the sketch gate has judged, each at its first verdict.")
REJECTED = Metric("mmc_sketch_rejections_total", "Images that the sketch gate rejected at their first verdict.")
UNREADABLE = Metric("mmc_images_unreadable_total", "Images whose file could not be read at their first verdict.")
REJECTED_RATIO = Metric(
    "mmc_sketch_rejection_ratio", "The share of the last week's images that the sketch gate rejected."
)
USUALLY_REJECTED = Metric(
    "mmc_sketch_rejection_reference_ratio", "The share of the reference's images that the gate rejects."
)
REJECTED_HIGH = Metric("mmc_sketch_rejections_high", "1 if rejections are far above their reference rate.")
UNREADABLE_RATIO = Metric(
    "mmc_images_unreadable_ratio", "The share of the last week's images whose file could not be read."
)
USUALLY_UNREADABLE = Metric(
    "mmc_images_unreadable_reference_ratio", "The share of the reference's files that could not be read."
)
UNREADABLE_HIGH = Metric("mmc_images_unreadable_high", "1 if unreadable files are far above their reference rate.")
THRESHOLD = Metric("mmc_sketch_threshold", "The similarity under which the sketch gate rejects an image.")
KS = Metric(
    "mmc_sketch_ks_statistic", "Kolmogorov-Smirnov distance of accepted images' similarities from the reference's."
)
KS_P = Metric("mmc_sketch_ks_p_value", "The p-value of that Kolmogorov-Smirnov distance.")
COSINE = Metric("mmc_embedding_cosine_similarity", "Cosine of accepted images' mean embedding and the reference's.")


def samples(status: DayStatus) -> Iterator[Sample]:
    evaluation, tallies = status.evaluation, status.tallies
    yield THRESHOLD, {"model": status.model}, _number(evaluation.signal(REJECTIONS_HIGH), "threshold")
    yield from flag_samples(REJECTED_HIGH, status.model, evaluation, REJECTIONS_HIGH)
    yield from flag_samples(UNREADABLE_HIGH, status.model, evaluation, unreadable.UNREADABLE)
    for scope, score in status.scores.items():
        labels = labels_of(score)
        if signal := evaluation.signals.get(unreadable.UNREADABLE.key(scope)):
            yield UNREADABLE, labels, tallies[scope, "unreadable"]
            yield from rate_samples(UNREADABLE_RATIO, USUALLY_UNREADABLE, labels, signal)
        if signal := evaluation.signals.get(REJECTIONS_HIGH.key(scope)):
            yield JUDGED, labels, tallies[scope, "rejected"] + tallies[scope, "accepted"]
            yield REJECTED, labels, tallies[scope, "rejected"]
            yield from rate_samples(REJECTED_RATIO, USUALLY_REJECTED, labels, signal)
            yield KS, labels, _number(signal, "ks_statistic")
            yield KS_P, labels, _number(signal, "ks_p_value")
            yield COSINE, labels, _number(signal, "cosine")


def _number(signal: Signal, name: str) -> float | None:
    figure = signal.figures.get(name)
    return figure if isinstance(figure, float) else None
