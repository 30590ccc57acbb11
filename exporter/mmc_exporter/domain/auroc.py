"""The area under the ROC curve."""

import numpy as np
from numpy.typing import NDArray

MIN_CLASS = 10


def weighted_auroc(outputs: NDArray, positive: NDArray) -> float:
    """AUROC, where each image is a positive to the degree `positive`. Ties count a half."""
    _, level = np.unique(outputs, return_inverse=True)
    positives = np.bincount(level, positive)
    negatives = np.bincount(level) - positives
    wins = positives @ (np.cumsum(negatives) - negatives / 2)
    return float(wins / (positives.sum() * negatives.sum()))


def auroc(outputs: NDArray, positive: NDArray) -> float | None:
    """AUROC over the pairs that have both values, if there are 10 positives and 10 negatives."""
    known = ~(np.isnan(outputs) | np.isnan(positive))
    outputs, positive = outputs[known], positive[known].astype(np.float64)
    enough = MIN_CLASS <= positive.sum() <= len(positive) - MIN_CLASS
    return weighted_auroc(outputs, positive) if enough else None


def micro_auroc(outputs: NDArray, truths: NDArray) -> float | None:
    """AUROC of all findings pooled. Both arrays are (images, findings)."""
    return auroc(outputs.ravel(), truths.ravel())
