"""Wasserstein-1 on POT's network simplex: the solver of small problems, and the yardstick for the fast one."""

import os
import sys

import numpy as np
from numpy.typing import NDArray

_OPTIMAL = 1


def pairwise(a: NDArray, b: NDArray) -> NDArray[np.float64]:
    """The Euclidean distances from each point of `a` to each of `b`, to nine digits or more."""
    centre = b.mean(axis=0, dtype=np.float64)
    x, y = a - centre, b - centre
    x_norms, y_norms = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)
    squares = x @ (-2 * y.T)
    squares += x_norms[:, None]
    squares += y_norms
    # Between close points the product cancels, so those are subtracted directly.
    close = squares <= (1e-6 * a.shape[1] * x_norms)[:, None]
    for i in np.flatnonzero(close.any(axis=1)):
        squares[i, close[i]] = np.square(b[close[i]] - a[i].astype(np.float64)).sum(axis=1)
    return np.sqrt(squares, out=squares)


def exact_distance(a: NDArray, b: NDArray, a_counts: NDArray | None = None, b_counts: NDArray | None = None) -> float:
    """The least mean Euclidean distance over which the points `a` (m, d) can be moved onto the points `b` (n, d).

    The counts say how often each point occurs; once, if they are left out.
    """
    # POT takes a second to import, and far longer if it may look for tensor libraries.
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot

    cost = pairwise(a, b)
    # The simplex compares with fixed tolerances, so it gets costs of the order of 1.
    scale = cost.max()
    if scale == 0:
        return 0.0
    cost /= scale
    supply = np.ones(len(a)) if a_counts is None else a_counts.astype(np.float64)
    demand = np.ones(len(b)) if b_counts is None else b_counts.astype(np.float64)
    # Whole masses stay exact in floating point, so equal sets come out at exactly 0.
    mass = supply.sum() * demand.sum()
    value, log = ot.emd2(supply * demand.sum(), demand * supply.sum(), cost, numItermax=sys.maxsize, log=True)
    if log["result_code"] != _OPTIMAL:
        raise ArithmeticError(f"POT did not reach the optimum: {log['warning']}")
    return float(value * scale / mass)
