"""Lower bounds on the distances from a draw's points to reference points, as the codes that the auction reads."""

import math
import threading
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numba import njit
from numpy.typing import NDArray

from mmc_exporter.transport.simd import LANES, TILE_ROWS, encode_tile

_FEW_DIMENSIONS = 24  # up to here, working a distance out is as cheap as looking it up
_BLOCK = TILE_ROWS * LANES
_REFERENCE_TABLE_CELLS = 256_000_000
_WINDOW_TABLE_CELLS = 100_000_000

# The largest thing here depends on the reference alone, so the tasks of a process share it.
_reference_tables: LRUCache[bytes, NDArray[np.uint16]] = LRUCache(340_000_000, getsizeof=np.size)
_reference_tables_lock = threading.Lock()
# By the reference's size, so that a small table never waits for a large one.
_build_locks: dict[int, threading.Lock] = {}


@dataclass(frozen=True)
class Points:
    """Vectors, each with a 64-bit fingerprint of its content and its distance from the reference's centre."""

    vectors: NDArray[np.float32]
    fingerprints: NDArray[np.uint64]
    radii: NDArray[np.float64]


def locate(known: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The position in `known` of each wanted fingerprint, or -1 where it is absent."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known)
    places = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


class Costs:
    """Builds each draw's cost matrix, by computing it or by looking it up in tables that all draws share."""

    def __init__(self, reference: NDArray[np.float32]) -> None:
        sample = reference[:: len(reference) // 256 + 1]
        self._centre = np.median(sample.astype(np.float64), axis=0)
        self.reference = self.points(reference)
        radii = self.reference.radii
        # A power of two scales without rounding. This one puts the reference's distances in the codes' range.
        self.unit = float(2 ** np.ceil(np.log2(max(radii.mean(), radii.max() / 128) or 1)))
        self._codes = np.empty(0, np.uint16)
        self._reference_table: NDArray[np.uint16] | None = None
        self._cells_computed = 0
        self._window_table = np.empty((0, 0), np.uint16)
        self._window_fingerprints = np.empty(0, np.uint64)
        self._tabulated_window: Points | None = None
        self._reference_slots = self._window_slots = np.empty(0, np.int64)

    def points(self, vectors: NDArray[np.float32]) -> Points:
        vectors = np.ascontiguousarray(vectors, np.float32).view()
        vectors.flags.writeable = False  # also spares a second compilation for read-only input
        points = Points(vectors, np.empty(len(vectors), np.uint64), np.empty(len(vectors)))
        _fingerprint_and_measure(vectors, self._centre, points.fingerprints, points.radii)
        if not np.isfinite(points.radii).all():
            raise ValueError("transport needs finite vectors")
        return points

    def codes(self, points: Points, rows: NDArray, columns: NDArray, draws: int) -> NDArray[np.uint16]:
        """The coded cost matrix from points[rows] to reference[columns], valid until the next call.

        `draws` is how many such matrices are expected, which decides whether a table is worth building.
        """
        m = len(rows)
        width = _padded(m)
        if len(self._codes) < m * width:
            self._codes = np.zeros(width * width, np.uint16)
        codes = self._codes[: m * width].reshape(m, width)
        if points.vectors.shape[1] <= _FEW_DIMENSIONS or not self._look_up(points, rows, columns, draws, codes):
            self._compute(points, rows, self._packed(self.reference, columns, LANES), codes, np.arange(m))
        return codes

    def _look_up(self, points: Points, rows: NDArray, columns: NDArray, draws: int, codes: NDArray) -> bool:
        columns = columns.astype(np.uint32)
        if points is self.reference:
            if (table := self._table_of_reference(len(rows) ** 2, draws)) is not None:
                _gather(table, rows, columns, codes)
            return table is not None
        if points is not self._tabulated_window and not self._tabulate_window(points, draws * len(rows) ** 2):
            return False
        _gather(self._window_table, self._window_slots[rows], columns, codes)
        if self._reference_table is not None:
            _gather(self._reference_table, self._reference_slots[rows], columns, codes)
        return True

    def _table_of_reference(self, cells: int, draws: int) -> NDArray[np.uint16] | None:
        """The table of all distances within the reference, or None until it is cheaper than computing each matrix."""
        size = len(self.reference.fingerprints)
        if self._reference_table is not None or size**2 > _REFERENCE_TABLE_CELLS:
            return self._reference_table
        key = self.reference.fingerprints.tobytes()
        with _build_locks.setdefault(size, threading.Lock()):
            with _reference_tables_lock:
                table = _reference_tables.get(key)
            if table is None and self._cells_computed + draws * cells > size**2 / 2:
                table, rows = np.empty((size, _padded(size)), np.uint16), np.arange(size)
                columns = self._packed(self.reference, rows, LANES)
                for start in range(0, size, _BLOCK):
                    block = rows[start : start + _BLOCK]
                    self._compute(self.reference, block, columns[start // LANES :], table, block, start)
                    _copy_rows_to_columns(table, start)
                with _reference_tables_lock:
                    _reference_tables[key] = table
        self._cells_computed += cells
        self._reference_table = table
        return table

    def _tabulate_window(self, window: Points, cells: int) -> bool:
        """Tabulate each window point's distances to the whole reference, and return whether that was done.

        It is not if the table would be too large, or would take more than `cells` of work.
        """
        size = len(self.reference.fingerprints)
        in_reference = np.full(len(window.fingerprints), -1)
        if self._reference_table is not None:
            in_reference = locate(self.reference.fingerprints, window.fingerprints)
        slots = np.where(in_reference < 0, locate(self._window_fingerprints, window.fingerprints), -1)
        needed = int(np.count_nonzero(in_reference < 0))
        new = np.flatnonzero((in_reference < 0) & (slots < 0))
        if needed * size > _WINDOW_TABLE_CELLS or len(new) * size > cells:
            return False
        if needed > len(self._window_table):
            # Pages take memory only once written, so room to grow is free.
            capacity = min(2 * needed, _WINDOW_TABLE_CELLS // size)
            self._window_table = np.empty((capacity, _padded(size)), np.uint16)
            self._window_fingerprints = np.zeros(capacity, np.uint64)
            slots[:], new = -1, np.flatnonzero(in_reference < 0)
        if len(new):
            slots[new] = np.setdiff1d(np.arange(len(self._window_table)), slots)[: len(new)]
            columns = self._packed(self.reference, np.arange(size), LANES)
            self._compute(window, new, columns, self._window_table, slots[new])
            self._window_fingerprints[slots[new]] = window.fingerprints[new]
        self._tabulated_window, self._reference_slots, self._window_slots = window, in_reference, slots
        return True

    def _packed(self, points: Points, rows: NDArray, group: int) -> NDArray[np.float32]:
        """The points divided by `unit`, in the shape (groups, d, group). The last is repeated to fill its group."""
        shape = -(-len(rows) // group), points.vectors.shape[1], group
        # Vector loads are fastest from the start of a cache line.
        memory = np.empty(math.prod(shape) + 16, np.float32)
        packed = memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
        _pack(points.vectors, rows, 1 / self.unit, packed)
        return packed

    def _compute(
        self, points: Points, rows: NDArray, columns: NDArray, out: NDArray, slots: NDArray, start: int = 0
    ) -> None:
        _encode_distances(self._packed(points, rows, TILE_ROWS), columns, out, slots * out.shape[1] + start)


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _fingerprint_and_measure(vectors: NDArray, centre: NDArray, fingerprints: NDArray, radii: NDArray) -> None:
    for i in range(len(vectors)):
        fingerprint, square = np.uint64(0), 0.0
        for k in range(vectors.shape[1]):
            square += (vectors[i, k] - centre[k]) ** 2
            bits = np.float32(vectors[i, k]).view(np.uint32) if vectors[i, k] else np.uint32(0)  # -0 is 0
            fingerprint += _mix(np.uint64(bits) + np.uint64(k + 1) * np.uint64(0x9E3779B97F4A7C15))
        # Mixed once more, so that a sum of fingerprints tells which values shared a vector.
        fingerprints[i], radii[i] = _mix(fingerprint), np.sqrt(square)


@njit(inline="always")
def _mix(z: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@njit(nogil=True, cache=True)
def _pack(vectors: NDArray, rows: NDArray, scale: float, out: NDArray) -> None:
    groups, dimensions, group = out.shape
    for g in range(groups):
        for first in range(0, dimensions, 64):  # a part at a time, which stays in the cache
            for member in range(group):
                vector = vectors[rows[min(g * group + member, len(rows) - 1)]]
                for k in range(np.uint64(first), np.uint64(min(first + 64, dimensions))):
                    # Clipping keeps the values finite, and only shortens distances. Values too small for any code
                    # to notice are dropped, since their squares would be denormal, and slow.
                    value = min(max(vector[k] * scale, -1e18), 1e18)
                    out[g, k, member] = value if abs(value) > 2.0**-40 else 0.0


@njit(nogil=True, cache=True)
def _encode_distances(a: NDArray, b: NDArray, out: NDArray, starts: NDArray) -> None:
    """Write the codes from each packed point of `a` to all of `b`, from its flat index in `starts` on."""
    dimensions = a.shape[1]
    shrink = np.float32(1 - (dimensions + 16) * 2.0**-24)  # twice the most that rounding can add
    places = np.empty(TILE_ROWS, np.int64)
    # Long vectors are reused while they are in the cache. With short ones, it pays more to write in order.
    together = min(dimensions // 32 + 1, 16)
    for first in range(0, len(a), together):
        for panel in range(len(b)):
            for tile in range(first, min(first + together, len(a))):
                for row in range(TILE_ROWS):
                    places[row] = starts[min(tile * TILE_ROWS + row, len(starts) - 1)] + panel * LANES
                encode_tile(a[tile], b[panel], shrink, out, places)


@njit(nogil=True, cache=True)
def _copy_rows_to_columns(table: NDArray, start: int) -> None:
    """Copy a block of rows of a symmetric table to its columns."""
    for j in range(np.uint64(start + _BLOCK), np.uint64(len(table))):
        for i in range(np.uint64(start), np.uint64(start + _BLOCK)):
            table[j, i] = table[i, j]


@njit(nogil=True, cache=True)
def _gather(table: NDArray, slots: NDArray, columns: NDArray, out: NDArray) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            source, row = table[slots[i]], out[i]
            for j in range(len(columns)):
                row[j] = source[columns[j]]
