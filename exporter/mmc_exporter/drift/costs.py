"""Lower bounds on the distances from a draw's points to reference points, as the codes that the auction reads."""

import threading
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mmc_exporter.drift.exact import pairwise
from mmc_exporter.drift.shortlist import LANES, encode

_FEW_DIMENSIONS = 16  # up to here, working a distance out is as cheap as looking it up
_BLOCK = 512
_REFERENCE_TABLE_CELLS = 256_000_000
_WINDOW_TABLE_CELLS = 100_000_000

# The largest thing here depends on the reference alone, so the threads of a process share it.
_reference_tables: WeakValueDictionary[bytes, NDArray[np.uint16]] = WeakValueDictionary()
_building = threading.Lock()


@dataclass(frozen=True)
class Points:
    """Vectors, each with a 64-bit fingerprint of its content and its distance from the reference's centre."""

    vectors: NDArray[np.float32]
    prints: NDArray[np.uint64]
    radii: NDArray[np.float64]


def locate(known: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Where in `known` each wanted fingerprint is, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known)
    places = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


class Costs:
    """Builds each draw's matrix: from differences, from a matrix product, or from tables that all draws share."""

    def __init__(self, reference: NDArray[np.float32]) -> None:
        sample = reference[:: len(reference) // 256 + 1]
        self._centre = np.median(sample.astype(np.float64), axis=0)
        self.reference = self.points(reference)
        radii = self.reference.radii
        # A power of two scales without rounding. This one puts the reference's distances in the codes' range.
        self.unit = float(2 ** np.ceil(np.log2(max(radii.mean(), radii.max() / 128) or 1)))
        self._precision = _precision(sample, self._centre)
        self._codes = np.empty(0, np.uint16)
        self._reference_table: NDArray[np.uint16] | None = None
        self._cells_computed = 0
        self._window_table = np.empty((0, len(reference)), np.uint16)
        self._window_prints = np.empty(0, np.uint64)
        self._tabled: Points | None = None
        self._reference_slots = self._window_slots = np.empty(0, np.int64)

    def points(self, vectors: NDArray[np.float32]) -> Points:
        vectors = np.ascontiguousarray(vectors, np.float32).view()
        vectors.flags.writeable = False  # also spares a second compilation for read-only input
        points = Points(vectors, np.empty(len(vectors), np.uint64), np.empty(len(vectors)))
        _survey(vectors, self._centre, points.prints, points.radii)
        if not np.isfinite(points.radii).all():
            raise ValueError("transport needs finite vectors")
        return points

    def codes(self, points: Points, rows: NDArray, columns: NDArray, draws: int) -> NDArray[np.uint16]:
        """The matrix from points[rows] to reference[columns], valid until the next call; `draws` such are expected."""
        m = len(rows)
        width = -(-m // LANES) * LANES
        if len(self._codes) < m * width:
            self._codes = np.zeros(width * width, np.uint16)
        codes = self._codes[: m * width].reshape(m, width)
        reference = self.reference.vectors
        if reference.shape[1] <= _FEW_DIMENSIONS:
            _from_differences(self._scaled(points.vectors[rows]), self._scaled(reference[columns]).T.copy(), codes)
        elif not self._look_up(points, rows, columns.astype(np.uint32), draws, codes):
            self._from_products(points.vectors, rows, self._centred(reference, columns), codes, np.arange(m))
        return codes

    def _look_up(self, points: Points, rows: NDArray, columns: NDArray, draws: int, codes: NDArray) -> bool:
        if points is self.reference:
            if (table := self._table_of_reference(len(rows) ** 2, draws)) is not None:
                _gather(table, rows, columns, codes)
            return table is not None
        if points is not self._tabled and not self._table_window(points, draws * len(rows) ** 2):
            return False
        _gather(self._window_table, self._window_slots[rows], columns, codes)
        if self._reference_table is not None:
            _gather(self._reference_table, self._reference_slots[rows], columns, codes)
        return True

    def _table_of_reference(self, cells: int, draws: int) -> NDArray[np.uint16] | None:
        """All distances within the reference, from the moment that doing without them would have cost more."""
        vectors = self.reference.vectors
        size = len(vectors)
        if self._reference_table is not None or size**2 > _REFERENCE_TABLE_CELLS:
            return self._reference_table
        key = self.reference.prints.tobytes()
        with _building:
            table = _reference_tables.get(key)
            if table is None and self._cells_computed + draws * cells > size**2 / 2:
                table = np.empty((size, size), np.uint16)
                centred, norms = self._centred(vectors, np.arange(size))
                for start in range(0, size, _BLOCK):
                    block, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
                    products = centred[block] @ centred[start:].T
                    _encode(products, norms[block], norms[start:], table, np.arange(size)[block], start)
                    table[rest, block] = table[block, rest].T
                _reference_tables[key] = table
        self._cells_computed += cells
        self._reference_table = table
        return table

    def _table_window(self, window: Points, cells: int) -> bool:
        """Give each point of the window a row of distances to the whole reference, if that beats `cells` of work."""
        size = len(self.reference.prints)
        in_reference = np.full(len(window.prints), -1)
        if self._reference_table is not None:
            in_reference = locate(self.reference.prints, window.prints)
        slots = np.where(in_reference < 0, locate(self._window_prints, window.prints), -1)
        needed = np.count_nonzero(in_reference < 0)
        new = np.flatnonzero((in_reference < 0) & (slots < 0))
        if needed * size > _WINDOW_TABLE_CELLS or len(new) * size > cells:
            return False
        if needed > len(self._window_table):
            # Pages take memory only once written, so room to grow is free.
            capacity = min(2 * needed, _WINDOW_TABLE_CELLS // size)
            self._window_table = np.empty((capacity, size), np.uint16)
            self._window_prints = np.zeros(capacity, np.uint64)
            slots[:], new = -1, np.flatnonzero(in_reference < 0)
        if len(new):
            slots[new] = np.setdiff1d(np.arange(len(self._window_table)), slots)[: len(new)]
            centred = self._centred(self.reference.vectors, np.arange(size))
            self._from_products(window.vectors, new, centred, self._window_table, slots[new])
            self._window_prints[slots[new]] = window.prints[new]
        self._tabled, self._reference_slots, self._window_slots = window, in_reference, slots
        return True

    def _from_products(self, vectors: NDArray, rows: NDArray, columns: tuple, out: NDArray, slots: NDArray) -> None:
        for start in range(0, len(rows), _BLOCK):
            centred, norms = self._centred(vectors, rows[start : start + _BLOCK])
            _encode(centred @ columns[0].T, norms, columns[1], out, slots[start : start + _BLOCK], 0)

    def _scaled(self, vectors: NDArray) -> NDArray[np.float32]:
        # Clipping keeps the squares finite, and can only shorten a distance.
        return np.clip(vectors / np.float64(self.unit), -1e18, 1e18).astype(np.float32)

    def _centred(self, vectors: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The centred vectors, and their squared norms less all that rounding can add to |x|² + |y|² - 2x·y."""
        centred = np.empty((len(rows), vectors.shape[1]), self._precision)
        norms = np.empty(len(rows), self._precision)
        _centre(vectors, rows, self._centre, 1 / self.unit, 1 - _rounding(centred), centred, norms)
        return centred, norms


def _rounding(vectors: NDArray) -> float:
    """The worst error of a squared distance taken from products, as a share of the two squared norms."""
    return 1.01 * (vectors.shape[1] + 16) * float(np.finfo(vectors.dtype).eps) / 2


def _precision(sample: NDArray, centre: NDArray) -> type:
    """float32, unless its products would blur a point's neighbours, as in tight clusters far apart."""
    distances = pairwise(sample, sample)
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    blurred = nearest**2 < 200 * _rounding(sample) * np.square(sample - centre).sum(axis=1)
    return np.float64 if blurred.mean() > 0.1 else np.float32


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _survey(vectors: NDArray, centre: NDArray, prints: NDArray, radii: NDArray) -> None:
    for i in range(len(vectors)):
        fingerprint, square = np.uint64(0), 0.0
        for k in range(vectors.shape[1]):
            square += (vectors[i, k] - centre[k]) ** 2
            # The SplitMix64 finaliser, of the value's bits and its place.
            z = np.uint64(np.float32(vectors[i, k]).view(np.uint32)) + np.uint64(k + 1) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            fingerprint += z ^ z >> np.uint64(31)
        # Mixed once more, so that a sum of fingerprints tells which values shared a vector.
        fingerprint = (fingerprint ^ fingerprint >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        prints[i], radii[i] = fingerprint ^ fingerprint >> np.uint64(31), np.sqrt(square)


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _centre(
    vectors: NDArray, rows: NDArray, centre: NDArray, scale: float, shrink: float, out: NDArray, norms: NDArray
) -> None:
    for i in range(len(rows)):
        vector, square = vectors[rows[i]], 0.0
        for k in range(len(vector)):
            value = min(max((vector[k] - centre[k]) * scale, -1e6), 1e6)
            out[i, k] = value
            square += value * value
        norms[i] = square * shrink


@njit(nogil=True, cache=True, fastmath={"nnan", "nsz"})
def _encode(products: NDArray, norms: NDArray, others: NDArray, out: NDArray, slots: NDArray, start: int) -> None:
    for i in range(len(products)):
        norm, product, row = norms[i], products[i], out[slots[i], start:]
        for j in range(len(product)):
            square = np.float32(norm + others[j] - (product[j] + product[j]))
            row[j] = encode(np.sqrt(max(square, np.float32(0))) * np.float32(1 - 2.0**-21))


@njit(nogil=True, cache=True, fastmath={"contract", "nnan"})
def _from_differences(a: NDArray, b: NDArray, out: NDArray) -> None:
    """`a` is (m, d) and `b` is (d, m)."""
    dimensions, m = b.shape
    squares = np.empty(m, np.float32)
    for i in range(m):
        for j in range(m):
            squares[j] = 0
        for k in range(0, dimensions - 3, 4):
            p, q, r, s = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            ps, qs, rs, ss = b[k], b[k + 1], b[k + 2], b[k + 3]
            for j in range(m):
                e, f, g, h = p - ps[j], q - qs[j], r - rs[j], s - ss[j]
                squares[j] = squares[j] + e * e + f * f + g * g + h * h
        for k in range(dimensions - dimensions % 4, dimensions):
            p, ps = a[i, k], b[k]
            for j in range(m):
                squares[j] += (p - ps[j]) * (p - ps[j])
        row = out[i]
        for j in range(m):
            row[j] = encode(np.sqrt(squares[j]) * np.float32(1 - 2.0**-19))


@njit(nogil=True, cache=True)
def _gather(table: NDArray, slots: NDArray, columns: NDArray, out: NDArray) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            source, row = table[slots[i]], out[i]
            for j in range(len(columns)):
                row[j] = source[columns[j]]
