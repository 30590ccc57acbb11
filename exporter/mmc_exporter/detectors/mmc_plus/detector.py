"""The alerts that follow from MMC+ and its components."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from mmc_exporter.detectors.detector import Day, DayPlan, Detector, Step
from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS, component_group, component_title
from mmc_exporter.detectors.mmc_plus.score import (
    DRIFTED_SCORE,
    LASTING_NUMBER_EFFECT_SIZE,
    ScopeWindows,
    WindowScore,
    score_windows,
)
from mmc_exporter.detectors.reference import Reference, Runner
from mmc_exporter.domain.columns import EMBEDDING, PREDICTION_PREFIX
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal, SignalState

CLOSES_UNDER = 0.8  # of the threshold, so that a score that hovers there does not flap
CAUSES_SHARE = 2 / 3
CONVINCING_WEEK = 0.4  # of the threshold. The outlook magnifies a thin week's noise, so that week must score this too

SITE_DRIFT = AlertKind(
    name="MMCDriftDetected",
    severity="critical",
    label="Drift",
    text="The images or the model's answers have drifted from the reference.",
    figures_text="MMC+ {score:.1f}",
    advice="Tell the model's clinical owner: its answers may be less reliable until this is understood.",
    question="the images have drifted",
    json_name="drift",
    name_in_point_of_care="MMCPointOfCareDrift",
    restarts_on_recalibration=True,
)
POINT_OF_CARE_DRIFT = replace(SITE_DRIFT, name=SITE_DRIFT.name_in_point_of_care, question="")
DRIFT_ALERTS = (SITE_DRIFT.name, POINT_OF_CARE_DRIFT.name)
OUTLOOK_HIGH = AlertKind(
    name="MMCOutlookHigh",
    severity="warning",
    label="Rising",
    text="If the last week goes on as it was, the score will pass the alarm level.",
    figures_text="it would reach {outlook:.1f}",
    advice="Find out now what changed, before it sets off the alarm.",
    json_name="outlook",
    gives_way_to=lambda own, other: other.alert in DRIFT_ALERTS and other.scope == own.scope,
)
COMPONENT_DRIFTED = AlertKind(
    name="MMCComponentDrifted",
    severity="warning",
    label="Large change",
    text="Far from the reference: {subjects}.",
    json_name="drifted",
    subject_title=lambda component: component_title(component).lower(),
    subject_labels=lambda component: {"group": component_group(component), "component": component},
)
COMPONENT_HAS_NO_VALUE = replace(
    COMPONENT_DRIFTED,
    name="MMCComponentHasNoValue",
    label="Data missing",
    text="No longer watched, because too few images have it: {subjects}.",
    advice="Check the mirror's view and the feeds that fill it.",
    json_name="no_value",
    about_absence=True,
)
WINDOW_UNSCORED = AlertKind(
    name="MMCWindowUnscored",
    severity="warning",
    label="No score",
    text="Too few images have come for a drift score.",
    advice="Compare the mirror's count of studies with the PACS's.",
    json_name="too_few_images",
    about_absence=True,
)
UNCALIBRATED = AlertKind(
    name="MMCPointOfCareUncalibrated",
    severity="warning",
    label="No score",
    text="It has no reference of its own, so its images count only in the whole site's score.",
    advice="Give it a reference with `mmc-exporter calibrate --point-of-care`, unless it is too small.",
    json_name="uncalibrated",
    about_absence=True,
)


def drift_kind(scope: Scope) -> AlertKind:
    return SITE_DRIFT if scope.is_whole_site else POINT_OF_CARE_DRIFT


@dataclass(frozen=True)
class MMCPlus(Detector):
    name = "mmc_plus"
    alerts = (
        *(SITE_DRIFT, POINT_OF_CARE_DRIFT, OUTLOOK_HIGH),
        *(COMPONENT_DRIFTED, COMPONENT_HAS_NO_VALUE, WINDOW_UNSCORED, UNCALIBRATED),
    )

    reference: Reference
    scores: Mapping[tuple[Scope, int], WindowScore] = field(default_factory=dict)  # of the prepared days

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference)

    def prepare(self, images: Mapping[Scope, Images], plans: Sequence[DayPlan], run: Runner) -> Self:
        """Score every window that has changed. Together they keep all cores busy, and each warms the next."""
        scores: dict[tuple[Scope, int], WindowScore] = {}
        changed: dict[Scope, list[int]] = {}
        for plan in plans:
            for scope in plan.scopes:
                if earlier := plan.reusable(self, scope):
                    scores[scope, plan.ordinal] = earlier.measurements[self.name][scope]
                else:
                    changed.setdefault(scope, []).append(plan.ordinal)
        wanted = [
            ScopeWindows(
                scope=scope,
                calibration=self.reference.calibration_of(scope),
                method=self.reference.of(scope).method,
                reference=self.reference.images_of(scope),
                images=images[scope],
                days=days,
            )
            for scope, days in changed.items()
        ]
        for scope, by_day in zip(changed, score_windows(wanted, run), strict=True):
            scores |= {(scope, day): score for day, score in by_day.items()}
        return replace(self, scores=scores)

    def step(self, day: Day, state: None) -> Step:
        scores = {scope: self.scores[scope, day.ordinal] for scope in day.scopes}
        signals = score_signals(scores, day.conditions.threshold, day.open_keys)
        return Step([self._weighable(signal, day) for signal in signals], measurements=scores)

    def _weighable(self, signal: Signal, day: Day) -> Signal:
        """The signal with the source's columns in place of its components."""
        scope = signal.key.scope
        if signal.key.alert == UNCALIBRATED.name and signal.key in day.open_keys:
            # A point of care that the reference had, and that now sends nothing, is lost and not mended.
            is_lost = not (scope in day.windows and len(day.windows[scope])) and len(self.reference.images_of(scope))
            return replace(signal, state=SignalState.UNKNOWN) if is_lost else signal
        outputs = [PREDICTION_PREFIX + finding for finding in self.reference.of(scope).images.predictions]
        columns = {"predictions": outputs, "appearance": [EMBEDDING], MISSING_FIELDS: []}
        return replace(signal, columns=tuple(c for name in signal.columns for c in columns.get(name, [name])))


def score_signals(
    scores: Mapping[Scope, WindowScore], threshold: float, open_keys: Collection[AlertKey]
) -> Iterator[Signal]:
    """All that one day's scores say."""
    for scope, score in scores.items():
        if not scope.is_whole_site:
            yield UNCALIBRATED.signal(scope, SignalState.of(score.status == "uncalibrated" and score.images > 0))
        if score.status != "uncalibrated":
            yield _drift(scope, score, threshold, open_keys)
            yield _outlook(scope, score, threshold)
            yield _unscored(scope, score)
            yield from _components(scope, score)
    for key in open_keys:
        if key.alert == UNCALIBRATED.name and key.scope not in scores:
            yield UNCALIBRATED.signal(key.scope, SignalState.CLEAR)  # it has no images left to watch


def _drift(scope: Scope, score: WindowScore, threshold: float, open_keys: Collection[AlertKey]) -> Signal:
    kind = drift_kind(scope)
    if score.mmc_plus is None:
        return kind.signal(scope, SignalState.UNKNOWN)
    bar = CLOSES_UNDER * threshold if kind.key(scope) in open_keys else threshold
    signal = kind.signal(scope, SignalState.of(score.mmc_plus >= bar), score=score.mmc_plus, threshold=threshold)
    causes = _causes({entry.component: entry.contribution or 0 for entry in score.components})
    return signal.resting_on(*causes, level=score.mmc_plus / bar)


def _causes(contributions: Mapping[str, float]) -> Iterator[str]:
    """The fewest components that make up two thirds of a score."""
    left = CAUSES_SHARE * sum(value for value in contributions.values() if value > 0)
    for component in sorted(contributions, key=contributions.__getitem__, reverse=True):
        if left > 0:
            yield component
        left -= max(0, contributions[component])


def _outlook(scope: Scope, score: WindowScore, threshold: float) -> Signal:
    if score.outlook is None or score.week_score is None:
        return OUTLOOK_HIGH.signal(scope, SignalState.UNKNOWN)
    high = score.outlook >= threshold and score.week_score >= CONVINCING_WEEK * threshold
    signal = OUTLOOK_HIGH.signal(scope, SignalState.of(high), outlook=score.outlook, threshold=threshold)
    causes = _causes({entry.component: (entry.outlook or 0) * (entry.weight or 0) for entry in score.components})
    return signal.resting_on(*causes, level=score.outlook / threshold)


def _unscored(scope: Scope, score: WindowScore) -> Signal:
    """A scope that has neither a score nor new images is silent, which is another detector's to say."""
    if score.mmc_plus is None and not score.recent_images:
        return WINDOW_UNSCORED.signal(scope, SignalState.UNKNOWN)
    return WINDOW_UNSCORED.signal(scope, SignalState.of(score.mmc_plus is None))


def _components(scope: Scope, score: WindowScore) -> Iterator[Signal]:
    for entry in score.components:
        yield COMPONENT_HAS_NO_VALUE.signal(scope, SignalState.of(entry.score is None), entry.component)
        if entry.score is not None:
            level = min(entry.score / DRIFTED_SCORE, (entry.effect_size or math.inf) / LASTING_NUMBER_EFFECT_SIZE)
            signal = COMPONENT_DRIFTED.signal(scope, SignalState.of(entry.drifted), entry.component)
            yield signal.resting_on(entry.component, level=level)
