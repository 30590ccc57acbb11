"""A cron expression as an APScheduler trigger, with cron's meaning where APScheduler's differs."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NICKNAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9][0-9]?))?")


def cron_trigger(expression: str, zone: ZoneInfo) -> BaseTrigger:
    """The trigger for a cron expression. Raises ValueError for one that is malformed or never fires."""
    parts = _NICKNAMES.get(expression.strip(), expression).lower().split()
    if len(parts) != 5:
        raise ValueError('expected five cron fields (minute, hour, day, month, weekday), such as "0 7 * * *"')
    minute, hour, day, month, weekday = parts
    shared = {
        "minute": _comma_separated(_expand(minute, "minute", 0, 59)),
        "hour": _comma_separated(_expand(hour, "hour", 0, 23)),
        "month": _comma_separated(_expand(month, "month", 1, 12, _MONTHS)),
        "timezone": zone,
    }
    days = _comma_separated(_expand(day, "day", 1, 31))
    # Cron counts from Sunday, as 0 or 7. APScheduler counts from Monday.
    weekdays = _comma_separated({(number - 1) % 7 for number in _expand(weekday, "weekday", 0, 7, _WEEKDAYS)})
    if not day.startswith("*") and not weekday.startswith("*"):
        return OrTrigger([CronTrigger(day=days, **shared), CronTrigger(day_of_week=weekdays, **shared)])
    within_a_leap_year = CronTrigger(day=days, end_date="2025-01-01", **shared)
    if within_a_leap_year.get_next_fire_time(None, datetime(2024, 1, 1, tzinfo=zone)) is None:
        raise ValueError("that day never comes in that month")
    return CronTrigger(day=days, day_of_week=weekdays, **shared)


def _expand(field: str, what: str, low: int, high: int, names: tuple[str, ...] = ()) -> set[int]:
    numbers = {f"{n:0{width}}": n for n in range(low, high + 1) for width in (1, 2)}
    numbers |= {name: n for n, name in enumerate(names, low)}
    mistake = ValueError(f"the {what} field takes *, or numbers from {low} to {high} in lists, rising ranges and steps")
    chosen: set[int] = set()
    for term in field.split(","):
        match = _TERM.fullmatch(term)
        if not match or any(end and end not in numbers for end in match.group(1, 2)):
            raise mistake
        start, stop, step = match.groups()
        first = numbers[start] if start else low
        last = numbers[stop] if stop else high if step or not start else first
        if stop == "sun" and first:
            last = high
        if first > last:
            raise mistake
        chosen.update(range(first, last + 1, int(step or 1)))
    return chosen


def _comma_separated(numbers: set[int]) -> str:
    return ",".join(map(str, sorted(numbers)))
