"""Time the transport solver beside POT, in CPU seconds on one thread: python -m benchmarks.transport [CASE ...]"""

import argparse
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.storeless import empty_the_solvers_caches
from mmc_exporter.transport.solver import ExactTransport, Transport, exact_distance

DRAWS = 20
LATER_DAYS = 3
MAX_SAMPLE = 5000


@dataclass(frozen=True)
class Case:
    reference: int
    window: int
    dimensions: int


CASES = {
    "small-outputs": Case(900, 300, 9),
    "small-embeddings": Case(900, 300, 64),
    "mid-outputs": Case(5200, 1680, 14),
    "mid-embeddings": Case(5200, 1680, 384),
    "paper-outputs": Case(14_936, 4870, 9),
    "paper-embeddings": Case(14_936, 4870, 1024),
    "tenfold-embeddings": Case(150_000, 50_000, 1024),
}


def simulate(size: int, dimensions: int, drift: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Skewed, correlated probabilities if there are few dimensions; otherwise clustered, low-rank embeddings."""
    site = np.random.default_rng(0)
    if dimensions < 20:
        logits = rng.normal(size=(size, 2)) @ site.normal(size=(2, dimensions)) + rng.normal(size=(size, dimensions))
        return (1 / (1 + np.exp(3 - 0.8 * logits - drift * site.exponential(size=dimensions)))).astype(np.float32)
    shares = np.linspace(2, 0.2, 12) ** (1 - 2 * drift)
    latent = site.normal(size=(12, 32))[rng.choice(12, size, p=shares / shares.sum())] + rng.normal(size=(size, 32))
    latent += drift * 0.5 * site.normal(size=32)
    basis = (site.normal(size=(32, dimensions)) / np.sqrt(np.arange(1, 33))[:, None]).astype(np.float32)
    vectors = rng.standard_normal((size, dimensions), np.float32)
    for start in range(0, size, 4096):
        vectors[start : start + 4096] += 2 * latent[start : start + 4096].astype(np.float32) @ basis + 5
    return vectors


def windows(case: Case, drift: float, rng: np.random.Generator) -> Iterator[tuple]:
    """Consecutive days' arguments for `distances`; the window's size wanders by about 1%."""
    stream = simulate(case.window * 5 // 4, case.dimensions, drift, rng)
    orders = np.array([rng.permutation(case.reference) for _ in range(DRAWS)])
    priorities = rng.random((DRAWS, len(stream)))
    for day in range(1 + LATER_DAYS):
        start, size = day * case.window // 30, round(case.window * (1 + 0.01 * np.sin(2 * day)))
        rows, m = slice(start, start + size), min(size, MAX_SAMPLE)
        yield stream[rows], orders[:, 0::2][:, :m], orders[:, 1::2][:, :m], priorities[:, rows].argsort()[:, :m]


def measure(case: Case, drift: float) -> str:
    rng = np.random.default_rng(1)
    reference = simulate(case.reference, case.dimensions, 0, rng)
    solver, seconds = None, []
    empty_the_solvers_caches()
    for arguments in windows(case, drift, rng):
        start = time.process_time()
        solver = solver or Transport(reference)
        ours = np.array(solver.distances(*arguments))
        seconds.append(time.process_time() - start)
    del solver
    window, *draws = arguments
    sampled = 1 if case.window > 2000 else 4
    start = time.process_time()
    exact = np.array(ExactTransport(reference).distances(window, *(rows[:sampled] for rows in draws)))
    pot = (time.process_time() - start) * DRAWS / sampled
    first, later = seconds[0], np.mean(seconds[1:])
    error = np.abs(ours[:, :sampled] / exact - 1).max()
    return f"{pot:.3g} s | {first:.3g} s ({pot / first:.0f}×) | {later:.3g} s ({pot / later:.0f}×) | {error:.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    names = parser.parse_args().cases
    exact_distance(np.eye(2), np.ones((2, 2)))
    with threadpool_limits(1):
        measure(CASES["small-embeddings"], 0)  # compiles the solver, or loads it
        print("| Case | Drift | POT | First window | Later windows | Error |\n|---|---|---|---|---|---|")
        for name in names:
            for drift in (0, 1):
                print(f"| {name} | {'yes' if drift else 'no'} | {measure(CASES[name], drift)} |", flush=True)
    print(f"Peak memory, with the data and POT: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
