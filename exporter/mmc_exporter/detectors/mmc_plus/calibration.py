"""Calibrating MMC+: each component's ordinary distance from a scope's reference (equations 6 and 7)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
import pydantic
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus.components import (
    MISSING_FIELDS,
    Column,
    Component,
    candidates,
    column,
    fit_component,
)
from mmc_exporter.detectors.mmc_plus.distances import (
    MIN_SAMPLE,
    DayWindow,
    Distance,
    DistanceTask,
    RandomWindow,
    Runner,
)
from mmc_exporter.detectors.mmc_plus.gaps import blocks
from mmc_exporter.detectors.window_sizes import (
    usable_windows,
    volume_problem,
    window_sizes,
)
from mmc_exporter.domain.auroc import micro_auroc
from mmc_exporter.domain.columns import POINT_OF_CARE, PREDICTION_PREFIX
from mmc_exporter.domain.error_codes import UsualByColumn
from mmc_exporter.domain.fields import FieldKind
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output, yes_or_no_among
from mmc_exporter.domain.scope import Scope

MAX_SAMPLE = 5000  # also the window size at which the threshold of 10 was found
SHUFFLES = {"category": 400, "number": 400, "vector": 100}


@dataclass(frozen=True)
class Method:
    """The settings that a calibration depends on."""

    fields: Mapping[str, FieldKind]
    window_days: int = 30
    draws: int = 20
    seed: int = 0
    outputs: Mapping[str, Output] = field(default_factory=dict)  # those that the config declares

    def task(
        self,
        scope: Scope,
        component: Component,
        cap: int,
        reference: Column,
        images: Column,
        windows: Sequence[DayWindow | RandomWindow],
    ) -> DistanceTask:
        salt = f"{self.seed}/{scope.seed}/{component.name}"
        return DistanceTask(
            component=component,
            reference=reference,
            images=images,
            windows=windows,
            salt=salt,
            draws=self.draws,
            cap=cap,
        )


@dataclass(frozen=True, kw_only=True)
class ComponentCalibration:
    """How far one component is from the reference when nothing has changed."""

    component: Component
    typical_images: float  # n̄
    cap: int  # the largest sample to draw
    mean: float  # ζ
    deviation: float  # η
    shuffled_mean: float  # ζ₀
    shuffled_deviation: float  # η₀
    importance: float = 1.0  # α
    # Of `predictions`, if its findings are not all answered on the same images. The figures above are the first's.
    blocks: tuple["ComponentCalibration", ...] = ()

    @property
    def measured(self) -> tuple["ComponentCalibration", ...]:
        """What distances are measured for: its blocks, or else itself."""
        return self.blocks or (self,)

    @property
    def unit(self) -> float:
        return max(self.deviation, self.shuffled_deviation) * math.sqrt(max(1, self.typical_images / MAX_SAMPLE))


@dataclass(frozen=True)
class ScopeCalibration:
    """The components that one scope's reference supports. If there are none, the scope is uncalibrated."""

    images: int
    components: Annotated[tuple[ComponentCalibration, ...], pydantic.Field(alias="norms")] = ()  # its key in a store
    unused: Mapping[str, str] = field(default_factory=dict)  # component → why
    problem: str | None = None  # why the scope is uncalibrated

    def component(self, name: str) -> Component:
        return next(usual.component for usual in self.components if usual.component.name == name)


UNCALIBRATED = ScopeCalibration(0, problem="the reference has too few of its images")


def calibrate(
    reference: Images, first: int, last: int, scopes: Sequence[Scope], method: Method, usual: UsualByColumn, run: Runner
) -> dict[Scope, ScopeCalibration]:
    """Calibrate each scope on its images of the days `first` to `last`, which must be free of error codes."""
    problems: dict[Scope, ScopeCalibration] = {}
    drafts = []
    for scope in scopes:
        images = reference.of_scope(scope)
        if problem := volume_problem(images.days, first, last, method.window_days):
            problems[scope] = ScopeCalibration(len(images), problem=problem)
        else:
            ends = usable_windows(images.days, first, last, method.window_days)
            drafts.append(_Draft(scope, images, ends, method, usual))

    _measure([(draft, component) for draft in drafts for component in draft.to_measure()], run)
    # This one waits for the others, since it watches the fields that turned out to be unused.
    _measure([(draft, draft.missing_fields()) for draft in drafts], run)
    return problems | {draft.scope: draft.finish() for draft in drafts}


def _measure(work: list[tuple["_Draft", Component]], run: Runner) -> None:
    planned = [(draft, tasks) for draft, component in work if (tasks := draft.plan(component))]
    results = iter(run([task for _, tasks in planned for task in tasks]))
    for draft, (in_order, _) in planned:
        draft.record_distances(in_order, next(results), next(results))


class _Draft:
    """One scope's calibration while its distances are being measured."""

    def __init__(
        self, scope: Scope, images: Images, ends: NDArray[np.int64], method: Method, usual: UsualByColumn
    ) -> None:
        self.scope, self.images, self.ends, self.method, self.usual_values = scope, images, ends, method, usual
        fields = {name: kind for name, kind in method.fields.items() if scope.is_whole_site or name != POINT_OF_CARE}
        self.candidates = candidates(fields, images)
        self.components: list[ComponentCalibration] = []
        self.distances: dict[str, NDArray[np.float64]] = {}
        self.unused: dict[str, str] = {}

    def to_measure(self) -> Iterator[Component]:
        """The candidates, with `predictions` once for each block of its findings."""
        for candidate in self.candidates:
            for block in blocks(self.images, candidate.findings) or [()]:
                declared = {finding: output for finding, output in self.method.outputs.items() if finding in block}
                yield replace(candidate, findings=block, declared=declared)

    def missing_fields(self) -> Component:
        parts = tuple(part for part in self.candidates if part.kind != "category" or part.name in self.unused)
        return Component(name=MISSING_FIELDS, group="metadata", kind="category", parts=parts)

    def typical_images(self, values: Column) -> float:
        return float(np.median(window_sizes(np.sort(values.days), self.ends, self.method.window_days)))

    def plan(self, candidate: Component) -> tuple[DistanceTask, DistanceTask] | None:
        """The tasks for a component's real windows and its shuffled ones, or None if it is unused."""
        component = fit_component(candidate, self.images, self.usual_values)
        if isinstance(component, str):
            self.unused[candidate.name] = component
            return None
        values = column(component, self.images)
        typical = self.typical_images(values)
        cap = min(MAX_SAMPLE, int((len(values.keys) - typical) / 2))
        if min(typical, cap) < MIN_SAMPLE:
            self.unused[component.name] = f"samples of fewer than {MIN_SAMPLE} values"
            return None
        windows = [DayWindow(int(end), self.method.window_days) for end in self.ends]
        in_order = self.method.task(self.scope, component, cap, values, values, windows)
        shuffles = [RandomWindow(number, round(typical)) for number in range(SHUFFLES[component.compared_as])]
        return in_order, replace(in_order, windows=shuffles)

    def record_distances(
        self, task: DistanceTask, in_order: list[Distance | None], shuffled: list[Distance | None]
    ) -> None:
        component = task.component
        own, chance = (np.array([d.mean if d else np.nan for d in found]) for found in (in_order, shuffled))
        if min(np.isfinite(own).sum(), np.isfinite(chance).sum()) < 2:
            self.unused[component.name] = f"samples of fewer than {MIN_SAMPLE} values"
            return
        typical = self.typical_images(task.reference)
        floor = math.sqrt(1 / (2 * typical)) if component.constant else 0.0  # what one odd image causes
        usual = ComponentCalibration(
            component=component,
            typical_images=typical,
            cap=task.cap,
            mean=float(np.nanmean(own)),
            deviation=float(np.nanstd(own, ddof=1)),
            shuffled_mean=float(np.nanmean(chance)),
            shuffled_deviation=max(floor, float(np.nanstd(chance, ddof=1))),
        )
        if usual.unit == 0:
            self.unused[component.name] = "no spread"
        else:
            self.components.append(usual)
            self.distances[component.name] = own

    def finish(self) -> ScopeCalibration:
        if all(usual.component.name == MISSING_FIELDS for usual in self.components):
            return ScopeCalibration(len(self.images), unused=self.unused, problem="no component has enough values")
        findings = self.images.findings()
        ranked = yes_or_no_among(findings, self.method.outputs)
        windows = (self.images.window(int(end), self.method.window_days) for end in self.ends)
        aurocs = np.array([micro_auroc(w.outputs(ranked), w.truths(ranked)) for w in windows], float)
        correlations = {
            usual.component.name: r
            for usual in self.components
            if usual.component.group == "metadata"
            and not usual.component.constant
            and (r := _correlation(self.distances[usual.component.name], aurocs)) is not None
        }
        calibrations = _with_blocks_joined(self.components)
        if any(correlations.values()):
            others = sum(correlations.values()) / len(correlations)
            calibrations = [
                replace(usual, importance=correlations.get(usual.component.name, others))
                if usual.component.group == "metadata"
                else usual
                for usual in calibrations
            ]
        unused = {name: why for name, why in self.unused.items() if name not in self.distances}
        if watched := {finding for usual in calibrations for finding in usual.component.findings}:
            unused |= {PREDICTION_PREFIX + name: "too few answers" for name in findings if name not in watched}
        return ScopeCalibration(len(self.images), tuple(calibrations), unused)


def _with_blocks_joined(calibrations: Sequence[ComponentCalibration]) -> list[ComponentCalibration]:
    """The calibrations with those of the outputs' blocks as one, which has all their findings."""
    found = tuple(usual for usual in calibrations if usual.component.group == "predictions")
    if len(found) < 2:
        return list(calibrations)
    whole = replace(
        found[0].component,
        findings=tuple(sorted(finding for block in found for finding in block.component.findings)),
        scales={finding: scale for block in found for finding, scale in block.component.scales.items()},
        declared={finding: output for block in found for finding, output in block.component.declared.items()},
        constant=all(block.component.constant for block in found),
        usual=None,
    )
    joined = replace(found[0], component=whole, blocks=found)
    return [joined if usual is found[0] else usual for usual in calibrations if usual not in found[1:]]


def _correlation(distances: NDArray[np.float64], aurocs: NDArray[np.float64]) -> float | None:
    """|Pearson r| of a component's distance with the AUROC, over the windows that have both (equation 7)."""
    both = np.isfinite(distances) & np.isfinite(aurocs)
    if both.sum() < 3 or np.ptp(distances[both]) == 0 or np.ptp(aurocs[both]) == 0:
        return None
    return abs(float(np.corrcoef(distances[both], aurocs[both])[0, 1]))
