"""Gathering evidence case by case that a mean loss is over its limit, and later that it is back under.

A case with the loss x adds log(1 + f (x / limit - 1)) to a sum with a floor of 0. If the mean loss is at most the
limit, the sum needs at least e^10 cases on average to reach 10, whatever their distribution (Shin, Ramdas and Rinaldo,
"E-detectors", 2023). For a rate it is Page's CUSUM, testing for a fall by the share f.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmc_exporter.detectors.performance.bars import Bar
from mmc_exporter.detectors.performance.losses import Losses
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES

FALLS = np.array([0.1, 0.2, 0.4, 0.7])  # each has a sum of its own, so that a small fall is found and a large one soon
SURE = 10
MOST_FROM_A_CASE = math.log(5)  # so that a few wrong labels, or one patient's images, prove nothing
MOST_LOST_BY_A_CASE = 5
LOWEST_LIMIT = 1e-6


@dataclass(frozen=True)
class Run:
    """The cases since a sum was last at 0."""

    evidence: float = 0
    first: int = 0  # the ordinals of their days
    last: int = 0
    cases: int = 0
    total: float = 0  # of their losses
    squares: float = 0

    @property
    def mean(self) -> float:
        return self.total / self.cases

    def with_cases(self, day: int, losses: Losses, evidence: float = 0) -> "Run":
        if self.evidence + evidence <= 0:
            return Run()
        total, squares = self.total + float(losses.sum()), self.squares + float(losses @ losses)
        return Run(self.evidence + evidence, self.first or day, day, self.cases + len(losses), total, squares)


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A measure that is surely over its limit. It keeps its bar, so that no new reference can excuse it."""

    bar: Bar
    run: Run  # every case since the fall began
    recovery: Run = Run()
    operating_point: float | None = None  # as configured when it began. An end under another is no recovery

    def after(self, day: int, losses: Losses) -> Self | None:
        """None once the latest cases are surely better than the failing ones, and within the limit."""
        bar, run = self.bar, self.run
        failing = max(run.mean, bar.limit + bar.tolerance)
        gap, variance = failing - bar.standard, max(0, run.squares / run.cases - run.mean**2)
        odds = 1 + gap / (variance + gap**2) * (failing - losses)
        steps = np.log(np.clip(odds, math.exp(-MOST_LOST_BY_A_CASE), math.exp(MOST_FROM_A_CASE)))
        recovery = self.recovery.with_cases(day, losses, float(steps.sum()) / bar.divisor(losses))
        if recovery.evidence >= SURE:
            if recovery.mean <= bar.limit:
                return None
            recovery = Run()
        return replace(self, run=run.with_cases(day, losses), recovery=recovery)


def gather(runs: tuple[Run, ...], day: int, losses: Losses, bar: Bar) -> tuple[Run, ...]:
    """The runs after one day's cases. They are empty while there is no evidence of a fall.

    The floor applies once a day, since a day's last hours may have harder patients than its first.
    """
    steps = np.log1p(np.multiply.outer(FALLS, losses / max(bar.limit, LOWEST_LIMIT) - 1))
    gains = (np.minimum(steps, MOST_FROM_A_CASE).sum(axis=1) / bar.divisor(losses)).tolist()
    after = tuple(
        run.with_cases(day, losses, gain) for run, gain in zip(runs or [Run()] * len(FALLS), gains, strict=True)
    )
    return after if any(run.cases for run in after) else ()


def strongest(runs: tuple[Run, ...]) -> Run:
    """The run with the most evidence, of those with enough cases to be shown."""
    return max((run for run in runs if run.cases >= MIN_SHOWN_IMAGES), key=lambda run: run.evidence, default=Run())
