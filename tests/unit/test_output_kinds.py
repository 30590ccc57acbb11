"""Classes, numbers and flags: how each is read, takes part in MMC+, gets stuck, and is worded."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit

from benchmarks.storeless import run_here
from mmc_exporter.detectors.answers import Answers
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.mmc_plus.components import Component, scaled_outputs
from mmc_exporter.detectors.mmc_plus.score import ScopeWindows, score_windows
from mmc_exporter.detectors.reference import calibrate_reference
from mmc_exporter.detectors.stuck import Stuck
from mmc_exporter.domain.error_codes import without_codes
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.usual_values import usual_values
from mmc_exporter.explain.differences import differences
from mmc_exporter.explain.statistics.subgroups import by_subgroup
from tests.arrays import episodes, evaluate, images

DENSITY = Output(finding="density", kind="class", values=("A", "B", "C", "D"), ordered=True)
BLEED = Output(finding="bleed", kind="class", values=("None", "Sub-dural", "epidural"))
GRADE = Output(finding="grade", kind="class", values=("-1", "1", "2", "2.5"), ordered=True)
BONE_AGE = Output(finding="bone_age", kind="number", unit="months")
FLAG = Output(finding="ich", kind="flag")
DECLARED = {output.finding: output for output in (DENSITY, BLEED, BONE_AGE)}
UNREADABLE = "unreadable"


def read(parse, raw):
    try:
        return parse(raw)
    except ValueError:
        return UNREADABLE


@pytest.mark.parametrize(
    ("output", "raw", "answer", "label"),
    [
        (DENSITY, " d\u00a0", 3, 3),
        (DENSITY, "{A}", 0, 0),
        (DENSITY, "None", None, None),
        (DENSITY, "E", UNREADABLE, UNREADABLE),
        (DENSITY, "2", UNREADABLE, UNREADABLE),
        (DENSITY, "[A, B]", UNREADABLE, UNREADABLE),
        (DENSITY, "-999", -999, UNREADABLE),
        (BLEED, "none", 0, 0),
        (BLEED, "", None, None),
        (BLEED, "SUB_DURAL", 1, 1),
        (GRADE, "2.0", 2, 2),
        (GRADE, "2,50", 3, 3),
        (GRADE, "-1", 0, 0),
        (BONE_AGE, "132,5", 132.5, 132.5),
        (BONE_AGE, "1 Month", 1, 1),
        (BONE_AGE, "-1", -1, -1),
        (BONE_AGE, "11 years", UNREADABLE, UNREADABLE),
        (BONE_AGE, "yes", UNREADABLE, UNREADABLE),
        (FLAG, "Positive", 1, 1),
        (FLAG, "0.7", UNREADABLE, UNREADABLE),
        (FLAG, "-1", -1, None),
    ],
)
def test_answers_and_labels_are_read_as_people_save_them(output, raw, answer, label):
    assert (read(output.parse, raw), read(output.parse_label, raw)) == (answer, label)


def test_error_codes_are_left_out_of_classes_and_of_a_numbers_labels():
    months = np.linspace(24, 216, 300)
    usual = usual_values(images({"bone_age": months, "density": np.arange(300) % 4}), {}, DECLARED)
    day = images({"density": [0, 3, -1, 999], "bone_age": [30, 99, -1, 9999]}, {"bone_age": [600, 0, -1, 999]})
    screened = without_codes(day, usual)
    for values in (*screened.predictions.values(), screened.labels["bone_age"]):
        assert np.isnan(values).tolist() == [False, False, True, True]


def test_classes_without_an_order_are_all_equally_far_apart():
    component = Component(name="", group="predictions", kind="vector", findings=("bleed",), declared=DECLARED)
    vectors = scaled_outputs(component, images({"bleed": [0, 1, 2, None]}))
    assert pdist(vectors[:3]) == pytest.approx([1, 1, 1])
    assert np.isnan(vectors[3]).all()


DAYS = np.repeat(np.arange(1, 91), 12)
LATE = DAYS > 60
RANDOM = np.random.default_rng(0)
USUAL = {
    "cancer": expit(RANDOM.normal(-1, 1.5, len(DAYS))),
    "density": RANDOM.choice(4, len(DAYS), p=[0.1, 0.4, 0.39, 0.11]),
    "bleed": RANDOM.choice(3, len(DAYS), p=[0.6, 0.3, 0.1]),
    "bone_age": RANDOM.normal(120, 30, len(DAYS)).round(),
}


@pytest.mark.parametrize(
    ("finding", "shifted", "words"),
    [
        ("density", np.minimum(USUAL["density"] + 1, 3), ["density D 12% → 40%", "density B 40% → 15%"]),
        ("bleed", 2 - USUAL["bleed"], ["bleed epidural 10% → 60%", "bleed None 60% → 10%"]),
        ("bone_age", USUAL["bone_age"] + 45, ["bone age 122 → 166 months"]),
    ],
    ids=["ordered", "unordered", "number"],
)
def test_a_shift_beside_a_score_is_drift_in_its_own_words_and_no_shift_is_quiet(finding, shifted, words):
    usual = {name: USUAL[name] for name in ("cancer", finding)}
    method, first = Method({}, draws=2, outputs=DECLARED), images(usual, days=DAYS).take(~LATE)
    reference = calibrate_reference(first, *map(date.fromordinal, (1, 60)), WHOLE_SITE, method, run_here)
    calibration = reference.calibration_of(WHOLE_SITE)
    same, other = (images(outputs, days=DAYS).take(LATE) for outputs in (usual, usual | {finding: shifted}))
    wanted = ScopeWindows(
        scope=WHOLE_SITE, calibration=calibration, method=method, reference=first, images=same, days=[90]
    )
    quiet, loud = (days[90].mmc_plus for days in score_windows([wanted, replace(wanted, images=other)], run_here))
    assert (quiet < 3, loud > 10) == (True, True), (quiet, loud)
    assert list(map(str, differences(calibration.component("predictions"), first, other))) == words


def test_words_keep_to_the_rule_for_small_counts_and_name_a_spread():
    def words(finding, before, now):
        component = Component(name="", group="predictions", kind="vector", findings=(finding,), declared=DECLARED)
        return list(map(str, differences(component, images({finding: before}), images({finding: now}))))

    assert words("density", [3] * 4 + [1] * 596, [3] * 300 + [1] * 300)[0] == "density D under 2% → 50%"
    assert words("ich", [1] * 120 + [0] * 480, [1] * 3 + [0] * 597) == ["ich flagged on 20% → under 2%"]
    assert words("bone_age", [90, 150] * 20, [115, 125] * 20)[0] == "spread of bone age 30 → 5 months"


def test_a_class_has_no_auroc():
    places = np.arange(200) % 2
    sample = images({"density": places, "cancer": places}, {"density": places, "cancer": places})
    assert list(by_subgroup(sample, DECLARED)["All"]) == ["micro", "cancer"]


@pytest.mark.parametrize(("answer", "pages"), [(0, 0), (np.nan, 1), (-999, 1)])
def test_blanks_and_codes_are_missing_results_and_the_first_class_is_not(answer, pages):
    sample = images({"density": np.where(DAYS > 80, answer, USUAL["density"])}, days=DAYS)
    sample = without_codes(sample, usual_values(sample.take(~LATE), {}, DECLARED))
    assert len(episodes(evaluate([Answers], sample, 60, range(80, 91), outputs=[DENSITY]))) == pages


def stuck_alerts(outputs, a_day, days, **fields):
    sample = images(outputs, days=1 + np.arange(days * a_day) // a_day, **fields)
    return episodes(evaluate([Stuck], sample, 60, range(61, days + 1), outputs=list(DECLARED.values())))


@pytest.mark.parametrize("years", [1, pytest.param(30, marks=pytest.mark.full)])
@pytest.mark.parametrize("views", [1, 4])
@pytest.mark.parametrize(
    ("finding", "draw"),
    [
        ("bleed", lambda random, size: random.choice(3, size, p=[0.85, 0.1, 0.05])),
        ("density", lambda random, size: random.choice(4, size, p=[0.1, 0.55, 0.3, 0.05])),
        ("bone_age", lambda random, size: random.uniform(24, 216, size).round()),
    ],
    ids=["bleed", "density", "bone_age"],
)
def test_honest_repeats_are_not_stuck_even_if_each_exam_has_four_images(finding, draw, views, years):
    for year in range(years):
        answers = np.repeat(draw(np.random.default_rng(year), 425 * 10), views)
        assert stuck_alerts({finding: answers}, 10 * views, 425) == []


@pytest.mark.parametrize("finding", ["density", "bleed", "bone_age"])
def test_a_stuck_class_or_number_pages_once_alone_or_beside_a_score(finding):
    commonest = np.bincount(USUAL[finding].astype(int)).argmax()
    answers = np.where((DAYS > 70) & (DAYS <= 80), commonest, USUAL[finding])
    [(_, _, subject, opened, closed)] = stuck_alerts({finding: answers}, 12, 90)
    assert (subject, 72 <= opened <= 73, closed) == ("", True, 81)
    assert stuck_alerts({finding: answers, "cancer": USUAL["cancer"]}, 12, 90) == [
        ("MMCResultsStuck", "", finding, opened, closed)
    ]
    dead = {finding: answers, "cancer": np.where((DAYS > 70) & (DAYS <= 80), 0.5, USUAL["cancer"])}
    assert [alert[2] for alert in stuck_alerts(dead, 12, 90)] == [""]


def test_a_stuck_class_that_goes_dark_is_not_repaired():
    answers = np.where(DAYS > 66, np.nan, np.where(DAYS > 61, 1, USUAL["density"]))
    outputs = {"density": np.append(answers, [np.nan] * 240), "cancer": np.resize(USUAL["cancer"], 110 * 12)}
    assert [alert[4] for alert in stuck_alerts(outputs, 12, 110)] == [None]


def test_a_class_that_is_rare_but_for_one_small_clinic_is_not_stuck():
    rooms = np.where(np.arange(90 * 200) % 200 == 0, "Children", "Adults")
    answers = np.where(rooms == "Children", 2, np.random.default_rng(0).choice(2, len(rooms)))
    assert stuck_alerts({"bleed": answers}, 200, 90, point_of_care=rooms.tolist()) == []
