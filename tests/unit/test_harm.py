"""MMCPerformanceDropped, on simulated models and without a store."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harm import MODELS, ONSET, REFERENCE_DAYS, Model, falls, false_pages, outputs_of, pages, simulate
from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import DayConditions
from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.detectors.performance.bars import Bar
from mmc_exporter.detectors.performance.cusum import gather
from mmc_exporter.detectors.performance.harm import Harm
from mmc_exporter.detectors.performance.losses import Cases, losses_of_day
from mmc_exporter.detectors.performance.measures import fit_bands, measure_window
from mmc_exporter.detectors.performance.standards import Standard, fit_standards, upheld
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.verdict import verdict_on
from tests.arrays import images, reference_of

SCORE = Model(kind="score", studies_a_day=60, prevalence=0.3)
IN_ROOMS = replace(SCORE, studies_a_day=150, rooms=3)


def with_answers(found, where, change):
    answers = found.predictions["f0"]
    return replace(found, predictions={"f0": np.where(where, change(answers), answers).astype(np.float32)})


def with_labels_of(found, where):
    return replace(found, labels={"f0": np.where(where, found.labels["f0"], np.nan).astype(np.float32)})


def losses(output, measure, answers, labels):
    cases = Cases.of(images({"f": answers}, {"f": labels}), replace(output, finding="f"))
    return losses_of_day(cases, 1, [measure])[measure]


def test_a_rate_gathers_the_log_likelihood_ratio_of_its_cases():
    bar = Bar(standard=0.1, limit=0.2, tolerance=0.02, clustering=1, basis="")
    # Sensitivity of 0.8 against 0.64, which is 20% less: three misses and one find, at 28 cases a week.
    runs = gather((), 1, np.array([1.0, 1, 1, 0]), bar)
    assert runs[1].evidence == pytest.approx((3 * np.log(0.36 / 0.2) + np.log(0.64 / 0.8)) / 1.084)
    assert gather(runs, 2, np.zeros(20), bar) == ()


def test_losses_are_those_worked_out_by_hand():
    score = Output(finding="", configured_operating_point=0.5)
    answers, labels = [0.9, 0.3, 0.6, 0.3, 0.1, 0.2], [1, 1, 0, 0, 0, 0]
    assert losses(score, "sensitivity", answers, labels).tolist() == [0, 1]
    assert losses(score, "specificity", answers, labels).tolist() == [1, 0, 0, 0]
    assert losses(score, "ppv", answers, labels).tolist() == [0, 1]
    assert losses(score, "auroc", answers, labels).tolist() == [0, 0.25]  # the second ties with one of its two
    grade = Output(finding="", kind="class", values=("A", "B", "C"), ordered=True)
    # The mean squared step is 1/4, and 5/4 by chance.
    assert 1 - losses(grade, "weighted_kappa", [0, 1, 2, 2], [0, 1, 1, 2]).mean() == pytest.approx(0.8)


@given(seed=st.integers(0, 1000), scale=st.floats(0.01, 100))
@settings(max_examples=5, deadline=None, derandomize=True)
def test_outputs_that_are_only_rescaled_lose_no_auroc(seed, scale):
    found = simulate(SCORE, 90, seed)
    assert not pages(with_answers(found, found.days >= ONSET, lambda answers: answers * scale), [Output(finding="f0")])


@pytest.mark.parametrize(
    ("name", "measure", "within"),
    [
        ("Flag, 3 positives a day", "sensitivity", 25),
        ("Class, 60 a day", "agreement", 7),
        ("Number, 8 a day", "mae", 14),
    ],
)
def test_a_severe_fall_of_each_kind_pages_once(name, measure, within):
    [[page]] = falls(MODELS[name], 1.5, range(1))
    assert 0 <= page.opened.toordinal() - ONSET < within
    assert (page.figures["measure"], page.closed) == (measure, None)


def test_answers_that_lose_their_meaning_page_without_an_operating_point():
    found = simulate(SCORE, 80, 0)
    [page] = pages(with_answers(found, found.days >= ONSET, np.flip), [Output(finding="f0")])
    assert page.figures["measure"] == "auroc"
    assert page.figures["recent"] == pytest.approx(0.5, abs=0.1)


def test_a_slight_fall_does_not_page_however_sure():
    assert list(falls(replace(SCORE, studies_a_day=1500), 0.1, range(1))) == [[]]


def test_a_fall_in_one_room_is_that_rooms_and_a_fall_everywhere_is_the_sites():
    found = simulate(IN_ROOMS, 100, 0)
    room = found.in_scope(found.points_of_care()[1])
    [local] = pages(with_answers(found, room & (found.days >= ONSET), lambda a: a / 2), outputs_of(IN_ROOMS))
    [general] = pages(with_answers(found, found.days >= ONSET, lambda a: a / 2), outputs_of(IN_ROOMS))
    assert (local.key.scope.name, general.key.scope.is_whole_site) == ("Room 1", True)

    spreading = (room & (found.days >= ONSET)) | (found.days >= 85)
    first, second = pages(with_answers(found, spreading, lambda a: a / 2), outputs_of(IN_ROOMS))
    assert (first.closed_because, second.key.scope.is_whole_site) == ("superseded", True)


def test_a_page_ends_with_a_recovery_and_not_with_half_of_one_or_with_the_labels():
    failing, healthy = simulate(SCORE, 140, 0, 2), simulate(SCORE, 140, 0)
    later = failing.days >= 85
    [recovered] = pages(with_answers(failing, later, lambda _: healthy.predictions["f0"]), outputs_of(SCORE))
    assert recovered.closed_because == "recovered"
    assert 85 <= recovered.closed.toordinal() < 95
    half = simulate(SCORE, 140, 0, 1).predictions["f0"]
    for found in (with_answers(failing, later, lambda _: half), with_labels_of(failing, ~later)):
        assert [page.closed for page in pages(found, outputs_of(SCORE))] == [None]


@pytest.mark.parametrize("others", [0, 0.3])
def test_flagged_studies_that_are_reported_first_do_not_page(others):
    model = Model(kind="flag", studies_a_day=500)
    found = simulate(model, 80, 0)
    reported = (found.predictions["f0"] == 1) | (np.random.default_rng(0).random(len(found)) < others)
    assert not pages(with_labels_of(found, reported | (found.days < ONSET)), outputs_of(model))


def test_a_windows_figures_are_right_when_mostly_flagged_studies_have_labels():
    model = Model(kind="flag", studies_a_day=1000, separation=2)
    found = simulate(model, 30, 0)
    leaning = with_labels_of(
        found, (found.predictions["f0"] == 1) | (np.random.default_rng(0).random(len(found)) < 0.1)
    )
    bands = fit_bands(found, outputs_of(model), [], 30)
    whole, shown = ({m.measure: m.value for m in measure_window(own, bands)} for own in (found, leaning))
    assert shown == pytest.approx(whole, abs=0.05)


def test_a_few_studies_set_no_standard_however_many_images_they_have():
    model = MODELS["Score, 2 positives a month"]
    found = simulate(model, REFERENCE_DAYS, 0)
    assert found.labels["f0"].sum() >= 12
    assert "f0/sensitivity" not in fit_standards(found, outputs_of(model))


def test_a_studys_several_images_count_as_about_one_case():
    one = replace(SCORE, studies_a_day=15)
    model = replace(one, images_a_study=4)
    several, single = (fit_standards(simulate(m, REFERENCE_DAYS, 0), outputs_of(m)) for m in (model, one))
    assert 2.5 <= several["f0/specificity"].clustering / single["f0/specificity"].clustering <= 5


def test_a_new_reference_raises_a_standard_but_does_not_lower_or_remove_one():
    def standards(**losses):
        return {f"f/{name}": Standard(loss=loss, error=0.01, cases=500, cases_a_day=3) for name, loss in losses.items()}

    held = upheld(standards(sensitivity=0.1, specificity=0.1, auroc=0.1), standards(sensitivity=0.4, specificity=0.05))
    assert {key: (own.loss, own.inherited) for key, own in held.items()} == {
        "f/sensitivity": (0.1, True),
        "f/specificity": (0.05, False),
        "f/auroc": (0.1, True),
    }


def test_a_healthy_model_is_quiet_for_a_year():
    assert false_pages(MODELS["Score, 4 images a study"], range(1)) == 0


@pytest.mark.full
def test_no_healthy_model_pages_in_72_years():
    assert {name: false_pages(model, range(6000, 6008)) for name, model in MODELS.items()} == dict.fromkeys(MODELS, 0)


@pytest.mark.parametrize(
    ("targets", "said"),
    [
        ({"f0": {"sensitivity": 0.8}}, "f0's sensitivity needs an operating point"),
        ({"typo": {"auroc": 0.8}}, "names typo, which the reference has no answers for"),
    ],
)
def test_a_target_that_cannot_be_judged_is_not_watched(targets, said):
    found, conditions = simulate(SCORE, 40, 0), DayConditions(threshold=10, targets=targets)
    plan = DayPlan(date=date.fromordinal(40), scopes=[WHOLE_SITE], conditions=conditions)
    verdict = verdict_on(Monitor(reference_of(found, 30), [Harm]).evaluate(found, [plan], None, None).days[0])
    assert verdict.level == "not watched"
    assert said in verdict.reason
