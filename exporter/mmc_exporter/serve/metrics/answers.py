"""Whether the monitored model still answers, and which version does."""

from collections.abc import Iterator

from mmc_exporter.detectors import versions
from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.serve.metrics.alerts import flag_anywhere, rate_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample
from mmc_exporter.store.status import DayStatus

MISSING_RATIO = Metric("mmc_results_missing_ratio", "The share of the last week's images that have no result.")
USUAL_RATIO = Metric("mmc_results_missing_reference_ratio", "The share of the reference's images that had no result.")
MISSING = Metric("mmc_results_missing", "1 if far more images lack a result than in the reference, anywhere.")
STUCK = Metric("mmc_results_stuck", "1 if one answer comes more often than chance allows, anywhere.")
VERSION = Metric("mmc_model_version_info", "The model_version of the latest day.")
VERSION_CHANGED = Metric("mmc_model_version_changed", "1 if a version answers that the reference did not end with.")
NEW_FINDING = Metric("mmc_unused_finding_info", "Each finding that the model answers but the reference lacked.")


def samples(status: DayStatus) -> Iterator[Sample]:
    model, evaluation = {"model": status.model}, status.evaluation
    yield from rate_samples(MISSING_RATIO, USUAL_RATIO, model, evaluation.signal(RESULTS_MISSING))
    yield MISSING, model, flag_anywhere(evaluation, RESULTS_MISSING)
    yield STUCK, model, flag_anywhere(evaluation, RESULTS_STUCK)
    if status.site.model_version:
        yield VERSION, {**model, "model_version": status.site.model_version}, 1
    yield VERSION_CHANGED, model, flag_anywhere(evaluation, versions.VERSION_CHANGED)
    for topic in evaluation.open_alerts:
        if topic.alert == versions.FINDING_UNWATCHED.name:
            yield NEW_FINDING, {**model, "finding": topic.subject}, 1
