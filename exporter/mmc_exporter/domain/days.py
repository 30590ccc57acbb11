"""The site's days."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)
WEEK_DAYS = 7


def day_end(day: date, zone: ZoneInfo) -> datetime:
    """The site's midnight after this day."""
    return datetime.combine(day + DAY, time(), zone)


def last_ended_day(now: datetime, zone: ZoneInfo, delay_hours: float) -> date:
    """The latest day that ended at least `delay_hours` ago, in real hours whatever the clocks did."""
    return datetime.fromtimestamp(now.timestamp() - delay_hours * 3600, zone).date() - DAY


def window_start(day: date, window_days: int) -> date:
    return day - (window_days - 1) * DAY


def days_between(first: date, last: date) -> set[date]:
    """Both ends are included."""
    return {first + offset * DAY for offset in range((last - first).days + 1)}


def day_ranges(days: Collection[date]) -> list[tuple[date, date]]:
    """The first and last day of each run of consecutive days, oldest first."""
    firsts, lasts = ([day for day in sorted(days) if day + step not in days] for step in (-DAY, DAY))
    return list(zip(firsts, lasts, strict=True))
