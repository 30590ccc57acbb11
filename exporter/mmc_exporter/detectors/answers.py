"""Whether the model still answers, and whether its answers still vary. A broken model may show little drift."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.rates import RATES_TEXT, compare_rates, far_above
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKind, Signal, SignalState

RESULTS_MISSING = AlertKind(
    name="MMCResultsMissing",
    severity="critical",
    label="Not answering",
    text="Far more of the latest images than usual have no result from the model.",
    figures_text=RATES_TEXT,
    advice="Check that the model is running and receives images. Tell the radiologists not to wait for it.",
    question="the model is answering",
    unknown_because="too few of its answers reach the monitor",
    json_name="results_missing",
)
RESULTS_STUCK = AlertKind(
    name="MMCResultsStuck",
    severity="critical",
    label="Stuck",
    text="The model gives the same answer for image after image.",
    advice="Tell the radiologists not to rely on the model, and call its vendor.",
    question="the model's answers still vary",
    unknown_because="too few of its answers reach the monitor",
    json_name="stuck",
)

ENOUGH_IMAGES = 50  # to judge a rate by. A thin week is stretched up to two to reach it
WEEK_MARGIN, LATEST_DAYS_MARGIN = 0.25, 0.5
# Checked once a day, this gives about one false page in a century.
STUCK_CHANCE = 3e-5
MIN_STUCK_RUN = 20
# One stuck server among several: an answer that the reference hardly knew fills a quarter of the latest hundred.
LATEST_ANSWERS, PARTLY_STUCK, RARE_ANSWER = 100, 25, 0.01


@dataclass(frozen=True, kw_only=True)
class Answers(Detector):
    name = "answers"
    alerts = (RESULTS_MISSING, RESULTS_STUCK)

    findings: tuple[str, ...]
    usual_gaps: NDArray[np.bool_]  # the reference's `_gaps`
    bad_day_rates: NDArray[np.float64]  # for each column of those, the rate that one reference day in ten exceeded
    usual_answers: NDArray[np.float32]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        images, findings = reference.images, reference.images.findings()
        gaps = _gaps(images, findings)
        daily_rates = [gaps[_latest_days(images, day)].mean(axis=0) for day in np.unique(images.days).tolist()]
        return cls(
            findings=findings,
            usual_gaps=gaps,
            bad_day_rates=np.quantile(daily_rates, 0.9, axis=0),
            usual_answers=_answers(images, findings),
        )

    def step(self, day: Day, state: None) -> Step:
        if not self.findings:
            return Step([RESULTS_MISSING.signal(WHOLE_SITE, SignalState.UNKNOWN)])
        window = day.windows[WHOLE_SITE]
        recent = day.last(window.days_to_reach(ENOUGH_IMAGES, day.ordinal, WEEK_DAYS, 2 * WEEK_DAYS))
        answers = _answers(window, self.findings)
        return Step([self._missing(recent), RESULTS_STUCK.signal(WHOLE_SITE, stuck(answers, self.usual_answers))])

    def _missing(self, recent: Images) -> Signal:
        """Judge the images without any result, and those without one finding's. The figures are of the first raised."""
        gaps = _gaps(recent, self.findings)
        alone = np.flatnonzero(gaps.sum(axis=0) > gaps[:, 0].sum()).tolist()
        signals = [self._missing_in(column, gaps[:, column], recent) for column in (0, *alone)]
        shown = next((signal for signal in signals if signal.state is SignalState.RAISED), signals[0])
        return Signal(shown.key, SignalState.worst(signal.state for signal in signals), shown.figures)

    def _missing_in(self, column: int, gaps: NDArray[np.bool_], recent: Images) -> Signal:
        """Judge the week's rate, and that of the latest days alone, so that a busy site hears the next morning.

        The reference's own bad days set the second bar: a model that never runs on Sundays does not page every Monday.
        """
        state, rates = compare_rates(gaps, self.usual_gaps[:, column], WEEK_MARGIN)
        if rates and (bad_day := float(self.bad_day_rates[column])) < 0.5:
            latest = gaps[_latest_days(recent, int(recent.days[-1]))]
            state = SignalState.worst([state, far_above(latest, max(bad_day, 0.01), LATEST_DAYS_MARGIN)])
        return RESULTS_MISSING.signal(WHOLE_SITE, state, "", **rates)


def stuck(answers: NDArray[np.float32], usual: NDArray[np.float32]) -> SignalState:
    """Whether the latest answers have been the same for longer than chance allows, or far too many of them are.

    Both arrays are (images, findings). A run that is too short to tell is clear only if another answer came before it.
    """
    if not len(answers):
        return SignalState.UNKNOWN
    run = _runs(answers)[-1]
    if _partly_stuck(answers[-LATEST_ANSWERS:], usual) or (run >= MIN_STUCK_RUN and _unlikely(run, answers[-1], usual)):
        return SignalState.RAISED
    return SignalState.CLEAR if run < len(answers) else SignalState.UNKNOWN


def _unlikely(run: int, answer: NDArray[np.float32], usual: NDArray[np.float32]) -> bool:
    """Runs that the reference itself had are not a fault, however unlikely: its cases may come in batches."""
    same, runs = (usual == answer).all(axis=1), _runs(usual)
    longest = runs[same[np.cumsum(runs) - 1]].max(initial=0)
    return bool(run > longest and run * math.log((same.sum() + 1) / (len(usual) + 2)) < math.log(STUCK_CHANCE))


def _partly_stuck(latest: NDArray[np.float32], usual: NDArray[np.float32]) -> bool:
    """The answer must be among the last ten, so that the page ends soon after the repair."""
    return any(
        (latest == answer).all(axis=1).sum() >= PARTLY_STUCK and (usual == answer).all(axis=1).mean() < RARE_ANSWER
        for answer in latest[-10:]
    )


def _gaps(images: Images, findings: tuple[str, ...]) -> NDArray[np.bool_]:
    """Which images have no result at all, in the first column, and then which lack each finding's."""
    lacking = np.isnan(images.outputs(findings))
    return np.column_stack([lacking.all(axis=1), lacking])


def _latest_days(images: Images, day: int) -> slice:
    """The positions of the fewest whole days up to `day` that hold 50 images, or of all there are."""
    stop = images.span(day, 1).stop
    return images.span(day, day - int(images.days[max(0, stop - ENOUGH_IMAGES)]) + 1)


def _answers(images: Images, findings: tuple[str, ...]) -> NDArray[np.float32]:
    """The outputs of the images that have any. A gap becomes infinity, which unlike NaN equals itself."""
    outputs = images.outputs(findings)
    return np.nan_to_num(outputs[~np.isnan(outputs).all(axis=1)], nan=np.inf)


def _runs(rows: NDArray[np.float32]) -> NDArray[np.int64]:
    """The lengths of the runs of equal rows."""
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
    return np.diff(changes, prepend=0, append=len(rows))
