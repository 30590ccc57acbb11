"""What the reads say of a class or a number. These have no plain negatives to skip, so their sample is a random one."""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.outputs import Output
from mmc_exporter.review.curves import DRAWS
from mmc_exporter.review.estimates import MIN_READS, TAIL, Estimate, summary_of


def estimate(output: Output, images: int, answers: NDArray, truths: NDArray) -> dict[str, Estimate]:
    """The measures of a period with this many `images`, from the sample's answers. An unread truth is NaN."""
    read = ~np.isnan(truths)
    answers, truths = answers[read], truths[read]
    names = ("agreement", "weighted_kappa") if output.kind == "class" else ("mae", "bias")
    if len(truths) < MIN_READS:
        return dict.fromkeys(names, Estimate())
    if output.kind == "class":
        return dict(zip(names, _of_classes(output, images, answers, truths), strict=True))
    return dict(zip(names, (_mean(np.abs(answers - truths), images), _mean(answers - truths, images)), strict=True))


def _of_classes(output: Output, images: int, answers: NDArray, truths: NDArray) -> tuple[Estimate, Estimate]:
    """Agreement and kappa, over plausible tables of all the cases. The prior counts as one case, spread evenly."""
    size, random = len(output.values), np.random.default_rng(0)
    counts = np.bincount((answers * size + truths).astype(int), minlength=size**2)
    unread = random.multinomial(images - len(truths), random.dirichlet(counts + 1 / size**2, DRAWS))
    tables = (counts + unread).reshape(DRAWS, size, size) / images
    steps = np.subtract.outer(np.arange(size), np.arange(size))
    costs = steps**2 if output.ordered else steps != 0
    by_chance = np.einsum("da,dt,at->d", tables.sum(axis=2), tables.sum(axis=1), costs)
    with np.errstate(divide="ignore", invalid="ignore"):
        kappas = 1 - (tables * costs).sum(axis=(1, 2)) / by_chance
    return summary_of(np.einsum("daa->d", tables)), summary_of(kappas)


def _mean(values: NDArray, images: int) -> Estimate:
    from scipy.special import stdtrit

    mean, count = float(values.mean()), len(values)
    margin = float(stdtrit(count - 1, 1 - TAIL) * values.std(ddof=1) * np.sqrt(1 / count - 1 / images))
    return Estimate(mean, mean - margin, mean + margin)
