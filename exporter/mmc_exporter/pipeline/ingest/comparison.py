"""How the rows that a pass reads differ from the stored ones. `guard.py` judges the differences."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import compress
from typing import Any

from mmc_exporter.domain.batch import Batch, Column, fill_gaps
from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING, LABEL_PREFIX, POINT_OF_CARE, REPORT_LABELS
from mmc_exporter.domain.values import category_key
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images
from mmc_exporter.store.images import StoredRow

SAME_TIME = timedelta(minutes=1)
ANOTHER_IMAGE_SHARE = 1 / 4  # of the values that both rows have


@dataclass(frozen=True, kw_only=True, repr=False)
class Difference:
    """What the source now says of a stored image. A value that it has gained is no difference."""

    stored: StoredRow
    day: date
    point_of_care: str | None
    blanked: Collection[str] = ()  # the columns whose values have gone
    replaced: Collection[str] = ()  # and those that have another value

    @property
    def is_another_image(self) -> bool:
        """Whether the id now names a different image. A corrected date leaves the other values as they were."""
        shared = {name for name in self.stored.values if not name.startswith(LABEL_PREFIX)} - {
            *self.blanked,
            REPORT_LABELS,
        }
        return self.day != self.stored.day and len(shared & {*self.replaced}) > ANOTHER_IMAGE_SHARE * len(shared)


@dataclass(repr=False)
class Comparison:
    """Follows one read, a batch at a time. Everything in it is by image id."""

    job: Job
    stored: dict[str, StoredRow]  # the images of the days that are read
    elsewhere: dict[str, StoredRow] = field(default_factory=dict)  # those of other days whose ids were read
    differences: dict[str, Difference] = field(default_factory=dict)
    unchanged: set[str] = field(default_factory=set)
    days: dict[str, date] = field(default_factory=dict)  # of every row that was read
    dated_ids: dict[str, str] = field(default_factory=dict)  # for the rows that are stored under such an id

    def add(self, batch: Batch) -> None:
        self.days.update(zip(batch.image_ids, batch.days, strict=True))
        for image_id, day in zip(batch.image_ids, batch.days, strict=True):
            # Of the rows that share an id, the latest counts.
            self.differences.pop(image_id, None)
            self.dated_ids.pop(image_id, None)
            self.unchanged.discard(image_id)
            if (image_id not in self.stored or self.stored[image_id].day != day) and dated_id(
                image_id, day
            ) in self.stored:
                self.dated_ids[image_id] = dated_id(image_id, day)
        ids = [self.dated_ids.get(image_id, image_id) for image_id in batch.image_ids]
        with self.job.store.read() as connection:
            self.elsewhere |= images.by_id(connection, self.job.name, [i for i in ids if i not in self.stored])
        found = [self.stored.get(image_id) or self.elsewhere.get(image_id) for image_id in ids]
        if any(found):
            same = list(images.is_stored_as(batch, found))
            self.unchanged.update(compress(batch.image_ids, same))
            self._compare(batch, {position: row for position, row in enumerate(found) if row and not same[position]})

    def set_apart(self, image_ids: Collection[str]) -> None:
        """Store these rows as new images, with their day after their id, since the id itself is taken."""
        for image_id in image_ids:
            self.dated_ids[image_id] = dated_id(image_id, self.differences.pop(image_id).day)

    def read_ids(self) -> dict[str, date]:
        """The day of each row that was read, under the id that the store has for it."""
        return {self.dated_ids.get(image_id, image_id): day for image_id, day in self.days.items()}

    def to_store(self, batch: Batch, kept_values: Mapping[str, Collection[str]]) -> Batch:
        """The batch's new and changed rows, under their stored ids, and with the stored values that they keep."""
        if self.unchanged:
            batch = batch.take([row for row, image_id in enumerate(batch.image_ids) if image_id not in self.unchanged])
        if self.dated_ids:
            batch = replace(batch, image_ids=tuple(self.dated_ids.get(i, i) for i in batch.image_ids))
        old = {
            name: [
                (self.stored.get(i) or self.elsewhere[i]).values[name] if i in ids else None for i in batch.image_ids
            ]
            for name, ids in kept_values.items()
        }
        if EMBEDDING in old:
            batch = replace(batch, embedding_digests=fill_gaps(batch.embedding_digests, old.pop(EMBEDDING)))
        return batch.with_gaps_filled(old)

    def _compare(self, batch: Batch, known: Mapping[int, StoredRow]) -> None:
        blanked: dict[int, list[str]] = defaultdict(list)
        replaced: dict[int, list[str]] = defaultdict(list)
        values = [(position, row.values) for position, row in known.items()]
        for name in set().union(*(had for _, had in values)):
            column = _stored_form(batch, name)
            for position, had in values:
                if (old := had.get(name)) != column[position] and old is not None:
                    if column[position] is None:
                        blanked[position].append(name)
                    elif name != REPORT_LABELS and is_replaced(old, column[position]):
                        replaced[position].append(name)
        for position, row in known.items():
            if row.day != batch.days[position] or abs(row.acquired_at - batch.acquired_at[position]) > SAME_TIME:
                replaced[position].append(ACQUIRED_AT)
        rooms = batch.column(POINT_OF_CARE)
        for position in {*blanked, *replaced}:
            self.differences[batch.image_ids[position]] = Difference(
                stored=known[position],
                day=batch.days[position],
                point_of_care=rooms[position],
                blanked=blanked.get(position, ()),
                replaced=replaced.get(position, ()),
            )


def is_replaced(old: Any, new: Any) -> bool:
    """Whether two values differ by more than spelling, rounding or the kind of their field."""
    if isinstance(old, str) != isinstance(new, str):
        return False
    if isinstance(old, str):
        return old != new and category_key(old) != category_key(new)
    return not math.isclose(old, new, rel_tol=1e-3, abs_tol=1e-4)


def dated_id(image_id: str, day: date) -> str:
    """The id under which an image is stored if its own is taken."""
    return f"{image_id}@{day}"


def _stored_form(batch: Batch, name: str) -> Column:
    """A stored row holds its embedding's digest, whether the vector came from the source or from a file."""
    return batch.embedding_digests if name == EMBEDDING else batch.column(name)
