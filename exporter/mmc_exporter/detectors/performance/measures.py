"""How well the model does where labels exist, and an estimate of it where they do not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
import pydantic
from numpy.typing import NDArray

from mmc_exporter.domain.auroc import MIN_CLASS, auroc, micro_auroc
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output

BAND_DEVIATIONS = 3
LOW_STANDARD_ERRORS = 3.5
AVERAGES = ("macro", "micro")
CURVE_POINTS = 50


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One measure of one finding in one window."""

    finding: str
    measure: str  # auroc, estimated_auroc, sensitivity, specificity or ppv
    value: float
    labelled: int  # the images with both an output and a label
    band_lower: float | None = None
    band_upper: float | None = None
    low: bool = False  # an AUROC under its band by more than the few labels, here and in the reference, explain


@dataclass(frozen=True)
class Curve:
    """A finding's chance of being present, as a rising function of the model's output."""

    outputs: tuple[float, ...]
    chances: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Bands:
    """The normal ranges of the model's measures, and its curves, from one scope's labelled reference."""

    findings: tuple[str, ...]
    operating_points: Mapping[str, float]
    curves: Mapping[str, Curve]
    # "finding/measure" → the mean and deviation over the reference's windows. The alias is its key in a store.
    ranges: Annotated[Mapping[str, tuple[float, float]], pydantic.Field(alias="bands")]
    errors: Mapping[str, float] = field(default_factory=dict)  # the standard error of the reference's own AUROCs


def measure_window(images: Images, bands: Bands) -> tuple[Measure, ...]:
    """Every measure that is defined for these images."""
    findings = bands.findings
    outputs, truths = images.outputs(findings), images.truths(findings)
    known = ~(np.isnan(outputs) | np.isnan(truths))
    labelled = dict(zip(findings, known.sum(axis=0).tolist(), strict=True))
    labelled |= dict.fromkeys(AVERAGES, int(known.any(axis=1).sum()))

    chances = np.full(outputs.shape, np.nan)
    for index, finding in enumerate(findings):
        if curve := bands.curves.get(finding):
            chances[:, index] = np.interp(outputs[:, index], curve.outputs, curve.chances)

    values = {(finding, "auroc"): value for finding, value in _aurocs(findings, outputs, truths).items()}
    # The estimate is the AUROC that the outputs would have if they still meant what they meant in the reference.
    values |= {(finding, "estimated_auroc"): value for finding, value in _aurocs(findings, outputs, chances).items()}
    for index, finding in enumerate(findings):
        if finding in bands.operating_points:
            flagged = outputs[known[:, index], index] >= np.float32(bands.operating_points[finding])
            positive = truths[known[:, index], index] == 1
            rates = {"sensitivity": flagged[positive], "specificity": ~flagged[~positive], "ppv": positive[flagged]}
            values |= {(finding, name): float(hits.mean()) for name, hits in rates.items() if len(hits) >= MIN_CLASS}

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
        measures.append(
            Measure(
                finding=finding,
                measure=name,
                value=value,
                labelled=labelled[finding],
                band_lower=lower,
                band_upper=upper,
                low=low,
            )
        )
    return tuple(measures)


def _aurocs(findings: tuple[str, ...], outputs: NDArray, positive: NDArray) -> dict[str, float]:
    each = {finding: auroc(outputs[:, index], positive[:, index]) for index, finding in enumerate(findings)}
    found = {finding: value for finding, value in each.items() if value is not None}
    if found:
        found["macro"] = sum(found.values()) / len(found)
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
    findings = tuple(output.finding for output in watched)
    points = {output.finding: point for output in watched if (point := output.operating_point) is not None}
    outputs, truths = reference.outputs(findings), reference.truths(findings)
    curves = {}
    for finding, answers, labels in zip(findings, outputs.T, truths.T, strict=True):
        if auroc(answers, labels) is not None:
            known = ~(np.isnan(answers) | np.isnan(labels))
            curves[finding] = _fit_curve(answers[known], labels[known])

    seen: dict[str, list[float]] = {}
    unbanded = Bands(findings=findings, operating_points=points, curves=curves, ranges={})
    for end in ends:
        for found in measure_window(reference.window(end, window_days), unbanded):
            seen.setdefault(f"{found.finding}/{found.measure}", []).append(found.value)
    ranges = {
        name: (float(np.mean(values)), float(np.std(values, ddof=1)))
        for name, values in seen.items()
        if len(values) >= MIN_CLASS
    }
    whole = {(finding, "auroc"): value for finding, value in _aurocs(findings, outputs, truths).items()}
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
