"""What a model is held to: how well it did on the labelled cases of its reference."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.performance.losses import Cases, Losses, losses_of_day
from mmc_exporter.domain.auroc import MIN_CLASS
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.targets import HELD_MEASURES, HeldMeasure

LUCK_ERRORS = 1.5  # the standard errors by which a reference may have flattered the model
MOST_CLUSTERING = 8  # a reference that varies more than this holds a change, which must not dull the watch
# Between two cases of one week, since weeks differ in their patients. A few weeks of reference cannot measure it.
WEEK_CORRELATION = 0.003


@dataclass(frozen=True, kw_only=True)
class Standard:
    """One measure of one finding in one scope, as a mean loss."""

    loss: float
    error: float  # its standard error
    cases: float  # how many independent ones it is worth
    cases_a_day: float
    clustering: float = 1  # so many cases are worth one independent case, as when a study has several images
    inherited: bool = False  # from an earlier reference, since the one in force is worse or lacks labels
    # The operating point has been edited since the reference, so the model may never have worked like this.
    hypothetical: bool = False

    def limit(self, measure: HeldMeasure) -> float:
        """The highest loss that is not surely and materially worse."""
        # A rate gets half a case of each extreme, as in Jeffreys's interval.
        loss = self.loss if measure.is_error else (self.loss * self.cases + 0.5) / (self.cases + 1)
        return loss + LUCK_ERRORS * self.error + measure.tolerance_at(self.loss)

    def is_worse_than(self, earlier: "Standard", measure: HeldMeasure) -> bool:
        luck = 2 * math.hypot(self.error, earlier.error)
        return self.loss > earlier.loss + luck + measure.tolerance_at(earlier.loss)


Standards = Mapping[str, Standard]  # by "finding/measure"


def measure_of(key: str) -> HeldMeasure:
    return HELD_MEASURES[key.rpartition("/")[2]]


def least_clustering(cases_a_day: float) -> float:
    """The design effect of a week's cases. However many there are, they are worth at most 333 independent ones."""
    return 1 + WEEK_CORRELATION * WEEK_DAYS * cases_a_day


def fit_standards(reference: Images, outputs: Iterable[Output]) -> dict[str, Standard]:
    """A standard for each measure whose labelled cases are worth ten independent ones or more."""
    standards = {}
    for output in outputs:
        measures = [name for name, held in HELD_MEASURES.items() if held.applies_to(output)]
        cases = Cases.of(reference, output)
        labelled = cases.labelled()
        by_day: dict[str, dict[int, Losses]] = defaultdict(dict)
        for day in np.unique(labelled.days).tolist():
            for name, losses in losses_of_day(cases, day, measures).items():
                by_day[name][day] = losses
        if not by_day:
            continue
        # Positives come a study at a time, which shows even in a reference with hardly a miss.
        images_a_study = _clustering(labelled.labels, labelled.days) if output.is_yes_or_no else 1
        span = int(cases.days[-1] - cases.days[0]) + 1
        for name, days in by_day.items():
            standard = _standard(days, span, HELD_MEASURES[name], images_a_study)
            if sum(map(len, days.values())) >= MIN_CLASS * standard.clustering:
                standards[f"{output.finding}/{name}"] = standard
    return standards


def upheld(earlier: Standards, new: Standards) -> dict[str, Standard]:
    """A new reference's standards, but for those that would lower the bar or remove it."""
    real = {key: old for key, old in earlier.items() if not old.hypothetical}
    kept = {key: old for key, old in real.items() if key not in new or new[key].is_worse_than(old, measure_of(key))}
    return {**new, **{key: replace(old, inherited=True) for key, old in kept.items()}}


def _standard(by_day: Mapping[int, Losses], span: int, measure: HeldMeasure, images_a_study: float) -> Standard:
    losses = np.concatenate(list(by_day.values()))
    days = np.repeat(list(by_day), list(map(len, by_day.values())))
    clustering = max(images_a_study, _clustering(losses, days), _clustering(losses, days // WEEK_DAYS))
    cases, variance = len(losses) / max(clustering, least_clustering(len(losses) / span)), float(losses.var())
    # A reference without a miss does not show that there are none.
    error = math.sqrt((variance if measure.is_error else variance + 1 / (cases + 2)) / cases)
    return Standard(
        loss=float(losses.mean()), error=error, cases=cases, cases_a_day=len(losses) / span, clustering=clustering
    )


def _clustering(losses: NDArray, periods: NDArray[np.int64]) -> float:
    """How many times more the periods' totals vary than those of independent cases, unless chance explains it."""
    _, which = np.unique(periods, return_inverse=True)
    totals, expected = np.bincount(which, losses - losses.mean()), losses.var() * len(losses)
    if not expected:
        return 1
    times, by_chance = float(totals @ totals / expected), 1 + 2 * math.sqrt(2 / len(totals))
    # This rises smoothly from 1, at what chance gives, to all that was measured.
    return float(np.clip(min(times, (times / by_chance) ** 2), 1, MOST_CLUSTERING))
