"""Source rows with typed values, held as columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import repeat
from typing import Any, Self

from mmc_exporter.domain.columns import is_field

Column = tuple[Any, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Batch:
    """The rows of some whole days, oldest first. A stage of ingest makes a new batch, and never changes one."""

    image_ids: tuple[str, ...]
    acquired_at: tuple[datetime, ...]  # in UTC
    days: tuple[date, ...]  # in the site's time zone
    columns: Mapping[str, Column]  # every other column, under our name for it. A missing value is None
    # These two are empty until the batch is enriched.
    embedding_digests: tuple[str | None, ...] = ()  # of the source's embedding, or else of the image file's
    unreadable: tuple[str | None, ...] = ()  # why the image file could not be used

    def __len__(self) -> int:
        return len(self.image_ids)

    def column(self, name: str) -> Column:
        """A column's values. They are all None if the source lacks it."""
        return self.columns.get(name) or (None,) * len(self)

    def take(self, rows: Sequence[int]) -> Self:
        """A batch of the rows at these positions."""

        def chosen(column: Column) -> Column:
            return tuple(map(column.__getitem__, rows)) if column else ()

        return replace(
            self,
            image_ids=chosen(self.image_ids),
            acquired_at=chosen(self.acquired_at),
            days=chosen(self.days),
            columns={name: chosen(column) for name, column in self.columns.items()},
            embedding_digests=chosen(self.embedding_digests),
            unreadable=chosen(self.unreadable),
        )

    def with_gaps_filled(self, fallbacks: Mapping[str, Sequence[Any]]) -> Self:
        """A batch whose missing values come from these columns instead."""
        filled = {name: fill_gaps(self.column(name), column) for name, column in fallbacks.items()}
        return replace(self, columns={**self.columns, **filled})

    def fields_by_row(self) -> Iterator[dict[str, str | float]]:
        return self._by_row({name: name for name in self.columns if is_field(name)})

    def findings_by_row(self, prefix: str) -> Iterator[dict[str, float]]:
        """Each row's outputs or labels, by finding."""
        return self._by_row({name.removeprefix(prefix): name for name in self.columns if name.startswith(prefix)})

    def _by_row(self, names: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        """One mapping for each row, without its missing values. `names` gives each key's column."""
        rows = zip(*(self.columns[name] for name in names.values()), strict=True) if names else repeat((), len(self))
        for row in rows:
            pairs = zip(names, row, strict=False)
            yield {key: value for key, value in pairs if value is not None} if None in row else dict(pairs)


def fill_gaps(column: Column, fallback: Sequence[Any]) -> Column:
    return tuple(other if value is None else value for value, other in zip(column, fallback, strict=True))
