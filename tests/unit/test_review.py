"""Choosing the cases of a review, and what their reads say."""

from dataclasses import astuple, replace
from datetime import date

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from mmc_exporter.domain.outputs import Output
from mmc_exporter.review import random_sample
from mmc_exporter.review.estimates import Estimate, estimate
from mmc_exporter.review.records import Result, Review, label_rates
from mmc_exporter.review.strata import NEGATIVE, UNLABELLED, LabelRates, draw

MEASURES = ("sensitivity", "specificity", "ppv", "auroc")
DENSITY = Output(finding="density", kind="class", values=tuple("ABCD"), ordered=True)
AGE = Output(finding="age", kind="number", unit="months")


def site(count, seed=0, prevalence=0.1):
    """Truths, a score, and labels that are 85% sensitive and 99% specific."""
    random = np.random.default_rng(seed)
    sick = random.random(count) < prevalence
    outputs = (1 / (1 + np.exp(2 - 2 * sick - random.normal(size=count)))).astype(np.float32)
    return sick, outputs, (random.random(count) < np.where(sick, 0.85, 0.01)).astype(float)


def review(sick, outputs, labels, size, point=0.4, seed=0, reads=None):
    chosen, *design = draw(outputs, labels, point, size, np.random.default_rng(seed), rates=LabelRates())
    return estimate(*design, np.where(np.arange(len(chosen)) < (reads or size), sick[chosen], np.nan))


def holds(found, value):
    return found.lower <= value <= found.upper


@pytest.mark.parametrize("places", [6, 1, 0], ids=["score", "tied score", "flag"])
def test_reading_every_case_gives_the_exact_figures(places):
    sick, outputs, labels = site(300)
    outputs, labels[::3] = outputs.round(places), np.nan
    yes = outputs >= np.float32(0.4)
    found = review(sick, outputs, labels, 500)
    right = (yes[sick].mean(), 1 - yes[~sick].mean(), sick[yes].mean(), roc_auc_score(sick, outputs))
    for measure, value in zip(MEASURES, right, strict=True):
        assert astuple(found[measure]) == pytest.approx((value,) * 3), measure


@pytest.mark.parametrize(("count", "size"), [(1, 1), (2, 1), (50, 49), (50, 50), (3000, 1), (3000, 200), (3000, 2900)])
@pytest.mark.parametrize("kind", ["score", "constant", "never flagged", "always flagged"])
def test_a_draw_has_as_many_different_cases_as_were_asked_for(count, size, kind):
    _, outputs, labels = site(count)
    outputs = np.zeros_like(outputs) if kind == "constant" else outputs
    point = {"never flagged": 2, "always flagged": -1}.get(kind, 0.4)
    chosen, *_ = draw(outputs, labels, point, size, np.random.default_rng(0), rates=LabelRates())
    assert len(set(chosen.tolist())) == len(chosen) == size


def test_each_half_of_a_list_has_its_share_of_the_doubtful_cases():
    _, outputs, labels = site(5000)
    chosen, *_ = draw(outputs, labels, 0.4, 1000, np.random.default_rng(0), rates=LabelRates())
    top, bottom = labels[chosen].reshape(2, -1).mean(axis=1)
    assert min(top, bottom) > 1.5 * labels.mean()
    assert top == pytest.approx(bottom, abs=0.07)


def test_reads_overrule_reports_that_only_repeat_the_model():
    sick, outputs, _ = site(4000, prevalence=0.3)
    yes = outputs >= np.float32(0.5)
    found = review(sick, outputs, yes.astype(float), 200, point=0.5)
    assert holds(found["sensitivity"], yes[sick].mean())
    assert found["sensitivity"].upper < 0.7  # by the reports it is 1
    assert found["label_sensitivity"].upper < 0.7


def test_reads_that_find_no_error_leave_room_for_those_in_unread_cases():
    sick, outputs, _ = site(8000, prevalence=0.02)
    found = review(sick, outputs, sick.astype(float), 200)["sensitivity"]
    assert found.value - found.lower > 0.05


def test_labels_that_are_only_ever_positive_do_not_make_the_others_look_so():
    _, outputs, labels = site(4000, prevalence=0.03)
    _, strata, _ = draw(outputs, np.where(labels, 1, np.nan), 0.4, 200, np.random.default_rng(0), rates=LabelRates())
    assert np.average(strata.chances(UNLABELLED), weights=strata.sizes[UNLABELLED]) < 0.2


def test_a_labeller_that_never_finds_anything_does_not_hide_the_positives():
    sick, outputs, labels = site(4000)
    _, strata, _ = draw(outputs, 0 * labels, 0.4, 200, np.random.default_rng(0), rates=LabelRates())
    assert np.average(strata.chances(NEGATIVE), weights=strata.sizes[NEGATIVE]) > 0.005
    assert holds(review(sick, outputs, 0 * labels, 200)["ppv"], sick[outputs >= 0.4].mean())


def test_a_model_with_one_answer_has_the_auroc_of_guessing():
    sick, outputs, labels = site(500)
    found = review(sick, np.zeros_like(outputs), labels, 100)
    assert astuple(found["auroc"]) == pytest.approx((0.5,) * 3)
    assert (found["sensitivity"], found["ppv"]) == (Estimate(0, 0, 0), Estimate())


def test_too_few_reads_or_positives_are_unknown():
    sick, outputs, labels = site(2000)
    assert set(review(sick, outputs, labels, 200, reads=19).values()) == {Estimate()}
    found = review(np.zeros_like(sick), outputs, labels, 200)
    assert found["sensitivity"] == found["auroc"] == Estimate()
    assert holds(found["specificity"], (outputs < 0.4).mean())


def test_a_score_without_an_operating_point_gets_its_auroc_alone():
    sick, outputs, labels = site(2000)
    found = review(sick, 100 * outputs, labels, 200, point=None)
    assert found["sensitivity"] == found["specificity"] == found["ppv"] == Estimate()
    assert holds(found["auroc"], roc_auc_score(sick, outputs))
    assert found["auroc"].upper - found["auroc"].lower < 0.15


def test_earlier_reviews_correct_the_assumed_rates_by_their_reads():
    day = date(2024, 1, 1)
    about = Review(name="", model="m", output=AGE, point_of_care="", first=day, last=day, images=900, size=300, seed=0)
    rates = {"label_sensitivity": Estimate(0.65), "label_specificity": Estimate(0.95)}
    result = Result(review=about, truths=[0] * 300, estimates=rates)
    assert label_rates([]) == label_rates([replace(result, estimates={})]) == LabelRates(0.85, 0.99)
    assert label_rates([result]) == LabelRates(0.7, 0.96)


def test_a_class_gets_agreement_and_weighted_kappa():
    random = np.random.default_rng(0)
    truths = random.integers(4, size=2000).astype(float)
    answers = (truths + random.choice([-1, 0, 1], 2000, p=[0.1, 0.7, 0.2])).clip(0, 3)
    right = {
        "agreement": np.mean(truths == answers),
        "weighted_kappa": cohen_kappa_score(truths, answers, weights="quadratic"),
    }
    whole, part = (random_sample.estimate(DENSITY, 2000, answers[:size], truths[:size]) for size in (2000, 150))
    for measure, value in right.items():
        assert astuple(whole[measure]) == pytest.approx((value,) * 3)
        assert holds(part[measure], value) and part[measure].upper - part[measure].lower < 0.2


def test_a_number_gets_its_error_and_bias():
    truths, errors = np.full(40, 100.0), np.tile([-2.0, 6.0], 20)
    found = random_sample.estimate(AGE, 80, truths + errors, truths)
    # t for 39 degrees of freedom, the errors' deviation, and the share of the images that is unread.
    margin = 2.4258 * 4 * np.sqrt(40 / 39) / np.sqrt(40) * np.sqrt(0.5)
    assert astuple(found["bias"]) == pytest.approx((2, 2 - margin, 2 + margin), abs=1e-3)
    assert found["mae"].value == 4
    assert random_sample.estimate(AGE, 80, truths[:19], truths[:19]) == {"mae": Estimate(), "bias": Estimate()}
