"""Each measure of performance in words: its name, what it means, and its figures in the output's own unit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal

from mmc_exporter.detectors.performance.measures import ESTIMATE, Measure
from mmc_exporter.domain.outputs import Output
from mmc_exporter.explain.small_counts import Share, share


@dataclass(frozen=True)
class Wording:
    title: str
    meaning: str
    best: Literal["high", "low", "zero"] = "high"
    # A share of all the labelled images would give a small count away, so the rule for small counts rounds it.
    form: Literal["ratio", "share", "amount"] = "ratio"
    limits: tuple[float, float] = (0, 1)


# In the order in which they are shown.
MEASURES = {
    "sensitivity": Wording("Sensitivity", "the share of true cases that the model flags"),
    "specificity": Wording("Specificity", "the share of the other cases that it does not flag"),
    "ppv": Wording("PPV", "positive predictive value, the share of its flags that are right"),
    "concordance": Wording("Concordance", "how often its yes or no is the same as the label, rounded", form="share"),
    "auroc": Wording("AUROC", "the chance that it scores a true case above another: 1 is perfect, and 0.5 is guessing"),
    ESTIMATE: Wording(
        "Estimated AUROC",
        "made from the latest answers without labels. It cannot see a model that is confidently wrong",
    ),
    "agreement": Wording("Agreement", "how often its class is the same as the label, rounded", form="share"),
    "weighted_kappa": Wording(
        "Kappa",
        "agreement beyond chance: 1 is perfect, and 0 is guessing. Among ordered classes, a far miss counts more",
        limits=(-1, 1),
    ),
    "mae": Wording(
        "Mean error", "the mean absolute difference between its answer and the label", "low", "amount", (0, inf)
    ),
    "bias": Wording("Bias", "the mean of its answer less the label, so + is too high", "zero", "amount", (-inf, inf)),
}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One measure beside what it should be. Its figures are rounded as they are shown."""

    measure: str
    title: str
    value: float | Share
    reference: float | None
    target: float | None
    text: str  # the value in words
    beside: str  # the reference and the target in words
    remark: str | None  # how it falls short of either. One window is noisy, so only an alert says that it surely does

    def __str__(self) -> str:
        aside = "; ".join(filter(None, (self.beside, self.remark)))
        return f"{self.title} {self.text}{f' ({aside})' if aside else ''}"


def readings(
    output: Output, measures: Iterable[Measure], targets: Mapping[str, float], *, steady: bool = False
) -> list[Reading]:
    """One finding's measures in words, but for a share of too few images. It is `steady` if no fall was found."""
    by_name = {measure.measure: measure for measure in measures}
    found = (_reading(output, by_name[name], targets.get(name), steady) for name in MEASURES if name in by_name)
    return [reading for reading in found if reading]


def in_words(output: Output, name: str, value: float) -> str:
    """A figure of the measure `name`, such as `0.87`, `91%` or `+4.2 months`."""
    match MEASURES[name].form:
        case "ratio":
            text = f"{value:z.2f}"
        case "share":
            text = f"{value:.0%}"
        case "amount":
            text = ("+" if name == "bias" and value > 0 else "") + output.text(value)
    return text.replace("-", "−")


def _shown_value(measure: Measure) -> float | Share | None:
    match MEASURES[measure.measure].form:
        case "ratio":
            return round(measure.value, 2)
        case "share":
            return share(round(measure.value * measure.labelled), measure.labelled)
        case "amount":
            return float(f"{measure.value:.3g}")


def _reading(output: Output, measure: Measure, target: float | None, steady: bool) -> Reading | None:
    name, value = measure.measure, _shown_value(measure)
    if value is None:
        return None
    text = str(value) if isinstance(value, Share) else in_words(output, name, measure.value)
    beside = [] if measure.reference is None else [f"reference {in_words(output, name, measure.reference)}"]
    if target is not None:
        beside.append(f"target {in_words(output, name, target)}")
    return Reading(
        measure=name,
        title=MEASURES[name].title,
        value=value,
        reference=measure.reference and float(f"{measure.reference:.3g}"),
        target=target,
        text=text,
        beside=", ".join(beside),
        remark=None if name == ESTIMATE else _remark(measure, target, steady, _looks_unmoved(output, measure, value)),
    )


def _looks_unmoved(output: Output, measure: Measure, shown: float | Share) -> bool:
    """Whether rounding hides on which side of its reference a value lies. A share's steps may even carry it across."""
    if measure.reference is None:
        return False
    if isinstance(shown, Share):
        return (shown.percent - round(100 * measure.reference)) * (measure.value - measure.reference) <= 0
    return in_words(output, measure.measure, measure.value) == in_words(output, measure.measure, measure.reference)


def _remark(measure: Measure, target: float | None, steady: bool, looks_unmoved: bool) -> str | None:
    best, value = MEASURES[measure.measure].best, measure.value
    if measure.low:
        return "clearly under its normal range"
    if target is not None and (value < target if best == "high" else value > target):
        return "misses the target, but the evidence is not yet enough to page" if steady else "misses the target"
    if looks_unmoved:
        return None
    if best != "low" and measure.band_lower is not None and value < measure.band_lower:
        return "under its normal range"
    if best != "high" and measure.band_upper is not None and value > measure.band_upper:
        return "over its normal range"
    return None
