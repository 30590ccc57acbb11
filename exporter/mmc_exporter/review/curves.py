"""A chance as a smooth function of the model's output, learnt from counts in bins of that output.

The log odds in the bins have a normal prior around an expected curve, and each bin's count is binomial.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DRAWS = 4000
# The prior is a mixture of the `Doubt` at these scales, so that reads which contradict the curve overrule it quickly.
SCALES = {1: 0.6, 2: 0.4}
_ONE_BIN = 0.25  # the deviation of a bin alone


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """How far the log odds may be from an expected curve, as standard deviations."""

    level: float
    slope: float  # for each unit of `places`
    bend: float  # smooth, over about one such unit
    step: float  # at the operating point, since whoever wrote a report may have seen the model's answer

    def covariance(self, places: NDArray, flagged: NDArray) -> NDArray:
        """Between bins. `places` are their outputs as normal scores, from that of a typical positive case."""
        side = flagged - 0.5
        return (
            self.level**2
            + self.slope**2 * np.outer(places, places)
            + self.step**2 * np.outer(side, side)
            + self.bend**2 * np.exp(-(np.subtract.outer(places, places) ** 2) / 2)
            + _ONE_BIN**2 * np.eye(len(places))
        )


def chance_of(log_odds: NDArray) -> NDArray:
    return np.exp(-np.logaddexp(0, -log_odds))


def log_odds_of(chances: NDArray) -> NDArray:
    chances = np.clip(chances, 1e-5, 1 - 1e-3)
    return np.log(chances / (1 - chances))


def likeliest(expected: NDArray, covariance: NDArray, hits: NDArray, trials: NDArray) -> NDArray:
    """The most probable log odds of each bin, given `hits` among its `trials`."""
    root = np.linalg.cholesky(covariance)
    return expected + root @ _peak(expected, root, hits, trials)[0]


def plausible(
    expected: NDArray, covariance: NDArray, hits: NDArray, trials: NDArray, random: np.random.Generator
) -> NDArray:
    """Chances drawn from the posterior, (DRAWS, bins), by importance sampling around its peak at each scale."""
    curves, log_weights = [], []
    for scale, share in SCALES.items():
        root = scale * np.linalg.cholesky(covariance)
        peak, curvature = _peak(expected, root, hits, trials)
        spread = np.linalg.cholesky(np.linalg.inv(curvature))
        noise = random.standard_normal((DRAWS, len(expected)))
        offsets = peak + noise @ spread.T
        curves.append(expected + offsets @ root.T)
        log_proposal = -(noise**2).sum(axis=1) / 2 - np.log(np.diag(spread)).sum()
        log_weights.append(np.log(share) + _log_density(offsets, curves[-1], hits, trials) - log_proposal)
    weights = np.exp(np.concatenate(log_weights) - np.max(log_weights))
    return chance_of(np.concatenate(curves)[random.choice(len(weights), DRAWS, p=weights / weights.sum())])


def _log_density(offsets: NDArray, log_odds: NDArray, hits: NDArray, trials: NDArray) -> NDArray:
    return log_odds @ hits - np.logaddexp(0, log_odds) @ trials - (offsets**2).sum(axis=-1) / 2


def _peak(expected: NDArray, root: NDArray, hits: NDArray, trials: NDArray) -> tuple[NDArray, NDArray]:
    """The posterior's peak and its curvature there, by Newton's method. The log odds are `expected + root @ peak`."""
    peak, lengths = np.zeros(len(expected)), 0.5 ** np.arange(20)[:, None]
    for _ in range(100):
        chances = chance_of(expected + root @ peak)
        curvature = np.eye(len(peak)) + (root.T * trials * chances * (1 - chances)) @ root
        step = np.linalg.solve(curvature, root.T @ (hits - trials * chances) - peak)
        if np.abs(step).max() < 1e-4:
            break
        tried = peak + lengths * step
        peak = tried[_log_density(tried, expected + tried @ root.T, hits, trials).argmax()]
    return peak, curvature
