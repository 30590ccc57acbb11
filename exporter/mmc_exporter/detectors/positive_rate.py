"""Whether the model says yes far more or far less often than in the reference. It needs no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.running_sums import RAISED_AT, Floats, add_day, settle
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Rate, Signal, SignalState

POSITIVE_RATE_CHANGED = AlertKind(
    name="MMCPositiveRateChanged",
    severity="warning",
    label="Positive rate",
    text="The model says yes far more or less often than in the reference: {subjects}.",
    figures_text="{direction} often: {recent} of the last {days:.0f} days' answers, and {reference} in the reference",
    advice="Ask whether the model, its threshold or the patients changed. A review of some cases says if it is right.",
    json_name="positive_rate_changed",
    subject_title=lambda finding: Output(finding=finding).title,
    subject_labels=lambda finding: {"finding": finding},
)

ODDS_FACTORS = np.array([1 / 2.2, 1 / 8, 2.2, 8])  # the changes that are looked for
LEAST_DISPERSION = 1.5  # real days vary at least this many times more than independent images would
LASTING = 2  # over weeks, real days have about this many times the surplus variance of a single day
ORDINARY_ODDS_FACTOR = 1.16  # seasons move a rate this far
ONE_SUM_RAISED_AT = 7.0  # with more findings and scopes, each needs more evidence
FEWEST_ANSWERS = 50  # in a scope's reference
BORROWED_ANSWERS = 5  # a part of a reference borrows this many of the rarer answer from the whole
STRANGERS_SHARE = 0.1  # of a day's images, from points of care that the reference lacks
SHOWN_POSITIVES = 20  # the rate is shown over enough days to expect this many


class _Sums(TypedDict):
    """One scope's running sums, as they are stored."""

    calibration: int
    findings: dict[str, list[float]]  # one sum for each of ODDS_FACTORS


@dataclass(frozen=True, kw_only=True)
class _UsualRates:
    """How often one scope's reference said yes. The last axis of each array is the finding."""

    answers: NDArray[np.int64]
    positives: NDArray[np.int64]
    places: NDArray[np.uint64]  # the codes of its points of care, in order
    chances: Floats  # of a yes, by point of care and weekday. The last point of care is all of them together
    dispersion: Floats  # how many times more its weeks vary than independent images would

    @classmethod
    def of(cls, images: Images, yes: Floats) -> Self:
        answers, positives = (~np.isnan(yes)).sum(axis=0), np.nansum(yes, axis=0).astype(np.int64)
        places, place = np.unique(images.category(POINT_OF_CARE), return_inverse=True)
        weekday, overall = images.days % WEEK_DAYS, (positives + 0.5) / (answers + 1)

        def by_weekday(own: NDArray[np.bool_]) -> list[Floats]:
            rate = _shrunk(yes[own], overall)
            return [_shrunk(yes[own & (weekday == day)], rate) for day in range(WEEK_DAYS)]

        parts = [*(place == index for index in range(len(places))), np.ones(len(images), bool)]
        chances = np.array([by_weekday(own) for own in parts])
        dispersion = _dispersion(images.days, yes, chances[place, weekday])
        return cls(answers=answers, positives=positives, places=places, chances=chances, dispersion=dispersion)

    def evidence(self, images: Images, yes: Floats) -> Floats:
        """What each answer says for each change, as (images, changes, findings).

        An image is compared with those of its point of care and weekday, so a change in their mix is no evidence.
        """
        codes = images.category(POINT_OF_CARE)
        is_known = np.isin(codes, self.places)
        # Once a point of care has been renamed, the others alone no longer add up to the usual rate.
        comparable = is_known & ((~is_known).sum() <= STRANGERS_SHARE * len(images))
        place = np.where(comparable, np.searchsorted(self.places, codes), -1)
        chance = self.chances[place, images.days % WEEK_DAYS][:, None]

        error = np.sqrt(self.dispersion * (1 / (self.positives + 0.5) + 1 / (self.answers - self.positives + 0.5)))
        factors = ODDS_FACTORS[:, None]
        # A change counts from the edge of what the seasons, and the luck of the reference, could explain.
        usual = (ORDINARY_ODDS_FACTOR * np.exp(error)) ** np.sign(np.log(factors))
        per_answer = np.log1p(chance * (usual * factors - 1)) - np.log1p(chance * (usual - 1))
        return np.nan_to_num(yes[:, None] * np.log(factors) - per_answer) / self.dispersion


@dataclass(frozen=True)
class PositiveRate(Detector):
    """Watches each flag, and each score with an operating point. docs/without-labels.md has the arithmetic."""

    name = "positive_rate"
    alerts = (POSITIVE_RATE_CHANGED,)

    reference: Reference
    outputs: Sequence[Output]
    _usual: dict[Scope, _UsualRates] = field(default_factory=dict)

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        outputs = [o for o in reference.outputs.values() if o.is_yes_or_no and o.operating_point is not None]
        detector = cls(reference, outputs)
        for scope in {*reference.overrides, *reference.images.points_of_care(), WHOLE_SITE} if outputs else ():
            if len(images := reference.images_of(scope)) >= FEWEST_ANSWERS:
                detector._usual[scope] = _UsualRates.of(images, detector._yes(images))
        return detector

    def step(self, day: Day, state: dict[str, _Sums] | None) -> Step:
        """`state` has the sums of each scope, by its code."""
        scopes = [scope for scope in day.scopes if scope in self._usual]
        sums = {scope: self._sums_after(day, scope, (state or {}).get(str(scope.code))) for scope in scopes}
        raised = [
            settle(
                POSITIVE_RATE_CHANGED,
                output.finding,
                day,
                {scope: own[:, index] for scope, own in sums.items()},
                partial(self._weigh_window, day, index),
            )
            for index, output in enumerate(self.outputs)
        ]
        signals = [signal for scope in scopes for signal in self._signals(day, scope, sums[scope], raised)]
        stored = {str(scope.code): self._as_stored(scope, own) for scope, own in sums.items() if own.any()}
        return Step([*signals, *self._without_operating_point(day)], stored or None)

    def _yes(self, images: Images) -> Floats:
        """1 for a yes, 0 for a no and NaN for no answer, as (images, findings)."""
        answers = images.outputs(tuple(output.finding for output in self.outputs))
        points = np.array([output.operating_point for output in self.outputs], answers.dtype)
        return np.where(np.isnan(answers), np.nan, answers >= points)

    def _evidence(self, scope: Scope, images: Images) -> Floats:
        usual, watched = self._usual[scope], len(self.outputs) * len(self._usual)
        weight = RAISED_AT / (ONE_SUM_RAISED_AT + np.log(watched))
        evidence = weight * usual.evidence(images, self._yes(images)) * (usual.answers >= FEWEST_ANSWERS)
        for room in self.reference.overrides.keys() & self._usual.keys() - {scope}:
            evidence[images.in_scope(room)] = 0  # its own calibration says what is usual there
        return evidence

    def _weigh_window(self, day: Day, index: int) -> Floats:
        return self._evidence(WHOLE_SITE, day.windows[WHOLE_SITE])[:, :, index]

    def _sums_after(self, day: Day, scope: Scope, stored: _Sums | None) -> Floats:
        before = stored["findings"] if stored and stored["calibration"] == self._calibration(scope) else {}
        sums = np.array([before.get(output.finding, [0.0] * len(ODDS_FACTORS)) for output in self.outputs]).T
        return add_day(sums, self._evidence(scope, day.last(1, scope)).sum(axis=0))

    def _as_stored(self, scope: Scope, sums: Floats) -> _Sums:
        findings = {o.finding: own for o, own in zip(self.outputs, sums.T.tolist(), strict=True) if any(own)}
        return _Sums(calibration=self._calibration(scope), findings=findings)

    def _calibration(self, scope: Scope) -> int:
        return self.reference.of(scope).calibration_id

    def _signals(self, day: Day, scope: Scope, sums: Floats, raised: Sequence[set[Scope]]) -> Iterator[Signal]:
        usual, window = self._usual[scope], day.windows[scope]
        yes, age = self._yes(window), day.ordinal - window.days
        # For each number of latest days, from 1.
        length = self.reference.method.window_days
        answers, positives = (_by_day(age, column, length).cumsum(axis=0) for column in (~np.isnan(yes), yes == 1))
        week = min(WEEK_DAYS, length)
        for index, output in enumerate(self.outputs):
            if usual.answers[index] < FEWEST_ANSWERS:
                continue
            reference = Rate(float(usual.positives[index] / usual.answers[index]), int(usual.answers[index]))
            days = int(np.clip((answers[:, index] * reference.share < SHOWN_POSITIVES).sum() + 1, week, length))
            count, is_raised = int(answers[days - 1, index]), scope in raised[index]
            yield POSITIVE_RATE_CHANGED.signal(
                scope,
                SignalState.of(is_raised if answers[week - 1, index] else None),
                output.finding,
                recent=Rate(float(positives[days - 1, index] / count), count) if count >= MIN_SHOWN_IMAGES else None,
                reference=reference,
                days=days,
                threshold=output.operating_point,
                direction=("more" if ODDS_FACTORS[sums[:, index].argmax()] > 1 else "less") if is_raised else None,
            ).resting_on(output.column)

    def _without_operating_point(self, day: Day) -> Iterator[Signal]:
        """Let the alert of a score end once the config no longer says from where it means yes."""
        watched = {output.finding for output in self.outputs}
        for key in day.open_keys:
            if key.alert == POSITIVE_RATE_CHANGED.name and key.subject not in watched:
                yield Signal(key, SignalState.CLEAR)


def _shrunk(yes: Floats, towards: Floats) -> Floats:
    """The rate of some answers, moved towards that of a larger group by as much as they are few."""
    borrowed = BORROWED_ANSWERS / np.minimum(towards, 1 - towards)
    return (np.nansum(yes, axis=0) + borrowed * towards) / ((~np.isnan(yes)).sum(axis=0) + borrowed)


def _dispersion(days: NDArray[np.int64], yes: Floats, chance: Floats) -> Floats:
    """The variance of the number of yeses over weeks, as a multiple of that of independent images."""
    length, place = int(days[-1] - days[0]) + 1, days - days[0]
    surplus = _by_day(place, np.nan_to_num(yes - chance), length)
    variance = _by_day(place, ~np.isnan(yes) * chance * (1 - chance), length).sum(axis=0)
    multiples = []
    for span in (1, min(WEEK_DAYS, length // 2 or 1)):
        totals = np.apply_along_axis(np.convolve, 0, surplus, np.ones(span))
        # The rate came from these same days, which hides one span's worth of their variation.
        expected = span * variance * (1 - span / (length + 1))
        multiples.append((totals**2).sum(axis=0) / np.maximum(expected, 1e-9))
    daily, weekly = multiples
    return np.maximum(LEAST_DISPERSION, np.maximum(1 + LASTING * (daily - 1), weekly))


def _by_day(day: NDArray[np.int64], values: NDArray, days: int) -> Floats:
    """Each day's total of each column, where `day` counts from 0."""
    return np.column_stack([np.bincount(day, column, days) for column in values.T])
