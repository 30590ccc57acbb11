"""A CSV or Parquet file, through DuckDB."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa

from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING, REPORT_TEXT
from mmc_exporter.domain.fields import Fields
from mmc_exporter.domain.times import Moment, date_order, parse_time
from mmc_exporter.domain.values import AmbiguousError
from mmc_exporter.errors import ExporterError, SourceDownError
from mmc_exporter.inputs.tables.formats import Opened, Wanted, open_csv, open_parquet
from mmc_exporter.inputs.tables.table import Rows, TimeCensus, quoted

MEMORY_LIMIT = "1GB"
_NO_DAY = 0


class FileTable:
    """A CSV or Parquet file as a `Table`.

    Every row's time is read once. The other columns stay with DuckDB until a chunk asks for them. Reports are
    held apart in memory, since DuckDB may write its tables to disk.
    """

    def __init__(self, path: Path, fields: Fields, zone: ZoneInfo, *, reports: bool) -> None:
        self._path = path
        with ExitStack() as resources, translating_errors(path):
            self._database, opened = resources.enter_context(open_file(path, Wanted(fields=fields, reports=reports)))
            self.layout, self.decimal_marks, self._reports = opened
            self._names: Sequence[str] = list(self.layout.used)
            times = self._database.sql(f"SELECT _row, {ACQUIRED_AT} FROM source ORDER BY _row").to_arrow_table()
            self._row_numbers = times["_row"].to_numpy()
            self._moments = self._parse_times(times[ACQUIRED_AT].to_pylist(), zone)
            self._days = np.array([m.day.toordinal() if m else _NO_DAY for m in self._moments], dtype=np.int64)
            self._resources = resources.pop_all()

    def daily_counts(self, first: date, last: date) -> dict[date, int]:
        days, counts = np.unique(self._days[self._positions_between(first, last)], return_counts=True)
        return dict(zip(map(date.fromordinal, days.tolist()), counts.tolist(), strict=True))

    def rows(self, first: date, last: date) -> Rows:
        positions = self._positions_between(first, last)
        numbers = self._row_numbers[positions]
        names = [name for name in self._names if name != REPORT_TEXT]
        with translating_errors(self._path):
            self._database.register("wanted", pa.table({"_row": numbers}))
            table = self._database.sql(
                f"SELECT {', '.join(map(quoted, names))} FROM source "
                f"WHERE _row BETWEEN {numbers[0]} AND {numbers[-1]} AND _row IN (FROM wanted) ORDER BY _row"
            ).to_arrow_table()
        columns = {name: _values(name, table[name]) for name in names}
        if REPORT_TEXT in self._names:
            assert self._reports is not None
            # `take` would first join the chunks, and so copy every report of the file.
            columns[REPORT_TEXT] = [self._reports[number].as_py() for number in numbers.tolist()]
        return Rows([moment for position in positions.tolist() if (moment := self._moments[position])], columns)

    def narrowed(self, names: Sequence[str]) -> "FileTable":
        table = copy(self)
        table._names = names
        return table

    def census(self, first: date, last: date, today: date) -> TimeCensus:
        untimed = int((self._days == _NO_DAY).sum())
        return TimeCensus(untimed, 2 * untimed > len(self._days), int((self._days > today.toordinal()).sum()))

    def oldest_day(self) -> date | None:
        return min((moment.day for moment in self._moments if moment), default=None)

    def newest_day(self, not_after: datetime) -> date | None:
        return max((moment.day for moment in self._moments if moment and moment.instant <= not_after), default=None)

    def close(self) -> None:
        self._resources.close()

    def _positions_between(self, first: date, last: date) -> np.ndarray:
        return np.flatnonzero((self._days >= first.toordinal()) & (self._days <= last.toordinal()))

    def _parse_times(self, texts: list[str | None], zone: ZoneInfo) -> list[Moment | None]:
        distinct = dict.fromkeys(texts)
        order = date_order(distinct)
        for text in distinct:
            try:
                distinct[text] = parse_time(text, zone, order)
            except AmbiguousError as ambiguity:
                raise ExporterError(
                    f"{self._path.name}, row {texts.index(text) + 1} of the data: "
                    f"column {self.layout.used[ACQUIRED_AT]} has a date such as {ambiguity}."
                ) from None
            except ValueError:
                continue
        return list(map(distinct.get, texts))


@contextmanager
def open_file(path: Path, wanted: Wanted) -> Iterator[tuple[duckdb.DuckDBPyConnection, Opened]]:
    """Load a CSV or Parquet file into a database of its own."""
    before = path.stat()
    with path.open("rb") as file:
        opener = open_parquet if file.read(4) == b"PAR1" else open_csv
    with _private_database() as database:
        opened = opener(database, path, wanted)
        after = path.stat()
        if (after.st_mtime_ns, after.st_size) != (before.st_mtime_ns, before.st_size):
            raise SourceDownError(f"{path} changed while it was being read. Run again once it is complete.")
        yield database, opened


@contextmanager
def translating_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into an ExporterError.

    DuckDB's own messages quote whole rows, so only a line number is taken from them.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None:  # Arrow's, on unpacking
            raise ExporterError(f"{path.name} cannot be unpacked. Check that it is complete.") from None
        raise SourceDownError(f"cannot read {path}: {error.strerror}. Check `file`.") from None
    except duckdb.OutOfMemoryException:
        raise ExporterError(f"{path.name} has rows too large to read. Check its embeddings.") from None
    except (duckdb.Error, pa.ArrowException, UnicodeError) as error:
        line = re.search(r"CSV Error on Line: (\d+)", str(error))
        place = f"{path.name}, line {line[1]}" if line else path.name
        if isinstance(error, UnicodeError) or re.search("unicode|utf-?8 encod", str(error), re.IGNORECASE):
            raise ExporterError(f'{place}: the text is not UTF-8. Save the file as "CSV UTF-8".') from None
        raise ExporterError(
            f"{place}: cannot be read as CSV or Parquet. Check that the file is complete, that its quotes are "
            "closed, and that no row has more cells than the header."
        ) from None


@contextmanager
def _private_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a temporary DuckDB database that never fetches an extension.

    What outgrows memory spills to a folder that only this user can enter.
    """
    with tempfile.TemporaryDirectory(prefix="mmc-exporter-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
            "memory_limit": MEMORY_LIMIT,
            "threads": 1,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            # A row group must fit in memory, and the usual 122,880 embeddings do not.
            database.execute("SET disable_parquet_prefetching = true")
            database.execute("ATTACH ':memory:' AS scratch (ROW_GROUP_SIZE 4096); USE scratch")
            yield database


def _values(name: str, column: pa.ChunkedArray) -> list[Any]:
    if name != EMBEDDING or not pa.types.is_list(column.type):
        return column.to_numpy(zero_copy_only=False).tolist()
    vectors: list[Any] = []
    for chunk in column.chunks:
        numbers, offsets = chunk.values.to_numpy(zero_copy_only=False), chunk.offsets.to_pylist()
        for row, present in enumerate(chunk.is_valid().to_pylist()):
            vectors.append(numbers[offsets[row] : offsets[row + 1]].copy() if present else None)
    return vectors
