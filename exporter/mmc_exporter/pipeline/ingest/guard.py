"""Telling a mirror that is damaged or half reloaded from one whose rows have really changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from mmc_exporter.domain.columns import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.fields import POINT_OF_CARE
from mmc_exporter.domain.record import Record
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.ingest.spool import Spool
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images, scores
from mmc_exporter.store.images import StoredRow, scope_code
from mmc_exporter.store.models import ModelState

MAX_LOST_SHARE = 0.1
MAX_BLANKED_SHARE = 1 / 3  # of a column's values, where no alert is at stake
MIN_BLANKED_VALUES = 10

# Some records, and the digests of the embeddings that they do not carry themselves, by image id.
Chunk = tuple[Sequence[Record], dict[str, str]]


@dataclass(frozen=True)
class _Part:
    """Some stored rows whose losses are judged together."""

    name: str
    ids: Collection[str]
    max_blanked_share: float = MAX_BLANKED_SHARE


class Reread:
    """The stored rows of the days that a pass has read again."""

    def __init__(self, job: Job, state: ModelState, first: date, last: date, usual_first: date) -> None:
        self._job, self._first = job, first
        with job.store.read() as connection:
            self.stored = stored = images.current_rows(connection, job.name, first, last)
            day = state.scored_through or date.min
            latest = list(scores.load(connection, scores.Selection(job.name, day, day), detail=False))
        self._parts = [_Part(f"for {first} to {last}", stored)]
        if first < usual_first:  # a long reread must not dilute what a daily one would refuse
            self._parts.append(
                _Part(f"since {usual_first}", {i for i, row in stored.items() if row.day >= usual_first})
            )
        # Losses that are small beside the whole site could still end the drift of one room, or of the last weeks.
        for score in latest:
            if score.drift_active:
                start, code = window_start(day, job.model.window_days), scope_code(score.point_of_care)
                ids = {i for i, row in stored.items() if row.day >= start and code in (0, _scope(row))}
                self._parts.append(_Part(f"in the window of {score.point_of_care or 'the site'}", ids, MAX_LOST_SHARE))

    def absent_rows(self, source: Source, spool: Spool, newest: date | None, accept: bool) -> tuple[list[str], int]:
        """The stored images that the source has deleted, and how many more it lacks that are kept."""
        absent = lost = [image_id for image_id in self.stored if image_id not in spool.times]
        if absent and spool.times and (source.oldest_day() or self._first) >= self._first:
            oldest = min(spool.times.values())
            lost = [image_id for image_id in absent if self.stored[image_id].acquired_at >= oldest]
        if not accept:
            for part in self._parts:
                count = sum(image_id in part.ids for image_id in lost)
                if count > MAX_LOST_SHARE * len(part.ids):
                    raise self._job.error(
                        f"the source lacks {count:,} of the {len(part.ids):,} images stored {part.name}, so nothing "
                        "was changed. Repair the mirror or, if they were deleted on purpose, add --accept-deletions."
                    )
            # A mirror that was restored from a backup has yet to catch up with these.
            lost = [image_id for image_id in lost if newest and self.stored[image_id].day <= newest]
        return lost, len(absent) - len(lost)

    def vanished_columns(self, chunks: Iterable[Chunk], dropped: Collection[str]) -> dict[str, int]:
        """The columns that have lost much of their stored values, and how many, but for those `dropped` on purpose.

        A view that loses a column, or joins a table that is being reloaded, does that. To believe it would rewrite
        weeks of scores without that column, and could resolve an alert.
        """
        tallies = [(part, Counter[str](), Counter[str]()) for part in self._parts]
        for records, embedded in chunks if self.stored else ():
            for record in records:
                if old := self.stored.get(record.image_id):
                    before = _columns(old, old.embedding is not None)
                    gone = before - _columns(record, record.embedding is not None or record.image_id in embedded)
                    for part, had, lost in tallies:
                        if record.image_id in part.ids:
                            had.update(before)
                            lost.update(gone)
        return {
            name: tallies[0][2][name]
            for part, had, lost in tallies
            for name, count in lost.items()
            if count >= MIN_BLANKED_VALUES and count > part.max_blanked_share * had[name] and name not in dropped
        }

    def keep_values(self, chunk: Chunk, columns: Mapping[str, int]) -> None:
        """Give the images that are already stored their old values of these columns. New images simply lack them."""
        records, embedded = chunk
        for record in records if columns else ():
            if old := self.stored.get(record.image_id):
                record.fields = _only(old.fields, columns, "") | record.fields
                record.predictions = _only(old.predictions, columns, PREDICTION_PREFIX) | record.predictions
                record.labels = _only(old.labels, columns, LABEL_PREFIX) | record.labels
                if "model_version" in columns:
                    record.model_version = record.model_version or old.model_version
                if "embedding" in columns and old.embedding:
                    embedded.setdefault(record.image_id, old.embedding)


def _scope(row: StoredRow) -> int:
    return scope_code(str(row.fields.get(POINT_OF_CARE, "")))


def _columns(row: Record | StoredRow, embedded: bool) -> set[str]:
    names = {*row.fields, *(PREDICTION_PREFIX + f for f in row.predictions), *(LABEL_PREFIX + f for f in row.labels)}
    return names | {name for name, has in (("model_version", row.model_version), ("embedding", embedded)) if has}


def _only(values: dict, columns: Mapping[str, int], prefix: str) -> dict:
    return {name: value for name, value in values.items() if prefix + name in columns}
