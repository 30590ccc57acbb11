import math
from contextlib import suppress
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmc_exporter.domain.embeddings import parse_embedding
from mmc_exporter.domain.fields import field_named
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.times import date_order, parse_time
from mmc_exporter.domain.values import (
    AmbiguousError,
    SeveralValuesError,
    category_key,
    parse_category,
    parse_label,
    parse_number,
    parse_prediction,
)
from mmc_exporter.domain.yes_or_no import NO, YES, is_yes_or_no, value_code

NEW_YORK = ZoneInfo("America/New_York")
any_text = st.text(st.characters(exclude_categories=())) | st.text("0123456789 .,-+/:\\[]{}'eEtTzYM\x00\ud800")


@pytest.mark.parametrize("raw", [None, "", " \t", "None", "NULL", "n/a", "NaN", "*", math.nan, "\x00"])
def test_a_missing_word_is_missing_for_every_kind(raw):
    for parse in (parse_category, parse_number, parse_prediction, parse_label, parse_embedding):
        assert parse(raw) is None
    assert parse_time(raw, NEW_YORK) is None
    assert field_named("patient_age", "number").parse(raw) is None


def test_spellings_of_one_category_share_a_key_that_no_other_has():
    groups = [
        ["12", "12.0", " 12", 12, 12.0, "012", "12,00"],
        ["PA", "pa ", "ＰＡ", b"PA\x00"],
        ["true", True, "TRUE"],
        ["1", "1.0"],
        ["0", "-0.0"],
        ["f", "F"],
        ["Süd  2", "su\u0308d 2"],
        *([text] for text in ["t", "yes", "false", "no", "M", "N", "1.1", "1.10", "1E2", "100", "-12", "120"]),
    ]
    keys = [{category_key(parse_category(raw)) for raw in group} for group in groups]
    assert [len(found) for found in keys] == [1] * len(groups)
    assert len(set().union(*keys)) == len(groups)


def test_words_for_yes_and_no_meet_only_in_a_yes_or_no_field():
    words = ["false", "F", "0", "No", "true", "t", "1.0", "YES"]
    assert [value_code("is_stat", word) for word in words] == [NO] * 4 + [YES] * 4
    for name in ("point_of_care", "exam_code", "patient_sex", "model_version"):
        assert len({value_code(name, word) for word in words}) == len(words)
    assert len(set(map(Scope, words))) == len(words)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("true false", True),
        ("true false 1 0", True),
        ("yes no unknown", True),
        ("f", True),
        ("0 F", False),
        ("0 1 F", False),
        ("F M", False),
        ("0 1 2 3", False),
    ],
)
def test_the_reference_says_whether_a_sites_own_field_is_a_yes_or_no_one(values, expected):
    codes = np.array([value_code("own", value) for value in [*values.split(), None] * 100], np.uint64)
    assert is_yes_or_no("own", codes) is expected
    assert not is_yes_or_no("exam_code", codes)


@pytest.mark.parametrize(
    ("raw", "number"),
    [
        ("0.15\\0.16", 0.15),
        ("['0.15', '0.16']", 0.15),
        ("{0.15,0.16}", 0.15),
        ([0.15, 0.16], 0.15),
        ("0,143", 0.143),
        ("1.234", 1.234),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u00a0234", 1234),
        ("1,234,567", 1234567),
        ("−1,5E-2", -0.015),
        ("１２．５", 12.5),
        (np.float32(0.143), 0.143),
    ],
)
def test_a_number_is_read_as_people_write_it(raw, number):
    assert parse_number(raw) == number


@pytest.mark.parametrize("raw", ["inf", "-Infinity", "1e300", "120 kV", "1_0", "1.2.3", "(5)", "1 2", "#DIV/0!"])
def test_anything_else_is_not_a_number(raw):
    with pytest.raises(ValueError):
        parse_number(raw)


def test_a_comma_before_three_digits_needs_the_decimal_mark():
    with pytest.raises(AmbiguousError):
        parse_number("1,234")
    assert [parse_number("1,234", ","), parse_number("1,234", "."), parse_number("1.234", ",")] == [1.234, 1234, 1234]


@pytest.mark.parametrize(
    ("years", "forms"),
    [
        (40, ["040Y", 40, 40.51368925, "40,99", "40 years 6 mons 5 days", "P40Y6M5DT3H", "14797 days, 0:00:00"]),
        (2, ["2 years 11 mons 30 days 03:00:00", "024M", "731 days", "2.5"]),
        (23 / 12, ["730 days", "1 year 11 mons 30 days", "1.99"]),
        (1.5, ["018M", "1.55", "079W"]),
        (7 / 12, ["007M", "0.583", "7 months"]),
        (0, ["000D", "029D", "003W", "05:30:00", "PT5H30M", "0.0027"]),
        (89, ["89", "089Y"]),
        (90, ["095Y", 89.5, "90+", 120]),
    ],
)
def test_an_age_is_whole_years_or_whole_months_under_two_and_never_over_90(years, forms):
    assert [field_named("patient_age").parse(raw) for raw in forms] == [years] * len(forms)


@pytest.mark.parametrize("raw", [999, "414", "999Y", "121", "126 years 3 mons", -1, "14797", "-3 days", "P"])
def test_an_age_that_no_one_has_is_unreadable(raw):
    with pytest.raises(ValueError):
        field_named("patient_age").parse(raw)


@given(st.floats(0, 120))
def test_a_rounded_age_stays_as_it_is(years):
    age = field_named("patient_age").parse(years)
    assert field_named("patient_age").parse(age) == age


def test_an_age_that_is_watched_as_a_category_is_rounded_too():
    parse = field_named("patient_age", "category").parse
    assert [parse(raw) for raw in ("40.51368925", "14797 days", "40-49", "040Y")] == ["40", "40", "40-49", "040Y"]


def test_zero_means_unknown_only_where_no_image_could_have_it():
    assert field_named("kvp", "number").parse("0") is None
    assert field_named("pixel_spacing", "number").parse("0\\0") is None
    assert field_named("grid_ratio", "number").parse("0") == 0


def test_flags_logits_and_labels():
    assert [parse_prediction(raw) for raw in ("Yes", "n", "true", "NEGATIVE", "-7.5")] == [1, 0, 1, 0, -7.5]
    assert [parse_label(raw) for raw in ("1.0", "0", "false")] == [1, 0, 0]
    assert [parse_label(raw) for raw in ("-1", -1.0, "-1,0", "[-1]", "Uncertain")] == [None] * 5
    for raw in ("-2", "0.5", "[1, 0]"):
        with pytest.raises(ValueError):
            parse_label(raw)


LISTS = ["[{}]", "{{{}}}", "[[{}]]", "({},)", "array([{}], dtype=float32)", "tensor([[{}]], device='cuda:0')"]


@pytest.mark.parametrize(
    "raw",
    [
        *(form.format("0.9, 0.1") for form in LISTS),
        "[0.9 0.1]",
        "0.9\\0.1",
        "[null, 0.1]",
        "[[0.9], [0.1]]",
        [0.9, 0.1],
    ],
)
def test_an_output_with_several_numbers_is_not_read_as_its_first(raw):
    with pytest.raises(SeveralValuesError):
        parse_prediction(raw)


@pytest.mark.parametrize("raw", [*(form.format(0.9) for form in LISTS), "[np.float32(0.9)]", "tensor(0.9)", [0.9]])
def test_an_output_with_one_number_is_that_number(raw):
    assert parse_prediction(raw) == 0.9


@pytest.mark.parametrize(
    "raw",
    [
        *(form.format("0.5, -1. ,  2.") for form in LISTS),
        "[ 0.5 -1.   2. ]",
        "[[ 5.e-01 -1.e+00\n   2.e+00]]",
        "[np.float64(0.5), np.float64(-1.0), np.float64(2.0)]",
    ],
)
def test_an_embedding_is_read_as_it_is_printed(raw):
    assert parse_embedding(raw).tolist() == [0.5, -1, 2]


@pytest.mark.parametrize(
    "raw",
    [
        "2020-03-25 14:30:00",
        "2020-03-25T18:30Z",
        "2020-03-25 18:30:00 UTC",
        "2020-03-26 03:30:00+09",
        "20200325143000",
        "20200325 143000.000",
        "20200325193000+0100",
        "2020/3/25 14:30",
        "25.03.2020 14:30",
        "3/25/20 2:30 PM",
        "25-Mar-20 14:30",
        "Wednesday, March 25, 2020 2:30 pm",
    ],
)
def test_a_time_is_read_as_people_write_it(raw):
    assert parse_time(raw, NEW_YORK) == (datetime(2020, 3, 25, 18, 30, tzinfo=UTC), date(2020, 3, 25))


@pytest.mark.parametrize("raw", ["43900", "1583850000", "1900-01-01", "2020-02-30", "infinity", "2020-03-10 14:30 CET"])
def test_anything_else_is_not_a_time(raw):
    with pytest.raises(ValueError):
        parse_time(raw, NEW_YORK)


def test_day_and_month_are_told_apart_only_on_evidence():
    for raw in ("03/04/2020", "20/03/10"):
        with pytest.raises(AmbiguousError):
            parse_time(raw, NEW_YORK)
    assert parse_time("03/04/2020", NEW_YORK, date_order(["25/03/2020"])).day == date(2020, 4, 3)
    assert parse_time("03/04/2020", NEW_YORK, date_order(["03/25/2020"])).day == date(2020, 3, 4)
    assert date_order(["25/03/2020", "03/25/2020"]) is None


@pytest.mark.parametrize(
    "raw",
    [
        "[1, null]",
        "[1, 1e39]",
        "[[1], [2]]",
        "3",
        '["a"]',
        "[1, 2",
        "[1. nan]",
        "[[1. 2.]\n [3. 4.]]",
        "[1. 2.",
        "[1. ... 2.]",
        np.array([np.inf]),
    ],
)
def test_an_embedding_is_one_finite_vector(raw):
    with pytest.raises(ValueError):
        parse_embedding(raw)


@given(any_text)
def test_a_category_can_always_be_stored_and_read_again(raw):
    if (text := parse_category(raw)) is not None:
        assert b"\x00" not in text.encode()
        assert parse_category(text) == text
        assert category_key(f" {text} ") == category_key(text)


@given(any_text)
def test_any_text_gives_a_sound_value_or_a_value_error(raw):
    for parse in (parse_number, parse_prediction, parse_label, parse_embedding):
        with suppress(ValueError):
            assert (value := parse(raw)) is None or np.isfinite(value).all()
    with suppress(ValueError):
        assert 0 <= (field_named("patient_age", "number").parse(raw) or 0) <= 90
    with suppress(ValueError):
        assert (moment := parse_time(raw, NEW_YORK)) is None or moment.instant.tzinfo is UTC


@given(st.floats(-1e15, 1e15))
def test_a_number_survives_either_decimal_mark(number):
    assert parse_number(repr(number)) == number
    assert parse_number(repr(number).replace(".", ","), ",") == number


@given(st.datetimes(datetime(1980, 1, 2), datetime(2100, 1, 1), timezones=st.just(UTC)), st.timezones())
def test_an_instant_survives_iso_and_dicom_spellings(instant, zone):
    expected = (instant, instant.astimezone(NEW_YORK).date())
    for spelling in ("%Y-%m-%dT%H:%M:%S.%f%z", "%Y%m%d%H%M%S.%f%z"):
        assert parse_time(instant.astimezone(zone).strftime(spelling), NEW_YORK) == expected
