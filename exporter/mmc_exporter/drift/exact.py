"""Wasserstein-1 distances on POT's network simplex: the solver of small problems, and the yardstick for the fast one."""

import os
import sys

import numpy as np
from numpy.typing import NDArray

_OPTIMAL = 1


def exact_distance(a: NDArray, b: NDArray, a_counts: NDArray | None = None, b_counts: NDArray | None = None) -> float:
    """The least mean Euclidean distance over which the points `a` (m, d) can be moved onto the points `b` (n, d).

    The counts say how often each point occurs; once, if they are left out.
    """
    # POT takes a second to import, and far longer if it may look for tensor libraries.
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot
    from scipy.spatial.distance import cdist

    cost = cdist(a, b)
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
