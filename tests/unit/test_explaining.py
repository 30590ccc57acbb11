from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.explain import METHOD, trial
from mmc_exporter.detectors.mmc_plus.calibration import ComponentCalibration
from mmc_exporter.detectors.mmc_plus.components import Component
from mmc_exporter.detectors.mmc_plus.score import ComponentScore
from mmc_exporter.domain.codes import category_code
from mmc_exporter.explain.differences import differences
from mmc_exporter.explain.ranking import rank_components
from mmc_exporter.explain.statistics import mmd, onset
from mmc_exporter.explain.statistics.attribution import WindowLikeness, split
from mmc_exporter.explain.statistics.subgroups import by_subgroup, estimate
from tests.arrays import images

VIEW = Component(name="view_position", group="metadata", kind="category")


def hospital(**places):
    """Each point of care has its counts of AP and PA views."""
    rows = [(name, view) for name, (ap, pa) in places.items() for view in ["AP"] * ap + ["PA"] * pa]
    return images(point_of_care=[name for name, _ in rows], view_position=[view for _, view in rows])


REFERENCE = hospital(Ward=(90, 10), Clinic=(10, 90))


def words(component, reference, now):
    return ", ".join(map(str, differences(component, reference, now)))


@pytest.mark.parametrize(
    ("window", "mix", "clinic"),
    [
        (hospital(Ward=(135, 15), Clinic=(5, 45)), 1, 0),
        (hospital(Ward=(90, 10), Clinic=(60, 40)), 0, 1),
        # AP rises from 50% to 80%. The mix alone would bring 70%.
        (hospital(Ward=(135, 15), Clinic=(25, 25)), 2 / 3, 1 / 3),
        (hospital(Ward=(90, 10), Clinic=(10, 90), Tent=(100, 0)), 1, 0),
    ],
)
def test_a_change_is_split_between_the_mix_and_each_point_of_care(window, mix, clinic):
    parts = split(WindowLikeness(VIEW, REFERENCE, window), REFERENCE, window)
    assert (parts.mix, parts.within[category_code("Clinic")]) == pytest.approx((mix, clinic), abs=1e-9)


def ranking(window, *entries, constant=()):
    components = [
        Component(name=e.component, group="metadata", kind="category", constant=e.component in constant)
        for e in entries
    ]
    found = rank_components(
        entries,
        [
            ComponentCalibration(
                component=component,
                typical_images=200,
                cap=100,
                mean=0,
                deviation=1,
                shuffled_mean=0,
                shuffled_deviation=1,
            )
            for component in components
        ],
        (REFERENCE, window),
    )
    return [movement.component for movement in found]


def entry(name, score, **figures):
    return ComponentScore(component=name, group="metadata", score=score, **figures)


def test_a_field_that_only_follows_the_mix_ranks_behind_the_point_of_care():
    entries = entry("view_position", 30), entry("point_of_care", 12)
    assert ranking(hospital(Ward=(135, 15), Clinic=(5, 45)), *entries)[0] == "point_of_care"
    assert ranking(hospital(Ward=(100, 10), Clinic=(80, 10)), *entries)[0] == "view_position"


def test_a_constant_field_with_a_few_odd_images_ranks_behind_a_real_change():
    entries = entry("modality", 9, effect_size=0.06), entry("view_position", 6, effect_size=0.2)
    assert ranking(hospital(Ward=(90, 10), Clinic=(60, 40)), *entries, constant=["modality"])[0] == "view_position"


def test_a_new_common_value_ranks_first():
    entries = entry("view_position", 50, drifted=True), entry("point_of_care", 20, drifted=True)
    assert ranking(hospital(Ward=(100, 0), Clinic=(100, 0), Tent=(30, 0)), *entries)[0] == "point_of_care"


def test_rare_values_are_merged_and_new_ones_are_marked():
    reference = images(view_position=["PA"] * 200)
    now = images(view_position=["PA"] * 100 + ["LL"] * 80 + ["Mr Jones"] * 10 + ["Ms Smith"] * 10)
    assert words(VIEW, reference, now) == "LL (new) 0% → 40%, PA 100% → 50%, other 0% → 10%"


def test_numbers_and_gaps_are_put_in_words():
    kvp = Component(name="kvp", group="metadata", kind="number")
    reference, now = images(kvp=[110, 120] * 50), images(kvp=[90, 100, np.nan, np.nan] * 25)
    assert words(kvp, reference, now) == "mean 115 → 95"
    gaps = Component(name="missing_fields", group="metadata", kind="category", parts=(kvp,))
    assert words(gaps, reference, now) == "kvp missing on 0% → over 40%"


def test_a_change_is_dated_even_if_it_has_ended():
    days = np.repeat(np.arange(60), 40)
    noise = np.random.default_rng(0).normal(size=len(days))
    for end in (60, 31):
        start = onset.from_images(days, noise + ((days >= 23) & (days < end)), usual=0)
        assert start.earliest <= start.day == 23 <= start.latest < start.earliest + 3


def test_the_range_of_a_gradual_change_holds_its_first_day():
    days, random = np.repeat(np.arange(60), 40), np.random.default_rng(0)
    slope = np.clip((days - 19) / 35, 0, 1)
    starts = [onset.from_images(days, random.normal(size=len(days)) + slope, usual=0) for _ in range(100)]
    assert sum(start.earliest <= 20 <= start.latest for start in starts) >= 90
    assert abs(np.median([start.day for start in starts]) - 20) <= 2
    outlooks = 30 * np.convolve(slope[::40], np.ones(7) / 7)[:60] + random.normal(size=60)
    start = onset.from_outlooks(np.arange(60), outlooks)
    assert start.earliest <= 20 <= start.latest


def test_a_change_is_dated_from_the_outlook_alone():
    days = np.arange(40)
    outlooks = 30 * np.convolve(days >= 17, np.ones(7) / 7)[:40]
    assert onset.from_outlooks(days, outlooks).day == 17


def test_the_planted_cause_ranks_first_in_simulated_incidents():
    results = list(trial(seed=7, images_per_day=25, method=replace(METHOD, draws=3)))
    assert len(results) >= 30
    assert np.mean([result.right for result in results]) >= 0.9


def test_the_mmd_test_keeps_its_level_and_sees_a_shift_in_the_shorter_block():
    random = np.random.default_rng(0)

    def p_value(shift):
        before, after = ([50 * random.normal(size=(60, 100)), s + random.normal(size=(60, 2))] for s in (0, shift))
        return mmd.p_value(before, after, random)

    quiet = np.array([p_value(0) for _ in range(100)])
    assert (quiet < 0.05).mean() <= 0.11
    assert 0.4 < quiet.mean() < 0.6
    assert p_value(1) == 1 / 500


def test_a_subgroups_auroc_is_scikit_learns_and_its_error_is_the_bootstraps():
    random = np.random.default_rng(0)
    truths = (random.random(400) < 0.3).astype(float)
    outputs = (truths + random.normal(size=400)).round(1)
    found = estimate(outputs, truths)
    assert found.auroc == pytest.approx(roc_auc_score(truths, outputs))
    again = [estimate(outputs[rows], truths[rows]).auroc for rows in random.integers(400, size=(500, 400))]
    assert found.error == pytest.approx(np.std(again), rel=0.15)
    assert estimate(outputs[:30], (np.arange(30) < 10).astype(float)) is None


def test_a_group_that_the_model_fails_is_marked():
    random = np.random.default_rng(0)
    ages, truths = np.repeat([30, 70], 500), (random.random(1000) < 0.3).astype(np.float32)
    outputs = np.where(ages < 65, 2, 0.3) * truths + random.normal(size=1000)
    table = by_subgroup(replace(images(patient_age=ages), predictions={"edema": outputs}, labels={"edema": truths}), {})
    marked = {group: cells["edema"].lower_than_rest for group, cells in table.items()}
    assert marked == {"All": False, "Age 18 to 39": False, "Age 65 to 79": True}
