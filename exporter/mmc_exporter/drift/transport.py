"""The transport distances of a window's draws (equations 3 and 4)."""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.drift.exact import exact_distance

__all__ = ["ExactTransport", "Transport", "exact_distance"]

Rows = NDArray[np.int64]
Distances = tuple[NDArray[np.float64], NDArray[np.float64]]


class ExactTransport:
    """Distances against one reference, each solved from nothing by POT."""

    def __init__(self, reference: NDArray[np.float32]) -> None:
        self._reference = reference

    def distances(self, window: NDArray[np.float32], keys: NDArray[np.uint64], u: Rows, v: Rows, w: Rows) -> Distances:
        """D(U, W') and D(U, V) for each draw."""
        reference = self._reference
        across = [exact_distance(reference[a], window[b]) for a, b in zip(u, w, strict=True)]
        within = [exact_distance(reference[a], reference[b]) for a, b in zip(u, v, strict=True)]
        return np.array(across), np.array(within)


class Transport(ExactTransport):
    """Distances against one reference; keeps whatever makes the next window cheaper."""
