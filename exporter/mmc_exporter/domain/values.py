"""How a raw value becomes a category, a number or a flag.

Each parser gives None for a missing value, and raises ValueError for one that cannot be read.
No error quotes its value, which might identify a patient.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

DecimalMark = Literal[".", ","]

MAX_TEXT_LENGTH = 256
MAX_MAGNITUDE = 1e15  # squared distances between larger numbers would overflow float32
OLDEST_AGE = 90.0

_MISSING = frozenset({"", "none", "null", "(null)", "n/a", "#n/a", "na", "<na>", "nan", "nat", "*", "\\n", "[]", "{}"})
_YES = frozenset({"true", "t", "yes", "y", "positive", "pos", "present"})
_NO = frozenset({"false", "f", "no", "n", "negative", "neg", "absent"})
_TRUTH_KEYS = {"true": "t", "yes": "t", "1": "t", "false": "f", "no": "f", "0": "f"}
_AGE_UNITS_PER_YEAR = {"y": 1.0, "m": 12.0, "w": 365.25 / 7, "d": 365.25}

_ASCII_FORMS = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_INVISIBLE = re.compile("[\x00\ufeff\u200b]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*([0-9]+?)(?:\.0+|,00?)?")
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED_NUMBER = re.compile(r"([+-]?[1-9][0-9]{0,2}([,. '’])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_AGE_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(y|m|w|d)(?:ears?|rs?|onths?|ons?|eeks?|ays?)? ?")


class AmbiguousError(ValueError):
    """A value with two readings. Its text says which, and can follow "a value such as"."""


def clean_text(raw: object) -> str | None:
    """The value as text without padding, or None where it stands for "missing"."""
    if raw is None:
        return None
    text = raw.decode(errors="replace") if isinstance(raw, bytes) else str(raw)
    if not (text.isascii() and text.isprintable()):
        text = _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))
    text = text.strip()
    return None if text.lower() in _MISSING else text


def parse_image_id(raw: object) -> str | None:
    """An image's id, or None if it is missing, too long, or rounded by a spreadsheet.

    Many images would share a rounded id, such as 1.23457E+11.
    """
    text = clean_text(raw)
    return None if text is None or len(text) > MAX_TEXT_LENGTH or _ROUNDED_ID.fullmatch(text) else text


def parse_category(raw: object) -> str | None:
    """A category as it was typed. Several values are joined by backslashes, as DICOM does."""
    if isinstance(raw, bool):
        return str(raw).lower()
    if _is_list(raw):
        raw = "\\".join(filter(None, map(clean_text, raw)))  # type: ignore[call-overload]
    text = clean_text(raw)
    return text and text[:MAX_TEXT_LENGTH].rstrip()


@lru_cache(maxsize=65536)
def category_key(text: str) -> str:
    """The normal form that all spellings of one category share. It is for comparing, not for showing.

    Only a zero fraction is dropped, since versions 1.1 and 1.10 differ. False is "f" rather than "0", so that the
    sex F keeps its letter while `false`, `f` and `0` still meet.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if whole := _WHOLE_NUMBER.fullmatch(key):
        key = "0" if whole[2] == "0" else whole[1] + whole[2]
    return _TRUTH_KEYS.get(key, key)


def parse_number(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A finite number; of several, the first. `decimal` settles `1,234` where the source's habit is known."""
    text = _first_value(raw)
    if text is None:
        return None
    text = " ".join(text.translate(_ASCII_FORMS).split())
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        text = _without_thousands_marks(grouped, decimal)
    text = text.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(text):
        raise ValueError("not a number")
    number = float(text)
    if math.fabs(number) > MAX_MAGNITUDE:
        raise ValueError("too large")
    return number


def parse_measurement(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A number such as a voltage, for which 0 means missing. Devices write 0 when they do not know it."""
    return parse_number(raw, decimal) or None


def parse_age(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """An age in years, from a number, DICOM's `042Y` or `018M`, an interval's `42 years 3 mons`, or a masked `90+`."""
    text = re.sub(r"(?<=[a-z]) [0-9:.]{8,}$", "", (_first_value(raw) or "").lower())  # an interval's hours
    if text.replace(" ", "") in ("90+", ">89", ">=90", "89+"):
        return OLDEST_AGE
    if text and not _AGE_PART.sub("", text):
        age: float | None = sum(float(count) / _AGE_UNITS_PER_YEAR[unit] for count, unit in _AGE_PART.findall(text))
    else:
        age = parse_number(text, decimal)
    if age is not None and age < 0:
        raise ValueError("a negative age")
    return OLDEST_AGE if age is not None and age > OLDEST_AGE - 1 else age


def parse_urgency(raw: object) -> str | None:
    """A category in which Y and N mean yes and no. In another field they could name two wards."""
    text = parse_category(raw)
    return text and {"y": "yes", "n": "no"}.get(text.lower(), text)


def parse_prediction(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A model's output: any number, or a yes/no flag as 1 or 0."""
    word = (clean_text(raw) or "").lower()
    if word in _YES or word in _NO:
        return float(word in _YES)
    return parse_number(raw, decimal)


def parse_label(raw: object) -> int | None:
    """A label, 0 or 1. CheXpert's -1, for "uncertain", is neither, and so cannot be read."""
    number = parse_prediction(raw)
    if number not in (None, 0, 1):
        raise ValueError("not 0 or 1")
    return None if number is None else int(number)


def _is_list(raw: object) -> bool:
    return isinstance(raw, Sequence) and not isinstance(raw, str | bytes)


def _first_value(raw: object) -> str | None:
    if _is_list(raw):
        raw = next(iter(raw), None)  # type: ignore[call-overload]
    text = clean_text(raw)
    if text is None:
        return None
    if text[0] + text[-1] in ("[]", "{}") or (text[0] + text[-1] == "()" and "," in text):
        return clean_text(text[1:-1].split(",")[0].strip(" '\""))
    return clean_text(text.split("\\")[0])


def _without_thousands_marks(grouped: re.Match[str], decimal: DecimalMark | None) -> str:
    whole, mark, fraction = grouped.groups()
    if fraction is None and whole.count(mark) == 1:
        if mark == decimal or (mark == "." and decimal is None):
            return whole
        if mark == "," and decimal is None:
            raise AmbiguousError("1,234, whose comma could mark decimals or thousands. Write 1.234 or 1234")
    return f"{whole.replace(mark, '')}.{fraction or 0}"
