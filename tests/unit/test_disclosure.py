"""The rule for small counts, and a reader who tries to get round it by subtraction."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmc_exporter.explain.small_counts import Share, count, share, shares

HIDDEN = range(1, 11)


def shown(*counts):
    return tuple(map(str, shares(dict(enumerate(counts))).values()))


def guesses(worlds):
    """For pairs of what is shown and the hidden count: how often each count lies behind each thing shown."""
    behind = defaultdict(Counter)
    for seen, hidden in worlds:
        behind[seen][hidden] += 1
    return behind.values()


def fewest_candidates(worlds):
    return min(map(len, guesses(worlds)))


def chance_of_the_best_guess(worlds):
    """A blind guess has 0.1, and a count that can be worked out has 1."""
    found = guesses(worlds)
    return sum(max(counts.values()) for counts in found) / sum(counts.total() for counts in found)


def test_shares_are_rounded_to_steps_of_at_least_eleven_images():
    assert shares({"AP": 342, "PA": 1658, "LL": 0}) == {"AP": Share(17), "PA": Share(83), "LL": Share(0)}
    assert shown(105, 495) == ("18%", "82%")
    assert shown(52, 248) == ("15%", "85%")
    assert shown(31, 149) == ("20%", "80%")


def test_a_share_of_too_few_images_to_round_is_a_bound():
    assert shown(45, 35) == ("over 40%", "over 40%")


def test_a_share_never_rounds_to_none_or_all():
    assert shown(12, 9_988) == ("under 1%", "over 99%")


def test_a_small_count_and_its_complement_are_bounds():
    assert {shown(200 - hidden, hidden) for hidden in HIDDEN} == {("over 94%", "under 6%")}


def test_many_small_counts_do_not_drag_the_large_one_down():
    assert shown(240, 8, 8, 8, 8, 8)[0] == "85%"


def test_counts_are_given_to_the_nearest_twenty():
    words = ["0", "fewer than 11", "fewer than 11", "about 20", "about 140", "about 160", "about 1,200"]
    assert [count(images) for images in (0, 1, 10, 11, 149, 150, 1_207)] == words


def test_a_small_total_has_no_shares():
    assert (share(4, 10), share(12, 25), share(25, 25)) == (None, None, Share(100))


def test_a_bound_does_not_give_the_exact_total_away():
    assert {shown(total - 3, 3) for total in range(50, 70)} == {("over 78%", "under 22%")}


def test_shares_that_only_rounding_sets_apart_do_not_differ():
    assert not share(480, 2000).differs_from(share(44, 180))  # 24% → 20%, though it rose
    assert share(480, 2000).differs_from(share(54, 180))


@pytest.mark.parametrize("total", [60, 100, 120, 180, 240, 420, 560, 1120])
def test_a_makers_share_less_that_of_its_other_scanner_does_not_give_a_hidden_count(total):
    def worlds():
        for sibling in range(11, total - 20):
            for hidden in HIDDEN:
                others = total - sibling - hidden
                yield (shown(others, sibling + hidden), shown(others, sibling, hidden)), hidden

    assert fewest_candidates(worlds()) >= 4


@pytest.mark.parametrize("total", [100, 180, 420])
def test_the_total_less_the_shares_that_are_shown_does_not_give_a_hidden_count(total):
    worlds = (
        (shown(first, second, total - first - second - hidden, hidden), hidden)
        for first in range(11, 60, 3)
        for second in range(11, min(60, total - first - 20))
        for hidden in HIDDEN
    )
    assert chance_of_the_best_guess(worlds) < 0.2


def test_the_whole_site_less_the_other_rooms_does_not_give_a_hidden_count():
    worlds = (
        (tuple(map(count, (ward + clinic + hidden, ward, clinic, hidden))), hidden)
        for ward in range(150, 190)
        for clinic in range(11, 50)
        for hidden in HIDDEN
    )
    assert fewest_candidates(worlds) >= 4


@given(st.lists(st.integers(0, 60) | st.integers(0, 3000), min_size=1, max_size=8))
def test_every_share_lies_in_its_range_and_every_bound_is_true(counts):
    for index, found in shares(dict(enumerate(counts))).items():
        percent = 100 * counts[index] / sum(counts)
        assert found.low <= percent <= found.high
        assert {"under": percent < found.percent, "over": percent > found.percent}.get(found.bound, True)
