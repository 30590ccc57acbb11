"""Recognising a source that has purged its old days, though some of their rows may survive."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from itertools import accumulate

from mmc_exporter.domain.days import DAY
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images
from mmc_exporter.store.images import StoredRow

SURVIVOR_WEIGHT = 2  # so up to a third of a purged day's rows may survive
NEW_ROW_WEIGHT = 10  # other images in place of the stored ones are no purge
EARLIER_DAYS = 28


def purged_through(
    job: Job,
    source: Source,
    absent: Collection[StoredRow],
    stored: Mapping[str, StoredRow],
    read: Mapping[str, date],
    newest: date,
) -> date | None:
    """The last day that a purge has reached, in whole or in part, or None if the absent rows are not explained so.

    The oldest days must have lost most of their rows, as must the weeks before them, and later days must be there.
    `read` has the day of each row that was read, and `newest` is the source's last day.
    """
    if not absent:
        return None
    days = sorted({row.day for row in stored.values()})
    lost = Counter(row.day for row in absent)
    balance = lost.copy()
    for image_id, day in read.items():
        balance[day] -= SURVIVOR_WEIGHT if image_id in stored else NEW_ROW_WEIGHT
    totals = list(accumulate((balance[day] for day in days), initial=0))
    whole_days = totals.index(max(totals))
    through = days[min(whole_days, len(days) - 1)]  # a purge may cut through the next day
    later_days_remain = newest > (days[whole_days - 1] if whole_days else date.min)
    if min(lost) > through or not later_days_remain:
        return None
    first, last = days[0] - EARLIER_DAYS * DAY, days[0] - DAY
    with job.store.read() as connection:
        earlier = images.daily_counts(connection, job.name, first, last)
    counts = source.daily_counts(first, last)
    survivors = sum(counts.get(day, 0) for day in earlier)
    return through if (1 + SURVIVOR_WEIGHT) * survivors <= sum(earlier.values()) else None
