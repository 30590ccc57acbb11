"""The figures of docs/evidence/review.md: python -m benchmarks.review [DATA_FOLDER]

The NIH stream's labels stand for the truth, and reports are simulated from them with errors. Each trial has new reports
and a new draw. The method was tuned on the findings of `TUNED_ON` with other seeds, so those are left out.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pyarrow import csv

from benchmarks.detection.tables import table
from benchmarks.storeless import as_images
from mmc_exporter.domain.auroc import weighted_auroc
from mmc_exporter.domain.images import Images
from mmc_exporter.review.estimates import estimate
from mmc_exporter.review.strata import LabelRates, draw

TUNED_ON = ("atelectasis", "fibrosis", "mass", "pneumothorax")
MEASURES = ("sensitivity", "specificity", "ppv", "auroc")
REFERENCE_END = date(2019, 12, 31).toordinal()
SIZE, TRIALS = 200, 60
RARE = 0.02  # of the images


@dataclass(frozen=True, kw_only=True)
class Case:
    """How reviews are simulated. The design always assumes the default rates."""

    # The share of true findings that reports mention, where the model says yes and where it says no.
    found: tuple[float, float] | None = (0.85, 0.85)  # None is no reports at all
    specificity: float = 0.99
    reference_sensitivity: float | None = 0.8  # which sets the operating point. None sets it to 0.5
    reads: int = SIZE
    days: int = 305  # the stream's last


CASES = {
    "Reports 85% sensitive, 99% specific": Case(),
    "The same, at an operating point of 0.5": Case(reference_sensitivity=None),
    "The same, half read": Case(reads=SIZE // 2),
    "The same, over 30 days": Case(days=30),
    "Reports 70% sensitive, 96% specific": Case(found=(0.7, 0.7), specificity=0.96),
    "Reports without errors": Case(found=(1, 1), specificity=1),
    "Reports find 95% where the model says yes, 60% elsewhere": Case(found=(0.95, 0.6)),
    "No reports": Case(found=None),
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All the trials of one finding."""

    prevalence: float
    sensitivity: float
    errors: NDArray  # (trials, measures), and NaN where the measure is unknown
    held: NDArray  # likewise
    widths: NDArray
    random_errors: dict[int, float]  # the root mean square error of sensitivity, by the size of a random review

    @property
    def error(self) -> float:
        return float(np.sqrt(np.nanmean(self.errors[:, 0] ** 2)))

    @property
    def gain(self) -> float:
        """The error of a random review of 800, as a multiple of this one's. At 1 they are as exact."""
        return self.random_errors[800] / max(self.error, 1e-9)


def nih_images(data: Path) -> Images:
    return as_images(csv.read_csv(data / "nih-stream.csv.gz").sort_by("acquired_at"))


def study(images: Images, finding: str, case: Case, trials: int) -> Outcome:
    outputs, truths = images.predictions[finding], images.labels[finding]
    reference, period = images.days <= REFERENCE_END, images.days > images.days[-1] - case.days
    point = 0.5
    if case.reference_sensitivity:
        point = float(np.quantile(outputs[reference & (truths == 1)], 1 - case.reference_sensitivity))
    flagged = outputs >= np.float32(point)
    sick, yes = truths[period] == 1, flagged[period]
    with np.errstate(invalid="ignore"):
        rates = [(yes & sick).sum() / sick.sum(), (~yes & ~sick).sum() / (~sick).sum(), (yes & sick).sum() / yes.sum()]
    right = np.array([*rates, weighted_auroc(outputs[period], sick)])

    random, found = np.random.default_rng([2024, *finding.encode()]), []
    for _ in range(trials):
        labels = np.full(len(images), np.nan)
        if case.found:
            mentioned = np.where(truths == 1, np.where(flagged, *case.found), 1 - case.specificity)
            labels = (random.random(len(images)) < mentioned).astype(float)
        earlier = outputs[reference], labels[reference]
        chosen, *design = draw(
            outputs[period], labels[period], point, SIZE, random, rates=LabelRates(), reference=earlier
        )
        estimates = estimate(*design, np.where(np.arange(len(chosen)) < case.reads, sick[chosen], np.nan))
        found.append([(e.value, e.lower, e.upper) for e in map(estimates.get, MEASURES)])
    values, lowers, uppers = np.moveaxis(np.array(found, float), 2, 0)
    return Outcome(
        prevalence=sick.mean(),
        sensitivity=right[0],
        errors=values - right,
        held=np.where(np.isnan(values), np.nan, (lowers - 1e-9 <= right) & (right <= uppers + 1e-9)),
        widths=uppers - lowers,
        random_errors={size: _random_error(sick, yes, size, random) for size in (SIZE, 800)},
    )


def _random_error(sick: NDArray, yes: NDArray, size: int, random: np.random.Generator) -> float:
    kinds = [(sick & yes).sum(), (sick & ~yes).sum(), (~sick).sum()]
    caught, missed, _ = random.multivariate_hypergeometric(kinds, size, 20_000).T
    some = caught + missed > 0
    return float(np.sqrt(np.mean((caught[some] / (caught + missed)[some] - yes[sick].mean()) ** 2)))


def coverage(outcomes: Sequence[Outcome]) -> NDArray:
    """For each measure, the share of its intervals that held the right value."""
    held = np.ma.masked_invalid(np.concatenate([outcome.held for outcome in outcomes]))
    return held.mean(axis=0).filled(np.nan)


def median_gain(outcomes: Sequence[Outcome]) -> float:
    """Over the findings in which a random review has any error: it has none if the model never says yes."""
    return float(np.median([o.gain for o in outcomes if o.random_errors[800] and not np.isnan(o.errors[:, 0]).all()]))


def main(data: Path) -> None:
    images = nih_images(data)
    findings = [finding for finding in images.findings() if finding not in TUNED_ON]
    results = {name: [study(images, finding, case, TRIALS) for finding in findings] for name, case in CASES.items()}
    rows = [
        (
            name,
            f"{median_gain(outcomes):.2f}",
            *(f"{share:.1%}" for share in coverage(outcomes)),
            f"{np.nanmin(coverage([o for o in outcomes if o.prevalence < RARE])):.1%}",
            f"{np.nanmin([coverage([o]) for o in outcomes]):.0%}",
            f"{np.mean([np.isnan(o.errors[:, 0]) for o in outcomes]):.0%}",
        )
        for name, outcomes in results.items()
    ]
    print(table(("Simulation", "Gain", *MEASURES, "Rare findings", "Worst", "Unknown"), rows))
    rows = [
        (
            finding,
            f"{o.prevalence:.1%}",
            f"{o.sensitivity:.2f}",
            *(f"{e:.3f}" for e in (o.error, o.random_errors[SIZE], o.random_errors[800], np.nanmean(o.widths[:, 0]))),
        )
        for finding, o in zip(findings, next(iter(results.values())), strict=True)
    ]
    print(table(("Finding", "Prevalence", "Sensitivity", "Review of 200", "Random 200", "Random 800", "Width"), rows))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
