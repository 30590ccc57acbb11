"""Telling which of an output's declared classes a raw value names."""

import re
from collections.abc import Mapping
from functools import lru_cache

from mmc_exporter.domain.values import category_key, only_value, parse_prediction

_JOINS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")  # a hyphen beside a digit is a minus sign or a range


def parse_class(raw: object, values: tuple[str, ...]) -> int | None:
    """A class as its place in `values`. A declared `None` or `N/A` is a class, and no missing value."""
    places = _places(values)
    if isinstance(raw, str) and (place := places.get(class_key(raw))) is not None:
        return place
    text = only_value(raw)
    if text is None:
        return None
    for key in (class_key(text), _meaning(text)):
        if key in places:
            return places[key]
    raise ValueError("not a declared class")


@lru_cache(maxsize=4096)
def class_key(text: str) -> str:
    """What all spellings of one class share. Case, spaces and a zero fraction make no difference."""
    return _JOINS.sub("", category_key(text))


@lru_cache(maxsize=256)
def _places(values: tuple[str, ...]) -> Mapping[str | float | None, int]:
    """Each class's place by its key, and by the number that it stands for if no other class does."""
    meanings = [_meaning(value) for value in values]
    alone = {m: place for place, m in enumerate(meanings) if m is not None and meanings.count(m) == 1}
    # Among other words, N and T are names rather than "no" and "true".
    return {class_key(value): place for place, value in enumerate(values)} | (alone if None not in meanings else {})


def _meaning(text: str) -> float | None:
    """The number that a class stands for, such as 2.5 for `2,50` and 1 for `yes`."""
    try:
        return parse_prediction(text, ",") if "," in text else parse_prediction(text)
    except ValueError:
        return None
