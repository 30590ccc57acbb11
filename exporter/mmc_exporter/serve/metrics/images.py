"""Image quality: the sketch gate, and files that cannot be read."""

from collections.abc import Iterator

from mmc_exporter.detectors.answers import Rate
from mmc_exporter.serve.metrics.metric import Labels, Metric, Sample, labels_of
from mmc_exporter.store.status import DayStatus

JUDGED = Metric("mmc_sketch_images_total", "Images that the sketch gate has judged, each at its first verdict.")
REJECTED = Metric("mmc_sketch_rejections_total", "Images that the sketch gate rejected at their first verdict.")
UNREADABLE = Metric("mmc_images_unreadable_total", "Images whose file could not be read at their first verdict.")
REJECTIONS = (
    Metric("mmc_sketch_rejection_ratio", "The share of the last week's images that the sketch gate rejected."),
    Metric("mmc_sketch_rejection_reference_ratio", "The share of the reference's images that the gate rejects."),
    Metric("mmc_sketch_rejections_high", "1 if rejections are far above their reference rate."),
)
UNREADABLES = (
    Metric("mmc_images_unreadable_ratio", "The share of the last week's images whose file could not be read."),
    Metric("mmc_images_unreadable_reference_ratio", "The share of the reference's files that could not be read."),
    Metric("mmc_images_unreadable_high", "1 if unreadable files are far above their reference rate."),
)
THRESHOLD = Metric("mmc_sketch_threshold", "The similarity under which the sketch gate rejects an image.")
KS = Metric(
    "mmc_sketch_ks_statistic", "Kolmogorov-Smirnov distance of accepted images' similarities from the reference's."
)
KS_P = Metric("mmc_sketch_ks_p_value", "The p-value of that Kolmogorov-Smirnov distance.")
COSINE = Metric("mmc_embedding_cosine_similarity", "Cosine of accepted images' mean embedding and the reference's.")


def samples(status: DayStatus) -> Iterator[Sample]:
    reads_files = status.calibration().settings.encoder is not None
    if site_gate := status.site.checks.gate:
        yield THRESHOLD, {"model": status.model}, site_gate.threshold
    for score in status.scores:
        labels, place = labels_of(score), score.point_of_care
        if reads_files:
            yield UNREADABLE, labels, status.tallies.get((place, "unreadable"), 0)
            yield from _rate(UNREADABLES, labels, score.checks.unreadable)
        if gate := score.checks.gate:
            rejected = status.tallies.get((place, "rejected"), 0)
            yield JUDGED, labels, rejected + status.tallies.get((place, "accepted"), 0)
            yield REJECTED, labels, rejected
            yield from _rate(REJECTIONS, labels, gate.rejections)
            yield KS, labels, gate.ks_statistic
            yield KS_P, labels, gate.ks_p_value
            yield COSINE, labels, gate.cosine


def _rate(metrics: tuple[Metric, Metric, Metric], labels: Labels, rate: Rate | None) -> Iterator[Sample]:
    if rate:
        for metric, value in zip(metrics, (rate.recent, rate.reference, rate.high), strict=True):
            yield metric, labels, value
