"""How often the monitored model says yes."""

from collections.abc import Iterator

from mmc_exporter.detectors.positive_rate import POSITIVE_RATE_CHANGED
from mmc_exporter.serve.metrics.alerts import rate_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, scope_labels
from mmc_exporter.store.status import DayStatus

RATIO = Metric("mmc_positive_ratio", "The share of yeses in the last week's answers, or more days' if yes is rare.")
USUAL_RATIO = Metric("mmc_positive_reference_ratio", "The share of yeses in the reference's answers.")


def samples(status: DayStatus) -> Iterator[Sample]:
    for (alert, scope, finding), signal in status.evaluation.signals.items():
        if alert == POSITIVE_RATE_CHANGED.name:
            labels = {**scope_labels(status.model, scope), "finding": finding}
            yield from rate_samples(RATIO, USUAL_RATIO, labels, signal)
