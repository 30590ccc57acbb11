"""How a raw value becomes an age that is too coarse to give away a date of birth."""

import math
import re

from mmc_exporter.domain.values import DecimalMark, first_value, parse_category, parse_number

PATIENT_AGE = "patient_age"
OLDEST_AGE = 90.0  # stands for every age over 89
OLDEST_PLAUSIBLE_AGE = 120  # a greater one is a placeholder, such as 999, or counts from a birth in 1900
IN_MONTHS_UNDER = 2

_MONTH_TOLERANCE = 0.01  # seven months may be written 0.583
_MASKED = ("90+", ">89", ">=90", "89+")
_UNITS_PER_YEAR = {"y": 1.0, "m": 12.0, "w": 365.25 / 7, "d": 365.25, "h": 365.25 * 24}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([ymwdh])(?:ears?|rs?|onths?|ons?|os?|eeks?|ks?|ays?|ours?)?,? ?")
_CLOCK = re.compile(r"(?<![0-9:.])([0-9]+):[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$")
_ISO_DURATION = re.compile(r"p([0-9.ymwd]*)(?:t([0-9]+h)?[0-9.ms]*)?")


def parse_age(raw: object, decimal: DecimalMark | None = None) -> float | None:
    """A rounded age in years, from a number, DICOM's `042Y` or `018M`, an interval, or a masked `90+`."""
    years = _exact_years(raw, decimal)
    return None if years is None else rounded_age(years)


def parse_age_group(raw: object) -> str | None:
    """An age as a category. A group such as `40-49` stays as it was typed, and an exact age is rounded."""
    try:
        years = _exact_years(raw, None)
    except ValueError:
        years = None
    return parse_category(raw) if years is None or years == rounded_age(years) else f"{rounded_age(years):g}"


def rounded_age(years: float) -> float:
    """Completed years, or completed months under two years. With the study's date, a finer age gives the birthday."""
    if years > OLDEST_AGE - 1:
        return OLDEST_AGE
    months = math.floor(12 * years + _MONTH_TOLERANCE)
    return months / 12 if months < 12 * IN_MONTHS_UNDER else float(months // 12)


def _exact_years(raw: object, decimal: DecimalMark | None) -> float | None:
    text = (first_value(raw) or "").lower()
    if text.replace(" ", "") in _MASKED:
        return OLDEST_AGE
    duration = _ISO_DURATION.fullmatch(text)
    parts = "".join(duration.groups("")) if duration else _CLOCK.sub(r"\1h", text)
    if parts and not _PART.sub("", parts):
        years: float | None = sum(float(count) / _UNITS_PER_YEAR[unit] for count, unit in _PART.findall(parts))
    else:
        years = parse_number(text, decimal)
    if years is not None and not 0 <= years <= OLDEST_PLAUSIBLE_AGE:
        raise ValueError("not a plausible age")
    return years
