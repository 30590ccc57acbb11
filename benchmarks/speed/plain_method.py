"""The method written plainly, on POT's exact solver. It shares only the draws and the last weighted sum with ours."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from multiprocessing import get_context

import numpy as np
from scipy.stats import wasserstein_distance
from threadpoolctl import threadpool_limits

from benchmarks.speed.timing import MODEL
from mmc_exporter.detectors.mmc_plus import draws
from mmc_exporter.detectors.mmc_plus.distances import Distance, DistanceTask, measure_distances
from mmc_exporter.detectors.mmc_plus.score import ScopeWindows, score_windows
from mmc_exporter.domain.days import window_start
from mmc_exporter.store import Store, calibrations, scores, windows
from mmc_exporter.store.revisions import Selection
from mmc_exporter.transport.solver import Transport
from tests.sites import Site


@dataclass(frozen=True)
class PlainDay:
    """One day of every scope. Its time is that of the distances alone, one after another."""

    seconds: float
    worst_distance: float  # the largest relative difference of a single transport distance from ours
    worst_score: float  # the largest difference of MMC+ or a bound from the stored one


def transport(a: np.ndarray, b: np.ndarray) -> float:
    import ot

    return float(ot.emd2([], [], ot.dist(a.astype(float), b.astype(float), "euclidean"), numItermax=10**12))


def hellinger(a: np.ndarray, b: np.ndarray) -> float:
    shares = [[np.mean(sample == value) for value in np.union1d(a, b)] for sample in (a, b)]
    return math.sqrt(((np.sqrt(shares[0]) - np.sqrt(shares[1])) ** 2).sum() / 2)


def _plainly(task: DistanceTask) -> tuple[Distance | None, float, float]:
    import ot  # noqa: F401  # not part of the time

    (window,), reference, images = task.windows, task.reference, task.images
    inside = (images.days > window.last - window.length) & (images.days <= window.last)
    keys, values = images.keys[inside], images.values[inside]
    own = np.isin(reference.keys, keys)
    size = min(len(keys), int((~own).sum()) // 2, task.cap)
    if size < 50:
        return None, 0, 0
    order = draws.permutations(reference.keys, draws.salts(f"{task.salt}/reference", task.draws))
    u, v = draws.disjoint_pairs(order, own, size)
    w = draws.subsets(keys, draws.salts(f"{task.salt}/window", task.draws), size)
    distance = {"vector": transport, "number": wasserstein_distance, "category": hellinger}[task.component.compared_as]
    with threadpool_limits(1):
        started = time.process_time()
        across = np.array([distance(reference.values[a], values[b]) for a, b in zip(u, w, strict=True)])
        within = np.array([distance(reference.values[a], reference.values[b]) for a, b in zip(u, v, strict=True)])
        seconds = time.process_time() - started
        error = 0.0
        if distance is transport:
            error = np.abs(
                np.array(Transport(reference.values).distances(values, u, v, w)) / [across, within] - 1
            ).max()
    excess = np.maximum(0, across - within)
    effect = None if distance is transport else measure_distances(task)[0].effect_size
    return (
        Distance(images=len(keys), mean=excess.mean(), lower=excess.min(), upper=excess.max(), effect_size=effect),
        seconds,
        error,
    )


def run(site: Site, day: date, sampled_draws: int | None = None) -> PlainDay:
    """With `sampled_draws`, the time is scaled up from that many, and the score is not comparable."""
    with Store(site.config.store).read() as connection:
        (calibration,) = calibrations.load(connection, MODEL)
        method = calibration.settings.method
        reference = calibrations.reference_of(connection, calibration, embeddings=True)
        images = windows.load(connection, MODEL, window_start(day, method.window_days), day)
        images = images.with_embeddings(connection, MODEL).images
        stored = list(scores.load(connection, Selection(MODEL, day, day)))
    found = []

    def solve(tasks: Sequence[DistanceTask]) -> list[list[Distance | None]]:
        # Two processes only shorten the wait: their CPU times are added up.
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            found.extend(pool.map(_plainly, [replace(task, draws=sampled_draws or task.draws) for task in tasks]))
        return [[distance] for distance, _, _ in found]

    wanted = [
        ScopeWindows(
            scope=score.scope,
            calibration=calibration.scope(score.scope),
            method=method,
            reference=reference.images_of(score.scope),
            images=images.of_scope(score.scope),
            days=[day.toordinal()],
        )
        for score in stored
    ]
    differences = [
        abs(getattr(score, name) - getattr(plain[day.toordinal()], name))
        for score, plain in zip(stored, score_windows(wanted, solve), strict=True)
        for name in ("mmc_plus", "lower", "upper", "outlook")
        if getattr(score, name) is not None
    ]
    seconds = sum(seconds for _, seconds, _ in found) * method.draws / (sampled_draws or method.draws)
    return PlainDay(seconds, max(error for _, _, error in found), max(differences))
