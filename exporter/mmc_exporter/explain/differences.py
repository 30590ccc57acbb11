"""What differs between a reference and later images, component by component, in plain words."""

from dataclasses import dataclass, replace

import numpy as np

from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS, Component, present
from mmc_exporter.domain.fields import MIN_SHOWN_IMAGES
from mmc_exporter.domain.images import Images
from mmc_exporter.explain.small_counts import NO_VALUE, OTHER, Share, category_counts, share_of, shares
from mmc_exporter.explain.statistics.attribution import values_of
from mmc_exporter.store.windows import MODEL_VERSION, StoredImages

MOST_NAMED = 3
TITLES = {
    "point_of_care": "Where images are taken",
    "manufacturer": "Scanner maker",
    "manufacturer_model_name": "Scanner model",
    "photometric_interpretation": "Grey scale direction",
    "bits_stored": "Bit depth",
    "is_stat": "Urgent (STAT) orders",
    "kvp": "Tube voltage",
    "xray_tube_current": "Tube current",
    "exposure_uas": "Exposure",
    "rows": "Image height",
    "columns": "Image width",
    "missing_fields": "Missing data",
    "predictions": "The model's answers",
    "appearance": "How the images look",
    "metadata": "Exam details",
}


@dataclass(frozen=True)
class Shift:
    """One value's share of the images, or one statistic, in the reference and now."""

    name: str
    reference: Share | float
    now: Share | float
    new: bool = False  # a value that the reference never had

    def __str__(self) -> str:
        before, after = (figure(value) if isinstance(value, float) else value for value in (self.reference, self.now))
        return f"{self.name}{' (new)' if self.new else ''} {before} → {after}"


def title(name: str) -> str:
    """A component, group, field or finding, as a reader would call it."""
    return TITLES.get(name) or name.replace("_", " ").capitalize()


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def comparable(stored: StoredImages) -> Images:
    """Stored images that say, as a quickly loaded reference does, which of them have an embedding."""
    rows = np.array([0 if digest else -1 for digest in stored.embedding_digests], np.int64)
    return replace(stored.images, embedding_rows=rows)


def shifts(component: Component, reference: Images, now: Images) -> tuple[Shift, ...]:
    """The largest differences in one component. `appearance` has none that words can give."""
    if component.name == MISSING_FIELDS:
        return _gaps(component, reference, now)
    if component.kind == "category":
        return category_shifts(component.name, reference, now)
    if component.group == "appearance":
        return ()
    plain = replace(component, usual=None)
    before, after = (values_of(plain, images)[1].astype(float) for images in (reference, now))
    if min(len(before), len(after)) < MIN_SHOWN_IMAGES:
        return ()
    if component.group == "predictions":
        moved = np.abs(after.mean(axis=0) - before.mean(axis=0)) / (before.std(axis=0) + after.std(axis=0) + 1e-9)
        return tuple(
            Shift(
                f"mean output for {component.findings[at]}", _short(before[:, at].mean()), _short(after[:, at].mean())
            )
            for at in np.argsort(-moved)[:MOST_NAMED]
        )
    if component.usual is not None:
        odd = [share_of(values[:, 0] != component.usual[0]) or Share(0) for values in (before, after)]
        return (Shift(f"values other than {figure(component.usual[0])} on", odd[0], odd[1]),)
    found = [Shift("mean", _short(before.mean()), _short(after.mean()))]
    if abs(after.std() - before.std()) > abs(after.mean() - before.mean()) / 2:
        found.append(Shift("spread (standard deviation)", _short(before.std()), _short(after.std())))
    return tuple(found)


def category_shifts(name: str, reference: Images, now: Images) -> tuple[Shift, ...]:
    """The values whose shares moved most, with the one that gained most first."""
    counts = category_counts(name, [reference, now])
    before, after = map(shares, counts)
    if not before or not after:
        return ()
    gain = {value: counts[1][value] / len(now) - counts[0][value] / len(reference) for value in before}
    largest = sorted(gain, key=lambda value: -abs(gain[value]))
    chosen = dict.fromkeys([max(gain, key=gain.__getitem__), *largest])
    return tuple(
        Shift(value, before[value], after[value], new=not counts[0][value] and value not in (OTHER, NO_VALUE))
        for value in list(chosen)[:MOST_NAMED]
        if before[value] != after[value] and abs(gain[value]) >= abs(gain[largest[0]]) / 10
    )


def version_shifts(reference: Images, now: Images) -> tuple[Shift, ...]:
    """Versions of the model that have gained at least a tenth of the images."""
    return tuple(
        replace(shift, name=f"model version {shift.name}")
        for shift in category_shifts(MODEL_VERSION, reference, now)
        if shift.name != NO_VALUE and _size(shift.now) - _size(shift.reference) >= 10
    )


def _gaps(component: Component, reference: Images, now: Images) -> tuple[Shift, ...]:
    found = []
    for part in component.parts:
        before, after = (share_of(~present(part, images)) for images in (reference, now))
        if before and after and before != after:
            name = {"predictions": "the model's result", "appearance": "the image or its embedding"}.get(part.name)
            found.append(Shift(f"{name or part.name} missing on", before, after))
    moved = {shift: abs(_size(shift.now) - _size(shift.reference)) for shift in found}
    found.sort(key=lambda shift: -moved[shift])
    return tuple(shift for shift in found[:MOST_NAMED] if moved[shift] >= moved[found[0]] / 10)


def _size(value: Share | float) -> float:
    return value if isinstance(value, float | int) else 0 if value.bound == "under" else value.percent


def _short(value: float) -> float:
    return float(f"{value:.4g}")
