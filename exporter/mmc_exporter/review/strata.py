"""Choosing the cases to re-read for a score or a flag, after active inference (Zrnic and Candès, ICML 2024).

The cases are put in strata, by their label and a bin of their output. A stratum gets more reads the less sure its
truths are, and the harder they pull on the measures.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.review.curves import Doubt, chance_of, likeliest, log_odds_of

NEGATIVE, POSITIVE, UNLABELLED = range(3)
EVEN_SHARE = 0.15  # of the reads are spread over all cases alike, in case the chances are wrong
PRIORITIES = {"sensitivity": 0.8, "specificity": 0.02, "ppv": 0.08, "auroc": 0.1}
OPEN_MINDED = Doubt(level=1.5, slope=1.5, bend=0.6, step=0.8)

_NORMAL = NormalDist()
_EDGES = [_NORMAL.cdf(place) for place in np.arange(-2, 3.3, 0.25)]  # as quantiles, closer where positives are


@dataclass(frozen=True)
class LabelRates:
    """How right a site's labels are, whether they come from its reports or its source."""

    sensitivity: float = 0.85
    specificity: float = 0.99


@dataclass(frozen=True, kw_only=True)
class Strata:
    """A period's cases as they were at the draw. A rank is that of a case's output among them all, from 0 to 1."""

    sizes: Sequence[Sequence[int]]  # by label (NEGATIVE, POSITIVE, UNLABELLED) and bin
    rank_sums: Sequence[Sequence[float]]  # likewise
    rank_spreads: Sequence[float]  # the standard deviation in each bin
    flagged: Sequence[bool] | None  # whether the model says yes in each bin. None without an operating point
    label_chances: Sequence[float]  # of a positive label in each bin
    rates: LabelRates

    @property
    def ranks(self) -> NDArray:
        """Each bin's mean rank."""
        return np.sum(self.rank_sums, axis=0) / np.sum(self.sizes, axis=0)

    @property
    def says_yes(self) -> NDArray:
        return np.array(self.flagged or [False] * len(self.rank_spreads), float)

    def covariance(self, doubt: Doubt) -> NDArray:
        places = _normal_scores(self.ranks)
        typical = np.average(places, weights=np.sum(self.sizes, axis=0) * self.chances(UNLABELLED))
        return doubt.covariance(places - typical, self.says_yes)

    def chances(self, label: int, confirmed: NDArray | None = None) -> NDArray:
        """In each bin, the chance that a case with this label has the finding.

        `confirmed` is that chance under a positive label, once reads have shown it. The others follow from it.
        """
        labelled, rates = np.array(self.label_chances), self.rates
        if confirmed is None:
            false = (1 - rates.specificity) * np.maximum(1 - labelled, 0.05)
            confirmed = np.maximum(1 - false / labelled, 0.2)
        missed = labelled * confirmed * (1 / rates.sensitivity - 1)
        # Even where no label is ever positive, some findings may be missed.
        missed = np.maximum(missed, 0.03 * np.average(missed, weights=np.sum(self.sizes, axis=0)))
        if_negative = missed / (missed + np.maximum(1 - labelled - missed, 0.3 * (1 - labelled)))
        return (if_negative, confirmed, labelled * confirmed + (1 - labelled) * if_negative)[label]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The cases that were drawn, in the worklist's order."""

    labels: Sequence[int]
    bins: Sequence[int]
    ranks: Sequence[float]


def draw(
    outputs: NDArray,
    labels: NDArray,
    operating_point: float | None,
    size: int,
    random: np.random.Generator,
    *,
    rates: LabelRates,
    reference: tuple[NDArray, NDArray] | None = None,
) -> tuple[NDArray[np.int64], Strata, Sample]:
    """The shuffled positions of at most `size` cases, and all that `estimate` needs to know of the draw.

    A label is 0, 1 or NaN. `reference` has the reference's outputs and labels, which help where the period has few.
    """
    point = None if operating_point is None else outputs.dtype.type(operating_point)
    levels, inverse, ties = np.unique(outputs, return_inverse=True, return_counts=True)
    lowest = _lowest_of_bins(outputs, levels, point)
    bins = np.searchsorted(lowest[1:], outputs, "right")
    ranks = ((np.cumsum(ties) - ties / 2) / len(outputs))[inverse]
    groups = np.where(np.isnan(labels), UNLABELLED, labels).astype(int)
    cells = groups * len(lowest) + bins

    def by_stratum(values: NDArray | None) -> NDArray:
        return np.bincount(cells, values, 3 * len(lowest)).reshape(3, -1)

    counts = np.bincount(bins)
    mean_ranks = np.bincount(bins, ranks) / counts
    flagged = None if point is None else lowest >= point
    history = [(outputs, labels)] if reference is None else [reference, (outputs, labels)]
    strata = Strata(
        sizes=by_stratum(None).tolist(),
        rank_sums=by_stratum(ranks).tolist(),
        rank_spreads=np.sqrt(np.bincount(bins, (ranks - mean_ranks[bins]) ** 2) / counts).round(5).tolist(),
        flagged=None if flagged is None else flagged.tolist(),
        label_chances=_label_chances(lowest, counts, mean_ranks, flagged, history).round(5).tolist(),
        rates=rates,
    )
    chosen = _systematic(_probabilities(_worth(strata).ravel()[cells], size), cells, random)
    sample = Sample(labels=groups[chosen].tolist(), bins=bins[chosen].tolist(), ranks=ranks[chosen].tolist())
    return chosen, strata, sample


def _lowest_of_bins(outputs: NDArray, levels: NDArray, point: float | None) -> NDArray:
    """Each bin's lowest output. A bin starts at the operating point, and an output that many share has its own."""
    quantiles = np.quantile(outputs, _EDGES, method="lower")
    after_ties = np.nextafter(quantiles[1:][np.diff(quantiles) == 0], np.inf)
    edges = np.sort(np.concatenate([quantiles, after_ties, [] if point is None else [point]]))
    return levels[np.unique(np.searchsorted(edges, levels, "right"), return_index=True)[1]]


def _normal_scores(ranks: NDArray) -> NDArray:
    return np.array([_NORMAL.inv_cdf(rank) for rank in ranks])


def _label_chances(
    lowest: NDArray, counts: NDArray, ranks: NDArray, flagged: NDArray | None, history: list[tuple[NDArray, NDArray]]
) -> NDArray:
    """Each bin's chance of a positive label. It starts as that of a fair model, and each period's labels correct it."""
    says_yes = np.zeros(len(ranks)) if flagged is None else flagged.astype(float)
    yes_share = 0.1 if flagged is None else np.clip(counts @ says_yes / counts.sum(), 0.02, 0.5)
    places = _normal_scores(ranks) - _NORMAL.inv_cdf(1 - yes_share)
    curve, covariance = 1.7 * places - 1.2, OPEN_MINDED.covariance(places, says_yes)
    for outputs, labels in history:
        known = ~np.isnan(outputs + labels)
        positives = labels[known].sum()
        # Labels that are all alike show no curve, nor do those of a site that writes down little but its positives.
        if min(positives, known.sum() - positives) < 3 or known.mean() < 0.5 < positives / known.sum():
            continue
        bins = np.searchsorted(lowest[1:], outputs[known], "right")
        curve = likeliest(curve, covariance, *(np.bincount(bins, w, len(ranks)) for w in (labels[known], None)))
    return chance_of(log_odds_of(chance_of(curve)))


def _worth(strata: Strata) -> NDArray:
    """What one read is worth in each stratum: √(p(1−p)), times the pull of a truth there on the measures."""
    sizes, yes, ranks = np.array(strata.sizes), strata.says_yes, strata.ranks
    chances = np.array([strata.chances(label) for label in range(3)])
    positives, negatives = (sizes * chances).sum(axis=0), (sizes * (1 - chances)).sum(axis=0)
    share = positives.sum() / sizes.sum()
    auroc = (np.average(ranks, weights=positives) - share / 2) / (1 - share)
    pulls = {"auroc": ranks - share - auroc * (1 - 2 * share)}
    if yes.any() and not yes.all():
        pulls["sensitivity"] = yes - np.average(yes, weights=positives)
        pulls["specificity"] = yes - np.average(yes, weights=negatives)
        pulls["ppv"] = yes
    doubts, need = np.sqrt(chances * (1 - chances)), np.zeros(sizes.shape)
    for measure, pull in pulls.items():
        alone = doubts * np.abs(pull) + 1e-9  # the best design for this measure alone
        need += PRIORITIES[measure] * (alone / (sizes * alone).sum()) ** 2
    return np.sqrt(need)


def _probabilities(worth: NDArray, size: int) -> NDArray:
    """Each case's probability of being drawn. They add up to `size`, and none is over 1."""
    if size >= len(worth):
        return np.ones(len(worth))
    shares = (1 - EVEN_SHARE) * worth / worth.sum() + EVEN_SHARE / len(worth)
    falling = np.sort(shares)[::-1]
    # If the k worthiest cases are certain, the others share what is left. The right k is the least that fits.
    factors = (size - np.arange(size)) / np.cumsum(falling[::-1])[::-1][:size]
    return np.minimum(1, shares * factors[np.argmax(factors * falling[:size] <= 1)])


def _systematic(probabilities: NDArray, cells: NDArray, random: np.random.Generator) -> NDArray[np.int64]:
    """A shuffled sample in which each stratum has its expected number of cases, rounded up or down."""
    order = np.lexsort((random.random(len(cells)), cells))
    ends = np.cumsum(probabilities[order])
    marks = random.uniform(1e-6, 1 - 1e-6) + np.arange(round(ends[-1]))
    return random.permutation(order[np.searchsorted(ends, marks)])
