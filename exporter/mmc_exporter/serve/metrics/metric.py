"""Declaring a metric, and rendering its samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric as Family

from mmc_exporter.domain.scope import Scope
from mmc_exporter.store.scores import Score

Labels = Mapping[str, str]


@dataclass(frozen=True)
class Metric:
    name: str
    help: str

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


# A value of None gives no series: never NaN, and never 0.
Sample = tuple[Metric, Labels, float | None]


def scope_labels(model: str, scope: Scope) -> Labels:
    if scope.is_whole_site:
        return {"model": model, "scope": "overall"}
    return {"model": model, "scope": "point_of_care", "point_of_care": scope.name}


def labels_of(score: Score) -> Labels:
    return scope_labels(score.model, score.scope)


@dataclass(frozen=True)
class _Collected:
    families: list[Family]

    def collect(self) -> list[Family]:
        return self.families


def render(samples: Iterable[Sample]) -> bytes:
    families: dict[str, Family] = {}
    for metric, labels, value in samples:
        if value is not None:
            if metric.name not in families:
                families[metric.name] = Family(metric.name.removesuffix("_total"), metric.help, metric.type)
            families[metric.name].add_sample(metric.name, dict(labels), float(value))
    return generate_latest(_Collected([families[name] for name in sorted(families)]))
