"""Which values are error codes: every planted one, and none of a real change or of an oddly shaped column."""

import numpy as np
import pytest
from scipy.special import expit

from mmc_exporter.domain.error_codes import without_codes
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.usual_values import usual_values
from tests.arrays import images

COUNT, A_DAY = 1200, 20

OUTPUTS = {
    "probability": lambda random: expit(random.normal(-1, 2, COUNT)).round(5),
    "rare finding": lambda random: expit(random.normal(-6, 1, COUNT)),
    "mostly no finding": lambda random: random.random(COUNT) * (random.random(COUNT) < 0.2),
    "flag": lambda random: (random.random(COUNT) < 0.1) * 1.0,
    "logit": lambda random: random.normal(-2, 2, COUNT),
    "millimetres": lambda random: random.uniform(2, 30, COUNT).round(1),
    "percent": lambda random: (100 * expit(random.normal(-1, 2, COUNT))).round(),
    "mostly no nodule": lambda random: random.uniform(2, 30, COUNT).round(1) * (random.random(COUNT) < 0.04),
    "small volume": lambda random: random.lognormal(-2, 1, COUNT),
    "count": lambda random: random.poisson(0.3, COUNT) * 1.0,
    "grade": lambda random: random.choice([0.0, 1, 2, 3], COUNT, p=[0.8, 0.16, 0.03, 0.01]),
}
NUMBERS = {
    "exposure": lambda random: random.normal(2500, 300, COUNT).round(),
    "skewed": lambda random: random.lognormal(7.5, 1, COUNT).round(),
    "very skewed": lambda random: random.lognormal(0, 2, COUNT),
    "tied": lambda random: random.choice([1.0, 100, 160, 200, 250, 630], COUNT, p=[0.02, 0.3, 0.3, 0.2, 0.17, 0.01]),
    "few doses": lambda random: random.choice([1000.0, 2000, 4000, 8000, 16000], COUNT),
    "constant": lambda random: np.full(COUNT, 120.0),
    "spacing": lambda random: random.choice([0.139, 0.143, 0.168], COUNT),
    "two vendors": lambda random: np.where(random.random(COUNT) < 0.03, 512, random.normal(3000, 30, COUNT).round()),
    "mostly zero": lambda random: random.lognormal(4, 1, COUNT).round() * (random.random(COUNT) < 0.05),
    "angle": lambda random: random.normal(5, 3, COUNT).round(),
}
PLANTED = [
    *(("probability", codes) for codes in ([-999], [-1], [2], [9999], [99999999], [-1, -2, 99, 404, 1.5])),
    *(("rare finding", [-1, 2]), ("mostly no finding", [2]), ("flag", [-1]), ("flag", [9, 999])),
    *(("logit", codes) for codes in ([-999], [99], [404, 503, -100], [1e9])),
    *(("millimetres", [-1]), ("millimetres", [999.9, 500]), ("percent", [-1, 255]), ("mostly no nodule", [-1, 999])),
    *(("exposure", codes) for codes in ([-1], [0], [9999], [99999999], [65535, 50000], [-999, 123456, 1e6])),
    *(("skewed", [-1, 99999999]), ("skewed", [9999]), ("very skewed", [-9, 999999]), ("tied", [-1, 9999])),
    ("few doses", [9999, 1e6]),
    *(("constant", [999]), ("constant", [-1]), ("spacing", [99, -1]), ("mostly zero", [-1, 99999]), ("angle", [-999])),
]


def column(shape, values):
    days = 1 + np.arange(len(values)) // A_DAY
    return images({"x": values}, days=days) if shape in OUTPUTS else images(days=days, x=values)


def draw(shape, seed):
    return (OUTPUTS | NUMBERS)[shape](np.random.default_rng(seed))


def usual_of(shape, reference, **ranges):
    declared = {name: Output(finding=name, range=ends) for name, ends in ranges.items()}
    return usual_values(column(shape, reference), {} if shape in OUTPUTS else {"x": "number"}, declared)


def codes_in(shape, values, reference, **ranges):
    coded = without_codes(column(shape, values), usual_of(shape, reference, **ranges)).coded
    return np.flatnonzero(next(iter(coded.values()), ())).tolist()


@pytest.mark.parametrize("every", [20, COUNT], ids=["5%", "once"])
@pytest.mark.parametrize(("shape", "codes"), PLANTED, ids=str)
def test_planted_codes_are_found_in_the_reference_and_later_and_nothing_else_is(shape, codes, every):
    reference, later = draw(shape, 1), draw(shape, 2)
    planted = list(range(7, COUNT, every))
    later[planted] = np.resize(codes, len(planted))
    assert codes_in(shape, later, reference) == planted
    if every < COUNT or (shape, codes) != ("skewed", [9999]):  # a single one within a tail is a measurement
        assert codes_in(shape, later, later) == planted


@pytest.mark.parametrize("shape", OUTPUTS | NUMBERS)
def test_a_clean_column_of_any_shape_is_left_alone(shape):
    for seed in range(10):
        reference = draw(shape, seed)
        assert codes_in(shape, reference, reference) == []
        assert codes_in(shape, draw(shape, seed + 100), reference) == []


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        *(
            (shape, lambda x, by=by: x * by)
            for shape in ("exposure", "tied", "constant", "spacing")
            for by in (2, 1000)
        ),
        ("exposure", lambda x: (x / 1000).round()),
        ("exposure", lambda x: np.where(np.arange(COUNT) % 25, x, x * 1000)),
        ("millimetres", lambda x: x * 1000),
        ("probability", lambda x: x * 100),
        ("probability", lambda x: (x * 100).round()),
        ("probability", lambda x: np.log(x / (1 - x))),
        ("probability", lambda x: np.where(np.arange(COUNT) % 10, x, np.log(x / (1 - x)))),
        ("probability", lambda x: x.round() * 1.0000001 - 1e-8),
        ("angle", lambda x: x - 60),
    ],
)
def test_a_real_change_however_large_is_not_taken_for_codes(shape, change):
    changed = change(draw(shape, 2))
    assert len(codes_in(shape, changed, draw(shape, 1))) <= 0.01 * COUNT


def test_a_storm_of_a_few_codes_is_still_codes():
    storm = np.resize([-1.0, 2, 404, -999], COUNT)
    assert len(codes_in("probability", storm, draw("probability", 1))) == COUNT


def test_a_reference_with_a_storm_of_one_code_still_holds_probabilities():
    reference = draw("probability", 1)
    reference[::3] = -1
    assert len(codes_in("probability", reference, reference)) == COUNT / 3
    assert usual_of("probability", reference)["pred_x"].scale is None


def test_infants_among_adults_are_real():
    ages = images(patient_age=np.r_[np.random.default_rng(0).uniform(70, 89, 500), np.zeros(20)])
    assert not without_codes(ages, usual_values(ages, {"patient_age": "number"}, {})).coded


@pytest.mark.parametrize("shape", OUTPUTS)
def test_only_an_output_that_is_no_probability_is_scaled_and_codes_do_not_move_its_scale(shape):
    clean = draw(shape, 1)
    scale = usual_of(shape, clean)["pred_x"].scale
    if clean.min() >= 0 and clean.max() <= 1:
        assert scale is None
    else:
        assert scale == pytest.approx(np.quantile(clean, [0.01, 0.99]))
    assert usual_of(shape, np.r_[clean, [-999, 99999999] * 30])["pred_x"].scale == scale


def test_a_declared_range_is_the_scale_and_says_what_is_a_code():
    low_scores, later = draw("rare finding", 1), np.array([0.5, 37, 99, 100, -1, 101, 999])
    assert usual_of("percent", low_scores, x=(0, 100))["pred_x"].scale == (0, 100)
    assert codes_in("percent", later, low_scores, x=(0, 100)) == [4, 5, 6]
