"""A feed that has thinned out warns, and a holiday does not."""

import numpy as np
import pytest

from mmc_exporter.detectors.volume import Volume
from tests.arrays import episodes, evaluate, images

WEEK = np.array([60, 60, 60, 60, 60, 2, 2]) / 304 * 7  # the shape of a real one
REFERENCE_DAYS = 91


def alerts(a_day, factors, seed=0):
    """`factors` are the volume of each day after the reference, as a share of the usual."""
    factors = np.concatenate([np.ones(REFERENCE_DAYS), factors])
    counts = np.random.default_rng(seed).poisson(a_day * factors * np.resize(WEEK, len(factors)))
    days = np.repeat(np.arange(1, len(factors) + 1), counts)
    found = evaluate([Volume], images(days=days, kvp=days), REFERENCE_DAYS, range(REFERENCE_DAYS + 1, len(factors) + 1))
    return [(opened - REFERENCE_DAYS, closed and closed - REFERENCE_DAYS) for *_, opened, closed in episodes(found)]


@pytest.mark.parametrize("a_day", [6, 15, 43, 400])
def test_august_and_christmas_do_not_warn(a_day):
    year = np.repeat([0.45, 1, 0.6, 0.28, 0.6, 1], [31, 14, 7, 7, 7, 7])
    assert [alerts(a_day, year, seed) for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize(("a_day", "share"), [(10, 0.1), (43, 0.1), (43, 0.15), (400, 0.19), (43, 0)])
def test_a_thin_feed_is_one_warning_until_it_is_mended(a_day, share):
    [(opened, closed)] = alerts(a_day, np.repeat([share, 1], [60, 20]))
    assert opened <= 10 and 67 <= closed <= 72


def test_what_is_usual_follows_a_site_that_has_grown_and_not_one_busy_month():
    assert len(alerts(20, np.repeat([4, 0.4], [200, 14]))) == 1
    assert alerts(20, np.repeat([1, 6, 1], [190, 31, 14])) == []
