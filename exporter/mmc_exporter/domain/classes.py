"""Telling which of an output's declared classes a raw value names, and what order some classes have."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from mmc_exporter.domain.error_codes import WELL_KNOWN
from mmc_exporter.domain.values import category_key, only_value, parse_prediction

_JOINS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")  # a hyphen beside a digit is a minus sign or a range
_NUMBERED = re.compile(r"(\D*)(\d+)(\D*)")
_SCALES = (
    "none no absent normal trace minimal mild small moderate marked large severe",
    "none verylow low intermediate medium moderate high veryhigh",
    "fatty almostentirelyfatty scattered scatteredfibroglandular heterogeneous heterogeneouslydense extremelydense",
    "i ii iii iv v vi",
    "a b c d e f",
)


def parse_class(raw: object, values: tuple[str, ...], *, keep_codes: bool = False) -> float | None:
    """A class as its place in `values`. A declared `None` or `N/A` is a class, and no missing value.

    With `keep_codes`, an error code such as -1 or 999 is given as itself, which is never a place.
    """
    places = _places(values)
    if isinstance(raw, str) and (key := class_key(raw)) in places:
        return places[key]
    text = only_value(raw)
    if text is None:
        return None
    number = number_meant(text)
    for name in (class_key(text), number):
        if name in places:
            return places[name]
    if keep_codes and number is not None and is_code(number):
        return number
    raise ValueError("not a declared class")


@lru_cache(maxsize=4096)
def class_key(text: str) -> str:
    """What all spellings of one class share. Case, spaces and a zero fraction make no difference."""
    return _JOINS.sub("", category_key(text))


def number_meant(text: str) -> float | None:
    """The number that a text stands for, if any, such as 2.5 for `2,50` and 1 for `yes`."""
    try:
        return parse_prediction(text, "," if "," in text else None)
    except ValueError:
        return None


def is_code(number: float) -> bool:
    """Whether a number among classes is an error code, unless it is declared as one of them."""
    return number.is_integer() and (number < 0 or number in WELL_KNOWN)


def in_order(values: Sequence[str]) -> list[str] | None:
    """The classes from least to most, if they are numbered alike or belong to a well-known scale."""
    keys = {value: class_key(value) for value in values}
    for scale in map(str.split, _SCALES):
        if set(keys.values()) <= set(scale):
            return sorted(values, key=lambda value: scale.index(keys[value]))
    parts = {value: match.groups() for value, key in keys.items() if (match := _NUMBERED.fullmatch(key))}
    if len(parts) < len(values) or len({prefix for prefix, _, _ in parts.values()}) > 1:
        return None
    return sorted(values, key=lambda value: (int(parts[value][1]), parts[value][2]))


@lru_cache(maxsize=256)
def _places(values: tuple[str, ...]) -> Mapping[str | float | None, float]:
    """Each class's place by its key and, if all stand for different numbers, by those too."""
    places: dict[str | float | None, float] = {class_key(value): float(at) for at, value in enumerate(values)}
    numbers = {number_meant(value): float(at) for at, value in enumerate(values)}
    return places | numbers if None not in numbers and len(numbers) == len(values) else places
