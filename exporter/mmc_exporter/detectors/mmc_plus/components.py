"""What MMC+ compares: which components a reference supports, and their values for any images."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING, code_of
from mmc_exporter.domain.columns import PREDICTION_PREFIX
from mmc_exporter.domain.error_codes import UsualByColumn, storm_days
from mmc_exporter.domain.fields import FieldKind, field_named
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output

Group = Literal["metadata", "predictions", "appearance"]
Kind = Literal["category", "number", "vector"]

GROUPS: tuple[Group, ...] = ("metadata", "predictions", "appearance")
MISSING_FIELDS = "missing_fields"
NO_VALUE = "no value in the reference"

MIN_REFERENCE_VALUES = 250
CONSTANT_SHARE = 0.99
OUTPUT_LIMITS = (-1, 2)  # an output is clipped to these once it is scaled, so that one wild answer moves nothing
# A lone score beside classes puts all points on a few parallel lines, where transport takes a hundred times as long.
# In steps they are few different points, which are quick to solve.
STEPS_BESIDE_CLASSES = 50

_TITLES = {
    MISSING_FIELDS: "Missing data",
    "metadata": "Exam details",
    "predictions": "The model's answers",
    "appearance": "How the images look",
}


@dataclass(frozen=True, kw_only=True)
class Component:
    """One thing that MMC+ compares, and how its values are read off images. The reference fixes it."""

    name: str
    group: Group
    kind: Kind
    constant: bool = False
    usual: tuple[float, ...] | None = None  # the one value of a constant number or vector
    limits: tuple[float, float] | None = None  # a number is clipped to these
    deviation: float | None = None  # a number's σ
    findings: tuple[str, ...] = ()  # of `predictions`
    # The answers that count as 0 and 1, for each of those findings that is no probability.
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    declared: Mapping[str, Output] = field(default_factory=dict)  # those of the findings that the config declares
    verbatim: bool = False  # as release 0.1.0 read outputs: unclipped, and only of images that have every finding
    parts: tuple["Component", ...] = ()  # of `missing_fields`: those whose absence it records

    @property
    def compared_as(self) -> Kind:
        return "category" if self.usual is not None else self.kind


@dataclass(frozen=True)
class Column:
    """One component's values for the images that have it, in order of key."""

    keys: NDArray[np.uint64]
    days: NDArray[np.int64]
    values: NDArray


def component_title(name: str) -> str:
    """What a reader calls a component, or a group of them."""
    return _TITLES.get(name) or field_named(name).title


def component_group(name: str) -> Group:
    """A component's group. Each vector is a group by itself, and every other component is metadata."""
    return next((group for group in GROUPS if group == name), "metadata")


def candidates(fields: Mapping[str, FieldKind], reference: Images) -> list[Component]:
    """Every component that these fields could give, `missing_fields` aside."""
    return [
        *(Component(name=name, group="metadata", kind=kind) for name, kind in fields.items()),
        Component(name="predictions", group="predictions", kind="vector", findings=reference.findings()),
        Component(name="appearance", group="appearance", kind="vector"),
    ]


def present(component: Component, images: Images) -> NDArray[np.bool_]:
    """Which images have a value for the component."""
    if component.group == "appearance":
        return images.embedding_rows >= 0
    if component.group == "predictions":
        if not component.findings:
            return images.has_result()
        answered = ~np.isnan(images.outputs(component.findings))
        return np.all(answered, axis=1) if component.verbatim else np.any(answered, axis=1)
    if component.kind == "number":
        return ~np.isnan(images.number(component.name))
    return images.category(component.name) != MISSING


def column(component: Component, images: Images) -> Column:
    """A component's values for these images: codes for a category, else floats, (n,) or (n, d).

    A vector of outputs has NaN for each finding that its image lacks.
    """
    values: NDArray
    if component.group == "appearance":
        which, values = images.embedded()
    else:
        which = np.argsort(images.keys)
        if component.kind != "category":
            which = which[present(component, images)[which]]
        values = _values(component, images)[which]
    if component.usual is not None:
        usual = np.asarray(component.usual, values.dtype)
        values = _agree(values.reshape(-1, len(usual)), usual).astype(np.uint64)
    elif component.limits is not None:
        values = np.clip(values, *component.limits)
    return Column(images.keys[which], images.days[which], values)


def _values(component: Component, images: Images) -> NDArray:
    if component.name == MISSING_FIELDS:
        lacking = np.zeros(len(images), np.uint64)
        for part in component.parts:
            lacking[_lacks(part, images)] ^= np.uint64(code_of(part.name))
        return lacking
    if component.group == "predictions":
        return scaled_outputs(component, images)
    return images.number(component.name) if component.kind == "number" else images.category(component.name)


def scaled_outputs(component: Component, images: Images) -> NDArray[np.float32]:
    """Each image's outputs as a vector, in which each finding spans about 0 to 1.

    A class without an order has a coordinate for each of its values, so that any two are 1 apart, as yes and no are.
    """
    classes = sum(output.kind == "class" for output in component.declared.values())
    beside_classes = classes > 0 and len(component.findings) == classes + 1
    coordinates = []
    for finding, answers in zip(component.findings, images.outputs(component.findings).T, strict=True):
        output = component.declared.get(finding)
        if output and output.kind == "class" and not output.ordered:
            corner = np.where(np.isnan(answers), answers, np.float32(math.sqrt(0.5)))
            coordinates += [corner * (answers == place) for place in range(len(output.values))]
        else:
            low, high = component.scales.get(finding, (0, 1))
            scaled = (answers - low) / (high - low)
            in_steps = beside_classes and not (output and output.kind == "class")
            coordinates.append(np.round(scaled * STEPS_BESIDE_CLASSES) / STEPS_BESIDE_CLASSES if in_steps else scaled)
    vectors = np.column_stack(coordinates) if coordinates else images.outputs(())
    return vectors if component.verbatim else np.clip(vectors, *OUTPUT_LIMITS)


def _lacks(component: Component, images: Images) -> NDArray[np.bool_]:
    """Which images have nothing in the component's columns. An error code is something, except in a storm of them."""
    given = present(component, images)
    columns = [PREDICTION_PREFIX + finding for finding in component.findings] or [component.name]
    codes = [images.coded[name] for name in columns if name in images.coded]
    if not codes:
        return ~given
    coded = ~given & np.any(codes, axis=0)
    return ~given & (~coded | np.isin(images.days, storm_days(images.days[coded], images.days[given | coded])))


def fit_component(component: Component, reference: Images, usual_values: UsualByColumn) -> Component | str:
    """The component with its scales, constant value or limits fitted to the reference, or why it is unused."""
    columns = {finding: usual_values.get(PREDICTION_PREFIX + finding) for finding in component.findings}
    component = replace(component, scales={name: own.scale for name, own in columns.items() if own and own.scale})
    count = len(reference) if component.name == MISSING_FIELDS else int(present(component, reference).sum())
    if count == 0:
        return NO_VALUE
    if component.kind != "category" and count < MIN_REFERENCE_VALUES:
        return f"fewer than {MIN_REFERENCE_VALUES} values in the reference"
    values = column(component, reference).values
    usual = _constant_value(values)
    if usual is not None:
        return replace(component, constant=True, usual=None if component.kind == "category" else tuple(usual.tolist()))
    if component.kind != "number":
        return component
    own = usual_values.get(component.name)
    # A few values in another unit would widen the limits until they clipped nothing.
    real = values[(values >= own.low) & (values <= own.high)] if own else values
    low, high = np.quantile(real if len(real) > len(values) / 2 else values, [0.001, 0.999]).tolist()
    limits = (low - 3 * (high - low), high + 3 * (high - low))
    return replace(component, limits=limits, deviation=float(np.clip(values, *limits).std()))


def _constant_value(values: NDArray) -> NDArray | None:
    """The value that holds 99% of the rows, if one does."""
    rows = values.reshape(len(values), -1)
    if np.isnan(rows).any():
        candidate = np.array([np.quantile(own[~np.isnan(own)], 0.5, method="lower") for own in rows.T], rows.dtype)
        return candidate if _agree(rows, candidate).mean() >= CONSTANT_SHARE else None
    # Such a value also holds the median of the first coordinate, and most of the rows that share that median.
    middle = np.sort(rows[:, 0])[len(rows) // 2]
    sharing = np.flatnonzero(rows[:, 0] == middle)
    if len(sharing) < CONSTANT_SHARE * len(rows):
        return None
    candidate = np.sort(rows[sharing], axis=0)[len(sharing) // 2]
    return candidate if (rows == candidate).all(axis=1).mean() >= CONSTANT_SHARE else None


def _agree(rows: NDArray, usual: NDArray) -> NDArray[np.bool_]:
    """Which rows have the usual value wherever they have one."""
    return np.all((rows == usual) | np.isnan(rows), axis=1)
