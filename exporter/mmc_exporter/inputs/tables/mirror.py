"""A PostgreSQL table, view or query, read in ranges that an index on its time can serve."""

import re
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date, datetime, timedelta
from itertools import compress, pairwise
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.config import SourceConfig
from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING, LABEL_PREFIX, PREDICTION_PREFIX, REPORT_TEXT
from mmc_exporter.domain.fields import Fields
from mmc_exporter.domain.times import EARLIEST_DAY, Moment, parse_time
from mmc_exporter.domain.values import DecimalMark
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.connection import Mirror
from mmc_exporter.inputs.tables.layout import match_columns
from mmc_exporter.inputs.tables.query import Query
from mmc_exporter.inputs.tables.table import VECTOR_CUT, VECTOR_TEXT_CUT, Rows, TimeCensus, quoted

_DAY = timedelta(days=1)
_FAR_FUTURE = date(9999, 12, 1)
_FLOAT4_OID = 700
_NUMBER_ARRAYS = ("_float8", "_numeric", "_int2", "_int4", "_int8")
_PGVECTORS = ("vector", "halfvec")
# The only spellings of a date that sort as time does, and so the only ones that a range of text can find.
_TEXT_DATES = {"%Y%m%d": "^[0-9]{8}", "%Y-%m-%d": "^[0-9]{4}-[0-9]{2}-[0-9]{2}"}


class MirrorTable:
    def __init__(self, source: SourceConfig, fields: Fields, zone: ZoneInfo) -> None:
        assert source.url is not None
        self.decimal_marks: Mapping[str, DecimalMark] = {}
        self._mirror = Mirror(source.url, zone, source.timeout_seconds)
        self._zone = zone
        self._query = Query.parse(source.query) if source.query else self._find_table(str(source.table))
        columns = self._mirror.ask(f"SELECT * FROM {self._relation(EARLIEST_DAY, EARLIEST_DAY)} LIMIT 0").columns
        subject = "the query" if source.query else f'view "{source.table}"'
        self.layout = match_columns([name for name, _ in columns], fields, subject)
        catalogue = "SELECT oid, typname::text FROM pg_catalog.pg_type WHERE oid = ANY(%s::oid[])"
        type_names = dict(self._mirror.ask(catalogue, ([oid for _, oid in columns],)).rows)
        types = {name: type_names[oid] for name, oid in columns}
        spellings = self.layout.used | {REPORT_TEXT: self.layout.report_column}
        self._expressions = {name: _select_expression(name, c, types[c]) for name, c in spellings.items() if c}
        self._selected = {name: self._expressions[name] for name in self.layout.used}
        time_column = self.layout.used[ACQUIRED_AT]
        self._time_is_text = types[time_column] not in ("timestamptz", "timestamp", "date")
        self._time = f"source.{quoted(time_column)}"
        if self._time_is_text and types[time_column] != "bpchar":
            self._time += "::text"
        self._bad_times: Counter[str] = Counter()  # texts that start as a date does, and then cannot be read

    def daily_counts(self, first: date, last: date) -> dict[date, int]:
        day = f"left(replace({self._time}, '-', ''), 8)" if self._time_is_text else f"{self._time}::date::text"
        counts: Counter[date] = Counter()
        for text, count in self._mirror.ask(f"{self.select(f'{day}, count(*)', first, last)} GROUP BY 1").rows:
            try:
                counts[date.fromisoformat(text)] += count
            except ValueError:
                self._bad_times[f"day {text}"] = count
        return counts

    def rows(self, first: date, last: date) -> Rows:
        rows = self._mirror.ask(self.select(", ".join(self._selected.values()), first, last)).rows
        position = list(self._selected).index(ACQUIRED_AT)
        moments = self._moments([row[position] for row in rows])
        wanted = [moment is not None and first <= moment.day <= last for moment in moments]
        rows = list(compress(rows, wanted))
        columns = {name: [row[index] for row in rows] for index, name in enumerate(self._selected)}
        if EMBEDDING in columns:
            columns[EMBEDDING] = [_decode_array(raw) if isinstance(raw, bytes) else raw for raw in columns[EMBEDDING]]
        return Rows(list(filter(None, compress(moments, wanted))), columns)

    def narrowed(self, names: Sequence[str]) -> "MirrorTable":
        table = copy(self)
        table._selected, table._bad_times = {name: self._expressions[name] for name in names}, Counter()
        return table

    def census(self, first: date, last: date, today: date) -> TimeCensus:
        time, relation = self._time, self._relation(first, last)
        if self._time_is_text:
            untimed = f"({self._range_condition(EARLIEST_DAY + 2 * _DAY, _FAR_FUTURE)}) IS NOT TRUE"
        else:
            untimed = f"{time} IS NULL OR {time} < DATE '{EARLIEST_DAY}'"
        future = self.select("count(*)", today + (3 if self._time_is_text else 1) * _DAY, _FAR_FUTURE)
        [(absent, ahead)] = self._mirror.ask(f"SELECT count(*), ({future}) FROM {relation} WHERE {untimed}").rows
        unusable = absent + self._bad_times.total()
        if not unusable:
            return TimeCensus(0, False, ahead)
        # Counting stops as soon as the usable rows are known to be the majority.
        [(total,)] = self._mirror.ask(f"SELECT count(*) FROM (SELECT FROM {relation} LIMIT {2 * unusable}) AS few").rows
        return TimeCensus(unusable, total < 2 * unusable, ahead)

    def oldest_day(self) -> date | None:
        starts = [EARLIEST_DAY, *(date(year, 1, 1) for year in range(2000, 2050, 5)), _FAR_FUTURE]
        in_steps = self._time_is_text or self._query.takes_range
        for start, end in pairwise(starts) if in_steps else [(EARLIEST_DAY, _FAR_FUTURE)]:
            for moment in self._earliest_or_latest(start, end - _DAY, None):
                return moment.day
        return None

    def newest_day(self, not_after: datetime) -> date | None:
        last = not_after.astimezone(self._zone).date()
        for first in (last - 7 * _DAY, last - 400 * _DAY, EARLIEST_DAY):
            for moment in self._earliest_or_latest(max(first, EARLIEST_DAY), last, not_after):
                return moment.day
        return None

    def close(self) -> None:
        """Do nothing, since no connection outlives its statement."""

    def select(self, what: str, first: date, last: date) -> str:
        return f"SELECT {what} FROM {self._relation(first, last)} WHERE ({self._range_condition(first, last)})"

    def _relation(self, first: date, last: date) -> str:
        return f"({self._query.covering(first, last)}) AS source"

    def _range_condition(self, first: date, last: date) -> str:
        time = self._time
        if not self._time_is_text:
            return f"{time} >= DATE '{first}' AND {time} < DATE '{last + _DAY}'"
        # With an offset, the date as written can be up to two days from the site's.
        start, end = first - 2 * _DAY, last + 3 * _DAY
        return " OR ".join(
            f"{time} >= '{start:{spelling}}' AND {time} < '{end:{spelling}}' AND {time} ~ '{pattern}'"
            for spelling, pattern in _TEXT_DATES.items()
        )

    def _earliest_or_latest(self, first: date, last: date, not_after: datetime | None) -> Iterator[Moment]:
        """Yield the range's earliest times or, given `not_after`, its latest up to then."""
        latest_first = not_after is not None
        if self._time_is_text:
            days = sorted(self.daily_counts(first, last), reverse=latest_first)
            statements = (self.select(f"{self._time}::text", day, day) for day in days)
        else:
            order = f"AND {self._time} <= TIMESTAMPTZ '{not_after}' ORDER BY {self._time} DESC"
            order = order if latest_first else f"ORDER BY {self._time}"
            statements = (f"{self.select(f'{self._time}::text', first, last)} {order} LIMIT 1" for _ in range(1))
        for statement in statements:
            moments = filter(None, self._moments([text for (text,) in self._mirror.ask(statement).rows]))
            yield from sorted((m for m in moments if not_after is None or m.instant <= not_after), reverse=latest_first)

    def _moments(self, texts: list[str]) -> list[Moment | None]:
        parsed = {}
        for text, count in Counter(texts).items():
            with suppress(ValueError):
                parsed[text] = parse_time(text, self._zone)
            if text not in parsed and f"day {text.replace('-', '')[:8]}" not in self._bad_times:
                self._bad_times[text] = count
        return list(map(parsed.get, texts))

    def _find_table(self, table: str) -> Query:
        """A query for all rows of a table or view.

        The name is looked up as it is typed or, failing that, in lower case as SQL would take it.
        """
        exact = ".".join(quoted(inside or bare.strip()) for inside, bare in re.findall(r'"([^"]+)"|([^."]+)', table))
        lookup = "SELECT coalesce(to_regclass(%s), to_regclass(%s))::text"
        [(found,)] = self._mirror.ask(lookup, (exact, exact.lower())).rows
        if found is None:
            raise ExporterError(
                f'{self._mirror.url} has no table or view "{table}" that this role can see. '
                "Create it, or put its schema first, as in schema.name."
            )
        return Query(f"SELECT * FROM {found}")


def _select_expression(name: str, spelling: str, type_name: str) -> str:
    """The SQL expression that selects one column.

    Values come as text, so that they meet the same parsers as a file's. Vectors have too many numbers for that.
    """
    column = f"source.{quoted(spelling)}"
    if name == EMBEDDING:
        if type_name in _PGVECTORS:
            return f"array_send({column}::real[])"
        if type_name != "_float4" and type_name not in _NUMBER_ARRAYS:
            return f"left({column}::text, {VECTOR_TEXT_CUT})"
        bounded = (
            f"CASE WHEN pg_column_size({column}) > {8 * VECTOR_CUT} THEN {column}[:{VECTOR_CUT}] ELSE {column} END"
        )
        return f"array_send({bounded}{'' if type_name == '_float4' else '::float8[]'})"
    if type_name in ("json", "jsonb"):
        return f"{column} #>> '{{}}'"
    if not type_name.startswith("_"):
        return f"{column}::text"
    if name == REPORT_TEXT:
        return f"array_to_string({column}, chr(10))"
    # An output's array keeps its NULLs, so that one of several never passes for the only one.
    for_null = "'NULL'" if name.startswith((PREDICTION_PREFIX, LABEL_PREFIX)) else "NULL"
    return f"array_to_string({column}, chr(92), {for_null})"


def _decode_array(raw: bytes) -> NDArray:
    """Decode PostgreSQL's binary format of a float array.

    It has a header, two integers for each dimension, then a length before each element.
    """
    dimensions, has_nulls, element_type = struct.unpack_from(">iiI", raw)
    if has_nulls or not dimensions:
        return np.full(has_nulls, np.nan)
    shape = struct.unpack_from(f">{2 * dimensions}i", raw, 12)[::2]
    number = np.dtype(np.float32 if element_type == _FLOAT4_OID else np.float64)
    elements = np.frombuffer(raw, [("length", ">i4"), ("value", number.newbyteorder(">"))], offset=12 + 8 * dimensions)
    return elements["value"].astype(number).reshape(shape)
