from hypothesis import given
from hypothesis import strategies as st

from mmc_exporter.explain.small_counts import Share, count, share, shares


def test_ordinary_shares_are_rounded_to_whole_percent():
    assert shares({"AP": 171, "PA": 829, "LL": 0}) == {"AP": Share(17), "PA": Share(83), "LL": Share(0)}


def test_a_share_never_rounds_to_none_or_all():
    assert (str(share(12, 10_000)), str(share(9_988, 10_000))) == ("under 1%", "over 99%")


def test_a_small_count_and_its_complement_are_bounds():
    assert {key: str(value) for key, value in shares({"a": 197, "b": 3}).items()} == {"a": "over 94%", "b": "under 6%"}
    assert [count(images) for images in (0, 1, 10, 11, 1200)] == ["0", "fewer than 11", "fewer than 11", "11", "1,200"]


def test_a_small_total_has_no_shares():
    assert share(4, 10) is None


small = st.integers(1, 10)


@given(st.lists(st.integers(11, 300), max_size=3), st.lists(st.tuples(small, small), min_size=1, max_size=3))
def test_what_is_shown_does_not_depend_on_the_small_counts(large, pairs):
    worlds = [[*large, *own, 400 - sum(own)] for own in zip(*pairs, strict=True)]
    first, second = (shares(dict(enumerate(world))) for world in worlds)
    assert first == second


@given(st.lists(st.integers(0, 60), min_size=1, max_size=6))
def test_every_bound_is_true(counts):
    for index, shown in shares(dict(enumerate(counts))).items():
        percent = 100 * counts[index] / sum(counts)
        truths = {"under": percent < shown.percent, "over": percent > shown.percent}
        assert truths.get(shown.bound, abs(percent - shown.percent) <= 0.5)
