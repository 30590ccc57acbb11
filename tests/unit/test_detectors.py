"""The evaluation of a day, and the detectors that judge the model's answers."""

import numpy as np
import pytest

from mmc_exporter.detectors.answers import RESULTS_MISSING, Answers
from mmc_exporter.detectors.detector import Detector, Step
from mmc_exporter.detectors.evaluation import DETECTOR_FAILED
from mmc_exporter.detectors.rates import compare_rates
from mmc_exporter.detectors.stuck import RESULTS_STUCK, Stuck
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKind, SignalState
from mmc_exporter.errors import ExporterError
from tests.arrays import evaluate, images


def said(kind, reference, latest):
    """The signal of day 50, which has the `latest` outputs. Day 1 has the reference's."""
    both = images({"a": [*reference, *latest]}, days=[1] * len(reference) + [50] * len(latest))
    return evaluate([Answers, Stuck], both, 1, [50])[0].signal(kind).state


@pytest.mark.parametrize(
    ("latest", "state"),
    [([1] + [0] * 150, "clear"), ([1] + [0] * 156, "raised"), ([0] * 60, "unknown"), ([np.nan] * 60, "unknown")],
)
def test_a_run_is_stuck_once_chance_cannot_explain_it_and_clear_only_if_the_answers_have_varied(latest, state):
    assert said(RESULTS_STUCK, ([0] * 9 + [1]) * 100, latest) == state  # 0.9 ** 153 is 1e-7


def test_a_rare_yes_that_stays_away_is_stuck_within_a_week_at_30_images_a_day():
    answers = ([0] * 19 + [1]) * 90 + [0] * 210
    found = images({"a": answers}, days=1 + np.arange(len(answers)) // 30)
    assert [day.signal(RESULTS_STUCK).state for day in evaluate([Stuck], found, 60, [66, 67])] == ["clear", "raised"]


def test_one_stuck_server_of_three_is_found_and_the_page_ends_after_its_repair():
    reference, outputs = np.random.default_rng(0).random((2, 900))
    assert said(RESULTS_STUCK, reference, outputs) == "clear"
    outputs[::3] = 0.02
    assert said(RESULTS_STUCK, reference, outputs) == "raised"
    assert said(RESULTS_STUCK, reference, [*outputs, *reference[:31]]) == "clear"


def test_an_answer_that_the_reference_often_gave_may_become_commoner():
    reference, outputs = np.random.default_rng(0).random((2, 900))
    reference[::20], outputs[::3] = 0, 0
    assert said(RESULTS_STUCK, reference, outputs) == "clear"


@pytest.mark.parametrize(("latest", "state"), [([np.nan] * 20, "raised"), ([np.nan], "unknown"), ([], "unknown")])
def test_too_few_images_without_a_result_are_neither_a_fault_nor_a_recovery(latest, state):
    assert said(RESULTS_MISSING, np.linspace(0, 1, 900), latest) == state


def test_a_model_that_never_runs_on_sundays_is_not_missing_but_a_lost_tuesday_is():
    days = np.repeat(np.arange(1, 78), 60)
    for lost, state in ((days % 7 == 0, "clear"), (days == 77, "raised")):
        [day] = evaluate([Answers], images({"a": np.where(lost, np.nan, 0.5)}, days=days), 70, [77])
        assert day.signal(RESULTS_MISSING).state == state


@pytest.mark.parametrize(
    ("faulty", "of", "state"), [(9, 100, "clear"), (10, 100, "unknown"), (14, 100, "raised"), (0, 0, "unknown")]
)
def test_a_rate_is_raised_only_beyond_both_the_margin_and_chance(faulty, of, state):
    # With 2% usual the bar is 9.9%. Of 100 images, 10 or more come by chance 4e-5 of the time, and 14 or more 2e-8.
    assert compare_rates(np.arange(of) < faulty, np.arange(5000) < 100, 0.08)[0] == state


class Counting(Detector):
    """It counts images from day to day, and raises no signal."""

    name, alerts = "counting", ()

    @classmethod
    def fit(cls, reference):
        return cls()

    def step(self, day, state):
        return Step([], state=(np.int64(len(day.last(1))), *(state or ())))


STUCK_FROM_DAY_4 = images({"a": [*np.linspace(0, 1, 300), *[0.5] * 300]}, days=np.repeat(np.arange(1, 7), 100))


def test_a_detectors_state_is_the_same_whether_days_are_evaluated_together_or_one_by_one():
    together = evaluate([Stuck, Counting], STUCK_FROM_DAY_4, 2, [3, 4, 5])
    assert together[-1].states["counting"] == [100, 100, 100]
    yesterday = None
    for number, expected in zip([3, 4, 5], together, strict=True):
        [yesterday] = evaluate([Stuck, Counting], STUCK_FROM_DAY_4, 2, [number], yesterday)
        assert yesterday == expected


@pytest.mark.parametrize("method", ["fit", "annotate", "prepare", "step"])
def test_a_detector_that_fails_says_so_without_quoting_data_and_the_others_go_on(monkeypatch, method):
    monkeypatch.setattr(Counting, method, lambda *_: {}["Mrs Example"])
    [day] = evaluate([Counting, Stuck], STUCK_FROM_DAY_4, 2, [5])
    assert set(day.open_alerts) == {RESULTS_STUCK.key(WHOLE_SITE), DETECTOR_FAILED.key(WHOLE_SITE, "counting")}
    assert "KeyError" in day.failures["counting"] and "Example" not in day.failures["counting"]


def test_a_failed_detectors_alert_stays_open(monkeypatch):
    [yesterday] = evaluate([Stuck], STUCK_FROM_DAY_4, 2, [5])
    monkeypatch.setattr(Stuck, "step", lambda *_: 1 / 0)
    [day] = evaluate([Stuck], STUCK_FROM_DAY_4, 2, [6], yesterday)
    assert day.signal(RESULTS_STUCK).state == "unknown" and RESULTS_STUCK.key(WHOLE_SITE) in day.open_alerts


def test_a_signal_of_a_kind_that_its_detector_does_not_list_is_that_detectors_failure(monkeypatch):
    unlisted = AlertKind(name="MMCUnlisted", severity="warning", label="", text="")
    monkeypatch.setattr(Counting, "step", lambda *_: Step([unlisted.signal(WHOLE_SITE, SignalState.RAISED)]))
    assert "MMCUnlisted" in evaluate([Counting], STUCK_FROM_DAY_4, 2, [5])[0].failures["counting"]


def test_an_outage_of_the_workers_is_not_taken_for_a_detectors_bug(monkeypatch):
    def unreachable(*_):
        raise ExporterError("no scheduler answers")

    monkeypatch.setattr(Counting, "prepare", unreachable)
    with pytest.raises(ExporterError):
        evaluate([Counting], STUCK_FROM_DAY_4, 2, [5])
