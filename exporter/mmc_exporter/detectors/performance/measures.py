"""How well the model does where labels exist, and an estimate of it where they do not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from mmc_exporter.detectors.performance.formulas import Scale, at_operating_point, on_scale, scale_of
from mmc_exporter.detectors.performance.leaning import fair_labels
from mmc_exporter.detectors.performance.standards import Standards
from mmc_exporter.domain.auroc import MIN_CLASS, auroc, micro_auroc
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output

BAND_DEVIATIONS = 3
LOW_STANDARD_ERRORS = 3.5
AVERAGES = ("macro", "micro")
ESTIMATE = "estimated_auroc"  # the one measure that needs no labels
CURVE_POINTS = 50


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One measure of one finding in one window."""

    finding: str
    measure: str  # auroc, estimated_auroc, or one of those in `formulas.py`
    value: float
    labelled: int  # the images with both an output and a label
    band_lower: float | None = None
    band_upper: float | None = None
    low: bool = False  # an AUROC under its band by more than the few labels, here and in the reference, explain
    # The days of the first and the last labelled image. The estimate has none, and release 0.1.0 stored none.
    labelled_from: date | None = None
    labelled_through: date | None = None
    well_labelled: bool = True  # false while the finding's window lacks many of the labels that are still to come

    @property
    def reference(self) -> float | None:
        """The measure's mean over the reference's windows."""
        return None if self.band_lower is None or self.band_upper is None else (self.band_lower + self.band_upper) / 2


@dataclass(frozen=True)
class Curve:
    """A finding's chance of being present, as a rising function of the model's output."""

    outputs: tuple[float, ...]
    chances: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Bands:
    """The normal ranges of the model's measures, and its curves, from one scope's labelled reference."""

    findings: tuple[str, ...]  # those whose label is yes or no
    operating_points: Mapping[str, float]
    curves: Mapping[str, Curve]
    # "finding/measure" → the mean and deviation over the reference's windows. The alias is its key in a store.
    ranges: Annotated[Mapping[str, tuple[float, float]], pydantic.Field(alias="bands")]
    errors: Mapping[str, float] = field(default_factory=dict)  # the standard error of the reference's own AUROCs
    scales: Mapping[str, Scale] = field(default_factory=dict)  # the other findings: classes and numbers
    score_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # where the config gives one
    standards: Standards = field(default_factory=dict)  # what MMCPerformanceDropped holds the model to


def measure_window(images: Images, bands: Bands) -> tuple[Measure, ...]:
    """Every measure that is defined for these images."""
    findings, everything = bands.findings, (*bands.findings, *bands.scales)
    all_outputs, all_truths = images.outputs(everything), _fair_truths(images, bands)
    all_answered = ~np.isnan(all_outputs)
    all_known = all_answered & ~np.isnan(all_truths)
    outputs, truths, known = (matrix[:, : len(findings)] for matrix in (all_outputs, all_truths, all_known))

    chances = np.full(outputs.shape, np.nan)
    for index, finding in enumerate(findings):
        if curve := bands.curves.get(finding):
            chances[:, index] = np.interp(outputs[:, index], curve.outputs, curve.chances)

    values = {(finding, "auroc"): value for finding, value in _aurocs(bands, outputs, truths).items()}
    # The estimate is the AUROC that the outputs would have if they still meant what they meant in the reference.
    values |= {(finding, ESTIMATE): value for finding, value in _aurocs(bands, outputs, chances).items()}
    for finding, answers, labels, which in zip(everything, all_outputs.T, all_truths.T, all_known.T, strict=True):
        found = {}
        if finding in bands.scales:
            found = on_scale(answers[which], labels[which], bands.scales[finding])
        elif finding in bands.operating_points:
            found = at_operating_point(answers[which], labels[which], bands.operating_points[finding])
        values |= {(finding, name): value for name, value in found.items()}

    answered = dict(zip(everything, all_answered.T, strict=True))
    answered |= dict.fromkeys(AVERAGES, all_answered[:, : len(findings)].any(axis=1))
    labelled: dict[str, Any] = dict(zip(everything, all_known.T, strict=True))
    labelled |= dict.fromkeys(AVERAGES, known.any(axis=1))
    coverage = {
        finding: _coverage(
            images.days[answered[finding]],
            labelled[finding][answered[finding]],
            lacks_auroc=finding not in bands.scales and (finding, "auroc") not in values,
        )
        for finding in {finding for finding, name in values if name != ESTIMATE}
    }
    errors = _standard_errors(findings, values, known, truths, bands)
    measures = []
    for (finding, name), value in values.items():
        lower = upper = None
        low = False
        if band := bands.ranges.get(f"{finding}/{name}"):
            lower, upper = band[0] - BAND_DEVIATIONS * band[1], band[0] + BAND_DEVIATIONS * band[1]
            if name == "auroc":
                error = math.hypot(errors[finding], bands.errors.get(finding, 0))
                low = value < min(lower, band[0] - LOW_STANDARD_ERRORS * error)
        first, last, well_labelled = (None, None, True) if name == ESTIMATE else coverage[finding]
        measures.append(
            Measure(
                finding=finding,
                measure=name,
                value=value,
                labelled=int(np.count_nonzero(labelled[finding])),
                band_lower=lower,
                band_upper=upper,
                low=low,
                labelled_from=first,
                labelled_through=last,
                well_labelled=well_labelled,
            )
        )
    return tuple(measures)


def _fair_truths(images: Images, bands: Bands) -> NDArray[np.float32]:
    """The labels of the yes-or-no findings without their lean, and then those of the others."""
    truths = images.truths((*bands.findings, *bands.scales))
    for index, (finding, answers) in enumerate(zip(bands.findings, images.outputs(bands.findings).T, strict=True)):
        truths[:, index] = fair_labels(images.keys, answers, truths[:, index], bands.operating_points.get(finding))
    return truths


def _coverage(days: NDArray, labelled: NDArray[np.bool_], *, lacks_auroc: bool) -> tuple[date, date, bool]:
    """The first and last labelled day among a finding's answers, and whether their window is well labelled.

    It is not if its newer half has under half as many labels as its older half: when labels come a month late, that
    is so from a week after the last labelled day. Nor is it if most labels are missing, and the rest give no AUROC.
    """
    labelled_days = days[labelled]
    older = np.count_nonzero(labelled[: len(labelled) // 2])
    tails_off = len(labelled_days) - older < older / 2
    too_few = lacks_auroc and len(labelled_days) < len(days) / 2
    return date.fromordinal(labelled_days[0]), date.fromordinal(labelled_days[-1]), not (tails_off or too_few)


def _aurocs(bands: Bands, outputs: NDArray, positive: NDArray) -> dict[str, float]:
    each = {finding: auroc(outputs[:, index], positive[:, index]) for index, finding in enumerate(bands.findings)}
    found = {finding: value for finding, value in each.items() if value is not None}
    if found:
        found["macro"] = sum(found.values()) / len(found)
    if bands.score_ranges:
        # Pooled as they are, a score of 5 out of 100 would outrank a probability of 0.99.
        low, high = np.array([bands.score_ranges.get(finding, (0, 1)) for finding in bands.findings]).T
        outputs = (outputs - low) / (high - low)
    if (micro := micro_auroc(outputs, positive)) is not None:
        found["micro"] = micro
    return found


def _standard_errors(
    findings: tuple[str, ...],
    values: Mapping[tuple[str, str], float],
    known: NDArray,
    truths: NDArray,
    bands: Bands,
) -> dict[str, float]:
    """The standard error of each AUROC with this window's labels, by Hanley and McNeil's formula.

    Three months hold three independent windows, so the band alone is often far too narrow to warn on.
    The formula is taken halfway between the band and the window, since a lucky reference also understates the error.
    """

    def error(finding: str, positives: int, negatives: int) -> float:
        band = bands.ranges.get(f"{finding}/auroc")
        value = values[finding, "auroc"]
        area = min((band[0] + value) / 2 if band else value, 0.99)
        q1, q2 = area / (2 - area), 2 * area**2 / (1 + area)
        variance = area * (1 - area) + (positives - 1) * (q1 - area**2) + (negatives - 1) * (q2 - area**2)
        return math.sqrt(variance / (positives * negatives))

    positives, negatives = (known & (truths == 1)).sum(axis=0), (known & (truths == 0)).sum(axis=0)
    errors = {
        finding: error(finding, int(positives[index]), int(negatives[index]))
        for index, finding in enumerate(findings)
        if (finding, "auroc") in values
    }
    if errors:
        errors["macro"] = math.hypot(*errors.values()) / len(errors)
    if ("micro", "auroc") in values:
        errors["micro"] = error("micro", int(positives.sum()), int(negatives.sum()))
    return errors


def fit_bands(reference: Images, watched: Sequence[Output], ends: Sequence[int], window_days: int) -> Bands:
    """The normal ranges over the reference's windows that end on the days `ends`, and each finding's curve."""
    scales = {output.finding: scale for output in watched if (scale := scale_of(output))}
    watched = [output for output in watched if output.finding not in scales]
    findings = tuple(output.finding for output in watched)
    points = {output.finding: point for output in watched if (point := output.operating_point) is not None}
    outputs, truths = reference.outputs(findings), reference.truths(findings)
    curves = {}
    for finding, answers, labels in zip(findings, outputs.T, truths.T, strict=True):
        if auroc(answers, labels) is not None:
            known = ~(np.isnan(answers) | np.isnan(labels))
            curves[finding] = _fit_curve(answers[known], labels[known])

    seen: dict[str, list[float]] = {}
    unbanded = Bands(
        findings=findings,
        operating_points=points,
        curves=curves,
        ranges={},
        scales=scales,
        score_ranges={output.finding: output.range for output in watched if output.range},
    )
    for end in ends:
        for found in measure_window(reference.window(end, window_days), unbanded):
            seen.setdefault(f"{found.finding}/{found.measure}", []).append(found.value)
    ranges = {
        name: (float(np.mean(values)), float(np.std(values, ddof=1)))
        for name, values in seen.items()
        if len(values) >= MIN_CLASS
    }
    whole = {(finding, "auroc"): value for finding, value in _aurocs(unbanded, outputs, truths).items()}
    errors = _standard_errors(findings, whole, ~(np.isnan(outputs) | np.isnan(truths)), truths, unbanded)
    return replace(unbanded, ranges=ranges, errors=errors)


def _fit_curve(outputs: NDArray, truths: NDArray) -> Curve:
    """Fit a finding's curve by isotonic regression on quantile bins. On single images it would flatter the model."""
    from scipy.optimize import isotonic_regression

    edges = np.unique(np.quantile(outputs, np.linspace(0, 1, CURVE_POINTS + 1), method="lower"))
    levels = np.unique(outputs)
    _, bins = np.unique(
        np.searchsorted(levels if len(levels) <= CURVE_POINTS else edges[1:], outputs), return_inverse=True
    )
    counts = np.bincount(bins)
    chances = isotonic_regression(np.bincount(bins, truths) / counts, weights=counts).x
    return Curve(tuple((np.bincount(bins, outputs) / counts).tolist()), tuple(chances.tolist()))
