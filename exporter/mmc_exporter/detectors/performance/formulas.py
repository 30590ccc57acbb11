"""The measures that compare each answer with its label. The arrays hold only the images that have both."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.auroc import MIN_CLASS
from mmc_exporter.domain.outputs import Output

MIN_LABELLED = 2 * MIN_CLASS  # for a measure over all the labelled images: as many as an AUROC needs

Scale = Literal["unordered", "ordered", "number"]


def scale_of(output: Output) -> Scale | None:
    """The scale of a class or a number. A score or a flag has none, since its label is yes or no."""
    if output.kind == "class":
        return "ordered" if output.ordered else "unordered"
    return "number" if output.kind == "number" else None


def at_operating_point(answers: NDArray, labels: NDArray, point: float) -> dict[str, float]:
    """The measures of a yes-or-no answer. Concordance is the share of images on which it and the label agree."""
    flagged, positive = answers >= np.float32(point), labels == 1
    rates = {"sensitivity": flagged[positive], "specificity": ~flagged[~positive], "ppv": positive[flagged]}
    found = {name: float(hits.mean()) for name, hits in rates.items() if len(hits) >= MIN_CLASS}
    if len(answers) >= MIN_LABELLED:
        found["concordance"] = float(np.mean(flagged == positive))
    return found


def on_scale(answers: NDArray, labels: NDArray, scale: Scale) -> dict[str, float]:
    """Agreement and kappa for a class, or the mean absolute error and the bias for a number."""
    if len(answers) < MIN_LABELLED:
        return {}
    answers, labels = answers.astype(np.float64), labels.astype(np.float64)
    if scale == "number":
        return {"mae": float(np.abs(answers - labels).mean()), "bias": float((answers - labels).mean())}
    kappa = weighted_kappa(answers, labels, ordered=scale == "ordered")
    return {"agreement": float(np.mean(answers == labels))} | ({} if kappa is None else {"weighted_kappa": kappa})


def weighted_kappa(answers: NDArray, labels: NDArray, *, ordered: bool) -> float | None:
    """Cohen's kappa: 1 − the disagreement ÷ that by chance. There is none if all are the same class."""
    by_chance = chance_disagreement(answers, labels, ordered=ordered)
    return float(1 - disagreement(answers, labels, ordered=ordered).mean() / by_chance) if by_chance else None


def disagreement(answers: NDArray, labels: NDArray, *, ordered: bool) -> NDArray[np.float64]:
    """Ordered classes disagree by the square of the steps between them, and others by 1."""
    steps = np.subtract(answers, labels, dtype=np.float64)
    return steps**2 if ordered else (steps != 0).astype(np.float64)


def chance_disagreement(answers: NDArray, labels: NDArray, *, ordered: bool) -> float:
    """The mean disagreement of answers that are shuffled among the images."""
    (said, times_said), (true, times_true) = (np.unique(each, return_counts=True) for each in (answers, labels))
    weights = disagreement(said[:, None], true, ordered=ordered)
    return float((times_said / len(answers)) @ weights @ (times_true / len(labels)))
