"""The rules that decide whether a person is warned."""

import numpy as np
import pytest
from scipy.special import ndtri

from mmc_exporter.detectors.mmc_plus.calibration import ComponentCalibration
from mmc_exporter.detectors.mmc_plus.components import Component
from mmc_exporter.detectors.mmc_plus.distances import Distance
from mmc_exporter.detectors.mmc_plus.score import WindowScore, combine
from mmc_exporter.detectors.performance.measures import Bands, fit_bands, measure_window
from mmc_exporter.domain.outputs import Output
from mmc_exporter.store.encoding import from_json
from tests.arrays import images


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
    norm = ComponentCalibration(
        component=Component(name="field", group="metadata", kind=kind),
        typical_images=400,
        cap=400,
        mean=0,
        deviation=0.01,
        shuffled_mean=0,
        shuffled_deviation=0.01,
    )
    whole, recent = (
        [Distance(images=400, mean=0.2, lower=0.2, upper=0.2, effect_size=effect)] for effect in (in_window, in_week)
    )  # z = 20
    assert combine([norm], whole, recent, WindowScore(status="scored", images=400)).components[0].drifted == drifted


def labelled(days, per_day, clarity):
    """Its AUROC is Φ(clarity / √2) in every window, without the luck of a draw."""
    noise = ndtri((np.arange(30 * per_day // 2) + 0.5) / (30 * per_day // 2))
    random = np.random.default_rng(0)
    month = np.column_stack([random.permutation(noise), random.permutation(noise) + clarity]).ravel()
    outputs = np.tile(month, days // 30)
    return images({"a": outputs}, {"a": np.arange(len(outputs)) % 2}, np.repeat(np.arange(days) + 1, per_day))


@pytest.mark.parametrize(("clarity", "low"), [(1.3, False), (0.9, True)])
def test_a_busy_month_is_not_low_by_less_than_a_small_reference_can_be_off(clarity, low):
    bands = fit_bands(labelled(90, 6, 1.5), [Output(finding="a")], range(30, 91), 30)
    assert bands.errors["a"] == pytest.approx(0.0165, abs=0.001)  # Hanley and McNeil at 0.856, with 270 of each
    found = measure_window(labelled(30, 400, clarity), bands)[0]
    assert found.value < found.band_lower
    assert found.low == low


def test_bands_that_were_stored_without_errors_still_load():
    assert from_json(Bands, '{"findings": [], "operating_points": {}, "curves": {}, "bands": {}}').errors == {}
