import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from mmc_exporter.detectors import answers as checks
from mmc_exporter.detectors.performance.measures import auroc, fit_baseline, measure_window
from mmc_exporter.domain.images import Images


def images(outputs, labels=None, days=None):
    count = len(next(iter(outputs.values())))
    floats = [{name: np.array(c, np.float32) for name, c in part.items()} for part in (outputs, labels or {})]
    days = np.zeros(count, int) if days is None else np.array(days)
    blank = np.zeros(count, np.uint64), np.zeros(count, bool), np.full(count, -1), np.empty((0, 0), np.float32)
    return Images(np.arange(count, dtype=np.uint64), days, {}, {}, *floats, *blank, {})


def measures(window, reference, **points):
    baseline = fit_baseline(reference, tuple(reference.predictions), points, [], 30)
    return {(m.finding, m.measure): m.value for m in measure_window(window, baseline)}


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
    assert ("b", "sensitivity") not in found


def test_the_estimate_follows_a_harder_case_mix_without_labels():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2.5, 8000), random.normal(0, 0.7, 8000)
    truths = [random.random(8000) < 1 / (1 + np.exp(-logit)) for logit in logits]
    actual = roc_auc_score(truths[1], logits[1])
    assert roc_auc_score(truths[0], logits[0]) - actual > 0.15
    found = measures(images({"a": logits[1]}), images({"a": logits[0]}, {"a": truths[0]}))
    assert found["a", "estimated_auroc"] == pytest.approx(actual, abs=0.02)


def test_a_run_is_stuck_once_chance_cannot_explain_it():
    reference = images({"a": ([0] * 9 + [1]) * 100})  # 0.9 ** 99 is 3e-5
    assert not checks.stuck(images({"a": [1] + [0] * 95}), reference, ("a",))
    assert checks.stuck(images({"a": [1] + [0] * 100}), reference, ("a",))


def test_a_model_that_never_runs_on_sundays_is_not_missing_but_a_lost_tuesday_is():
    days = np.repeat(np.arange(77), 60)
    usual = images({"a": np.where(days % 7 == 6, np.nan, 0.5)}, days=days)
    assert not checks.missing_results(usual.window(76, 7), usual.window(69, 70)).high
    daily = images({"a": np.where(days == 76, np.nan, 0.5)}, days=days)
    assert checks.missing_results(daily.window(76, 7), daily.window(69, 70)).high
