"""Changing the labels of stored images whose days are no longer read in full."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

from mmc_exporter.domain.columns import LABEL_PREFIX, POINT_OF_CARE, REPORT_LABELS
from mmc_exporter.domain.days import day_ranges
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.ingest.comparison import Difference, is_replaced
from mmc_exporter.pipeline.ingest.guard import Guard
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.store import images
from mmc_exporter.store.bulk import in_batches
from mmc_exporter.store.images import StoredRow
from mmc_exporter.store.labels import Labels, StoredLabels
from mmc_exporter.store.models import ModelState

log = logging.getLogger(__name__)


class LateLabels(NamedTuple):
    """What the source now says of one stored image."""

    day: date
    own: Labels
    reported: Labels | None  # None if it has no report, or one that is not labelled yet


def store_late_labels(
    job: Job,
    source: Source,
    state: ModelState,
    options: PassOptions,
    *,
    read: Mapping[str, LateLabels],
    days: Collection[date],
    due: date,
) -> tuple[int, Counter[str]]:
    """Store what was `read` of these days, by image id. Returns how many images changed, and what was kept.

    The guard judges labels that have vanished or are rewritten. If they are many, the stored ones stay. The pass goes
    on all the same, since no drift score depends on them.
    """
    relabelled, problems = 0, Counter[str]()
    for first, last in day_ranges(days):
        with job.store.read() as connection:
            rows = images.by_id(connection, job.name, [i for i, new in read.items() if first <= new.day <= last])
        # The full read may just have moved an image to another day.
        pairs = [(row, read[image_id]) for image_id, row in rows.items() if row.day == read[image_id].day]
        kept: dict[str, set[str]] = {}
        if differences := [found for row, new in pairs if (found := _difference(row, new))]:
            vanished, rewritten = Guard(job, state, first, last, first).rule_on_labels(source, differences)
            counts = {f"vanished_{name}": len(ids) for name, ids in vanished.items()}
            counts |= {f"rewritten_{name}": len(ids) for name, ids in rewritten.items()}
            if not options.accept_changes:
                kept = {name: vanished.get(name, set()) | rewritten.get(name, set()) for name in vanished | rewritten}
                problems += Counter(counts)
            elif counts:
                finding = f"{sum(counts.values()):,} labels of {first} to {last} are replaced or removed"
                with job.store.write() as connection:
                    options.record(connection, job.name, "--accept-changes", finding)
        changes = [(row, labels) for row, new in pairs if (labels := _keeping(row, new, kept)) != row.stored_labels]
        for some in in_batches(changes):
            with job.store.write() as connection:
                images.relabel(connection, job.name, some, due)
        relabelled += len(changes)
    if any(kind.startswith("rewritten_") for kind in problems):
        log.warning(
            "%s: the source has rewritten many old labels, so the stored ones stay. If the source is right, run "
            "`mmc-exporter run --model %s --accept-changes`.",
            *(job.name, job.name),
        )
    return relabelled, problems


def _difference(row: StoredRow, new: LateLabels) -> Difference | None:
    old = row.stored_labels.own
    blanked = [LABEL_PREFIX + finding for finding in old if finding not in new.own]
    replaced = [LABEL_PREFIX + name for name in old if name in new.own and is_replaced(old[name], new.own[name])]
    if row.source_labels and new.reported is None:
        blanked.append(REPORT_LABELS)
    if not (blanked or replaced):
        return None
    place = row.values.get(POINT_OF_CARE)
    return Difference(stored=row, day=row.day, point_of_care=place, blanked=blanked, replaced=replaced)


def _keeping(row: StoredRow, new: LateLabels, kept: Mapping[str, Collection[str]]) -> StoredLabels:
    """The new labels, but for those that this image keeps."""
    old = {name: row.values[name] for name, ids in kept.items() if row.image_id in ids}
    reported = old.pop(REPORT_LABELS, new.reported)
    return StoredLabels.of({**new.own, **{name.removeprefix(LABEL_PREFIX): n for name, n in old.items()}}, reported)
