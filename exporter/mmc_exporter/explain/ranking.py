"""A day's components in the order in which to suspect them, each with what moved and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmc_exporter.detectors.mmc_plus.calibration import Norm
from mmc_exporter.detectors.mmc_plus.components import Group
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE
from mmc_exporter.detectors.mmc_plus.score import RECENT_DAYS, ComponentScore
from mmc_exporter.domain.fields import MIN_SHOWN_IMAGES
from mmc_exporter.domain.images import MISSING, SCOPE_FIELD, Images
from mmc_exporter.explain.differences import Shift, shifts, title, version_shifts
from mmc_exporter.explain.small_counts import OTHER
from mmc_exporter.explain.statistics.attribution import Signal, split, values_of

MOVED_SCORE = 4.0  # a z that ordinary windows seldom reach
MOSTLY = 0.7  # of a change
SLIGHT_EFFECT = 0.1


@dataclass(frozen=True)
class Movement:
    component: str
    title: str
    group: Group
    score: float | None  # z
    outlook: float | None
    contribution: float | None  # to MMC+
    effect_size: float | None
    drifted: bool
    moved: bool
    recent: bool  # only the last week shows it clearly, so `shifts` describe that week
    slight: bool  # a field that was constant, and still is on nearly all images
    shifts: tuple[Shift, ...] = ()
    mix: float | None = None  # the share of the change that comes from the mix of points of care
    within: tuple[tuple[str, float], ...] = ()  # the shares that come from inside each, largest first
    follows_mix: bool = False

    @property
    def change(self) -> str:
        if self.shifts:
            return ("in the last week, " if self.recent else "") + ", ".join(map(str, self.shifts))
        if self.score is None:
            return "too few images have it to compare"
        if self.group == "appearance" and self.moved:
            return "different from the reference, judging by the pixels"
        return "differs from the reference" if self.moved else "as in the reference"


def signal_of(norm: Norm, reference: Images, window: Images) -> Signal | None:
    component = norm.component
    if (
        component.group == "appearance"
        or min(len(values_of(component, i)[0]) for i in (reference, window)) < MIN_SAMPLE
    ):
        return None
    return Signal(component, reference, window)


def last_week(window: Images) -> Images:
    week = window.window(int(window.days[-1]), RECENT_DAYS)
    return week if len(week) >= MIN_SAMPLE else window.window(int(window.days[-1]), 2 * RECENT_DAYS)


def movements(
    components: Sequence[ComponentScore], norms: Sequence[Norm], images: tuple[Images, Images] | None
) -> list[Movement]:
    """By z, with three exceptions that put causes before symptoms. `images` are the reference and the window.

    A value that has never been seen, and is now common, comes first: a new scanner, not the image width that it brings.
    A change that only follows from the mix of points of care goes behind the others that moved. So does a constant
    field with a few odd images, whose z is large only because it had no spread.
    """
    by_name = {norm.component.name: norm for norm in norms}
    found = [_movement(entry, by_name[entry.component], images) for entry in components]
    if any(movement.component == SCOPE_FIELD and movement.moved for movement in found):
        found = [replace(m, follows_mix=m.component != SCOPE_FIELD and (m.mix or 0) >= MOSTLY) for m in found]
    return sorted(found, key=lambda movement: (_tier(movement), -_strength(movement)))


def _tier(movement: Movement) -> int:
    if not movement.moved:
        return 3
    if movement.follows_mix or movement.slight:
        return 2
    return 0 if movement.group == "metadata" and movement.drifted and any(s.new for s in movement.shifts) else 1


def _strength(movement: Movement) -> float:
    score = movement.outlook if movement.recent else movement.score
    return -np.inf if score is None else score


def _movement(entry: ComponentScore, norm: Norm, images: tuple[Images, Images] | None) -> Movement:
    score = entry.score or 0
    recent = entry.drifted and score < MOVED_SCORE <= (entry.outlook or 0)
    movement = Movement(
        entry.component,
        title(entry.component),
        entry.group,
        entry.score,
        entry.outlook,
        entry.contribution,
        entry.effect_size,
        entry.drifted,
        moved=score >= MOVED_SCORE or entry.drifted,
        recent=recent,
        slight=norm.component.constant and not entry.drifted and (entry.effect_size or 1) < SLIGHT_EFFECT,
    )
    if images is None or not movement.moved:
        return movement
    reference, window = images[0], last_week(images[1]) if recent else images[1]
    versions = version_shifts(reference, window) if entry.group == "predictions" else ()
    movement = replace(movement, shifts=versions + shifts(norm.component, reference, window))
    if len(np.union1d(reference.category(SCOPE_FIELD), window.category(SCOPE_FIELD))) < 2:
        return movement
    signal = signal_of(norm, reference, window)
    parts = signal and split(signal, reference, window)
    if not parts:
        return movement
    return replace(movement, mix=round(parts.mix, 2), within=_named(parts.within, window))


def _named(within: Mapping[int, float], window: Images) -> tuple[tuple[str, float], ...]:
    places = window.category(SCOPE_FIELD)
    named: dict[str, float] = {}
    for code, part in within.items():
        shown = code != MISSING and np.count_nonzero(places == np.uint64(code)) >= MIN_SHOWN_IMAGES
        name = window.spellings[SCOPE_FIELD][code] if shown else OTHER
        named[name] = named.get(name, 0) + part
    return tuple(
        (name, round(named[name], 2)) for name in sorted(named, key=lambda n: -named[n]) if named[name] >= 0.01
    )
