"""How a raw time becomes an instant and a site day."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from mmc_exporter.domain.values import AmbiguousError, clean_text

DateOrder = Literal["day first", "month first"]

# Anything earlier is a system's way to say "unknown": 0001-01-01, 1899-12-30, 1900-01-01 or 1970-01-01.
EARLIEST_DAY = date(1971, 1, 1)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d(?::\d\d)?)?)?")
_YEAR_LAST = re.compile(r"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)(?!\d)")
_DATES = (
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0$)?"),
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)"),
    re.compile(r"(?P<day>\d\d?)\.?[- ]?(?P<month>[a-z]{3,9})\.?,?[- ]?(?P<year>\d{4}|\d\d)(?![\d:])"),
    re.compile(r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})(?!\d)"),
    _YEAR_LAST,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_CLOCK = re.compile(
    r"(?:(?:,? |t|_)?(?P<hour>\d\d|\d(?=:))(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?P<half>[ap]m)?)? ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)


class Moment(NamedTuple):
    instant: datetime  # in UTC
    day: date  # at the site


def parse_time(raw: object, zone: ZoneInfo, order: DateOrder | None = None) -> Moment | None:
    """A raw time as an instant and a site day. None if it is missing, and ValueError if it is unreadable.

    A time with no zone is site time, and keeps the day it names.
    """
    text = clean_text(raw)
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text if _ISO.fullmatch(text) else _as_iso(text, order))
        local = time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
        if local.date() >= EARLIEST_DAY:
            return Moment(local.astimezone(UTC), local.date())
    except AmbiguousError:
        raise
    except (ValueError, OverflowError, KeyError):
        pass
    raise ValueError("not a time")


def date_order(texts: Iterable[str | None]) -> DateOrder | None:
    """Whether a column's dates put the day or the month first, if they prove it.

    For example, 25/03/2020 shows how to read 03/04/2020.
    """
    proven: set[DateOrder] = set()
    for text in texts:
        if text and (match := _YEAR_LAST.match(text.strip())):
            first, second = int(match["a"]), int(match["b"])
            if (first > 12) != (second > 12):
                proven.add("day first" if first > 12 else "month first")
    return proven.pop() if len(proven) == 1 else None


def _as_iso(text: str, order: DateOrder | None) -> str:
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    found = next(filter(None, (pattern.match(text) for pattern in _DATES)), None)
    clock = found and _CLOCK.fullmatch(text, found.end())
    if not found or not clock:
        raise ValueError
    if found.re is _YEAR_LAST:
        month, day = _month_and_day(found, order)
    else:
        month, day = int(found["month"]) if found["month"].isdigit() else _MONTHS[found["month"]], int(found["day"])
    year = int(found["year"]) + (2000 if len(found["year"]) == 2 else 0)
    hour = int(clock["hour"] or 0)
    if clock["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    minutes = f"{clock['minute'] or '00'}:{clock['second'] or '00'}.{clock['fraction'] or 0}"
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minutes}{clock['offset'] or ('Z' if clock['utc'] else '')}"


def _month_and_day(found: re.Match[str], order: DateOrder | None) -> tuple[int, int]:
    first, second = int(found["a"]), int(found["b"])
    if second > 12:
        order = "month first"
    elif first > 12 or (order is None and found["mark"] == "."):
        order = "day first"
    if len(found["year"]) == 2 and order != "month first":
        raise AmbiguousError("20/03/10, whose year could be first or last. Write it as YYYY-MM-DD")
    if order is None and first != second:
        raise AmbiguousError("03/04/2020, which could be in March or April. Write it as YYYY-MM-DD")
    return (first, second) if order == "month first" else (second, first)
