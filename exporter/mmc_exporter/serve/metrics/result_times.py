"""How long the monitored model takes to answer."""

from collections.abc import Iterator

from mmc_exporter.detectors.result_times import times_of
from mmc_exporter.serve.metrics.metric import Metric, Sample, scope_labels
from mmc_exporter.store.status import DayStatus

# By the name of the signal's figure. Prometheus reserves the label `quantile` for summaries.
TIMES = {
    "median": Metric("mmc_result_time_median_seconds", "The median time from an image to its result, of late."),
    "p90": Metric("mmc_result_time_p90_seconds", "The time within which nine in ten of the latest results came."),
    "usual_median": Metric("mmc_result_time_reference_median_seconds", "The usual median time to a result."),
    "usual_p90": Metric("mmc_result_time_reference_p90_seconds", "The usual time for nine results in ten."),
}


def samples(status: DayStatus) -> Iterator[Sample]:
    for scope, figures in times_of(status.evaluation).items():
        for name, metric in TIMES.items():
            if isinstance(seconds := figures.get(name), float):
                yield metric, scope_labels(status.model, scope), seconds
