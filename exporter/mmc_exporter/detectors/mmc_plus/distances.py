"""The distance ψ and its bounds for one component over some windows (equations 4 and 5): the unit of parallel work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus import draws
from mmc_exporter.detectors.mmc_plus.components import Column, Component
from mmc_exporter.detectors.mmc_plus.gaps import with_like_gaps
from mmc_exporter.domain.yes_or_no import by_meaning, is_yes_or_no

MIN_SAMPLE = 50
WINDOWS_PER_TASK = 16  # long enough for warm starts to pay, short enough to share out among cores


@dataclass(frozen=True)
class DayWindow:
    """The window of the `length` days that end with `last`."""

    last: int
    length: int


@dataclass(frozen=True)
class RandomWindow:
    """A window of `size` images drawn at random."""

    number: int
    size: int


@dataclass(frozen=True, kw_only=True)
class Distance:
    """One window's distance ψ from the reference, with its bounds: the mean, least and greatest of the draws."""

    images: int
    mean: float
    lower: float
    upper: float
    effect_size: float | None


@dataclass(frozen=True, kw_only=True)
class DistanceTask:
    """One component of one scope, to be compared with its reference in each of some windows."""

    component: Component
    reference: Column
    images: Column
    windows: Sequence[DayWindow | RandomWindow]
    salt: str  # the seed, the scope and the component
    draws: int
    cap: int  # the largest sample to draw
    exact: bool = False  # solve every transport on POT

    @property
    def cost(self) -> float:
        """A rough measure of the work, to order the tasks and to tell the time left."""
        days = np.ptp(self.images.days) + 1 if len(self.images.days) else 1
        sizes = [
            w.size if isinstance(w, RandomWindow) else len(self.images.days) * w.length / days for w in self.windows
        ]
        size = np.minimum(sizes, self.cap)
        if self.component.compared_as != "vector":
            return float((size + 500).sum())
        return float((size * (size + 2000)).sum() * (1 + self.reference.values.shape[1] / 1000) / 10)

    def split(self) -> list["DistanceTask"]:
        """The same work in pieces of like size. Only transport is slow enough to be worth dividing."""
        if self.component.compared_as != "vector":
            return [self]
        step = math.ceil(len(self.windows) / math.ceil(len(self.windows) / WINDOWS_PER_TASK))
        return [replace(self, windows=self.windows[at : at + step]) for at in range(0, len(self.windows), step)]


# Measures each task, wherever it likes, and gives the results in the tasks' order.
Runner = Callable[[Sequence[DistanceTask]], list[list[Distance | None]]]


def measure_distances(task: DistanceTask) -> list[Distance | None]:
    """One distance for each window, or None where the sample would be under 50."""
    reference, images = task.reference, task.images
    order = draws.permutations(reference.keys, draws.salts(f"{task.salt}/reference", task.draws))
    window_salts = draws.salts(f"{task.salt}/window", task.draws)
    compare = _VectorComparison(task) if task.component.compared_as == "vector" else _UnivariateComparison(task)
    # Each image's place in the reference, or the spare place at its end.
    places = np.searchsorted(reference.keys, images.keys)
    places[np.append(reference.keys, np.uint64(0))[places] != images.keys] = len(reference.keys)

    results: list[Distance | None] = []
    for window in task.windows:
        rows = _window_rows(task, window)
        excluded = np.zeros(len(reference.keys) + 1, bool)
        excluded[places[rows]] = True
        excluded = excluded[:-1]
        size = min(len(rows), (len(excluded) - int(excluded.sum())) // 2, task.cap)
        if size < MIN_SAMPLE:
            results.append(None)
            continue
        u, v = draws.disjoint_pairs(order, excluded, size)
        to_window, within = compare.distances(rows, u, v, draws.subsets(images.keys[rows], window_salts, size))
        excess = np.maximum(0, to_window - within)
        mean = float(excess.mean())
        wanted = task.component.group == "metadata" and isinstance(window, DayWindow)
        effect = compare.effect_size(rows, mean) if wanted else None
        results.append(
            Distance(
                images=len(rows), mean=mean, lower=float(excess.min()), upper=float(excess.max()), effect_size=effect
            )
        )
    return results


def _window_rows(task: DistanceTask, window: DayWindow | RandomWindow) -> NDArray[np.int64]:
    if isinstance(window, RandomWindow):
        return draws.subsets(task.images.keys, draws.salts(f"{task.salt}/shuffle {window.number}", 1), window.size)[0]
    return np.flatnonzero((task.images.days > window.last - window.length) & (task.images.days <= window.last))


class _UnivariateComparison:
    """Compares a category or number through the ranks of its distinct values."""

    def __init__(self, task: DistanceTask) -> None:
        both = np.concatenate([task.reference.values, task.images.values])
        if task.component.kind == "category" and is_yes_or_no(task.component.name, task.reference.values):
            both = by_meaning(both)
        levels, ranks = np.unique(both, return_inverse=True)
        self.reference, self.images = np.split(ranks, [len(task.reference.values)])
        self.ordered = task.component.compared_as == "number"
        self.gaps = np.diff(levels, append=levels[-1]) if self.ordered else np.zeros(len(levels))
        self.counts = np.bincount(self.reference, minlength=len(levels))
        self.deviation = task.component.deviation

    def distances(self, rows: NDArray, u: NDArray, v: NDArray, w: NDArray) -> tuple[NDArray, NDArray]:
        # Numba is slow to load, and `serve` never needs it.
        from mmc_exporter.detectors.mmc_plus import univariate

        return univariate.distances(self.reference, self.images[rows], self.gaps, self.ordered, u, v, w)

    def effect_size(self, rows: NDArray, distance: float) -> float:
        from mmc_exporter.detectors.mmc_plus import univariate

        if self.deviation:
            return distance / (math.sqrt(8) * self.deviation)
        return univariate.pooled_hellinger(self.counts, np.bincount(self.images[rows], minlength=len(self.counts)))


class _VectorComparison:
    """Compares a vector by optimal transport (equation 3)."""

    def __init__(self, task: DistanceTask) -> None:
        from mmc_exporter.transport.solver import ExactTransport, Transport

        self.task, self.solver = task, ExactTransport if task.exact else Transport
        self.may_have_gaps = task.component.group == "predictions"
        complete = not (self.may_have_gaps and np.isnan(task.reference.values).any())
        self.transport = self.solver(task.reference.values) if complete else None

    def distances(self, rows: NDArray, u: NDArray, v: NDArray, w: NDArray) -> tuple[NDArray, NDArray]:
        reference, images = self.task.reference, self.task.images
        window = images.values[rows]
        if self.transport and not (self.may_have_gaps and np.isnan(window).any()):
            return self.transport.distances(window, u, v, w)
        known, window = with_like_gaps((reference.keys, reference.values), (images.keys[rows], window), self.task.salt)
        return self.solver(known).distances(window, u, v, w)

    def effect_size(self, rows: NDArray, distance: float) -> None:
        return None
