"""Reviews of the NIH stream with simulated report errors, as docs/evidence/review.md measures them."""

import numpy as np
import pytest

from benchmarks.review import CASES, TUNED_ON, Case, coverage, median_gain, nih_images, study


@pytest.fixture(scope="module")
def images(shared_data):
    return nih_images(shared_data)


@pytest.mark.parametrize("trials", [3, pytest.param(50, marks=pytest.mark.full)])
def test_200_reads_are_as_exact_as_800_random_ones_and_the_intervals_hold(images, trials):
    outcomes = [study(images, finding, Case(), trials) for finding in images.findings() if finding not in TUNED_ON]
    assert median_gain(outcomes) >= 1
    # A few trials can show this only of the four measures together.
    assert (np.min if trials >= 50 else np.mean)(coverage(outcomes)) >= 0.93


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case != Case()])
def test_the_intervals_hold_whatever_the_reports_are_worth(images, name):
    outcomes = [study(images, finding, CASES[name], 25) for finding in images.findings() if finding not in TUNED_ON]
    assert coverage(outcomes).min() >= 0.93
