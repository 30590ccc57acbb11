"""How `result_at` becomes the time that the model took, which is all that is kept of it."""

from contextlib import suppress
from datetime import UTC, datetime, time
from typing import get_args
from zoneinfo import ZoneInfo

from mmc_exporter.domain.times import DateOrder, parse_time
from mmc_exporter.domain.values import AmbiguousError

CLOCKS_DIFFER_SECONDS = 120  # a result may seem this much earlier than its image, and then took no time


class BeforeImageError(ValueError):
    """The result is earlier than its image, as when the two times are in different zones."""


def seconds_to_result(raw: object, acquired_at: datetime, zone: ZoneInfo) -> float | None:
    """The seconds from an image to its result, and ValueError if `raw` is unreadable or earlier than the image.

    It is None if `raw` is missing, or if either time is only a date.
    """
    readings = _readings(raw, zone)
    answered = min(readings, key=lambda instant: abs(instant - acquired_at), default=None)
    if answered is None or _is_date(acquired_at, zone) or _is_date(answered, zone):
        return None
    seconds = (answered - acquired_at).total_seconds()
    if seconds < -CLOCKS_DIFFER_SECONDS:
        raise BeforeImageError
    return round(max(0.0, seconds), 1)


def duration(seconds: float) -> str:
    """A length of time in round words, such as `40 seconds`, `4 minutes` or `3.1 hours`."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}" if seconds >= 10 * size else f"{seconds / size:.2g} {unit}"
    return "under 2 seconds" if seconds < 2 else f"{seconds:.0f} seconds"


def _readings(raw: object, zone: ZoneInfo) -> list[datetime]:
    """What a raw time may mean. 03/04/2020 has two readings, and so has 01:30 on the night that clocks go back."""
    try:
        moments = [parse_time(raw, zone)]
    except AmbiguousError:
        moments = []
        for order in get_args(DateOrder):
            with suppress(ValueError):
                moments.append(parse_time(raw, zone, order))
        if not moments:
            raise
    instants = [moment.instant for moment in moments if moment]
    return instants + [instant.astimezone(zone).replace(fold=1).astimezone(UTC) for instant in instants]


def _is_date(instant: datetime, zone: ZoneInfo) -> bool:
    """Whether a time in UTC is exactly midnight, there or at the site, which is how systems write a bare date."""
    return time() in (instant.time(), instant.astimezone(zone).time())
