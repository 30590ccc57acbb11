"""What the raw values of an output say that the config should declare."""

import numpy as np
import pytest

from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.tables.undeclared import Tally

RANDOM = np.random.default_rng(0)
SIZE = 600


def some(*values, rare=()):
    return [*(values * SIZE)[:SIZE], *rare]


def texts(numbers, digits=None):
    return [str(round(number, digits)) for number in numbers.tolist()]


YES_OR_NO = some("0", "0", "1", "-1", "uncertain")
MONTHS = RANDOM.uniform(24, 216, SIZE)
MOSTLY_NONE = np.where(RANDOM.random(SIZE) < 0.9, 0, RANDOM.exponential(20, SIZE))


def seen(answers, labels=(), output=None):
    output, tally = output or Output(finding="x"), Tally()
    tally.add(output.column, answers)
    tally.add(output.label_column, labels)
    return tally.declaration(output)


@pytest.mark.parametrize(
    ("answers", "values", "ordered"),
    [
        (some("c", "B", "B", " b", "A", None, "None", rare=["D", *["Jane Doe"] * 12]), "A B C D", True),
        (some("2.0", "1", "10", "2", "-999", "99"), "1 2 10", True),
        (some("Severe", "None", "Mild"), "None Mild Severe", True),
        (some("4b", "3", "4a", "0", rare=["5"]), "0 3 4a 4b 5", True),
        (some("subdural", "epidural", "ERROR 504", rare=["Jane Doe"]), "epidural subdural", False),
        (some("positive", "negative", "uncertain"), "negative positive uncertain", False),
    ],
)
def test_a_class_is_seen_without_its_blanks_codes_and_stray_names(answers, values, ordered):
    assert seen(answers).output == Output(finding="x", kind="class", values=tuple(values.split()), ordered=ordered)


@pytest.mark.parametrize(
    ("answers", "labels"),
    [
        (texts(RANDOM.random(SIZE), 4), YES_OR_NO),
        (texts(RANDOM.random(SIZE), 4), some("0", "1", "2")),
        (texts(RANDOM.random(SIZE), 1), ()),
        (texts(RANDOM.normal(-2, 3, SIZE), 3), ()),
        (some("yes", "no", "no", "failed", "-1", "9"), ()),
        (some("1", "2", "3", "4", "5"), YES_OR_NO),
        (texts(MONTHS), YES_OR_NO),
        ([f"Seen by Dr {number}" for number in range(SIZE)], ()),
        (some("MRN100234", "MRN100871", "DOE^JANE", "3.4.1961"), ()),
        (some("[0.9, 0.1]", "[0.2, 0.8]"), ()),
    ],
)
def test_scores_flags_and_identifiers_get_no_entry(answers, labels):
    assert seen(answers, labels) is None


def test_a_number_is_seen_by_its_labels_its_size_its_name_or_its_unit():
    number = Output(finding="x", kind="number")
    assert seen(texts(MONTHS / 300, 3), texts(MONTHS / 300, 2)).output == number
    assert seen(texts(MONTHS, 1)).output == number
    assert seen([f"{text} months" for text in texts(MONTHS)]).output.unit == "months"
    assert seen(texts(MONTHS / 3), output=Output(finding="volume_ml")).output.unit == "mL"
    assert seen(some("0", "1", "2", "3"), output=Output(finding="nodule_count")).output.kind == "number"
    assert seen(texts(MONTHS / 3), YES_OR_NO).output == Output(finding="x", range=(0, 100))


def test_labels_whose_0_and_1_would_pass_for_no_and_yes_are_told():
    grades = some("0", "0", "0", "1", "2")
    assert seen(grades, grades).misread
    assert seen(texts(MOSTLY_NONE, 1), texts(MOSTLY_NONE)).misread
    assert not seen(grades).misread


def test_a_declared_class_is_told_the_values_that_it_lacks_but_not_a_stray():
    declared = Output(finding="x", kind="class", values=("B", "C"), ordered=True)
    assert seen(some("b", "C", "A"), output=declared).output.values == ("A", "B", "C")
    assert seen(some("b", "C", rare=["E"]), output=declared) is None
