"""The maximum mean discrepancy test that Merkow et al. compare MMC+ with (section 3.5)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

PERMUTATIONS = 499


def p_value(reference: Sequence[NDArray], window: Sequence[NDArray], random: np.random.Generator) -> float:
    """The permutation p-value of MMD², with a Gaussian kernel as wide as the median distance (Gretton et al., 2012).

    Each sample is a list of (n, d) blocks, such as embeddings and outputs. They are joined after each is scaled to the
    same total variance, or the longer one would drown the other.
    """
    blocks = [np.concatenate(pair).astype(np.float64) for pair in zip(reference, window, strict=True)]
    points = np.hstack([(block - block.mean(axis=0)) / (np.sqrt(block.var(axis=0).sum()) or 1) for block in blocks])
    lengths = (points**2).sum(axis=1)
    squares = np.maximum(0, lengths[:, None] + lengths[None, :] - 2 * points @ points.T)
    apart = squares[squares > 1e-9]
    if not len(apart):
        return 1.0
    kernel = np.exp(-squares / np.median(apart))
    m, n = len(reference[0]), len(window[0])
    sides = np.tile(np.repeat([1 / m, -1 / n], [m, n]), (PERMUTATIONS + 1, 1))
    sides[1:] = random.permuted(sides[1:], axis=1)
    statistics = ((sides @ kernel) * sides).sum(axis=1)
    return float((statistics >= statistics[0] - 1e-12).mean())
