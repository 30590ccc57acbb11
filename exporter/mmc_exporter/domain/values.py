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

_MISSING = frozenset({"", "none", "null", "(null)", "n/a", "#n/a", "na", "<na>", "nan", "nat", "*", "\\n", "[]", "{}"})
_YES = frozenset({"true", "t", "yes", "y", "positive", "pos", "present"})
_NO = frozenset({"false", "f", "no", "n", "negative", "neg", "absent"})

_ASCII_FORMS = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_INVISIBLE = re.compile("[\x00\ufeff\u200b]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*([0-9]+?)(?:\.0+|,00?)?")
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED_NUMBER = re.compile(r"([+-]?[1-9][0-9]{0,2}([,. '’])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_UNCERTAIN = re.compile(r"[-−]1(?:[.,]0*)?|uncertain", re.IGNORECASE)
_NUMPY_SCALAR = re.compile(r"np\.[a-z]+[0-9]*\(([^()]*)\)")
_PRINTED_ARRAY = re.compile(r"(?:array|tensor)\((.*?)(?:,\s*[a-z_]+=.*)?\)", re.DOTALL)


class AmbiguousError(ValueError):
    """A value with two readings. Its text says which, and can follow "a value such as"."""


class SeveralValuesError(ValueError):
    """A list where one answer belongs. Its first number is often the negative class's, so none is taken."""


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


def parse_report(raw: object) -> str | None:
    """A report's whole text. Each line ends in a line feed, so that the text is the same however it was saved."""
    text = clean_text(raw)
    return text and text.replace("\r\n", "\n").replace("\r", "\n")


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

    Only a zero fraction is dropped, since versions 1.1 and 1.10 differ.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if whole := _WHOLE_NUMBER.fullmatch(key):
        key = "0" if whole[2] == "0" else whole[1] + whole[2]
    return key


def parse_number(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A finite number; of several, the first. `decimal` settles `1,234` where the source's habit is known."""
    text = first_value(raw)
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


def parse_urgency(raw: object) -> str | None:
    """A category in which Y and N mean yes and no. In another field they could name two wards."""
    text = parse_category(raw)
    return text and {"y": "yes", "n": "no"}.get(text.lower(), text)


def parse_prediction(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A model's output: any number, or a yes/no flag as 1 or 0. A list must hold just one."""
    text = only_value(raw)
    word = (text or "").lower()
    if word in _YES or word in _NO:
        return float(word in _YES)
    return parse_number(text, decimal)


def parse_amount(raw: object, unit: str | None, decimal: DecimalMark | None = None) -> float | None:
    """A number such as a bone age, which its own unit may follow. Another unit cannot be read."""
    text = only_value(raw)
    if text and unit:
        text = re.sub(rf"(?<=[0-9])\s*{re.escape(unit.removesuffix('s'))}s?$", "", text, flags=re.IGNORECASE)
    return parse_number(text, decimal)


def parse_label(raw: object) -> int | None:
    """A label, 0 or 1. An uncertain one is missing."""
    number = None if is_uncertain(raw) else parse_prediction(raw)
    if number not in (None, 0, 1):
        raise ValueError("not 0 or 1")
    return None if number is None else int(number)


def is_uncertain(label: object) -> bool:
    """Whether a label is -1, which is how CheXpert's labeller says "uncertain"."""
    return bool(_UNCERTAIN.fullmatch(only_value(label) or ""))


def list_items(text: str) -> list[str] | None:
    """The items of a list as JSON, PostgreSQL, Python, NumPy or PyTorch prints it, or None if the text is no list.

    Brackets around the whole list are dropped, so `[[1, 2]]` has two items. Those of a matrix's rows stay in its items.
    """
    inside = _NUMPY_SCALAR.sub(r"\1", text)
    if printed := _PRINTED_ARRAY.fullmatch(inside):
        inside = f"[{printed[1]}]"
    if not _is_bracketed(inside):
        return None
    while _is_bracketed(inside):
        inside = inside[1:-1].strip()
    return [item.strip().strip("'\"") for item in inside.removesuffix(",").split("," if "," in inside else None)]


def first_value(raw: object) -> str | None:
    """The value as text or, where it is a list, its first item."""
    return next(iter(_values(raw)), None)


def only_value(raw: object) -> str | None:
    """The value as text. A list must hold just one."""
    values = _values(raw)
    if len(values) > 1:
        raise SeveralValuesError
    return next(iter(values), None)


def _values(raw: object) -> list[str | None]:
    if _is_list(raw):
        return list(map(clean_text, raw))  # type: ignore[call-overload]
    text = clean_text(raw)
    if text is None:
        return []
    items = list_items(text)
    return list(map(clean_text, text.split("\\") if items is None else items))


def _is_list(raw: object) -> bool:
    return isinstance(raw, Sequence) and not isinstance(raw, str | bytes)


def _is_bracketed(text: str) -> bool:
    """A lone number in round brackets is no list, since a spreadsheet writes -5 as (5)."""
    ends = text[:1] + text[-1:]
    return ends in ("[]", "{}") or (ends == "()" and "," in text)


def _without_thousands_marks(grouped: re.Match[str], decimal: DecimalMark | None) -> str:
    whole, mark, fraction = grouped.groups()
    if fraction is None and whole.count(mark) == 1:
        if mark == decimal or (mark == "." and decimal is None):
            return whole
        if mark == "," and decimal is None:
            raise AmbiguousError("1,234, whose comma could mark decimals or thousands. Write 1.234 or 1234")
    return f"{whole.replace(mark, '')}.{fraction or 0}"
