"""Whether the model still answers, across the site and in each point of care. A dead model may show little drift."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.rates import RATES_TEXT, compare_rates, far_above
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.columns import PREDICTION_PREFIX
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.error_codes import TOLERATED_SHARE
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import ORDINARY_DIP, AlertKind, Rate, Signal, SignalState

RESULTS_MISSING = AlertKind(
    name="MMCResultsMissing",
    severity="critical",
    label="Not answering",
    text="Far more of the latest images than usual have no result from the model.",
    figures_text=RATES_TEXT,
    advice="Check that the model is running and receives images. Tell the radiologists not to wait for it.",
    question="the model is answering",
    unknown_because="none of its answers reach the monitor, or too few",
    json_name="results_missing",
)

ENOUGH_IMAGES = 50  # to judge a rate by. A thin week is stretched up to two to reach it
WEEK_MARGIN, LATEST_DAYS_MARGIN = 0.25, 0.5
STRICT_MARGIN = 0.5  # of those, to show that a scope is sound. So a rate near the bar is one page
SPARED_BY_CHANCE = 1e-5  # that the rest of the site has a fault too, and merely looks sound
# A finding that this share of the answered images lack is given only for some of them, such as one view. A change in
# their mix moves its rate a long way, so it is missing only when it has all but gone.
PARTIAL_FINDING, PARTIAL_MARGIN = 0.05, 0.9

STORM_IMAGES = 400
STORM_LASTS, STORM_IS_OVER = 0.07, 0.03  # the share of error codes among those images, and among their last quarter


@dataclass(frozen=True, kw_only=True)
class _UsualGaps:
    """How often one scope's reference lacked a result. The columns are those of `_gaps`."""

    gaps: NDArray[np.bool_]
    bad_day_rates: NDArray[np.float64]  # the rate that one day in ten exceeded
    partial: NDArray[np.bool_]

    @classmethod
    def of(cls, images: Images, findings: tuple[str, ...]) -> Self:
        gaps = _gaps(images, findings)
        daily_rates = [gaps[_latest_days(images, day)].mean(axis=0) for day in np.unique(images.days).tolist()]
        answered = gaps[~gaps[:, 0]]
        return cls(
            gaps=gaps,
            bad_day_rates=np.quantile(daily_rates, 0.9, axis=0),
            partial=answered.sum(axis=0) > PARTIAL_FINDING * len(answered),
        )


@dataclass(frozen=True)
class Answers(Detector):
    """One fault is one alert: that of the points of care which have it or, unless the rest is sound, the site's."""

    name = "answers"
    alerts = (RESULTS_MISSING,)

    reference: Reference
    findings: tuple[str, ...]
    _usual: dict[Scope, _UsualGaps] = field(default_factory=dict)

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference, reference.images.findings())

    @classmethod
    def while_collecting(cls) -> Detector:
        return _AnswersWhileCollecting()

    def step(self, day: Day, state: dict[str, float] | None) -> Step:
        """`state` has the highest share of missing results under each open alert, by the code of its scope."""
        if not self.findings:
            return Step([RESULTS_MISSING.signal(WHOLE_SITE, SignalState.UNKNOWN)])
        signals = []
        worst: dict[str, float] = {}
        for signal in self._signals(day):
            code, rate = str(signal.key.scope.code), signal.figures.get("recent")
            share = (state or {}).get(code, 0) if signal.key in day.open_keys else 0
            if signal.state is SignalState.RAISED and isinstance(rate, Rate):
                share = max(share, rate.share)
            worst |= {code: share} if share else {}
            # A view that drops the unanswered rows also ends the gaps. Then the volume falls by about their share.
            signals.append(signal.resting_on(level=min(1, (1 - share**2) / ORDINARY_DIP) ** 2))
        return Step(signals, worst or None)

    def _signals(self, day: Day) -> list[Signal]:
        recent = _recent(day, WHOLE_SITE)
        site_is_open = RESULTS_MISSING.key(WHOLE_SITE) in day.open_keys
        site = self._judge(WHOLE_SITE, recent, strictly=site_is_open)
        rooms = [signal for scope in day.scopes[1:] if (signal := self._in_point_of_care(day, scope))]
        failing = [signal.key.scope for signal in rooms if signal.state is not SignalState.CLEAR]
        if not failing:
            return [
                replace(site, state=SignalState.RAISED) if _has_storm(day, self.reference, site_is_open) else site,
                *rooms,
            ]

        there = np.any([recent.in_scope(scope) for scope in failing], axis=0)
        gaps = _gaps(recent, self.findings)
        stands_out = _far_fewer(gaps[~there], gaps[there])
        if stands_out and self._judge(WHOLE_SITE, recent.take(~there), strictly=True).state is SignalState.CLEAR:
            return [replace(site, state=SignalState.CLEAR), *rooms]
        may_open = stands_out and not site_is_open and site.state is not SignalState.RAISED
        return [site, *(signal for signal in rooms if may_open or signal.key in day.open_keys)]

    def _in_point_of_care(self, day: Day, scope: Scope) -> Signal | None:
        """A signal only if its alert is open or should be. That takes a handful of gaps, which have not ended."""
        recent = _recent(day, scope)
        if RESULTS_MISSING.key(scope) in day.open_keys:
            return self._judge(scope, recent, strictly=True)
        gaps = _gaps(recent, self.findings)
        if gaps.sum(axis=0).max() < MIN_SHOWN_IMAGES:
            return None
        signal = self._judge(scope, recent, strictly=False)
        latest = self._judge(scope, recent.take(slice(-MIN_SHOWN_IMAGES, None)), strictly=False)
        return signal if signal.state is SignalState.RAISED and latest.state is not SignalState.CLEAR else None

    def _judge(self, scope: Scope, recent: Images, *, strictly: bool) -> Signal:
        """Judge the images without any result, and those without one finding's. The figures are of the first raised."""
        gaps, usual = _gaps(recent, self.findings), self._usual_in(scope)
        ease = STRICT_MARGIN if strictly else 1
        alone = np.flatnonzero(gaps.sum(axis=0) > gaps[:, 0].sum()).tolist()
        found = []
        for column in (0, *alone):
            margin = PARTIAL_MARGIN if usual.partial[column] else ease * WEEK_MARGIN
            state, rates = compare_rates(gaps[:, column], usual.gaps[:, column], margin)
            # The latest days alone let a busy site hear the next morning. The reference's own bad days set that bar,
            # so a model that never runs on Sundays does not page every Monday.
            if rates and not usual.partial[column] and (bad_day := float(usual.bad_day_rates[column])) < 0.5:
                latest = gaps[_latest_days(recent, int(recent.days[-1])), column]
                state = SignalState.worst([state, far_above(latest, max(bad_day, 0.01), ease * LATEST_DAYS_MARGIN)])
            if state is SignalState.UNKNOWN and usual.partial[column] and not strictly:
                continue  # a rare finding is often absent from a week by chance
            found.append((state, rates))
        state = SignalState.worst(state for state, _ in found)
        rates = next((rates for own, rates in found if own is SignalState.RAISED), found[0][1])
        return RESULTS_MISSING.signal(scope, state, "", **rates)

    def _usual_in(self, scope: Scope) -> _UsualGaps:
        """A point of care of which the reference has few images is compared with the whole site."""
        if scope not in self._usual:
            own = self.reference.images_of(scope)
            enough = scope.is_whole_site or len(own) >= ENOUGH_IMAGES
            self._usual[scope] = _UsualGaps.of(own, self.findings) if enough else self._usual_in(WHOLE_SITE)
        return self._usual[scope]


class _AnswersWhileCollecting(Detector):
    """Without a reference nothing is usual, but a model that has answered and then gives no result at all is dead."""

    name, alerts = Answers.name, Answers.alerts

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls()

    def step(self, day: Day, state: None) -> Step:
        so_far, week = day.windows[WHOLE_SITE].has_result(), day.week().has_result()
        answered = np.flatnonzero(so_far)
        if len(answered) < ENOUGH_IMAGES or not len(week):
            return Step([])
        if week.any():
            return Step([RESULTS_MISSING.signal(WHOLE_SITE, SignalState.CLEAR)])
        found, rates = compare_rates(~week, ~so_far[answered[0] : answered[-1] + 1], WEEK_MARGIN)
        return Step([RESULTS_MISSING.signal(WHOLE_SITE, found, "", **rates)])


def _has_storm(day: Day, reference: Reference, is_open: bool) -> bool:
    """Whether surely more of a finding's latest answers are error codes than are tolerated, and they still come.

    If the reference had more too, a code is how this model says "does not apply", and is a gap like any other.
    """
    habitual = {column for column, coded in reference.images.coded.items() if coded.mean() > STORM_LASTS}
    for column, coded in day.windows[WHOLE_SITE].coded.items():
        latest = coded[-STORM_IMAGES:]
        if column in habitual or not column.startswith(PREDICTION_PREFIX) or not len(latest):
            continue
        if latest[-STORM_IMAGES // 4 :].mean() > STORM_IS_OVER:
            lasts = is_open and latest.mean() >= STORM_LASTS
            if lasts or far_above(latest, TOLERATED_SHARE, STORM_LASTS - TOLERATED_SHARE) is SignalState.RAISED:
                return True
    return False


def _far_fewer(gaps: NDArray[np.bool_], others: NDArray[np.bool_]) -> bool:
    """Whether some images have under half the others' rate of any kind of gap, and not by chance."""
    from scipy.special import bdtr

    if not len(gaps) or not len(others):
        return False
    counts, rates = gaps.sum(axis=0), others.mean(axis=0)
    return bool(((counts < rates * len(gaps) / 2) & (bdtr(counts, len(gaps), rates) < SPARED_BY_CHANCE)).any())


def _recent(day: Day, scope: Scope) -> Images:
    return day.last(day.windows[scope].days_to_reach(ENOUGH_IMAGES, day.ordinal, WEEK_DAYS, 2 * WEEK_DAYS), scope)


def _gaps(images: Images, findings: tuple[str, ...]) -> NDArray[np.bool_]:
    """Which images have no result at all, in the first column, and then which lack each finding's."""
    lacking = np.isnan(images.outputs(findings))
    return np.column_stack([lacking.all(axis=1), lacking])


def _latest_days(images: Images, day: int) -> slice:
    """The positions of the fewest whole days up to `day` that hold 50 images, or of all there are."""
    stop = images.span(day, 1).stop
    return images.span(day, day - int(images.days[max(0, stop - ENOUGH_IMAGES)]) + 1)
