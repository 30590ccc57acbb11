from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import (
    accuracy_score,
    cohen_kappa_score,
    mean_absolute_error,
    precision_score,
    recall_score,
    roc_auc_score,
)

from mmc_exporter.detectors.performance.measures import fit_bands, measure_window
from mmc_exporter.domain.auroc import auroc
from mmc_exporter.domain.outputs import Output, outputs_of
from tests.arrays import images


def measures(window, reference, **points):
    bands = fit_bands(reference, outputs_of(reference, tuple(reference.predictions), points), [], 30)
    return {(m.finding, m.measure): m.value for m in measure_window(window, bands)}


@given(st.lists(st.floats(-5, 5, width=32) | st.sampled_from([0, 1]), min_size=20, max_size=80), st.randoms())
def test_auroc_is_scikit_learns(outputs, random):
    truths = [0] * 10 + [1] * 10 + [random.randint(0, 1) for _ in outputs[20:]]
    assert auroc(np.array(outputs, float), np.array(truths, float)) == pytest.approx(roc_auc_score(truths, outputs))


def test_nine_positives_give_no_auroc_and_an_empty_label_is_no_negative():
    assert auroc(np.arange(40.0), np.array([1] * 9 + [0] * 31, float)) is None
    assert auroc(np.arange(40.0), np.array([0] * 10 + [1] * 10 + [np.nan] * 20)) == 1


def test_the_averages_and_operating_points_are_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random((300, 2)) < [0.2, 0.5]
    outputs = (truth + random.normal(size=(300, 2))).astype(np.float32)
    window = images(dict(zip("ab", outputs.T, strict=True)), dict(zip("ab", truth.T, strict=True)))
    found = measures(window, window, a=0.4)
    for average in ("macro", "micro"):
        assert found[average, "auroc"] == pytest.approx(roc_auc_score(truth, outputs, average=average))
    flagged = outputs[:, 0] >= 0.4
    assert found["a", "sensitivity"] == pytest.approx(recall_score(truth[:, 0], flagged))
    assert found["a", "specificity"] == pytest.approx(recall_score(~truth[:, 0], ~flagged))
    assert found["a", "ppv"] == pytest.approx(precision_score(truth[:, 0], flagged))
    assert found["a", "concordance"] == pytest.approx(accuracy_score(truth[:, 0], flagged))
    assert not {("b", "sensitivity"), ("b", "concordance")} & found.keys()


def measured(window, *outputs):
    return {(m.finding, m.measure): m for m in measure_window(window, fit_bands(window, outputs, [], 30))}


@pytest.mark.parametrize("ordered", [True, False])
def test_agreement_and_kappa_are_scikit_learns_also_if_a_class_is_never_seen(ordered):
    random = np.random.default_rng(0)
    truth = random.choice([0, 1, 3], 300)
    said = np.where(random.random(300) < 0.7, truth, random.choice([0, 1, 3], 300))
    window = images({"d": [*said, 2, None]}, {"d": [*truth, None, 2]})
    found = measured(window, Output(finding="d", kind="class", values=tuple("ABCD"), ordered=ordered))
    kappa = cohen_kappa_score(truth, said, labels=range(4), weights="quadratic" if ordered else None)
    values = {name: measure.value for (_, name), measure in found.items()}
    assert values == pytest.approx({"agreement": accuracy_score(truth, said), "weighted_kappa": kappa})
    assert found["d", "agreement"].labelled == 300


def test_one_class_alone_has_no_kappa_and_19_labels_have_no_measure():
    density = Output(finding="d", kind="class", values=("A", "B"))
    assert set(measured(images({"d": [1] * 20}, {"d": [1] * 20}), density)) == {("d", "agreement")}
    assert not measured(images({"d": [1] * 20}, {"d": [1] * 19 + [None]}), density)


def test_a_numbers_bias_is_the_answer_less_the_label():
    truth, said = [100.0] * 20, [112.0] * 15 + [96.0] * 5
    found = measured(images({"age": said}, {"age": truth}), Output(finding="age", kind="number"))
    values = {name: measure.value for (_, name), measure in found.items()}
    assert values == {"mae": mean_absolute_error(truth, said), "bias": 8}


def test_classes_and_numbers_stay_out_of_auroc_and_a_score_is_pooled_by_its_range():
    random = np.random.default_rng(0)
    truth = random.random((300, 2)) < 0.3
    scores = (0.3 * truth + 0.7 * random.random((300, 2))).astype(np.float32)
    two = random.integers(2, size=300)
    window = images(
        {"a": scores[:, 0], "b": 100 * scores[:, 1], "side": two, "age": two},
        {"a": [None, *truth[1:, 0]], "b": [None, *truth[1:, 1]], "side": 1 - two, "age": two},
    )
    kinds = Output(finding="side", kind="class", values=("L", "R")), Output(finding="age", kind="number")
    found = measured(window, *kinds, Output(finding="a"), Output(finding="b", range=(0, 100)))
    assert {finding for finding, name in found if "auroc" in name} == {"a", "b", "macro", "micro"}
    for average in ("macro", "micro"):
        assert found[average, "auroc"].value == pytest.approx(roc_auc_score(truth[1:], scores[1:], average=average))
        assert found[average, "auroc"].labelled == 299


@pytest.mark.parametrize(
    ("labelled_days", "every", "well_labelled"),
    [(30, 1, True), (23, 1, True), (22, 1, False), (30, 3, True), (30, 11, False)],
)
def test_a_window_is_well_labelled_if_its_labels_reach_near_its_end_and_give_an_auroc(
    labelled_days, every, well_labelled
):
    days, truth = np.repeat(np.arange(1, 31), 10), np.arange(300) % 5 == 0
    labels = np.where((days <= labelled_days) & (np.arange(300) % every == 0), truth, np.nan)
    found = measured(images({"a": truth}, {"a": labels}, days), Output(finding="a", kind="flag"))["a", "specificity"]
    assert (found.labelled_from, found.labelled_through) == (date.fromordinal(1), date.fromordinal(labelled_days))
    assert found.well_labelled is well_labelled


def test_the_estimate_follows_a_harder_case_mix_without_labels():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2.5, 8000), random.normal(0, 0.7, 8000)
    truths = [random.random(8000) < 1 / (1 + np.exp(-logit)) for logit in logits]
    actual = roc_auc_score(truths[1], logits[1])
    assert roc_auc_score(truths[0], logits[0]) - actual > 0.15
    found = measures(images({"a": logits[1]}), images({"a": logits[0]}, {"a": truths[0]}))
    assert found["a", "estimated_auroc"] == pytest.approx(actual, abs=0.02)
