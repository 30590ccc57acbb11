import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from mmc_exporter.detectors.performance.measures import fit_bands, measure_window
from mmc_exporter.domain.auroc import auroc
from mmc_exporter.domain.outputs import outputs_of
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
    assert ("b", "sensitivity") not in found


def test_the_estimate_follows_a_harder_case_mix_without_labels():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2.5, 8000), random.normal(0, 0.7, 8000)
    truths = [random.random(8000) < 1 / (1 + np.exp(-logit)) for logit in logits]
    actual = roc_auc_score(truths[1], logits[1])
    assert roc_auc_score(truths[0], logits[0]) - actual > 0.15
    found = measures(images({"a": logits[1]}), images({"a": logits[0]}, {"a": truths[0]}))
    assert found["a", "estimated_auroc"] == pytest.approx(actual, abs=0.02)
