"""What the reads say of a score or a flag.

The truths of the unread cases are drawn thousands of times from what the reads make plausible, and each time the
measures are computed over all the period's cases. So errors that no read happened to find still widen the interval.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.review.curves import DRAWS, Doubt, log_odds_of, plausible
from mmc_exporter.review.strata import NEGATIVE, OPEN_MINDED, POSITIVE, UNLABELLED, Sample, Strata

MIN_READS = 20
MIN_CASES = 3  # read, of those that a measure is about: the positives, for sensitivity
# Of the posterior, outside each end of a 95% interval. With 2.5%, too few intervals hold when the labels are poor.
TAIL = 0.01

# The cases with a positive label come first, since the chances of the others follow from theirs.
_DOUBTS = {
    POSITIVE: Doubt(level=1.5, slope=1.0, bend=0.8, step=0.7),
    NEGATIVE: Doubt(level=1.0, slope=0.6, bend=0.4, step=1.3),
    UNLABELLED: OPEN_MINDED,
}


@dataclass(frozen=True)
class Estimate:
    """A measure and its 95% interval. All three are None if it is unknown."""

    value: float | None = None
    lower: float | None = None
    upper: float | None = None


def summary_of(values: NDArray) -> Estimate:
    """The median and interval of a measure's plausible values. It is unknown if most are not defined."""
    defined = values[np.isfinite(values)]
    if 2 * len(defined) < len(values):
        return Estimate()
    return Estimate(*np.quantile(defined, [0.5, TAIL, 1 - TAIL], method="nearest").tolist())


def estimate(strata: Strata, sample: Sample, truths: NDArray) -> dict[str, Estimate]:
    """The model's four measures, and the sensitivity and specificity of the labels. An unread truth is NaN."""
    read = ~np.isnan(truths)
    where, ranks = (np.array(sample.labels)[read], np.array(sample.bins)[read]), np.array(sample.ranks)[read]
    sizes, yes = np.array(strata.sizes), strata.says_yes

    def by_stratum(values: NDArray | float) -> NDArray:
        totals = np.zeros(sizes.shape)
        np.add.at(totals, where, values)
        return totals

    reads, hits = by_stratum(1), by_stratum(truths[read])
    guessed, guessed_ranks = _unread_positives(strata, reads, hits, by_stratum(ranks))
    positives = hits + guessed
    negatives = sizes - positives

    def summary(values: NDArray, cases_read: NDArray) -> Estimate:
        too_few = reads.sum() < MIN_READS or cases_read.sum() < MIN_CASES
        return Estimate() if too_few else summary_of(values.clip(0, 1))

    def rate(cases: NDArray, right: NDArray, cases_read: NDArray) -> Estimate:
        return summary((cases * right).sum(axis=(1, 2)) / cases.sum(axis=(1, 2)), cases_read)

    misses, labelled, count = reads - hits, slice(UNLABELLED), sizes.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        at_the_point = {
            "sensitivity": rate(positives, yes, hits),
            "specificity": rate(negatives, 1 - yes, misses),
            "ppv": summary((positives @ yes).sum(axis=1) / (sizes @ yes).sum(), reads @ yes),
        }
        # AUROC follows from the positives' mean rank (Mann and Whitney).
        share = positives.sum(axis=(1, 2)) / count
        auroc = ((ranks @ truths[read] + guessed_ranks) / (share * count) - share / 2) / (1 - share)
        return {
            **(at_the_point if strata.flagged else dict.fromkeys(at_the_point, Estimate())),
            "auroc": summary(auroc, min(hits, misses, key=np.sum)),
            "label_sensitivity": rate(positives[:, labelled], np.array([[0], [1]]), hits[labelled]),
            "label_specificity": rate(negatives[:, labelled], np.array([[1], [0]]), misses[labelled]),
        }


def _unread_positives(strata: Strata, reads: NDArray, hits: NDArray, read_ranks: NDArray) -> tuple[NDArray, NDArray]:
    """Plausible numbers of positives among the unread cases, (DRAWS, labels, bins), and the sum of their ranks."""
    unread, random = (np.array(strata.sizes) - reads).astype(int), np.random.default_rng(0)
    guessed, curves, confirmed = np.zeros((DRAWS, *unread.shape)), np.zeros(unread.shape), None
    for label, doubt in _DOUBTS.items():
        if any(strata.sizes[label]):
            expected = log_odds_of(strata.chances(label, confirmed))
            chances = plausible(expected, strata.covariance(doubt), hits[label], reads[label], random)
            guessed[:, label] = random.binomial(unread[label], chances)
            curves[label] = np.median(log_odds_of(chances), axis=0)
            if label == POSITIVE:
                confirmed = chances.mean(axis=0)

    mean_ranks = (np.array(strata.rank_sums) - read_ranks) / np.maximum(unread, 1)
    variances = guessed * (1 - guessed / np.maximum(unread, 1)) * np.square(strata.rank_spreads)
    # Within a bin, more of the positives lie at the end where the curve is higher.
    slopes = np.gradient(curves, strata.ranks, axis=1) if len(strata.rank_spreads) > 1 else 0
    return guessed, random.normal(guessed * mean_ranks + variances * slopes, np.sqrt(variances)).sum(axis=(1, 2))
