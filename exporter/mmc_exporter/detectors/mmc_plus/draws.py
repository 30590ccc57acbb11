"""The random draws of equation 4.

Every order is a hash of the images' keys and a salt. So a draw depends on the seed, the scope, the component and the
data alone, and an auditor gets the same one years later, whatever has become of NumPy's generators.
"""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import code_of


def salts(purpose: str, count: int) -> NDArray[np.uint64]:
    return np.array([code_of(f"{purpose}/{number}") for number in range(count)], np.uint64)


def priorities(keys: NDArray[np.uint64], salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One random-looking rank for each salt and key, (salts, keys): SplitMix64's output function."""
    mixed = keys[None, :] ^ salt[:, None]
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def permutations(keys: NDArray[np.uint64], salt: NDArray[np.uint64]) -> NDArray[np.int64]:
    """One permutation of the keys' positions for each salt."""
    return np.argsort(priorities(keys, salt), axis=1)


def subsets(keys: NDArray[np.uint64], salt: NDArray[np.uint64], size: int) -> NDArray[np.int64]:
    """For each salt, the positions of `size` keys, drawn without replacement and in ascending order."""
    if size == len(keys):
        return np.tile(np.arange(size), (len(salt), 1))
    return np.sort(np.argpartition(priorities(keys, salt), size, axis=1)[:, :size], axis=1)


def disjoint_pairs(
    order: NDArray[np.int64], excluded: NDArray[np.bool_], size: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The reference samples U and V of each draw: the two ends of its permutation, without the `excluded` rows.

    That is a permutation of R − W. The samples barely change from one size to the next.
    """
    if excluded.any():
        order = order[~excluded[order]].reshape(len(order), -1)
    return np.ascontiguousarray(order[:, :size]), np.ascontiguousarray(order[:, ::-1][:, :size])
