"""Labels that lean to one side of the model's answers, and which of them to count.

A triage model's flagged studies are reported first. Until the others are, it would seem to miss nothing and to have no
specificity.
"""

import numpy as np
from numpy.typing import NDArray

LEANING_RATIO = 1.25  # one side's images are labelled this much more often than the other's
LEANING_DEVIATIONS = 3
HIGH_SCORES = 0.8  # the quantile that stands in for an operating point
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads any keys evenly


def fair_labels(
    keys: NDArray[np.uint64], answers: NDArray[np.float32], labels: NDArray[np.float32], operating_point: float | None
) -> NDArray[np.float32]:
    """The labels, with NaN for so many of the fuller side's that both sides are labelled as often.

    If neither side clearly is fuller, it is the same array.
    """
    answered = ~np.isnan(answers)
    known = ~np.isnan(labels[answered])
    if known.all() or not known.any():
        return labels
    if operating_point is None:
        says_yes = answers > np.quantile(answers[answered], HIGH_SCORES)
    else:
        says_yes = answers >= np.float32(operating_point)
    yes = says_yes[answered]
    share, count = yes.mean(), known.sum()
    deviation = np.sqrt(count * share * (1 - share) * (1 - known.mean()))
    if abs(yes[known].sum() - share * count) <= LEANING_DEVIATIONS * deviation:
        return labels
    of_yes, of_no = known[yes].mean(), known[~yes].mean()
    fewer, more = sorted((of_yes, of_no))
    if more <= LEANING_RATIO * fewer:
        return labels
    kept = (says_yes != (of_yes > of_no)) | (keys * _GOLDEN_RATIO / 2.0**64 < fewer / more)
    return np.where(kept, labels, np.float32(np.nan))
