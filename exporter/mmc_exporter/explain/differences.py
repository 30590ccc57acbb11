"""What differs between a reference and later images, component by component, in plain words."""

from dataclasses import dataclass, replace

import numpy as np

from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS, Component, present
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.explain.small_counts import NO_VALUE, OTHER, Share, category_counts, share_of, shares
from mmc_exporter.explain.statistics.attribution import values_of

MOST_NAMED = 3


@dataclass(frozen=True)
class Difference:
    """One value's share of the images, or one statistic, in the reference and now."""

    name: str
    reference: Share | float
    now: Share | float
    new: bool = False  # a value that the reference never had

    def __str__(self) -> str:
        before, after = (figure(value) if isinstance(value, float) else value for value in (self.reference, self.now))
        return f"{self.name}{' (new)' if self.new else ''} {before} → {after}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def differences(component: Component, reference: Images, now: Images) -> tuple[Difference, ...]:
    """The largest differences in one component. `appearance` has none that words can give."""
    if component.name == MISSING_FIELDS:
        return _missing_field_differences(component, reference, now)
    if component.kind == "category":
        return category_differences(component.name, reference, now)
    if component.group == "appearance":
        return ()
    if component.group == "predictions":
        return _output_differences(component.findings, reference, now)
    plain = replace(component, usual=None)
    before, after = (values_of(plain, images)[1].astype(float) for images in (reference, now))
    if min(len(before), len(after)) < MIN_SHOWN_IMAGES:
        return ()
    if component.usual is not None:
        odd_before, odd_now = (share_of(values[:, 0] != component.usual[0]) for values in (before, after))
        name = f"values other than {figure(component.usual[0])} on"
        return (Difference(name, odd_before, odd_now),) if odd_before and odd_now else ()
    found = [Difference("mean", _four_digits(before.mean()), _four_digits(after.mean()))]
    if abs(after.std() - before.std()) > abs(after.mean() - before.mean()) / 2:
        found.append(Difference("spread (standard deviation)", _four_digits(before.std()), _four_digits(after.std())))
    return tuple(found)


def _output_differences(findings: tuple[str, ...], reference: Images, now: Images) -> tuple[Difference, ...]:
    """The means that moved most, each in its own unit and over the images that have its finding."""
    moved = {}
    for finding, *answers in zip(findings, reference.outputs(findings).T, now.outputs(findings).T, strict=True):
        before, after = (own[~np.isnan(own)].astype(float) for own in answers)
        if min(len(before), len(after)) >= MIN_SHOWN_IMAGES:
            means = _four_digits(before.mean()), _four_digits(after.mean())
            size = abs(after.mean() - before.mean()) / (before.std() + after.std() + 1e-9)
            moved[Difference(Output(finding=finding).mean_in_words, *means)] = size
    return tuple(sorted(moved, key=lambda difference: -moved[difference])[:MOST_NAMED])


def category_differences(name: str, reference: Images, now: Images) -> tuple[Difference, ...]:
    """The values whose shares moved most, with the one that gained most first."""
    counts = category_counts(name, [reference, now])
    before, after = map(shares, counts)
    if not before or not after:
        return ()
    gain = {value: counts[1][value] / len(now) - counts[0][value] / len(reference) for value in before}
    largest = sorted(gain, key=lambda value: -abs(gain[value]))
    chosen = dict.fromkeys([max(gain, key=gain.__getitem__), *largest])
    return tuple(
        Difference(value, before[value], after[value], new=not counts[0][value] and value not in (OTHER, NO_VALUE))
        for value in list(chosen)[:MOST_NAMED]
        if before[value].differs_from(after[value]) and abs(gain[value]) >= abs(gain[largest[0]]) / 10
    )


def version_differences(reference: Images, now: Images) -> tuple[Difference, ...]:
    """Versions of the model that have gained at least a tenth of the images."""
    return tuple(
        replace(difference, name=f"model version {difference.name}")
        for difference in category_differences(MODEL_VERSION, reference, now)
        if difference.name != NO_VALUE and _as_number(difference.now) - _as_number(difference.reference) >= 10
    )


def _missing_field_differences(component: Component, reference: Images, now: Images) -> tuple[Difference, ...]:
    found = []
    for part in component.parts:
        before, after = (share_of(~present(part, images)) for images in (reference, now))
        if before and after and before.differs_from(after):
            name = {"predictions": "the model's result", "appearance": "the image or its embedding"}.get(part.name)
            found.append(Difference(f"{name or part.name} missing on", before, after))
    moved = {difference: abs(_as_number(difference.now) - _as_number(difference.reference)) for difference in found}
    found.sort(key=lambda difference: -moved[difference])
    return tuple(difference for difference in found[:MOST_NAMED] if moved[difference] >= moved[found[0]] / 10)


def _as_number(value: Share | float) -> float:
    return value if isinstance(value, float | int) else 0 if value.bound == "under" else value.percent


def _four_digits(value: float) -> float:
    return float(f"{value:.4g}")
