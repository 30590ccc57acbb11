"""MMC+ for one window, with its bounds, outlook and components (equations 8 and 9)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mmc_exporter.detectors.mmc_plus.calibration import ComponentCalibration, Method, ScopeCalibration
from mmc_exporter.detectors.mmc_plus.components import GROUPS, MISSING_FIELDS, Group, column
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE, DayWindow, Distance, DistanceTask, Runner
from mmc_exporter.detectors.window_sizes import (
    MIN_WINDOW_IMAGES,
)
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope

Status = Literal["scored", "too_few_images", "no_components", "uncalibrated", "failed"]

MAX_FIELD_CONTRIBUTION = 4.0
DRIFTED_SCORE = 10.0
DRIFTED_EFFECT_SIZE = 0.2
# A number that is 0.28 σ off over a whole window. A category would reach this with a new value on 2% of its images.
LASTING_NUMBER_EFFECT_SIZE = 0.1


@dataclass(frozen=True, kw_only=True)
class ComponentScore:
    """One calibrated component's score on one day. Its figures are None when it has no value."""

    component: str
    group: Group
    distance: float | None = None  # ψ
    score: float | None = None  # z
    lower: float | None = None
    upper: float | None = None
    weight: float | None = None
    contribution: float | None = None
    effect_size: float | None = None
    outlook: float | None = None  # z if the last week persists
    drifted: bool = False


@dataclass(frozen=True, kw_only=True)
class WindowScore:
    """The score of one scope's window on one day. Its figures are None unless it is scored."""

    status: Status
    images: int
    recent_images: int = 0  # in its last week
    model_version: str | None = None  # the latest
    mmc_plus: float | None = None
    lower: float | None = None
    upper: float | None = None
    outlook: float | None = None
    week_score: float | None = None  # MMC+ of the outlook's window by itself, which allows for its noise
    metadata: float | None = None  # this and the next two are the groups' scores
    predictions: float | None = None
    appearance: float | None = None
    components: tuple[ComponentScore, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ScopeWindows:
    """Some days of one scope to score. `reference` and `images` hold that scope's images alone."""

    scope: Scope
    calibration: ScopeCalibration
    method: Method
    reference: Images
    images: Images
    days: Sequence[int]


def score_windows(wanted: Sequence[ScopeWindows], run: Runner) -> list[dict[int, WindowScore]]:
    """The scores of each scope, by day."""
    plans = [_tasks(windows) for windows in wanted]
    results = iter(run([task for _, tasks in plans for task in tasks]))
    scores = []
    for windows, (days, tasks) in zip(wanted, plans, strict=True):
        measured = [next(results) for _ in tasks]
        status: Status = "too_few_images" if windows.calibration.components else "uncalibrated"
        length = windows.method.window_days
        by_day = {day: unscored(windows.images.window(day, length), day, status) for day in windows.days}
        for index, day in enumerate(days):
            whole, recent = ([found[index] for found in measured[start::2]] for start in (0, 1))
            by_day[day] = combine(windows.calibration.components, whole, recent, by_day[day])
        scores.append(by_day)
    return scores


def unscored(window: Images, day: int, status: Status) -> WindowScore:
    """A window's score without MMC+: only what is known without measuring any distance."""
    recent = window.count(day, WEEK_DAYS)
    return WindowScore(status=status, images=len(window), recent_images=recent, model_version=window.latest_version())


def _tasks(windows: ScopeWindows) -> tuple[list[int], list[DistanceTask]]:
    """The days with enough images, and for each component or block two tasks: their windows, and their outlooks."""
    images, length = windows.images, windows.method.window_days
    days = [day for day in windows.days if images.count(day, length) >= MIN_WINDOW_IMAGES]
    if not days or not windows.calibration.components:
        return [], []
    whole = [DayWindow(day, length) for day in days]
    # The outlook's window is a week, or up to two to reach 50 images.
    week, fortnight = min(WEEK_DAYS, length), min(2 * WEEK_DAYS, length)
    recent = [DayWindow(day, images.days_to_reach(MIN_SAMPLE, day, week, fortnight)) for day in days]
    images = images.window(max(days), max(days) - min(days) + length)
    tasks = []
    for usual in (block for component in windows.calibration.components for block in component.measured):
        columns = column(usual.component, windows.reference), column(usual.component, images)
        tasks += [windows.method.task(windows.scope, usual.component, usual.cap, *columns, w) for w in (whole, recent)]
    return days, tasks


def combine(
    calibrations: Sequence[ComponentCalibration],
    whole: Sequence[Distance | None],
    recent: Sequence[Distance | None],
    window: WindowScore,
) -> WindowScore:
    """The `window` with MMC+, from the distances of each component or block in the window and in its last week."""
    now = _WeightedSum(calibrations, whole, persisting=False)
    ahead = _WeightedSum(calibrations, recent, persisting=True)
    components = []
    for usual in calibrations:
        name = usual.component.name
        lasting = LASTING_NUMBER_EFFECT_SIZE if usual.component.compared_as == "number" else DRIFTED_EFFECT_SIZE
        drifted = now.drifted(name, lasting) or ahead.drifted(name, DRIFTED_EFFECT_SIZE)
        entry = ComponentScore(component=name, group=usual.component.group, drifted=drifted)
        if name in ahead.scores:
            entry = replace(entry, outlook=ahead.scores[name][0])
        if name in now.scores:
            score, lower, upper = now.scores[name]
            entry = replace(
                entry,
                distance=now.distances[name].mean,
                score=score,
                lower=lower,
                upper=upper,
                weight=now.weights[name],
                contribution=now.contribution(usual, 0),
                effect_size=now.distances[name].effect_size,
            )
        components.append(entry)
    if not now.groups:
        return replace(window, status="no_components", components=tuple(components))
    groups = {group: now.total(0, group) * now.group_count for group in now.groups}
    return replace(
        window,
        status="scored",
        mmc_plus=now.total(0),
        lower=now.total(1),
        upper=now.total(2),
        outlook=ahead.total(0) if ahead.groups else None,
        week_score=_WeightedSum(calibrations, recent, persisting=False).total(0) if ahead.groups else None,
        metadata=groups.get("metadata"),
        predictions=groups.get("predictions"),
        appearance=groups.get("appearance"),
        components=tuple(components),
    )


def standardise(usual: ComponentCalibration, distance: Distance, persisting: bool) -> tuple[float, float, float]:
    """A distance as z, with its lower and upper bounds.

    A window smaller than the reference's is noisier, which shifts and widens what is ordinary.
    """
    noise = math.sqrt(max(1, usual.typical_images / distance.images))
    centre = usual.mean + usual.shuffled_mean * (noise - 1)
    spread = usual.unit if persisting else math.sqrt(usual.unit**2 + usual.shuffled_deviation**2 * (noise**2 - 1))
    return (distance.mean - centre) / spread, (distance.lower - centre) / spread, (distance.upper - centre) / spread


class _WeightedSum:
    """The weighted sum over the components that have a value in one window."""

    def __init__(
        self, calibrations: Sequence[ComponentCalibration], distances: Sequence[Distance | None], persisting: bool
    ) -> None:
        blocks = [block for usual in calibrations for block in usual.measured]
        valued = [
            (standardise(block, distance, persisting), block.component.name, distance)
            for block, distance in zip(blocks, distances, strict=True)
            if distance
        ]
        valued.sort(key=lambda entry: entry[0])  # of a component's blocks, the one with the highest z speaks for it
        self.distances = {name: distance for _, name, distance in valued}
        self.scores = {name: scores for scores, name, _ in valued}
        self.components = [usual for usual in calibrations if usual.component.name in self.scores]

        proper = [usual for usual in self.components if usual.component.name != MISSING_FIELDS]
        self.groups = [group for group in GROUPS if any(usual.component.group == group for usual in proper)]
        varying = {usual.component.group for usual in proper if not usual.component.constant}
        self.group_count = len(varying) or len(self.groups)
        self.weights = dict.fromkeys(self.scores, 0.0)
        for group in self.groups:
            # `missing_fields` has weight only beside a field that varies, or a constant column would change MMC+.
            members = [n for n in (self.components if group in varying else proper) if n.component.group == group]
            counted = [n for n in members if not n.component.constant] or members
            total = sum(usual.importance for usual in counted)
            for usual in members:
                share = usual.importance / total if total else 1 / len(counted)
                self.weights[usual.component.name] = share / self.group_count

    def contribution(self, usual: ComponentCalibration, bound: int) -> float:
        value = self.weights[usual.component.name] * self.scores[usual.component.name][bound]
        return min(value, MAX_FIELD_CONTRIBUTION) if usual.component.group == "metadata" else value

    def total(self, bound: int, group: Group | None = None) -> float:
        return sum(
            self.contribution(usual, bound) for usual in self.components if group in (None, usual.component.group)
        )

    def drifted(self, name: str, least_effect: float) -> bool:
        if name not in self.scores:
            return False
        effect = self.distances[name].effect_size
        return self.scores[name][1] >= DRIFTED_SCORE and (effect is None or effect >= least_effect)
