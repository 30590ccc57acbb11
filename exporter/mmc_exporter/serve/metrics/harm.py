"""What an open MMCPerformanceDropped is about."""

from collections.abc import Iterator
from datetime import date

from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.domain.days import DAY, day_end
from mmc_exporter.serve.metrics.metric import Metric, Sample, scope_labels
from mmc_exporter.store.status import DayStatus

VALUE = Metric("mmc_performance_dropped_value", "The measure that has fallen, over the labelled cases since it fell.")
STANDARD = Metric("mmc_performance_dropped_standard", "What that measure was in the reference, or its target.")
FIRST = Metric("mmc_performance_dropped_first_timestamp_seconds", "The start of the first day of those cases.")
LAST = Metric("mmc_performance_dropped_last_timestamp_seconds", "The start of the last day of those cases.")


def samples(status: DayStatus) -> Iterator[Sample]:
    for key, alert in status.evaluation.open_alerts.items():
        if key.alert == PERFORMANCE_DROPPED.name:
            figures = alert.figures
            labels = {
                **scope_labels(status.model, key.scope),
                "finding": key.subject,
                "measure": str(figures["measure"]),
            }
            yield VALUE, labels, float(str(figures["recent"]))
            yield STANDARD, labels, float(str(figures["standard"]))
            for metric, figure in ((FIRST, "from"), (LAST, "through")):
                yield metric, labels, day_end(date.fromisoformat(str(figures[figure])) - DAY, status.zone).timestamp()
