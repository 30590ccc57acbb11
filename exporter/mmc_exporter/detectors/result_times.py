"""Whether the model's answers take far longer than they used to. A triage model's late answer helps nobody."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NotRequired, Self, TypedDict

import numpy as np

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.running_sums import Floats, add_day, settle
from mmc_exporter.domain.columns import POINT_OF_CARE, RESULT_AT
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.result_times import duration
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Figures, Signal, SignalState

RESULTS_SLOW = AlertKind(
    name="MMCResultsSlow",
    severity="warning",
    label="Slow results",
    text="The model's results take far longer than usual.",
    figures_text="lately {lately}; usually {usually}",
    advice="Check the queue and the route between the PACS and the model. Tell the radiologists not to wait for it.",
    question="results come as quickly as they did",
    unknown_because="too few of the latest results have a usable result_at",
    json_name="results_slow",
)

QUANTILES = {"median": 0.5, "p90": 0.9}  # each sets a bar, so that a slow minority cannot hide its own slowing
SLOW_FACTOR, SLOW_EXTRA_SECONDS = 3, 300  # a slow result is past both
LEAST_SLOW_SHARE = 0.05  # so many slow results are ordinary, whatever the reference had
MARGIN = 0.35  # the change that is looked for, as a part of the way from the usual share of slow results to all
FEWEST_RESULTS, FEWEST_IN_POINT_OF_CARE, FEWEST_DAYS = 50, 20, 14  # to know what is usual
SHOWN_RESULTS = 30  # the times are shown over enough of the latest days to have this many
DAY_SECONDS = 86400
REPROCESSED_AFTER_DAYS = 7
_SITE = str(WHOLE_SITE.code)


class _Usual(TypedDict):
    """How long one scope's results took. It is JSON, since it may have to be stored."""

    seconds: list[float]  # each of QUANTILES
    slow_shares: list[list[float]]  # for each weekday, the share of results past each bar


class _State(TypedDict):
    """Each part is by the code of a scope."""

    sums: NotRequired[dict[str, tuple[int, list[float]]]]  # with the calibration under which they were added up
    learned: NotRequired[dict[str, _Usual]]  # from the first weeks with `result_at`, if the reference lacks it
    meanwhile: NotRequired[dict[str, dict[str, float]]]  # the latest times, until then


@dataclass(frozen=True)
class ResultTimes(Detector):
    name = "result_times"
    alerts = (RESULTS_SLOW,)

    reference: Reference
    frozen: Mapping[str, _Usual]  # by the code of a scope

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        scopes = {*reference.overrides, *reference.images.points_of_care(), WHOLE_SITE}
        return cls(reference, _learn({scope: reference.images_of(scope) for scope in scopes}, FEWEST_DAYS))

    def step(self, day: Day, state: _State | None) -> Step:
        state = state or _State()
        if _SITE not in self.frozen and "learned" not in state:
            learned = _learn(day.windows, min(FEWEST_DAYS, self.reference.method.window_days - 2))
            if _SITE not in learned:
                return Step([], _while_learning(day))
            state = _State(learned=learned)
        usual = {**state.get("learned", {}), **self.frozen}

        window = day.windows[WHOLE_SITE]
        seconds = live_seconds(window)
        evidence, today = _evidence(window, seconds, usual), window.days == day.ordinal
        sums, calibrations = {}, {scope: self.reference.of(scope).calibration_id for scope in day.scopes}
        for scope, calibration in calibrations.items():
            under, before = state.get("sums", {}).get(str(scope.code), (None, []))
            before = before if under == calibration else [0.0] * len(QUANTILES)
            sums[scope] = add_day(np.array(before), evidence[today & window.in_scope(scope)].sum(axis=0))
        raised = settle(RESULTS_SLOW, "", day, sums, lambda: evidence)
        stored = {str(scope.code): (calibrations[scope], own.tolist()) for scope, own in sums.items() if own.any()}
        signals = [_signal(day, scope, seconds, usual, is_raised=scope in raised) for scope in day.scopes]
        return Step(signals, state | {"sums": stored})


def times_of(evaluation: Evaluation) -> dict[Scope, Figures]:
    """Each scope's `median` and `p90` in seconds, with `usual_median` and `usual_p90` once those are known."""
    meanwhile = evaluation.states.get(ResultTimes.name, {}).get("meanwhile", {})
    return {
        scope: meanwhile.get(str(scope.code)) or evaluation.signal(RESULTS_SLOW, scope).figures
        for scope in evaluation.calibration_ids
    }


def live_seconds(images: Images) -> Floats:
    """Each image's seconds to its result, with NaN where an old image was sent to the model long afterwards.

    Such a result is over a week late. If a backlog reaches into the week before it was worked off, the results that
    came with it are left out too.
    """
    late_days = images.result_seconds / DAY_SECONDS
    reprocessed = late_days > REPROCESSED_AFTER_DAYS
    answered_on, places = images.days + late_days, images.category(POINT_OF_CARE)
    just_over = reprocessed & (late_days < REPROCESSED_AFTER_DAYS + 3)
    for day, place in set(zip(images.days[just_over].tolist(), places[just_over].tolist(), strict=True)):
        there = places == np.uint64(place)
        own = there & (images.days == day) & ~np.isnan(late_days)
        if own.sum() > 1 and just_over[own].mean() > 0.5:
            reprocessed |= there & (np.abs(answered_on - np.median(answered_on[own])) < 1.5)
    return np.where(reprocessed, np.nan, images.result_seconds)


def knows_usual_times(reference: Images) -> bool:
    return bool(_learn({WHOLE_SITE: reference}, FEWEST_DAYS))


def in_words(median: float, p90: float) -> str:
    return f"half within {duration(median)} and nine in ten within {duration(p90)}"


def _learn(images: Mapping[Scope, Images], fewest_days: int) -> dict[str, _Usual]:
    """What is usual in each scope that has enough results, over enough days to have seen every weekday."""
    usual: dict[str, _Usual] = {}
    for scope, own in sorted(images.items()):
        seconds = live_seconds(own)
        days, seconds = own.days[~np.isnan(seconds)], seconds[~np.isnan(seconds)]
        fewest = FEWEST_RESULTS if scope.is_whole_site else FEWEST_IN_POINT_OF_CARE
        if len(days) >= fewest and days[-1] - days[0] + 1 >= fewest_days:
            quantiles = np.quantile(seconds, list(QUANTILES.values())).round(1)
            slow = seconds[:, None] > _bars(quantiles)
            seen = {weekday: slow[days % WEEK_DAYS == weekday].mean(axis=0) for weekday in set(days % WEEK_DAYS)}
            # One weekday's few results may well have been lucky.
            ordinary = np.maximum(LEAST_SLOW_SHARE, np.median(list(seen.values()), axis=0))
            unseen = usual[_SITE]["slow_shares"] if _SITE in usual else [ordinary] * WEEK_DAYS
            shares = [np.maximum(ordinary, seen.get(d, unseen[d])).round(3).tolist() for d in range(WEEK_DAYS)]
            usual[str(scope.code)] = _Usual(seconds=quantiles.tolist(), slow_shares=shares)
    return usual


def _bars(quantiles: Floats) -> Floats:
    return np.maximum(SLOW_FACTOR * quantiles, quantiles + SLOW_EXTRA_SECONDS)


def _evidence(images: Images, seconds: Floats, usual: Mapping[str, _Usual]) -> Floats:
    """What each result says for far more being past each bar, beside those of its point of care and weekday."""
    places, place = np.unique(images.category(POINT_OF_CARE), return_inverse=True)
    evidence = np.zeros((len(images), len(QUANTILES)))
    for index, code in enumerate(places.tolist()):
        own, timed = usual.get(str(code), usual[_SITE]), (place == index) & ~np.isnan(seconds)
        share = np.array(own["slow_shares"])[images.days[timed] % WEEK_DAYS]
        slow = seconds[timed, None] > _bars(np.array(own["seconds"]))
        evidence[timed] = np.log(np.where(slow, 1 + MARGIN * (1 - share) / share, 1 - MARGIN))
    return evidence


def _signal(day: Day, scope: Scope, seconds: Floats, usual: Mapping[str, _Usual], *, is_raised: bool) -> Signal:
    latest, count = _latest(day, scope, seconds)
    own = dict(zip(QUANTILES, usual.get(str(scope.code), usual[_SITE])["seconds"], strict=True))
    figures: dict[str, float | str] = {**latest, **{f"usual_{name}": value for name, value in own.items()}}
    if is_raised and latest:
        figures |= {"lately": in_words(**latest), "usually": in_words(**own)}
    return RESULTS_SLOW.signal(scope, SignalState.of(is_raised if count else None), "", **figures).resting_on(RESULT_AT)


def _latest(day: Day, scope: Scope, seconds: Floats) -> tuple[dict[str, float], int]:
    """The quantiles of the latest two to seven days, unless too few to show, and how many results they have."""
    window = day.windows[WHOLE_SITE]
    own = window.in_scope(scope) & ~np.isnan(seconds) & (window.days > day.ordinal - WEEK_DAYS)
    days = window.days[own]
    latest = seconds[own][days >= min([day.ordinal - 1, *days[-SHOWN_RESULTS:].tolist()])]
    if len(latest) < MIN_SHOWN_IMAGES:
        return {}, len(latest)
    return {name: round(float(np.quantile(latest, share)), 1) for name, share in QUANTILES.items()}, len(latest)


def _while_learning(day: Day) -> _State | None:
    seconds = live_seconds(day.windows[WHOLE_SITE])
    times = {str(scope.code): latest for scope in day.scopes if (latest := _latest(day, scope, seconds)[0])}
    return _State(meanwhile=times) if times else None
