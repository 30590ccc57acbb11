"""Distances between samples of one category or number."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

POOLED_UNDER = 0.01


@njit(nogil=True, cache=True)
def distances(
    reference: NDArray[np.int64],
    window: NDArray[np.int64],
    gaps: NDArray[np.float64],
    ordered: bool,
    u: NDArray[np.int64],
    v: NDArray[np.int64],
    w: NDArray[np.int64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """D(U, W') and D(U, V) for each draw: Wasserstein-1 if the levels are `ordered`, else Hellinger (equation 2).

    `reference` and `window` give each image's level, and `gaps` each level's distance to the next.
    `u`, `v` and `w` are (draws, m) positions. In one dimension, transport is the area between the two CDFs.
    """
    draws, size = u.shape
    to_window, within = np.empty(draws), np.empty(draws)
    counts = np.empty((len(gaps), 3), np.int32)
    for draw in range(draws):
        counts[:] = 0
        for index in range(size):
            counts[reference[u[draw, index]], 0] += 1
            counts[reference[v[draw, index]], 1] += 1
            counts[window[w[draw, index]], 2] += 1
        across = inside = 0.0
        ahead_of_v = ahead_of_w = 0
        for level in range(len(gaps)):
            in_u, in_v, in_w = counts[level, 0], counts[level, 1], counts[level, 2]
            if ordered:
                ahead_of_v += in_u - in_v
                ahead_of_w += in_u - in_w
                inside += abs(ahead_of_v) * gaps[level]
                across += abs(ahead_of_w) * gaps[level]
            else:
                inside += (math.sqrt(in_u) - math.sqrt(in_v)) ** 2
                across += (math.sqrt(in_u) - math.sqrt(in_w)) ** 2
        to_window[draw] = across / size if ordered else math.sqrt(across / (2 * size))
        within[draw] = inside / size if ordered else math.sqrt(inside / (2 * size))
    return to_window, within


def pooled_hellinger(counts: NDArray[np.int64], other_counts: NDArray[np.int64]) -> float:
    """A category's effect size: the Hellinger distance, with the values under 1% in both samples pooled."""
    shares = np.stack([counts / counts.sum(), other_counts / other_counts.sum()])
    rare = (shares < POOLED_UNDER).all(axis=0)
    roots = np.sqrt(np.column_stack([shares[:, ~rare], shares[:, rare].sum(axis=1)]))
    return math.sqrt(((roots[0] - roots[1]) ** 2).sum() / 2)
