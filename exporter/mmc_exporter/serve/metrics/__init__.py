"""The Prometheus metrics. Each file declares one group of them, and says what their values are."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain

from mmc_exporter.serve.metrics import (
    alerts,
    answers,
    components,
    drift,
    harm,
    health,
    images,
    performance,
    positive_rate,
    result_times,
)
from mmc_exporter.serve.metrics.metric import Sample, render
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store.status import DayStatus, ModelStatus


def day_samples(status: DayStatus) -> Iterator[Sample]:
    """Every series that describes one day: the same in a scrape and in a backfill."""
    for group in (drift, components, answers, images, performance, harm, positive_rate, result_times):
        yield from group.samples(status)


def results_text(models: Iterable[ModelStatus]) -> bytes:
    """The many series that change only with a pass."""
    return render(chain.from_iterable(map(_model_samples, models)))


def health_text(snapshot: Snapshot, now: datetime) -> bytes:
    """The few series that can change between two passes."""
    return render(chain(health.samples(snapshot, now), alerts.verdict_samples(snapshot, now)))


def _model_samples(model: ModelStatus) -> Iterator[Sample]:
    yield from day_samples(model.latest) if model.latest else drift.collecting_samples(model)
    if model.evaluation:
        yield from alerts.open_samples(model.name, model.evaluation)
