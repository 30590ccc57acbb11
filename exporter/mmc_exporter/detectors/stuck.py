"""Whether the model, or one of its servers, gives the same answer over and over."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.columns import PREDICTION_PREFIX
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Rate, Signal, SignalState

RESULTS_STUCK = AlertKind(
    name="MMCResultsStuck",
    severity="critical",
    label="Stuck",
    text="The model gives the same answer for image after image.",
    figures_text="{stuck} of its latest answers, as when one of several servers is stuck",
    advice="Tell the radiologists not to rely on the model, and call its vendor.",
    question="the model's answers still vary",
    unknown_because="none of its answers reach the monitor, or too few",
    json_name="stuck",
    subject_title=lambda finding: Output(finding=finding).name_in_words,
)

# Checked once a day, this gives about one false page in a century, but a rare yes needs it to page within a week.
STUCK_CHANCE, LONG_RUN_DAYS = 3e-5, 6
SHORT_RUN_CHANCE = 1e-7  # a model that says yes less often than it did is not stuck
CLASS_STUCK_CHANCE = 1e-6  # each value of a class or number could run on, and its usual share is only an estimate
MIN_REPEATS = 20
LATEST_ANSWERS = 400  # 20 repeats among these are one server in twenty
LARGEST_BATCH = 10  # where an exam's images share one answer, both numbers grow by as many times, up to this
BATCH_BY_CHANCE = 0.2  # unrelated images may seem to come in batches of 1.2
RARE_ANSWER, TIMES_COMMONER = 0.01, 10  # in the reference, and how many times commoner it has become
# Among coarse scores every answer repeats, so a stuck one must be a large share, or far commoner than the others.
LARGE_SHARE, TIMES_THE_OTHERS = 0.2, 5
MISSED_TURNS = 10  # it is repaired once it has failed to come this often. By chance that happens 5 times in 100,000
ALL_THERE, FAR_FROM_ALL = 0.95, 0.75  # of the stuck answers and of all answers, for a fault of one point of care

Answer = list[float | None]  # one image's outputs


class State(TypedDict, total=False):
    """What is known of one scope."""

    answer: Answer  # the one that is stuck
    share: float  # of the answers, that it makes up
    unanswered: float  # the share of images without a result when it was found
    repaired: int  # the day on which the last one was. Earlier answers are not held against the model


@dataclass(frozen=True)
class Stuck(Detector):
    name = "stuck"
    alerts = (RESULTS_STUCK,)

    findings: tuple[str, ...]
    reference: Images  # those with an answer
    usual: NDArray[np.float32]  # their answers
    batch: int  # how many images in a row share one answer
    chance: float  # under which a run is no accident
    # Each class or number beside other outputs, which may get stuck alone, with its own `usual` and `batch`.
    singly: Mapping[str, tuple[NDArray[np.float32], int]]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        findings = reference.images.findings()
        answered = _answered(reference.images, findings)
        usual = answered.outputs(findings)
        others = [finding for finding, output in reference.outputs.items() if not output.is_yes_or_no]
        alone = {finding: _answers_to(finding, answered) for finding in others if len(findings) > 1}
        return cls(
            findings=findings,
            reference=answered,
            usual=usual,
            batch=_batch(usual),
            chance=CLASS_STUCK_CHANCE if others else STUCK_CHANCE,
            singly={finding: (own, _batch(own)) for finding, own in alone.items()},
        )

    @property
    def _latest(self) -> slice:
        return slice(-LATEST_ANSWERS * self.batch, None)

    def step(self, day: Day, state: dict[str, State] | None) -> Step:
        if not self.findings:
            return Step([])
        states, signals = dict(state or {}), []
        answered = rest = _answered(day.windows[WHOLE_SITE], self.findings)
        site_is_open = RESULTS_STUCK.key(WHOLE_SITE) in day.open_keys
        for scope in (*day.scopes[1:], WHOLE_SITE):
            key, is_open = str(scope.code), RESULTS_STUCK.key(scope) in day.open_keys
            if site_is_open and not is_open:
                continue
            before = states.get(key, State())
            images = (rest if scope.is_whole_site and not is_open else answered).of_scope(scope)
            signal, answer = self._judge(scope, images, images.count(day.ordinal, LONG_RUN_DAYS), before, is_open)
            if not scope.is_whole_site and not is_open and not (answer and self._only_in(scope, answer, answered)):
                continue
            if is_open and signal.state is SignalState.CLEAR and self._gives_nothing_now(day, scope, before):
                signal = signal.for_lack_of(PREDICTION_PREFIX + self.findings[0])
            signals.append(signal)
            if signal.state is not SignalState.CLEAR:
                rest = rest.take(~rest.in_scope(scope))
            if answer:
                stuck = _is(np.array(answer, np.float32), images.outputs(self.findings)[self._latest])
                noted = State(answer=answer, share=_share(stuck))
                states[key] = before | noted | (State() if is_open else State(unanswered=self._unanswered(day, scope)))
            elif is_open and signal.state is SignalState.CLEAR:
                states[key] = before | State(repaired=day.ordinal)
        whole = any(s.state is SignalState.RAISED or s.key in day.open_keys for s in signals)
        return Step([*signals, *self._single_findings(day, may_open=not whole)], states or None)

    def _single_findings(self, day: Day, *, may_open: bool) -> Iterator[Signal]:
        """A signal for each class or number that is stuck while the other outputs vary, or whose alert is open."""
        for finding, (usual, batch) in self.singly.items():
            answers, lately = (_answers_to(finding, own) for own in (day.windows[WHOLE_SITE], day.last(LONG_RUN_DAYS)))
            state = _run_state(answers, usual, batch, self.chance, len(lately))
            signal = RESULTS_STUCK.signal(WHOLE_SITE, state, finding).resting_on(PREDICTION_PREFIX + finding, level=0)
            if signal.key in day.open_keys or (may_open and state is SignalState.RAISED):
                yield signal

    def _judge(
        self, scope: Scope, images: Images, lately: int, state: State, is_open: bool
    ) -> tuple[Signal, Answer | None]:
        """The signal, and the answer that is stuck if it is one that the reference hardly knew."""
        answers = images.outputs(self.findings)
        latest = answers[images.days > state.get("repaired", 0)][self._latest]
        suspects = [np.array(state["answer"], np.float32)] if is_open and "answer" in state else []
        state_of_run = (
            _run_state(answers, self.usual, self.batch, self.chance, lately)
            if scope.is_whole_site
            else SignalState.of(_unvaried(answers))
        )
        columns = [PREDICTION_PREFIX + finding for finding in self.findings]
        for answer in (*suspects, *self._repeated(latest, scope)):
            if stuck := _while_it_comes(_is(answer, answers[self._latest])):
                partly = stuck if stuck.share < ALL_THERE else None
                signal = RESULTS_STUCK.signal(scope, SignalState.RAISED, stuck=partly)
                return signal.resting_on(*columns), [None if math.isnan(x) else x for x in answer.tolist()]
        return RESULTS_STUCK.signal(scope, state_of_run).resting_on(level=0), None

    def _unanswered(self, day: Day, scope: Scope, latest: int = LATEST_ANSWERS) -> float:
        """The share of a scope's latest images that have no result."""
        return float(np.isnan(day.windows[scope].outputs(self.findings)[-latest:]).all(axis=1).mean())

    def _gives_nothing_now(self, day: Day, scope: Scope, state: State) -> bool:
        """Whether the stuck answer has only given way to blanks or error codes."""
        if not (share := state.get("share")):
            return False
        turns = (math.ceil(times * MISSED_TURNS / share) for times in (1, 3))
        return max(self._unanswered(day, scope, latest) for latest in turns) > state.get("unanswered", 0) + share / 2

    def _repeated(self, latest: NDArray[np.float32], scope: Scope) -> list[NDArray[np.float32]]:
        """The answers that come far too often, the commonest first."""
        counts = Counter(map(np.ndarray.tobytes, latest))
        repeated = []
        for raw, count in counts.most_common(len(latest) // MIN_REPEATS):
            if count < MIN_REPEATS * self.batch:
                break
            answer = np.frombuffer(raw, np.float32)
            share = _share(_is(answer, latest))
            same = _is(answer, self.usual)
            # A class that is rare across the site may be the usual one in a small clinic.
            here = same[self.reference.in_scope(scope)]
            usual = max((int(same.sum()) + 1) / (len(same) + 2), int(here.sum()) / (len(here) + 2))
            stands_out = share >= LARGE_SHARE or count >= TIMES_THE_OTHERS * np.median(list(counts.values()))
            if stands_out and usual < RARE_ANSWER and share >= TIMES_COMMONER * usual:
                repeated.append(answer)
        return repeated

    def _only_in(self, scope: Scope, answer: Answer, answered: Images) -> bool:
        """Whether the stuck answer comes from this point of care alone, and not just because most answers do."""
        stuck = _is(np.array(answer, np.float32), answered.outputs(self.findings))
        here = answered.in_scope(scope)
        since = np.flatnonzero(stuck & here)[-MIN_REPEATS:][0]
        return bool(here[since:][stuck[since:]].mean() >= ALL_THERE and here[since:].mean() <= FAR_FROM_ALL)


def _answered(images: Images, findings: tuple[str, ...]) -> Images:
    return images.take(np.flatnonzero(~np.isnan(images.outputs(findings)).all(axis=1)))


def _answers_to(finding: str, images: Images) -> NDArray[np.float32]:
    answers = images.outputs((finding,))
    return answers[~np.isnan(answers[:, 0])]


def _is(answer: NDArray[np.float32], answers: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which answers are this one, in all the findings that both have. So one that goes dark is no repair."""
    same = answers == answer
    return np.asarray(same.any(axis=1) & (same | np.isnan(answers) | np.isnan(answer)).all(axis=1))


def _share(stuck: NDArray[np.bool_]) -> float:
    """The stuck answer's share, over its latest turns. It does not fade once they have ended."""
    turns = np.flatnonzero(stuck)[-5 * MIN_REPEATS :]
    return (len(turns) - 1) / int(turns[-1] - turns[0]) if len(turns) > 1 else 0.0


def _while_it_comes(stuck: NDArray[np.bool_]) -> Rate | None:
    """The stuck answer's rate, unless it has stayed away for longer than that rate allows."""
    share = _share(stuck)
    if not share or not stuck[-math.ceil(MISSED_TURNS / share) :].any():
        return None
    turns = np.flatnonzero(stuck)[-5 * MIN_REPEATS :]
    return Rate(len(turns) / int(turns[-1] - turns[0] + 1), int(turns[-1] - turns[0] + 1))


def _unvaried(answers: NDArray[np.float32]) -> bool | None:
    return False if len(answers) and _runs(answers)[-1] < len(answers) else None


def _run_state(
    answers: NDArray[np.float32], usual: NDArray[np.float32], batch: int, chance: float, lately: int
) -> SignalState:
    """Whether the latest answers have been the same for longer than chance allows, as a yes-or-no model's may be.

    A run that is too short to tell is clear only if another answer came before it. Runs that the reference itself had
    are no fault, however unlikely, since its cases may come in batches. One that is shorter than the `lately` answers
    of the last six days must be less likely still.
    """
    if len(answers) and (run := _runs(answers)[-1]) >= MIN_REPEATS:
        same, runs = _is(answers[-1], usual), _runs(usual)
        longest = runs[same[np.cumsum(runs) - 1]].max(initial=0)
        ends = (1 - (same.sum() + 1) / (len(usual) + 2)) / batch  # the chance that a run ends with any one image
        if run > longest and run * math.log1p(-ends) < math.log(chance if run >= lately else SHORT_RUN_CHANCE):
            return SignalState.RAISED
    return SignalState.of(_unvaried(answers))


def _batch(usual: NDArray[np.float32]) -> int:
    """How many images in a row share one answer, as the four views of a mammogram share its density.

    It is how many times less often the reference's answer changes than it would if its images were shuffled.
    """
    shuffled = usual[np.random.default_rng(0).permutation(len(usual))]
    return int(np.clip(math.ceil(len(_runs(shuffled)) / len(_runs(usual)) - BATCH_BY_CHANCE), 1, LARGEST_BATCH))


def _runs(answers: NDArray[np.float32]) -> NDArray[np.int64]:
    """The lengths of the runs of equal answers."""
    changes = np.flatnonzero(~_is(answers[:-1], answers[1:])) + 1
    return np.diff(changes, prepend=0, append=len(answers))
