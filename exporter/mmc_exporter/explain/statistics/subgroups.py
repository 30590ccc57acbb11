"""AUROC by sex and age, each with its margin of error."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.outputs import Output, yes_or_no_among

AGES = {"Under 18": (0, 18), "18 to 39": (18, 40), "40 to 64": (40, 65), "65 to 79": (65, 80), "80 and over": (80, 999)}
MOST_SEXES = 3
APART_ERRORS = 3  # a table has about a hundred cells, so 2 would mark several by chance


@dataclass(frozen=True)
class Estimate:
    auroc: float
    error: float  # its standard error
    lower_than_rest: bool = False

    @property
    def margin(self) -> float:
        return 1.96 * self.error


def estimate(outputs: NDArray, truths: NDArray) -> Estimate | None:
    """AUROC with DeLong's standard error, if there are 11 positives and 11 negatives."""
    known = ~np.isnan(outputs)
    positives, negatives = (np.sort(outputs[known & (truths == label)]) for label in (1, 0))
    if min(len(positives), len(negatives)) < MIN_SHOWN_IMAGES:
        return None
    beaten, beating = (
        (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
        for own, others in ((positives, negatives), (negatives, positives))
    )
    return Estimate(float(beaten.mean()), math.sqrt(sum(part.var(ddof=1) / len(part) for part in (beaten, beating))))


def by_subgroup(images: Images, declared: Mapping[str, Output]) -> Mapping[str, Mapping[str, Estimate | None]]:
    """Each subgroup's estimates for `micro` and the yes-or-no findings, after those of "All". Empty without labels."""
    findings = yes_or_no_among(images.findings(), declared)
    outputs, truths = images.outputs(findings), images.truths(findings)
    columns: dict[str, int | slice] = {"micro": slice(None), **{name: at for at, name in enumerate(findings)}}

    def cell(which: NDArray[np.bool_], column: int | slice) -> Estimate | None:
        # Pooled findings count an image many times, so its own floor must hold too.
        labelled = ~np.isnan(outputs[which] + truths[which]).all(axis=1)
        own = estimate(outputs[which, column].ravel(), truths[which, column].ravel())
        if own is None or labelled.sum() < 2 * MIN_SHOWN_IMAGES:
            return None
        rest = estimate(outputs[~which, column].ravel(), truths[~which, column].ravel())
        apart = rest is not None and rest.auroc - own.auroc > APART_ERRORS * math.hypot(own.error, rest.error)
        return Estimate(own.auroc, own.error, apart)

    table = {name: {f: cell(which, column) for f, column in columns.items()} for name, which in _subgroups(images)}
    return {name: cells for name, cells in table.items() if any(cells.values())}


def _subgroups(images: Images) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    yield "All", np.ones(len(images), bool)
    sexes = images.category("patient_sex")
    codes, counts = np.unique(sexes[sexes != MISSING], return_counts=True)
    named = {
        f"Sex {images.spellings['patient_sex'][int(code)]}": code for code in codes[np.argsort(-counts)[:MOST_SEXES]]
    }
    yield from ((name, sexes == named[name]) for name in sorted(named))
    ages = images.number("patient_age")
    yield from ((f"Age {name.lower()}", (ages >= low) & (ages < high)) for name, (low, high) in AGES.items())
