"""One day's labelled cases as losses, whose mean is a measure of the model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.performance.formulas import chance_disagreement, disagreement
from mmc_exporter.detectors.performance.leaning import fair_labels
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output

Losses = NDArray[np.float64]


@dataclass(frozen=True)
class Cases:
    """One finding's answered images in order of acquisition, with NaN where there is no label."""

    output: Output
    keys: NDArray[np.uint64]
    days: NDArray[np.int64]
    answers: NDArray[np.float32]
    labels: NDArray[np.float32]

    @classmethod
    def of(cls, images: Images, output: Output) -> Self:
        answers, labels = images.outputs((output.finding,))[:, 0], images.truths((output.finding,))[:, 0]
        return cls(output, images.keys, images.days, answers, labels).take(~np.isnan(answers))

    def take(self, which: NDArray | slice) -> Self:
        return type(self)(self.output, self.keys[which], self.days[which], self.answers[which], self.labels[which])

    def between(self, first: int, last: int) -> Self:
        return self.take(slice(*np.searchsorted(self.days, [first, last + 1]).tolist()))

    def labelled(self) -> Self:
        return self.take(~np.isnan(self.labels))

    def says_yes(self) -> NDArray[np.bool_]:
        return self.answers >= np.float32(self.output.operating_point)

    def fairly_labelled(self) -> Self:
        labels = fair_labels(self.keys, self.answers, self.labels, self.output.operating_point)
        return self if labels is self.labels else replace(self, labels=labels)


def losses_of_day(window: Cases, day: int, measures: Iterable[str]) -> dict[str, Losses]:
    """Each measure's losses on one day, if it has any. `window` has that day's cases and those just before."""
    today = window.between(day, day)
    labelled = today.labelled()
    if not len(labelled.keys):
        return {}
    if window.output.is_yes_or_no and np.isnan(window.labels).any():
        # A small site's day is too few cases to show a lean, and its week may not be.
        if (fair := today.fairly_labelled()) is today:
            fair = window.between(day - WEEK_DAYS + 1, day).fairly_labelled().between(day, day)
        labelled = fair.labelled()
    found = {measure: _losses(measure, labelled, today, window).astype(np.float64) for measure in measures}
    return {measure: losses for measure, losses in found.items() if len(losses)}


def _losses(measure: str, cases: Cases, today: Cases, window: Cases) -> NDArray:
    match measure:
        case "sensitivity":
            return ~cases.says_yes()[cases.labels == 1]
        case "specificity":
            return cases.says_yes()[cases.labels == 0]
        case "concordance":
            return cases.says_yes() != (cases.labels == 1)
        case "ppv":  # it is about one side alone, so a lean does not bias it
            return today.labels[today.says_yes() & ~np.isnan(today.labels)] == 0
        case "auroc":
            return _misranked(cases, window)
        case "agreement":
            return cases.answers != cases.labels
        case "weighted_kappa":
            return _disagreement_over_chance(cases, window.labelled())
        case "mae":
            return np.abs(cases.answers - cases.labels)
    raise ValueError(measure)


def _misranked(cases: Cases, window: Cases) -> Losses:
    """For each case of the rarer label, the share of its partners that the model ranks wrongly against it.

    No partner is shared, so the losses are independent, and their mean estimates 1 less the AUROC. Partners are of
    the same day, so that outputs which are only rescaled lose nothing. A day without negatives takes the last ones.
    """
    positives, negatives = cases.answers[cases.labels == 1], cases.answers[cases.labels == 0]
    if len(positives) and not len(negatives):
        earlier = window.take((window.labels == 0) & (window.days < cases.days[0]))
        negatives = earlier.answers[earlier.days == earlier.days.max(initial=0)]
    fewer, more = sorted((len(positives), len(negatives)))
    if not fewer:
        return np.empty(0)
    wrong = (1 + np.sign(np.resize(negatives, more) - np.resize(positives, more))) / 2
    owner = np.arange(more) % fewer
    return np.bincount(owner, wrong) / np.bincount(owner)


def _disagreement_over_chance(cases: Cases, window: Cases) -> Losses:
    """Their mean is 1 less kappa, with quadratic weights if the classes are ordered."""
    ordered = cases.output.ordered
    by_chance = chance_disagreement(window.answers, window.labels, ordered=ordered)
    return disagreement(cases.answers, cases.labels, ordered=ordered) / by_chance if by_chance else np.empty(0)
