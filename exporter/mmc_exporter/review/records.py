"""What is kept for good of a review: its draw, and each import of its reads. Neither holds an image id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from mmc_exporter.domain.outputs import Output
from mmc_exporter.review import estimates, random_sample
from mmc_exporter.review.estimates import Estimate
from mmc_exporter.review.strata import LabelRates, Sample, Strata

DEFAULT_RATES_WEIGHT = 100  # in reads
RATES_FROM_REVIEWS = 5  # the latest ones


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a review is about."""

    name: str  # eight letters, with which each of its cases' codes starts
    model: str
    output: Output  # with the operating point at the draw
    point_of_care: str
    first: date
    last: date
    images: int  # of those days, with an answer
    size: int  # how many were drawn
    seed: int


@dataclass(frozen=True, kw_only=True)
class Draw:
    """A review's design. Rows and labels that change later do not change it."""

    review: Review
    design: tuple[Strata, Sample] | None = None  # for a score or a flag
    answers: Sequence[float] = ()  # for a class or a number, in the worklist's order

    def result(self, truths: Sequence[float | None]) -> "Result":
        values = np.array(truths, float)
        if self.design:
            found = estimates.estimate(*self.design, values)
        else:
            found = random_sample.estimate(self.review.output, self.review.images, np.array(self.answers), values)
        return Result(review=self.review, truths=truths, estimates=found)


@dataclass(frozen=True, kw_only=True)
class Result:
    """One import of a review's reads."""

    review: Review
    truths: Sequence[float | None]  # in the worklist's order. None was not read
    estimates: Mapping[str, Estimate]

    @property
    def reads(self) -> int:
        return sum(truth is not None for truth in self.truths)

    @property
    def passed_over(self) -> int:
        """How many cases were left empty above the last one that was read."""
        last = max((place for place, truth in enumerate(self.truths, 1) if truth is not None), default=0)
        return last - self.reads


def label_rates(earlier: Sequence[Result]) -> LabelRates:
    """The default rates, corrected by a finding's latest reviews in proportion to their reads."""

    def pooled(measure: str, default: float) -> float:
        found = ((result.estimates.get(measure, Estimate()).value, result.reads) for result in earlier)
        known = [(value, reads) for value, reads in found if value is not None][-RATES_FROM_REVIEWS:]
        values, weights = zip((default, DEFAULT_RATES_WEIGHT), *known, strict=True)
        return round(float(np.average(values, weights=weights)), 4)

    # A review cannot show that labels are perfect, and the next must still look for their errors.
    return LabelRates(
        sensitivity=min(0.95, pooled("label_sensitivity", LabelRates.sensitivity)),
        specificity=min(0.998, pooled("label_specificity", LabelRates.specificity)),
    )
