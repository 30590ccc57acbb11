"""The transport distances of a window's draws (equations 3 and 4): Wasserstein-1 with Euclidean cost."""

import threading
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from mmc_exporter.transport.auction import MAX_SIZE, TOLERANCE, auction, opening_prices
from mmc_exporter.transport.costs import Costs, Points, locate
from mmc_exporter.transport.exact import exact_distance

__all__ = ["ExactTransport", "Transport", "exact_distance"]

Rows = NDArray[np.int64]
Distances = tuple[NDArray[np.float64], NDArray[np.float64]]

# The first ε, as a share of the spacing: the mean distance from a column to its nearest bidder.
_COLD_STEP = 0.25
_WARM_STEP = 0.04
_UNKNOWN = np.finfo(np.float32).min

# Solved problems, by the fingerprints of their two sets. D(U, V) recurs whenever a window has an earlier one's size,
# and the first days' scores are the calibration's own windows again.
_solved: LRUCache[tuple[int, int], float] = LRUCache(100_000)
_solved_lock = threading.Lock()


class ExactTransport:
    """Computes transport distances to one reference exactly, solving each from scratch with POT."""

    def __init__(self, reference: NDArray[np.float32]) -> None:
        self._reference = reference

    def distances(self, window: NDArray[np.float32], u: Rows, v: Rows, w: Rows) -> Distances:
        """D(U, W') and D(U, V) for each draw."""
        reference = self._reference
        across = [exact_distance(reference[a], window[b]) for a, b in zip(u, w, strict=True)]
        within = [exact_distance(reference[a], reference[b]) for a, b in zip(u, v, strict=True)]
        return np.array(across), np.array(within)


@dataclass(frozen=True)
class _Solution:
    """What each bidder paid in a solved problem, kept to warm-start a similar one."""

    fingerprints: NDArray[np.uint64]
    outlays: NDArray[np.float32]
    spacing: float


class Transport:
    """Computes transport distances to one reference, within 1e-5 of the exact ones.

    It keeps whatever makes the next window cheaper.

    One thread may use it at a time.
    """

    def __init__(self, reference: NDArray[np.float32]) -> None:
        self._costs = Costs(reference)
        self._line = _line_through(reference[:: len(reference) // 256 + 1])
        self._solutions: dict[tuple[bool, int], _Solution] = {}

    def distances(self, window: NDArray[np.float32], u: Rows, v: Rows, w: Rows) -> Distances:
        """D(U, W') and D(U, V) for each draw.

        `u` and `v` (draws, m) are rows of the reference, and `w` rows of `window` (n, d). Points are recognised by
        their content.
        """
        reference, points = self._costs.reference, self._costs.points(window)
        within = self._each_draw(reference, v, u)  # first, since the window's table can borrow from the reference's
        return self._each_draw(points, w, u), within

    def _each_draw(self, points: Points, rows: Rows, columns: Rows) -> NDArray[np.float64]:
        fingerprints = points.fingerprints[rows], self._costs.reference.fingerprints[columns]
        found = np.empty(len(rows))
        for draw, key in enumerate(zip(*(side.sum(axis=1).tolist() for side in fingerprints), strict=True)):
            with _solved_lock:
                known = _solved.get(key)
            found[draw] = self._distance(points, rows[draw], columns[draw], draw, len(rows)) if known is None else known
            with _solved_lock:
                _solved[key] = found.item(draw)
        return found

    def _distance(self, points: Points, rows: Rows, columns: Rows, draw: int, draws: int) -> float:
        reference, m = self._costs.reference, len(rows)
        if self._line is not None:
            lower, upper = _bounds_by_sorting(points.vectors[rows], reference.vectors[columns], self._line)
            if upper <= lower * (1 + TOLERANCE / 2):
                return upper
        rows, row_counts, columns, column_counts = _surplus(
            points.fingerprints[rows], rows, reference.fingerprints[columns], columns
        )
        size = int(row_counts.sum())
        if size == 0:
            return 0.0
        distance = np.nan
        # Many copies of few points make a small problem for POT, and a slow one for an auction.
        if len(rows) * len(columns) > max(32**2, size**2 / 16) and size <= MAX_SIZE:
            bidders, goods = np.sort(rows.repeat(row_counts)), np.sort(columns.repeat(column_counts))
            distance = self._auction(points, bidders, goods, draw, draws)
        if np.isnan(distance):
            distance = exact_distance(points.vectors[rows], reference.vectors[columns], row_counts, column_counts)
        return distance * size / m

    def _auction(self, points: Points, rows: Rows, columns: Rows, draw: int, draws: int) -> float:
        reference, unit = self._costs.reference, self._costs.unit
        codes = self._costs.codes(points, rows, columns, draws - draw)
        fingerprints, within = points.fingerprints[rows], points is reference
        prices, step, spacing = self._opening(codes, fingerprints, within, draw)
        reach = (points.radii[rows].max() + reference.radii[columns].max()) / unit or 1.0
        outlays = np.empty(len(rows), np.float32)
        distance = auction(codes, points.vectors, rows, reference.vectors, columns, unit, reach, prices, step, outlays)
        if not np.isnan(distance):
            outlays = outlays[np.searchsorted(rows, rows)]
            self._solutions[within, draw] = _Solution(fingerprints, outlays - outlays.min(), spacing)
        return distance * unit

    def _opening(self, codes: NDArray, fingerprints: NDArray, within: bool, draw: int) -> tuple[NDArray, float, float]:
        """The auction's opening prices, its first ε, and the spacing.

        It warm-starts from this draw of the last window, or else from the draw before, if most bidders took part in it.
        """
        prices = np.full(len(fingerprints), _UNKNOWN)
        for earlier in (draw, draw - 1):
            if solution := self._solutions.get((within, earlier)):
                places = locate(solution.fingerprints, fingerprints)
                if np.mean(places >= 0) > 0.8:
                    opening_prices(codes, np.where(places >= 0, solution.outlays[places], _UNKNOWN), prices)
                    step = _WARM_STEP if earlier == draw else _COLD_STEP / 2
                    return prices - prices.min(), step * solution.spacing, solution.spacing
        opening_prices(codes, np.zeros(len(fingerprints), np.float32), prices)
        spacing = -float(prices.mean())
        return prices - prices.min(), _COLD_STEP * spacing, spacing


def _line_through(sample: NDArray[np.float32]) -> NDArray[np.float64] | None:
    """The direction of the line that the points lie on, if they do: a single output, or p and 1 - p."""
    offsets = sample - sample.mean(axis=0, dtype=np.float64)
    lengths = np.linalg.norm(offsets, axis=1)
    direction = offsets[lengths.argmax()] / lengths.max() if lengths.any() else np.eye(1, sample.shape[1])[0]
    return direction if np.abs(offsets @ direction).sum() >= lengths.sum() * (1 - TOLERANCE) else None


def _bounds_by_sorting(a: NDArray, b: NDArray, direction: NDArray) -> tuple[float, float]:
    """Lower and upper bounds on the distance, from pairing the points in their order along a line.

    No plan is shorter along the line, and the best plan is no longer than this one.
    """
    a, b = a - b[0].astype(np.float64), b - b[0].astype(np.float64)
    moves = a[np.argsort(a @ direction)] - b[np.argsort(b @ direction)]
    return float(np.abs(moves @ direction).mean()), float(np.linalg.norm(moves, axis=1).mean())


def _surplus(a_fingerprints: NDArray, a: Rows, b_fingerprints: NDArray, b: Rows) -> tuple[Rows, Rows, Rows, Rows]:
    """The distinct points of which `a` has more than `b`, and how many more; then the same for `b`.

    The cost is a metric, so a point that both sets hold may as well stay where it is.
    """
    fingerprints = np.concatenate([a_fingerprints, b_fingerprints])
    order = np.argsort(fingerprints)
    fingerprints = fingerprints[order]
    starts = np.flatnonzero(np.concatenate([[True], fingerprints[1:] != fingerprints[:-1]]))
    surplus = np.add.reduceat(np.where(order < len(a), 1, -1), starts)
    in_a = np.minimum.reduceat(order, starts)[surplus > 0]
    in_b = np.maximum.reduceat(order, starts)[surplus < 0] - len(a)
    return a[in_a], surplus[surplus > 0], b[in_b], -surplus[surplus < 0]
