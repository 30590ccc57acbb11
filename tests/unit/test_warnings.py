"""The rules that decide whether a person is warned."""

import numpy as np
import pytest
from scipy.special import ndtri

from mmc_exporter.detectors import answers as checks
from mmc_exporter.detectors.mmc_plus.calibration import Norm
from mmc_exporter.detectors.mmc_plus.components import Component
from mmc_exporter.detectors.mmc_plus.distances import Distance
from mmc_exporter.detectors.mmc_plus.score import combine
from mmc_exporter.detectors.performance.measures import Baseline, fit_baseline, measure_window
from mmc_exporter.store.encoding import from_json
from tests.unit.test_performance import images


@pytest.mark.parametrize(
    ("kind", "in_window", "in_week", "drifted"),
    [
        ("number", 0.12, 0, True),
        ("number", 0.08, 0, False),
        ("number", 0, 0.12, False),
        ("number", 0, 0.22, True),
        ("category", 0.12, 0, False),
        ("category", 0.22, 0, True),
    ],
)
def test_a_number_that_stays_off_for_a_whole_window_needs_half_the_effect(kind, in_window, in_week, drifted):
    norm = Norm(Component("field", "metadata", kind), 400, 400, 0, 0.01, 0, 0.01)
    whole, recent = ([Distance(400, 0.2, 0.2, 0.2, effect)] for effect in (in_window, in_week))  # z = 20
    assert combine([norm], whole, recent, 400).components[0].drifted == drifted


def stuck(latest, reference):
    return checks.stuck(images({"a": latest}), images({"a": reference}), ("a",))


def test_one_stuck_server_of_three_is_found_and_the_page_ends_after_its_repair():
    reference, outputs = np.random.default_rng(0).random((2, 900))
    assert not stuck(outputs, reference)
    outputs[::3] = 0.02
    assert stuck(outputs, reference)
    assert not stuck([*outputs, *reference[:10]], reference)


def test_an_answer_that_the_reference_often_gave_may_become_commoner():
    reference, outputs = np.random.default_rng(0).random((2, 900))
    reference[::20], outputs[::3] = 0, 0
    assert not stuck(outputs, reference)


def labelled(days, per_day, clarity):
    """Its AUROC is Φ(clarity / √2) in every window, without the luck of a draw."""
    noise = ndtri((np.arange(30 * per_day // 2) + 0.5) / (30 * per_day // 2))
    random = np.random.default_rng(0)
    month = np.column_stack([random.permutation(noise), random.permutation(noise) + clarity]).ravel()
    outputs = np.tile(month, days // 30)
    return images({"a": outputs}, {"a": np.arange(len(outputs)) % 2}, np.repeat(np.arange(days), per_day))


@pytest.mark.parametrize(("clarity", "low"), [(1.3, False), (0.9, True)])
def test_a_busy_month_is_not_low_by_less_than_a_small_reference_can_be_off(clarity, low):
    baseline = fit_baseline(labelled(90, 6, 1.5), ("a",), {}, range(29, 90), 30)
    assert baseline.errors["a"] == pytest.approx(0.0165, abs=0.001)  # Hanley and McNeil at 0.856, with 270 of each
    found = measure_window(labelled(30, 400, clarity), baseline)[0]
    assert found.value < found.band_lower
    assert found.low == low


def test_a_baseline_stored_without_its_errors_still_loads():
    assert from_json(Baseline, '{"findings": [], "operating_points": {}, "curves": {}, "bands": {}}').errors == {}
