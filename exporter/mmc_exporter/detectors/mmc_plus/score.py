"""MMC+ for one window, with its bounds, outlook and components (equations 8 and 9)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mmc_exporter.detectors.mmc_plus.calibration import MIN_WINDOW_IMAGES, Method, Norm, ScopeCalibration
from mmc_exporter.detectors.mmc_plus.components import GROUPS, MISSING_FIELDS, Group, column
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE, Days, Distance, Runner, Task
from mmc_exporter.domain.images import Images

Status = Literal["scored", "too_few_images", "no_components", "uncalibrated"]

MAX_FIELD_CONTRIBUTION = 4.0
DRIFTED_SCORE = 10.0
DRIFTED_EFFECT_SIZE = 0.2
# A number that is 0.28 σ off over a whole window. A category would reach this with a new value on 2% of its images.
LASTING_NUMBER_EFFECT_SIZE = 0.1
RECENT_DAYS = 7
MAX_RECENT_DAYS = 14
CONVINCING_WEEK = 0.4  # of the threshold


@dataclass(frozen=True)
class ComponentScore:
    """A calibrated component on one day. Its figures are None when it has no value."""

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


@dataclass(frozen=True)
class WindowScore:
    status: Status
    images: int
    mmc_plus: float | None = None
    lower: float | None = None
    upper: float | None = None
    outlook: float | None = None
    week: float | None = None  # MMC+ of the outlook's window by itself, which allows for its noise
    groups: Mapping[Group, float] = field(default_factory=dict)
    components: tuple[ComponentScore, ...] = ()


@dataclass(frozen=True)
class Request:
    """Some days of one scope to score. `reference` and `images` hold that scope's images alone."""

    scope: int
    calibration: ScopeCalibration
    method: Method
    reference: Images
    images: Images
    days: Sequence[int]


def outlook_is_high(outlook: float | None, week: float | None, threshold: float) -> bool:
    """Whether the outlook deserves a warning. It magnifies a thin week's noise, so that week must also convince."""
    return outlook is not None and week is not None and outlook >= threshold and week >= CONVINCING_WEEK * threshold


def recent_days(images: Images, day: int, window_days: int) -> int:
    """The length of the outlook's window: a week, or up to two to reach 50 images."""
    lengths = range(min(RECENT_DAYS, window_days), min(MAX_RECENT_DAYS, window_days) + 1)
    return next((length for length in lengths if _count(images, day, length) >= MIN_SAMPLE), lengths[-1])


def score_windows(requests: Sequence[Request], run: Runner) -> list[dict[int, WindowScore]]:
    """Each request's scores, by day."""
    plans = [_plan(request) for request in requests]
    results = iter(run([task for _, tasks in plans for task in tasks]))
    scores = []
    for request, (days, tasks) in zip(requests, plans, strict=True):
        measured = [next(results) for _ in tasks]
        status: Status = "too_few_images" if request.calibration.norms else "uncalibrated"
        by_day = {
            day: WindowScore(status, _count(request.images, day, request.method.window_days)) for day in request.days
        }
        for index, day in enumerate(days):
            whole, recent = ([found[index] for found in measured[start::2]] for start in (0, 1))
            by_day[day] = combine(request.calibration.norms, whole, recent, by_day[day].images)
        scores.append(by_day)
    return scores


def _count(images: Images, day: int, length: int) -> int:
    span = images.span(day, length)
    return span.stop - span.start


def _plan(request: Request) -> tuple[list[int], list[Task]]:
    """The days with enough images, and for each component a task for their windows and one for their outlooks."""
    images, length = request.images, request.method.window_days
    days = [day for day in request.days if _count(images, day, length) >= MIN_WINDOW_IMAGES]
    if not days or not request.calibration.norms:
        return [], []
    whole = [Days(day, length) for day in days]
    recent = [Days(day, recent_days(images, day, length)) for day in days]
    images = images.window(max(days), max(days) - min(days) + length)
    tasks = []
    for norm in request.calibration.norms:
        columns = column(norm.component, request.reference), column(norm.component, images)
        tasks += [request.method.task(request.scope, norm.component, norm.cap, *columns, w) for w in (whole, recent)]
    return days, tasks


def combine(
    norms: Sequence[Norm], whole: Sequence[Distance | None], recent: Sequence[Distance | None], images: int
) -> WindowScore:
    """MMC+ from each component's distances in the window and in its last week."""
    now = _Sum(norms, whole, persisting=False)
    ahead = _Sum(norms, recent, persisting=True)
    components = []
    for norm in norms:
        name = norm.component.name
        lasting = LASTING_NUMBER_EFFECT_SIZE if norm.component.compared_as == "number" else DRIFTED_EFFECT_SIZE
        drifted = now.drifted(name, lasting) or ahead.drifted(name, DRIFTED_EFFECT_SIZE)
        entry = ComponentScore(name, norm.component.group, drifted=drifted)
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
                contribution=now.contribution(norm, 0),
                effect_size=now.distances[name].effect_size,
            )
        components.append(entry)
    if not now.groups:
        return WindowScore("no_components", images, components=tuple(components))
    return WindowScore(
        "scored",
        images,
        mmc_plus=now.total(0),
        lower=now.total(1),
        upper=now.total(2),
        outlook=ahead.total(0) if ahead.groups else None,
        week=_Sum(norms, recent, persisting=False).total(0) if ahead.groups else None,
        groups={group: now.total(0, group) * now.shares for group in now.groups},
        components=tuple(components),
    )


def standardise(norm: Norm, distance: Distance, persisting: bool) -> tuple[float, float, float]:
    """z and its bounds. A window smaller than the reference's is noisier, which shifts and widens what is ordinary."""
    noise = math.sqrt(max(1, norm.typical_images / distance.images))
    centre = norm.mean + norm.shuffled_mean * (noise - 1)
    spread = norm.unit if persisting else math.sqrt(norm.unit**2 + norm.shuffled_deviation**2 * (noise**2 - 1))
    return (distance.mean - centre) / spread, (distance.lower - centre) / spread, (distance.upper - centre) / spread


class _Sum:
    """The weighted sum over the components that have a value in one window."""

    def __init__(self, norms: Sequence[Norm], distances: Sequence[Distance | None], persisting: bool) -> None:
        valued = [(norm, distance) for norm, distance in zip(norms, distances, strict=True) if distance]
        self.norms = [norm for norm, _ in valued]
        self.distances = {norm.component.name: distance for norm, distance in valued}
        self.scores = {norm.component.name: standardise(norm, distance, persisting) for norm, distance in valued}

        proper = [norm for norm in self.norms if norm.component.name != MISSING_FIELDS]
        self.groups = [group for group in GROUPS if any(norm.component.group == group for norm in proper)]
        varying = {norm.component.group for norm in proper if not norm.component.constant}
        self.shares = len(varying) or len(self.groups)
        self.weights = dict.fromkeys(self.scores, 0.0)
        for group in self.groups:
            # `missing_fields` has weight only beside a field that varies, or a constant column would change MMC+.
            members = [n for n in (self.norms if group in varying else proper) if n.component.group == group]
            counted = [n for n in members if not n.component.constant] or members
            total = sum(norm.importance for norm in counted)
            for norm in members:
                share = norm.importance / total if total else 1 / len(counted)
                self.weights[norm.component.name] = share / self.shares

    def contribution(self, norm: Norm, bound: int) -> float:
        value = self.weights[norm.component.name] * self.scores[norm.component.name][bound]
        return min(value, MAX_FIELD_CONTRIBUTION) if norm.component.group == "metadata" else value

    def total(self, bound: int, group: Group | None = None) -> float:
        return sum(self.contribution(norm, bound) for norm in self.norms if group in (None, norm.component.group))

    def drifted(self, name: str, least_effect: float) -> bool:
        if name not in self.scores:
            return False
        effect = self.distances[name].effect_size
        return self.scores[name][1] >= DRIFTED_SCORE and (effect is None or effect >= least_effect)
