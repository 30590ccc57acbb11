"""Where a feed ends. Day 0 is a Monday."""

import numpy as np
import pytest

from mmc_exporter.domain.feed import end_of_feed
from tests.small import day


def end(*parts):
    return (end_of_feed({day(index): count for part in parts for index, count in part.items() if count}) - day(0)).days


def steady(count, days=56):
    return dict.fromkeys(range(days), count)


@pytest.mark.parametrize("volume", [5, 14, 60, 500])
@pytest.mark.parametrize("strays", [{59: 1}, {82: 1}, {420: 1}, {82: 3}, {70: 1, 80: 1, 81: 1, 95: 2}])
def test_a_few_rows_after_a_break_do_not_carry_the_feed_on(volume, strays):
    assert end(steady(volume), strays) == 55


def test_a_row_of_long_ago_is_no_end_and_hides_no_stray():
    assert end({-2000: 1}, steady(20), {80: 1}) == 55


@pytest.mark.parametrize("volume", [10, 60, 500])
@pytest.mark.parametrize("gap", [1, 10, 200])
def test_a_feed_that_resumes_counts_from_its_first_day(volume, gap):
    assert end(steady(volume), {56 + gap: volume}) == 56 + gap
    assert end(steady(volume), {56 + gap: volume}, {90 + gap: 1}) == 56 + gap


def test_a_weekend_with_one_image_counts():
    weekdays = {index: 60 if index % 7 < 5 else 2 for index in range(54)}
    assert end(weekdays, {55: 1}) == 55
    assert end(weekdays, {56: 1}) == 56
    assert end(weekdays, {58: 1}) == 53


@pytest.mark.parametrize(("before", "after", "wait"), [(1, 1, 0), (5, 5, 0), (60, 6, 0), (60, 3, 1), (20, 1, 3)])
def test_a_small_or_thinned_feed_is_followed_promptly_on_19_days_in_20(before, after, wait):
    waits = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        counts = [*random.poisson(before, 56).tolist(), *random.poisson(after, 20).tolist()]
        waits += [today - end(dict(enumerate(counts[: today + 1]))) for today in range(56, 76) if counts[today]]
    assert np.quantile(waits, 0.95) <= wait
