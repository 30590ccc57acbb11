"""Telling a mirror that is damaged or half reloaded from one whose rows have really changed."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime

from mmc_exporter.domain.batch import Batch, Column, fill_gaps
from mmc_exporter.domain.columns import EMBEDDING, POINT_OF_CARE, is_field
from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.scope import Scope
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images, scores
from mmc_exporter.store.images import StoredRow
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.revisions import Selection

MAX_LOST_SHARE = 0.1
MAX_BLANKED_SHARE = 1 / 3  # of a column's values, where no alert is at stake
MIN_BLANKED_VALUES = 10


@dataclass(frozen=True)
class _RowGroup:
    """Some stored rows whose losses are judged together."""

    description: str
    ids: Collection[str]
    max_blanked_share: float = MAX_BLANKED_SHARE


class Guard:
    """Compares what a pass reads with the stored rows of the same days."""

    def __init__(self, job: Job, state: ModelState, first: date, last: date, usual_first: date) -> None:
        self._job, self._first = job, first
        with job.store.read() as connection:
            self.stored = stored = images.current_rows(connection, job.name, first, last)
            day = state.scored_through or date.min
            latest = list(scores.load(connection, Selection(job.name, day, day), detail=False))
        self._columns: set[str] = set().union(*(row.values for row in stored.values()))
        self._blanked: dict[str, list[str]] = {}  # for each stored image that was read again, the columns it lost
        self._groups = [_RowGroup(f"for {first} to {last}", stored)]
        if first < usual_first:  # a long reread must not dilute what a daily one would refuse
            recent = {image_id for image_id, row in stored.items() if row.day >= usual_first}
            self._groups.append(_RowGroup(f"since {usual_first}", recent))
        # Losses that are small beside the whole site could still end the drift of one room, or of the last weeks.
        start = window_start(max(day, first), job.model.window_days)
        for scope in (score.scope for score in latest if score.drift_active):
            ids = {image_id for image_id, row in stored.items() if row.day >= start and _is_in(scope, row)}
            self._groups.append(_RowGroup(f"in the window of {scope}", ids, MAX_LOST_SHARE))

    def stored_fields(self) -> set[str]:
        return set(filter(is_field, self._columns))

    def watch(self, batch: Batch) -> None:
        """Note which of their stored values the rows of this batch lack."""
        known = [(row, image_id) for row, image_id in enumerate(batch.image_ids) if image_id in self.stored]
        columns = {name: _stored_form(batch, name) for name in self._columns}
        with_gaps = {name: column for name, column in columns.items() if None in column}
        for row, image_id in known:
            had = self.stored[image_id].values
            self._blanked[image_id] = [
                name for name, column in with_gaps.items() if column[row] is None and name in had
            ]

    def absent_rows(
        self, source: Source, times: Mapping[str, datetime], newest: date | None, accept: bool
    ) -> tuple[list[StoredRow], int]:
        """The stored images that the source has deleted, and how many more it lacks that are kept."""
        absent = lost = [image_id for image_id in self.stored if image_id not in times]
        if absent and times and (source.oldest_day() or self._first) >= self._first:
            oldest = min(times.values())
            lost = [image_id for image_id in absent if self.stored[image_id].acquired_at >= oldest]
        if not accept:
            for group in self._groups:
                count = sum(image_id in group.ids for image_id in lost)
                if count > MAX_LOST_SHARE * len(group.ids):
                    raise self._job.error(
                        f"the source lacks {count:,} of the {len(group.ids):,} images stored {group.description}, so "
                        "nothing was changed. Repair the mirror or, if they were deleted on purpose, add "
                        "--accept-deletions."
                    )
            # A mirror that was restored from a backup has yet to catch up with these.
            lost = [image_id for image_id in lost if newest and self.stored[image_id].day <= newest]
        return [self.stored[image_id] for image_id in lost], len(absent) - len(lost)

    def vanished_columns(self, dropped: Collection[str]) -> dict[str, int]:
        """The columns that have lost much of their stored values, and how many, but for those `dropped` on purpose.

        A view that loses a column, or joins a table that is being reloaded, does that. To believe it would rewrite
        weeks of scores without that column, and could resolve an alert.
        """
        in_all = Counter(name for names in self._blanked.values() for name in names)
        vanished = {}
        for group in self._groups:
            reread = [image_id for image_id in group.ids if image_id in self._blanked]
            for name, lost in Counter(name for image_id in reread for name in self._blanked[image_id]).items():
                had = sum(name in self.stored[image_id].values for image_id in reread)
                if lost >= MIN_BLANKED_VALUES and lost > group.max_blanked_share * had and name not in dropped:
                    vanished[name] = in_all[name]
        return vanished

    def with_stored_values(self, batch: Batch, columns: Collection[str]) -> Batch:
        """The batch with the stored values of these columns where it lacks them. New images go on lacking them."""
        rows = [self.stored.get(image_id) for image_id in batch.image_ids]
        old = {name: [row.values.get(name) if row else None for row in rows] for name in columns}
        if EMBEDDING in old:
            batch = replace(batch, embedding_digests=fill_gaps(batch.embedding_digests, old.pop(EMBEDDING)))
        return batch.with_gaps_filled(old)


def _is_in(scope: Scope, row: StoredRow) -> bool:
    return scope.is_whole_site or Scope.named(row.values.get(POINT_OF_CARE)) == scope


def _stored_form(batch: Batch, name: str) -> Column:
    """A stored row holds its embedding's digest, whether the vector came from the source or from a file."""
    return batch.embedding_digests if name == EMBEDDING else batch.column(name)
