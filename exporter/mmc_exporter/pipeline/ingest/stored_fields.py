"""Applying edited `fields` to stored rows that the source no longer has, and so cannot be read again."""

from collections import Counter
from collections.abc import Collection
from datetime import date
from typing import Any

from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.fields import Field
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images

READ_SHARE = 0.9  # of the share of the latest window's images that have the field


def convert_stored_fields(job: Job, first: date, last: date) -> None:
    """Revise each of these days' rows that holds a number where a category is wanted, or the reverse."""
    with job.store.read() as connection:
        rows = images.current_rows(connection, job.name, first, last).values()
    fields = job.model.watched_fields
    changes: dict[str, dict[str, Any]] = {}
    readable: Counter[str] = Counter()
    for row in rows:
        for name, value in row.values.items():
            if name in fields and isinstance(value, str) != (fields[name].kind == "category"):
                converted = changes.setdefault(row.image_id, {})[name] = _converted(fields[name], value)
                readable[name] += -1 if converted is None else 1
    for name, balance in readable.items():
        if balance < 0:
            raise job.error(
                f"most stored values of {name} since {first} are not numbers, and the source no longer has their rows. "
                f"Set `fields: {{{name}: category}}`."
            )
    with job.store.write() as connection:
        images.revise_fields(connection, job.name, [row for row in rows if row.image_id in changes], changes)


def fields_never_read(job: Job, added: Collection[str], first: date, last: date, due: date) -> set[str]:
    """The `added` fields that these days' rows lack far more often than the latest window's do.

    In a reference, that would make it normal for the field to be missing, and its presence a drift.
    """

    def shares(first: date, last: date) -> dict[str, float]:
        with job.store.read() as connection:
            rows = images.current_rows(connection, job.name, first, last).values()
        return {name: sum(name in row.values for row in rows) / max(1, len(rows)) for name in added}

    then, now = shares(first, last), shares(window_start(due, job.model.window_days), due)
    return {name for name in added if then[name] < READ_SHARE * now[name]}


def _converted(field: Field, value: str | float) -> str | float | None:
    try:
        return field.parse(value if isinstance(value, str) else str(value).removesuffix(".0"))
    except ValueError:
        return None
