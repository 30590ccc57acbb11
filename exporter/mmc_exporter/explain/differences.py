"""What differs between a reference and later images, component by component, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS, Component, present
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.outputs import Output, outputs_of, rounded
from mmc_exporter.explain.small_counts import NO_VALUE, OTHER, Share, category_counts, share_of, shares
from mmc_exporter.explain.statistics.attribution import values_of

MOST_NAMED = 3
NOTABLE_WIDENING = 0.1  # of the two spreads' sum, so that one is about a fifth over the other


@dataclass(frozen=True)
class Difference:
    """One value's share of the images, or one statistic, in the reference and now."""

    name: str
    reference: Share | float
    now: Share | float
    new: bool = False  # a value that the reference never had
    unit: str | None = None

    def __str__(self) -> str:
        before, after = (rounded(value) if isinstance(value, float) else value for value in (self.reference, self.now))
        return f"{self.name}{' (new)' if self.new else ''} {before} → {after} {self.unit or ''}".rstrip()


def differences(component: Component, reference: Images, now: Images) -> tuple[Difference, ...]:
    """The largest differences in one component. `appearance` has none that words can give."""
    if component.name == MISSING_FIELDS:
        return _missing_field_differences(component, reference, now)
    if component.kind == "category":
        return category_differences(component.name, reference, now)
    if component.group == "appearance":
        return ()
    if component.group == "predictions":
        return _output_differences(component, reference, now)
    plain = replace(component, usual=None)
    before, after = (values_of(plain, images)[1].astype(float) for images in (reference, now))
    if min(len(before), len(after)) < MIN_SHOWN_IMAGES:
        return ()
    if component.usual is not None:
        odd_before, odd_now = (share_of(values[:, 0] != component.usual[0]) for values in (before, after))
        name = f"values other than {rounded(component.usual[0])} on"
        return (Difference(name, odd_before, odd_now),) if odd_before and odd_now else ()
    found = [Difference("mean", _four_digits(before.mean()), _four_digits(after.mean()))]
    if abs(after.std() - before.std()) > abs(after.mean() - before.mean()) / 2:
        found.append(Difference("spread (standard deviation)", _four_digits(before.std()), _four_digits(after.std())))
    return tuple(found)


def _output_differences(component: Component, reference: Images, now: Images) -> tuple[Difference, ...]:
    """What moved most in the outputs, each in its own words and over the images that have its finding."""
    moved: dict[Difference, float] = {}
    for output in outputs_of(reference, component.findings, {}, component.declared):
        answers = (images.outputs((output.finding,))[:, 0] for images in (reference, now))
        before, after = (own[~np.isnan(own)].astype(float) for own in answers)
        if min(len(before), len(after)) < MIN_SHOWN_IMAGES:
            continue
        if output.kind == "class":
            moved |= _class_differences(output, before, after)
        elif output.kind == "flag" and np.isin(after, (0, 1)).all():
            moved |= _flag_differences(output, before, after)
        else:
            moved |= _mean_differences(output, before, after)
    # Among few outputs of different kinds, those that only wobble would otherwise be named beside the one that moved.
    least = max(moved.values(), default=0) / 4 if component.declared else 0
    return tuple(sorted((found for found in moved if moved[found] >= least), key=lambda d: -moved[d])[:MOST_NAMED])


def _class_differences(output: Output, before: NDArray, after: NDArray) -> Iterator[tuple[Difference, float]]:
    """The class that gained most, and then the one that lost most."""
    counts = [(own[:, None] == np.arange(len(output.values))).sum(axis=0) for own in (before, after)]
    then, now = (shares(dict(enumerate(own.tolist()))) for own in counts)
    gains = counts[1] / len(after) - counts[0] / len(before)
    places = int(gains.argmax()), int(gains.argmin())
    size = max(_shift(before == place, after == place) for place in places)
    for place in places:
        if then and now and then[place].differs_from(now[place]):
            name = f"{output.name_in_words} {output.text(place)}"
            yield Difference(name, then[place], now[place], new=not counts[0][place]), size


def _flag_differences(output: Output, before: NDArray, after: NDArray) -> Iterator[tuple[Difference, float]]:
    then, now = share_of(before == 1), share_of(after == 1)
    if then and now and then.differs_from(now):
        yield Difference(f"{output.name_in_words} flagged on", then, now), _shift(before, after)


def _mean_differences(output: Output, before: NDArray, after: NDArray) -> Iterator[tuple[Difference, float]]:
    name = output.name_in_words if output.kind == "number" else f"mean output for {output.finding}"
    shift = _shift(before, after)
    yield Difference(name, _four_digits(before.mean()), _four_digits(after.mean()), unit=output.unit), shift
    widening = abs(after.std() - before.std()) / (before.std() + after.std() + 1e-9)
    if output.kind == "number" and widening > max(shift / 2, NOTABLE_WIDENING):
        spreads = _four_digits(before.std()), _four_digits(after.std())
        yield Difference(f"spread of {name}", *spreads, unit=output.unit), widening


def _shift(before: NDArray, after: NDArray) -> float:
    """How far a mean has moved beside its spread, which is comparable between outputs of any kind."""
    return float(abs(after.mean() - before.mean()) / (before.std() + after.std() + 1e-9))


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
