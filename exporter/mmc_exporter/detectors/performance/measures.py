"""How well the model does where labels exist, and an estimate of it where they do not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.images import Images

MIN_CLASS = 10
BAND_DEVIATIONS = 3
LOW_STANDARD_ERRORS = 3.5
AVERAGES = ("macro", "micro")
CURVE_POINTS = 50


@dataclass(frozen=True)
class Measure:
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


@dataclass(frozen=True)
class Baseline:
    """What a scope's labelled reference says of the model."""

    findings: tuple[str, ...]
    operating_points: Mapping[str, float]
    curves: Mapping[str, Curve]
    bands: Mapping[str, tuple[float, float]]  # "finding/measure" → the mean and deviation over the reference's windows
    errors: Mapping[str, float] = field(default_factory=dict)  # the standard error of the reference's own AUROCs


def weighted_auroc(outputs: NDArray, positive: NDArray) -> float:
    """The area under the ROC curve, where each image is a positive to the degree `positive`. Ties count a half."""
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
    return auroc(outputs.ravel(), truths.ravel())


def measure_window(images: Images, baseline: Baseline) -> tuple[Measure, ...]:
    """Every measure that is defined for these images."""
    findings = baseline.findings
    outputs, truths = images.outputs(findings), images.truths(findings)
    known = ~(np.isnan(outputs) | np.isnan(truths))
    labelled = dict(zip(findings, known.sum(axis=0).tolist(), strict=True))
    labelled |= dict.fromkeys(AVERAGES, int(known.any(axis=1).sum()))

    chances = np.full(outputs.shape, np.nan)
    for index, finding in enumerate(findings):
        if curve := baseline.curves.get(finding):
            chances[:, index] = np.interp(outputs[:, index], curve.outputs, curve.chances)

    values = {(finding, "auroc"): value for finding, value in _aurocs(findings, outputs, truths).items()}
    # The estimate is the AUROC that the outputs would have if they still meant what they meant in the reference.
    values |= {(finding, "estimated_auroc"): value for finding, value in _aurocs(findings, outputs, chances).items()}
    for index, finding in enumerate(findings):
        if finding in baseline.operating_points:
            flagged = outputs[known[:, index], index] >= np.float32(baseline.operating_points[finding])
            positive = truths[known[:, index], index] == 1
            rates = {"sensitivity": flagged[positive], "specificity": ~flagged[~positive], "ppv": positive[flagged]}
            values |= {(finding, name): float(hits.mean()) for name, hits in rates.items() if len(hits) >= MIN_CLASS}

    errors = _standard_errors(findings, values, known, truths, baseline)
    measures = []
    for (finding, name), value in values.items():
        lower = upper = None
        low = False
        if band := baseline.bands.get(f"{finding}/{name}"):
            lower, upper = band[0] - BAND_DEVIATIONS * band[1], band[0] + BAND_DEVIATIONS * band[1]
            if name == "auroc":
                error = math.hypot(errors[finding], baseline.errors.get(finding, 0))
                low = value < min(lower, band[0] - LOW_STANDARD_ERRORS * error)
        measures.append(Measure(finding, name, value, labelled[finding], lower, upper, low))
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
    baseline: Baseline,
) -> dict[str, float]:
    """How far each AUROC strays by chance with this window's labels, by Hanley and McNeil's formula.

    Three months hold three independent windows, so the band alone is often far too narrow to warn on.
    The formula is taken halfway between the band and the window, since a lucky reference also understates the error.
    """

    def error(finding: str, positives: int, negatives: int) -> float:
        band = baseline.bands.get(f"{finding}/auroc")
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


def fit_baseline(
    reference: Images,
    findings: tuple[str, ...],
    operating_points: Mapping[str, float],
    ends: Sequence[int],
    window_days: int,
) -> Baseline:
    """The bands over the reference's windows that end on `ends`, and each finding's curve."""
    outputs, truths = reference.outputs(findings), reference.truths(findings)
    points, curves = {}, {}
    for index, finding in enumerate(findings):
        answered = ~np.isnan(outputs[:, index])
        if finding in operating_points:
            points[finding] = operating_points[finding]
        elif answered.any() and np.isin(outputs[answered, index], (0, 1)).all():
            points[finding] = 0.5
        if auroc(outputs[:, index], truths[:, index]) is not None:
            known = answered & ~np.isnan(truths[:, index])
            curves[finding] = _fit_curve(outputs[known, index], truths[known, index])

    seen: dict[str, list[float]] = {}
    unbanded = Baseline(findings, points, curves, {})
    for end in ends:
        for found in measure_window(reference.window(end, window_days), unbanded):
            seen.setdefault(f"{found.finding}/{found.measure}", []).append(found.value)
    bands = {
        name: (float(np.mean(values)), float(np.std(values, ddof=1)))
        for name, values in seen.items()
        if len(values) >= MIN_CLASS
    }
    whole = {(finding, "auroc"): value for finding, value in _aurocs(findings, outputs, truths).items()}
    errors = _standard_errors(findings, whole, ~(np.isnan(outputs) | np.isnan(truths)), truths, unbanded)
    return replace(unbanded, bands=bands, errors=errors)


def _fit_curve(outputs: NDArray, truths: NDArray) -> Curve:
    """Isotonic regression on quantile bins: fitted to single images it would flatter the model."""
    from scipy.optimize import isotonic_regression

    edges = np.unique(np.quantile(outputs, np.linspace(0, 1, CURVE_POINTS + 1), method="lower"))
    levels = np.unique(outputs)
    _, bins = np.unique(
        np.searchsorted(levels if len(levels) <= CURVE_POINTS else edges[1:], outputs), return_inverse=True
    )
    counts = np.bincount(bins)
    chances = isotonic_regression(np.bincount(bins, truths) / counts, weights=counts).x
    return Curve(tuple((np.bincount(bins, outputs) / counts).tolist()), tuple(chances.tolist()))
