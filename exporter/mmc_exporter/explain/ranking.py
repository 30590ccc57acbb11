"""A day's components in the order in which to suspect them, each with what moved and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmc_exporter.detectors.mmc_plus.calibration import ComponentCalibration
from mmc_exporter.detectors.mmc_plus.components import Component, Group, component_title
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE
from mmc_exporter.detectors.mmc_plus.score import ComponentScore
from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.explain.differences import Difference, differences, version_differences
from mmc_exporter.explain.small_counts import OTHER
from mmc_exporter.explain.statistics.attribution import WindowLikeness, split, values_of

MOVED_SCORE = 4.0  # a z that ordinary windows seldom reach
MOSTLY = 0.7  # of a change
SLIGHT_EFFECT = 0.1


@dataclass(frozen=True, kw_only=True)
class RankedComponent:
    """One component on one day: whether it moved, how, and in which points of care."""

    component: str
    title: str
    group: Group
    score: float | None  # z
    outlook: float | None
    contribution: float | None  # to MMC+
    effect_size: float | None
    drifted: bool
    moved: bool
    recent: bool  # only the last week shows it clearly, so `differences` describe that week
    slight: bool  # a field that was constant, and still is on nearly all images
    differences: tuple[Difference, ...] = ()
    mix: float | None = None  # the share of the change that comes from the mix of points of care
    within: tuple[tuple[str, float], ...] = ()  # the shares that come from inside each, largest first
    follows_mix: bool = False

    @property
    def change(self) -> str:
        if self.differences:
            return ("in the last week, " if self.recent else "") + ", ".join(map(str, self.differences))
        if self.score is None:
            return "too few images have it to compare"
        if self.group == "appearance" and self.moved:
            return "different from the reference, judging by the pixels"
        return "differs from the reference" if self.moved else "as in the reference"


def likeness_of(component: Component, reference: Images, window: Images) -> WindowLikeness | None:
    """A component's `WindowLikeness`, or None for samples that are too small.

    It is None for `appearance` too, whose embeddings are not read.
    """
    if (
        component.group == "appearance"
        or min(len(values_of(component, i)[0]) for i in (reference, window)) < MIN_SAMPLE
    ):
        return None
    return WindowLikeness(component, reference, window)


def last_week(window: Images) -> Images:
    week = window.window(int(window.days[-1]), WEEK_DAYS)
    return week if len(week) >= MIN_SAMPLE else window.window(int(window.days[-1]), 2 * WEEK_DAYS)


def rank_components(
    components: Sequence[ComponentScore],
    calibrations: Sequence[ComponentCalibration],
    images: tuple[Images, Images] | None,
) -> list[RankedComponent]:
    """Sort by z, with three exceptions that put causes before symptoms. `images` are the reference and the window.

    A value that has never been seen, and is now common, comes first: a new scanner, not the image width that it brings.
    A change that only follows from the mix of points of care goes behind the others that moved. So does a constant
    field with a few odd images, whose z is large only because it had no spread.
    """
    by_name = {usual.component.name: usual.component for usual in calibrations}
    found = [_describe(entry, by_name[entry.component], images) for entry in components]
    if any(ranked.component == POINT_OF_CARE and ranked.moved for ranked in found):
        found = [replace(m, follows_mix=m.component != POINT_OF_CARE and (m.mix or 0) >= MOSTLY) for m in found]
    return sorted(found, key=lambda ranked: (_tier(ranked), -_ranking_score(ranked)))


def _tier(ranked: RankedComponent) -> int:
    if not ranked.moved:
        return 3
    if ranked.follows_mix or ranked.slight:
        return 2
    return 0 if ranked.group == "metadata" and ranked.drifted and any(s.new for s in ranked.differences) else 1


def _ranking_score(ranked: RankedComponent) -> float:
    score = ranked.outlook if ranked.recent else ranked.score
    return -np.inf if score is None else score


def _describe(entry: ComponentScore, component: Component, images: tuple[Images, Images] | None) -> RankedComponent:
    score = entry.score or 0
    recent = entry.drifted and score < MOVED_SCORE <= (entry.outlook or 0)
    ranked = RankedComponent(
        component=entry.component,
        title=component_title(entry.component),
        group=entry.group,
        score=entry.score,
        outlook=entry.outlook,
        contribution=entry.contribution,
        effect_size=entry.effect_size,
        drifted=entry.drifted,
        moved=score >= MOVED_SCORE or entry.drifted,
        recent=recent,
        slight=component.constant and not entry.drifted and (entry.effect_size or 1) < SLIGHT_EFFECT,
    )
    if images is None or not ranked.moved:
        return ranked
    reference, window = images[0], last_week(images[1]) if recent else images[1]
    versions = version_differences(reference, window) if entry.group == "predictions" else ()
    ranked = replace(ranked, differences=versions + differences(component, reference, window))
    if len(np.union1d(reference.category(POINT_OF_CARE), window.category(POINT_OF_CARE))) < 2:
        return ranked
    likeness = likeness_of(component, reference, window)
    parts = likeness and split(likeness, reference, window)
    if not parts:
        return ranked
    return replace(ranked, mix=round(parts.mix, 2), within=_shares_by_name(parts.within, window))


def _shares_by_name(within: Mapping[int, float], window: Images) -> tuple[tuple[str, float], ...]:
    places = window.category(POINT_OF_CARE)
    named: dict[str, float] = {}
    for code, part in within.items():
        shown = code != MISSING and np.count_nonzero(places == np.uint64(code)) >= MIN_SHOWN_IMAGES
        name = window.spellings[POINT_OF_CARE][code] if shown else OTHER
        named[name] = named.get(name, 0) + part
    return tuple(
        (name, round(named[name], 2)) for name in sorted(named, key=lambda n: -named[n]) if named[name] >= 0.01
    )
