"""Seeing from a finding's raw answers and labels that it is a class or a number, which the config must declare."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mmc_exporter.domain.classes import class_key, in_order, is_code, number_meant
from mmc_exporter.domain.error_codes import MANY_VALUES
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.values import SeveralValuesError, only_value

MOST_TALLIED = 300  # different values. With more a column is no class, and those seen so far are a sample of it
MOST_NUMBERED = 12  # whole numbers up to this may name classes
MOST_WORDS = 5
STRAY_SHARE = 0.01
LARGEST_LOGIT = 30

# What is printed must not be a name, a sentence, a date or an id.
_NAMEABLE = re.compile(r"(?!.*\d{3})(?!.*\d[-/.]\d+[-/.]\d)[\w ()/<>=+%,.:-]{1,40}")
_SHORT = re.compile(r"[A-Za-z]|1?\d[A-Za-z+]?")  # however rare
_FAILURE = re.compile(r".*(?:error|fail|timeout|timed out|pending|invalid|reject|skipped|no result).*|[-?.]+", re.I)
_WITH_UNIT = re.compile(r"[+-]?[\d.,]+ ?([A-Za-zµ%°][A-Za-z²³]{0,9})")
_UNITS = {unit.lower(): unit for unit in "mm cm mm3 cm3 mL HU days weeks months years degrees".split()}  # noqa: SIM905
_MEASURES = frozenset({"age", "angle", "area", "count", "diameter", "fraction", "length", "shift", "size", "volume"})


@dataclass(frozen=True)
class Declaration:
    """What the config should say of one finding, as far as its values show."""

    output: Output
    doubts: Sequence[str] = ()  # sentences on what only a person can tell
    misread: bool = False  # as it is, some of its labels would pass for yes and no


@dataclass(repr=False)
class _Column:
    """A column's values but for blanks, error codes and failures, by how many images have each."""

    numbers: Counter[float] = field(default_factory=Counter)  # with yes and no, as 1 and 0
    words: Counter[str] = field(default_factory=Counter)  # all other values, by `class_key`
    spellings: dict[str, str] = field(default_factory=dict)  # the commonest of each value, numbers too
    counts: Counter[str] = field(default_factory=Counter)  # of those
    nones: int = 0  # the word None, which is how Python prints a missing value, and also a grade

    @classmethod
    def of(cls, raws: Counter[str | None]) -> Self:
        column = cls(nones=sum(count for raw, count in raws.items() if raw and class_key(raw) == "none"))
        texts = [(text, number_meant(text), count) for raw, count in raws.most_common() if (text := _answer(raw))]
        codes = _codes_among({number for _, number, _ in texts if number})
        for text, number, count in texts:
            if number in codes:
                continue
            key = class_key(text)
            column.spellings.setdefault(key, key if key.isdecimal() else text)
            column.counts[key] += count
            if number is None:
                column.words[key] += count
            else:
                column.numbers[number] += count
        return column

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def beyond_yes_or_no(self) -> Counter[float]:
        return Counter({number: count for number, count in self.numbers.items() if number not in (0, 1)})

    @property
    def is_yes_or_no(self) -> bool:
        return self.total > 0 and not self.has_many(self.beyond_yes_or_no.total() + self.words.total())

    def has_many(self, count: int) -> bool:
        """Whether so many of its values are more than a few strays."""
        return count >= min(MIN_SHOWN_IMAGES, self.total / 2) and count > STRAY_SHARE * self.total


class Tally:
    """How often each raw value of the answers and labels was read."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str | None]] = defaultdict(Counter)

    def add(self, column: str, values: Sequence[str | None]) -> None:
        counts = self._counts[column]
        for start in range(0, len(values), MOST_TALLIED):
            if len(counts) <= MOST_TALLIED:
                counts.update(values[start : start + MOST_TALLIED])

    def may_be_class(self, output: Output) -> bool:
        return len(self._counts[output.column]) <= MOST_TALLIED

    def declaration(self, output: Output) -> Declaration | None:
        """What to declare in place of `output`, if its values call for something else."""
        certain = {r: n for r, n in self._counts[output.label_column].items() if class_key(r or "") != "uncertain"}
        answers, labels = _Column.of(self._counts[output.column]), _Column.of(Counter(certain))
        if output.kind == "class":
            return _with_unlisted(output, answers, labels)
        if output != Output(finding=output.finding):
            return None
        return _as_class(output.finding, answers, labels) or _as_number(output.finding, answers, labels)


def _answer(raw: str | None) -> str | None:
    """The value as text, unless it is blank, a list, or a word for a failure."""
    try:
        text = only_value(raw)
    except SeveralValuesError:
        return None
    return None if text and _FAILURE.fullmatch(text) else text


def _codes_among(numbers: set[float]) -> set[float]:
    """The error codes: 999 and its like, a few negative whole numbers, and a 9 or 99 that stands apart."""
    signed = sum(number < 0 for number in numbers) >= MANY_VALUES
    apart = {code for code in (9.0, 99.0) if not any(code / 2 < number < code for number in numbers)}
    return apart | {number for number in numbers if is_code(abs(number) if signed else number)}


def _is_named_as_number(finding: str) -> bool:
    return any(part in _UNITS or part in _MEASURES for part in finding.split("_"))


def _as_class(finding: str, answers: _Column, labels: _Column) -> Declaration | None:
    numbered = all(number in range(MOST_NUMBERED + 1) for number in answers.numbers if answers.numbers[number] > 1)
    if not numbered or answers.is_yes_or_no or len(answers.counts) > MOST_TALLIED / 3:
        return None
    in_words = answers.has_many(answers.words.total())
    if not in_words and labels.is_yes_or_no and labels.numbers[0] and labels.numbers[1]:
        return None  # a coarse score, such as a suspicion of 1 to 5
    if not in_words and _is_named_as_number(finding):
        return None
    values = _named(answers)
    if len(values) < 2 or sum(answers.counts[class_key(value)] for value in values) < 0.9 * answers.total:
        return None
    known = set(map(class_key, values))
    misread = labels.has_many(labels.beyond_yes_or_no.total()) and _mostly_among(labels, known)
    if _mostly_among(labels, known) or labels.words:
        values += [value for value in _named(labels) if class_key(value) not in known]

    doubts = []
    if answers.nones and in_order(["None", *values]):
        values.append("None")
    elif answers.nones:
        doubts.append("None is taken for no answer. If it is a class, add it.")
    if order := in_order(values):
        doubts.append("If these are only names, with no order, remove `ordered`.")
    else:
        doubts.append("If they have an order, list them in it and add `ordered: true`.")
    if not in_words:
        doubts.append("If it is a count, give `type: number` in its place.")
    if in_words and labels.is_yes_or_no:
        doubts.append("Its labels are yes and no. To measure it against them, give its answers as yes and no instead.")
    output = Output(finding=finding, kind="class", values=tuple(order or sorted(values)), ordered=bool(order))
    return Declaration(output, [*doubts, *_unnamed(output, answers)], misread)


def _with_unlisted(output: Output, answers: _Column, labels: _Column) -> Declaration | None:
    """A declared class with the values that it lacks, unless they are a few strays."""
    added: dict[str, str] = {}
    for column in (answers, labels):
        unlisted = [value for value in _named(column) if not _is_listed(output, value)]
        if column.has_many(sum(column.counts[class_key(value)] for value in unlisted)):
            added = {class_key(value): value for value in unlisted} | added
    if not added:
        return None
    values = [*output.values, *added.values()]
    order = in_order(values) if output.ordered and in_order(output.values) == list(output.values) else None
    doubts = ["Move the last values to their places in the order."] if output.ordered and not order else []
    return Declaration(replace(output, values=tuple(order or values)), doubts)


def _as_number(finding: str, answers: _Column, labels: _Column) -> Declaration | None:
    """A number, or a score of 0 to 100. Logits and probabilities need no declaration."""
    unit = next((_UNITS[part] for part in finding.split("_") if part in _UNITS), None)
    number = Output(finding=finding, kind="number", unit=_unit_among(answers) or unit)
    doubts = [] if number.unit else ["Add its unit, as in `unit: mm`."]
    is_named_so = _is_named_as_number(finding) and not labels.is_yes_or_no
    others = labels.beyond_yes_or_no
    if len(others) > (1 if is_named_so else MOST_NUMBERED) and labels.has_many(others.total()):
        return Declaration(number, doubts, misread=True)
    if _unit_among(answers) and not labels.is_yes_or_no:
        return Declaration(number)
    if answers.numbers.total() < max(MIN_SHOWN_IMAGES, answers.total / 2):
        return None
    low, high = np.quantile(list(answers.numbers.elements()), [STRAY_SHARE, 1 - STRAY_SHARE]).tolist()
    logits_or_coarse = (-LARGEST_LOGIT < low < 0 and high < LARGEST_LOGIT) or len(answers.numbers) <= MOST_NUMBERED
    if (low >= -1 and high <= 2) or (logits_or_coarse and not is_named_so):
        return None
    if low >= 0 and LARGEST_LOGIT < high <= 100 and not is_named_so:
        doubt = "If it is a measurement, such as a size, give `type: number` and its `unit` in its place."
        return Declaration(Output(finding=finding, range=(0, 100)), [] if labels.is_yes_or_no else [doubt])
    if labels.is_yes_or_no:
        return None
    return Declaration(number, [*doubts, "If it is a score, give `type: score` and its `range` in its place."])


def _named(column: _Column) -> list[str]:
    """The values that are safe to print and likely to be classes. Beside A to D or 1 to 5, a word is a stray."""
    short = {
        key: text.upper() if text.isalpha() else text
        for key, text in column.spellings.items()
        if _SHORT.fullmatch(text)
    }
    if _mostly_among(column, set(short)):
        numbered = next(iter(short))[0].isdigit()
        return [text for key, text in short.items() if key[0].isdigit() == numbered or _is_common(column, key)]
    return [
        text
        for key, text in column.spellings.items()
        if _is_common(column, key) and _NAMEABLE.fullmatch(text) and len(text.split()) <= MOST_WORDS
    ]


def _is_common(column: _Column, key: str) -> bool:
    return column.counts[key] >= max(MIN_SHOWN_IMAGES, STRAY_SHARE * column.total)


def _unnamed(output: Output, answers: _Column) -> list[str]:
    rest = [text for text in answers.spellings.values() if not _is_listed(output, text)]
    return (
        ["Its other values are not shown, since they are rare or could name someone. Add any that is a class."]
        if rest
        else []
    )


def _is_listed(output: Output, text: str) -> bool:
    try:
        output.parse(text)
    except ValueError:
        return False
    return True


def _mostly_among(column: _Column, keys: set[str]) -> bool:
    return sum(column.counts[key] for key in keys) > 0.9 * column.total


def _unit_among(column: _Column) -> str | None:
    """The unit that follows most of the values, as in `132 months`."""
    matches = (_WITH_UNIT.fullmatch(column.spellings[key]) for key in column.words)
    units = Counter(match[1] for match in matches if match)
    return next((u for u, n in units.most_common(1) if n > max(MOST_NUMBERED, 0.9 * len(column.counts))), None)
