"""What a mirror and a file have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol

from mmc_exporter.domain.embeddings import MAX_EMBEDDING_LENGTH
from mmc_exporter.domain.times import Moment
from mmc_exporter.domain.values import DecimalMark
from mmc_exporter.inputs.tables.layout import Layout

# Enough of an overlong vector to tell that it is one, so the rest need not be fetched.
VECTOR_CUT = MAX_EMBEDDING_LENGTH + 1
VECTOR_TEXT_CUT = 32 * MAX_EMBEDDING_LENGTH


@dataclass(frozen=True)
class Rows:
    """Rows that have a time, by column under our names. A value is text or None; a vector may be an array."""

    moments: list[Moment]
    columns: dict[str, list[Any]]


@dataclass(frozen=True)
class TimeCensus:
    """Counts of the rows that no range of days returns: those with no usable time, and those in the future."""

    untimed: int
    mostly_untimed: bool
    future: int


class Table(Protocol):
    layout: Layout
    decimal_marks: Mapping[str, DecimalMark]

    def daily_counts(self, first: date, last: date) -> dict[date, int]:
        """About how many rows each day has. It may include neighbouring days, and is empty only if the range is."""

    def rows(self, first: date, last: date) -> Rows: ...

    def narrowed(self, names: Sequence[str]) -> "Table":
        """The same table with only these columns. That is the only way to get `report_text`."""

    def census(self, first: date, last: date, today: date) -> TimeCensus:
        """Count the untimed and future rows of the whole source, or of these days where a query needs a range."""

    def oldest_day(self) -> date | None: ...

    def newest_day(self, not_after: datetime) -> date | None: ...

    def close(self) -> None: ...


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
