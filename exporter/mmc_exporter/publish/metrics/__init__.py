"""The Prometheus metrics. Each file declares one group of them, and says what their values are."""

from collections.abc import Iterator

from mmc_exporter.analysis.status import DayStatus
from mmc_exporter.publish.metrics import answers, components, drift, health, images, performance
from mmc_exporter.publish.metrics.metric import Sample, render
from mmc_exporter.publish.snapshot import Snapshot


def day_samples(status: DayStatus) -> Iterator[Sample]:
    """Every series that describes one day: the same in a scrape and in a backfill."""
    for group in (drift, components, answers, images, performance):
        yield from group.samples(status)


def exposition(snapshot: Snapshot) -> bytes:
    samples = list(health.samples(snapshot))
    for model in snapshot.models:
        samples += day_samples(model.latest) if model.latest else drift.collecting_samples(model)
    return render(samples)
