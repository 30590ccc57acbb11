"""CSV and Parquet, each presented to DuckDB as a view `source` of `_row` and the used columns under our names.

The columns are copied once, since a file in any order would otherwise be scanned again for every chunk. Reports
are never among them.
"""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from mmc_exporter.domain.ages import PATIENT_AGE
from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING, LABEL_PREFIX, PREDICTION_PREFIX, REPORT_TEXT, name_key
from mmc_exporter.domain.fields import Fields
from mmc_exporter.domain.values import DecimalMark
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.layout import REQUIRED_COLUMNS, Layout, match_columns
from mmc_exporter.inputs.tables.line_endings import beginning_of, with_one_line_ending
from mmc_exporter.inputs.tables.table import VECTOR_CUT, VECTOR_TEXT_CUT, quoted

Opened = tuple[Layout, Mapping[str, DecimalMark], pa.ChunkedArray | None]  # the last holds the reports, by `_row`

_REPORTS_AT_A_TIME = 4096
_TITLE_ROWS = 50
_FEW_NOTES, _NOTES_SHARE = 10, 0.02  # so many rows of words, such as titles and totals, do no harm
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_CSV_OPTIONS = """header = false, all_varchar = true, null_padding = true, parallel = false, hive_partitioning = false,
    quote = '"', escape = '"', comment = ''"""
_AMBIGUOUS_NUMBER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_DECIMAL = {",": r"[+-]?[\d.]*,\d+([eE][+-]?\d+)?", ".": r"[+-]?(\d*|[\d,]*,\d{3})\.\d+([eE][+-]?\d+)?"}


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What to read from a file."""

    fields: Fields
    reports: bool
    required: tuple[str, ...] = REQUIRED_COLUMNS  # the header is the row that has these


def open_parquet(database: DuckDBPyConnection, path: Path, wanted: Wanted) -> Opened:
    reader = f"read_parquet({_literal(glob.escape(str(path)))}, hive_partitioning = false)"
    types = {name: kind for name, kind, *_ in database.sql(f"DESCRIBE FROM {reader}").fetchall()}
    layout = match_columns(list(types), wanted.fields, path.name, wanted.required)
    expressions = {name: _select_expression(name, quoted(c), types[c]) for name, c in layout.used.items()}
    # pandas writes an interval as a bare count of ticks, whose unit only Arrow's own schema has.
    for column in pq.read_schema(path):
        if column.name == layout.used.get(PATIENT_AGE) and pa.types.is_duration(column.type):
            expressions[PATIENT_AGE] = f"({quoted(column.name)} // {86400 * _TICKS[column.type.unit]}) || ' days'"
    selected = (f"{expression} AS {quoted(name)}" for name, expression in expressions.items())
    database.execute(f"CREATE TABLE cells AS SELECT {', '.join(selected)} FROM {reader}")
    database.execute("CREATE VIEW source AS SELECT rowid AS _row, * FROM cells")
    texts = None
    if wanted.reports and (spelling := layout.report_column):
        texts = _reports(database, _report_expression(quoted(spelling), types[spelling]), reader)
    return layout, {}, texts


def open_csv(database: DuckDBPyConnection, path: Path, wanted: Wanted) -> Opened:
    with with_one_line_ending(path) as readable:
        reader = f"read_csv({_literal(glob.escape(readable))}, {_CSV_OPTIONS}{_separator_option(path, wanted)})"
        return _load_csv(database, reader, path.name, wanted)


def _separator_option(path: Path, wanted: Wanted) -> str:
    """The separator that the header shows. Left to guess, DuckDB may prefer one that the reports are full of."""
    for line in beginning_of(path).split("\n", _TITLE_ROWS)[:_TITLE_ROWS]:
        for separator in ",;|\t":
            cells = line.removeprefix("\xef\xbb\xbf").split(separator)
            if len(cells) > 1 and _likeness_to_header(cells, wanted)[0] == len(wanted.required):
                return f", delim = {_literal(separator)}"
    return ""


def _load_csv(database: DuckDBPyConnection, reader: str, subject: str, wanted: Wanted) -> Opened:
    top = database.sql(f"FROM {reader} LIMIT {_TITLE_ROWS}")
    columns, top_rows = top.columns, [[(cell or "").strip() for cell in row] for row in top.fetchall()]
    if not top_rows:
        raise ExporterError(f"{subject} is empty. It needs a header row with {' and '.join(wanted.required)}.")
    header_row = max(range(len(top_rows)), key=lambda row: _likeness_to_header(top_rows[row], wanted))
    header = top_rows[header_row]
    if len(columns) == 1 and any(re.search("[,;|\t]", cells[0]) for cells in top_rows):
        raise ExporterError(f"{subject}: its rows cannot be split into cells. Look for a stray or unclosed quote.")
    layout = match_columns(list(filter(None, header)), wanted.fields, subject, wanted.required)

    selected = [
        f"{_select_expression(name, columns[header.index(spelling)], 'VARCHAR')} AS {quoted(name)}"
        for name, spelling in layout.used.items()
    ]
    named = max(index for index, cell in enumerate(header) if cell) + 1
    overflows = f"trim(concat('', {', '.join(['NULL', *columns[named:]])})) != ''"
    # Each export of a joined file brings its own header.
    known = str({**layout.used, REPORT_TEXT: layout.report_column}[wanted.required[-1]])
    spellings = ", ".join(map(_literal, {known, f"\ufeff{known}", known.upper(), known.lower()}))
    names_known = " OR ".join(f"{column} IN ({spellings})" for column in columns)
    as_header = f"CASE WHEN {names_known} THEN [{', '.join(columns)}] END"
    is_prose = "false"  # whether a row starts with words and has no time, as a further line of a report would
    if wanted.reports and layout.report_column in header[1:] and ACQUIRED_AT in layout.used:
        time = columns[header.index(layout.used[ACQUIRED_AT])]
        is_prose = rf"regexp_matches({columns[0]}, '\pL\W+\pL') AND NOT regexp_matches(concat({time}), '\d\d')"
    database.execute(
        f"CREATE TABLE cells AS SELECT {overflows} AS _overflows, {as_header} AS _header, {is_prose} AS _is_prose, "
        f"{', '.join(selected)} FROM {reader}"
    )
    for row, cells in database.sql(
        f"SELECT rowid, _header FROM cells WHERE rowid > {header_row} AND _header IS NOT NULL"
    ).fetchall():
        if [name_key(cell or "") for cell in cells] != list(map(name_key, header)):
            raise ExporterError(
                f"{subject}, row {row - header_row} of the data: it is a second header, with other columns than the "
                "first. Join only exports that have the same columns in the same order."
            )
    filled = " OR ".join(f"trim({quoted(name)}) != ''" for name in layout.used if name != EMBEDDING)
    database.execute(
        f"CREATE VIEW source AS SELECT rowid AS _row, * FROM cells "
        f"WHERE rowid > {header_row} AND _header IS NULL AND ({filled})"
    )
    _raise_if_reports_are_split(database, subject, header_row)
    [(overflowing,)] = database.sql("SELECT min(_row) FROM source WHERE _overflows").fetchall()
    if overflowing is not None:
        raise ExporterError(
            f"{subject}, row {overflowing - header_row} of the data: it has more cells than the header. "
            "Put quotes around a value that holds the separator."
        )
    numbers = [field.name for field in layout.fields if field.kind == "number"]
    numbers += [output.column for output in layout.outputs] + [output.label_column for output in layout.labelled]
    marks, texts = _decimal_marks(database, {name: layout.used[name] for name in numbers}, subject), None
    if wanted.reports and layout.report_column:
        texts = _reports(database, columns[header.index(layout.report_column)], reader)
    return layout, marks, texts


def _raise_if_reports_are_split(database: DuckDBPyConnection, subject: str, header_row: int) -> None:
    """Without quotes, only a report's first line would be labelled, and the rest could pass for other columns."""
    query = "SELECT count(*), count(*) FILTER (_is_prose), min(_row) FILTER (_is_prose) FROM source"
    [(rows, prose, first)] = database.sql(query).fetchall()
    if prose > max(_FEW_NOTES, _NOTES_SHARE * rows):
        raise ExporterError(
            f"{subject}, row {first - header_row} of the data: it seems to be a further line of a report. "
            f"Put quotes around each value of {REPORT_TEXT}."
        )


def _reports(database: DuckDBPyConnection, expression: str, reader: str) -> pa.ChunkedArray:
    """The text of each of the file's rows. It streams through DuckDB, which so has nothing to write to disk."""
    return database.sql(f"SELECT {expression} FROM {reader}").to_arrow_reader(_REPORTS_AT_A_TIME).read_all()[0]


def _report_expression(column: str, type_name: str) -> str:
    if type_name.endswith("]"):
        return f"array_to_string({column}::VARCHAR[], chr(10))"
    return f"decode({column})" if type_name == "BLOB" else f"{column}::VARCHAR"


def _likeness_to_header(cells: Sequence[str], wanted: Wanted) -> tuple[int, int]:
    required = set(map(name_key, wanted.required))
    return len(required.intersection(name_key(cell[:100]) for cell in cells)), sum(cell[:1].isalpha() for cell in cells)


def _decimal_marks(database: DuckDBPyConnection, columns: Mapping[str, str], subject: str) -> dict[str, DecimalMark]:
    """Each number column's decimal mark, which says how to read `1,234`.

    It is the one that the column's other numbers show or, where they do not, the file's.
    """
    with_comma = " OR ".join(["false", *(f"contains({quoted(name)}, ',')" for name in columns)])
    if not database.sql(f"SELECT 1 FROM source WHERE {with_comma} LIMIT 1").fetchall():
        return {}
    shown: dict[str, set[DecimalMark]] = {}
    unclear: dict[str, tuple[bool, bool]] = {}
    for name in columns:
        [(comma, point, unclear_comma, any_unclear)] = database.execute(
            f"""SELECT bool_or(NOT unclear AND regexp_full_match(value, ?)),
                       bool_or(NOT unclear AND regexp_full_match(value, ?)),
                       bool_or(unclear AND contains(value, ',')), bool_or(unclear)
                FROM (SELECT trim({quoted(name)}) AS value, regexp_full_match(value, ?) AS unclear FROM source)""",
            [_DECIMAL[","], _DECIMAL["."], _AMBIGUOUS_NUMBER],
        ).fetchall()
        evidence: dict[DecimalMark, bool] = {",": comma, ".": point}
        shown[name] = {mark for mark, seen in evidence.items() if seen}
        unclear[name] = unclear_comma, any_unclear
    marks: dict[str, DecimalMark] = {}
    # Labels are often joined in from another system, so they say nothing of the other columns.
    in_file = {mark for name in columns if not name.startswith(LABEL_PREFIX) for mark in shown[name]}
    for name, spelling in columns.items():
        candidates = shown[name] or in_file
        unclear_comma, any_unclear = unclear[name]
        if len(candidates) == 1:
            [marks[name]] = candidates
        elif unclear_comma or (any_unclear and candidates):
            raise ExporterError(
                f"{subject}: column {spelling} has a number such as 1,234 or 1.234, whose mark could be for decimals "
                "or for thousands. Use a decimal point throughout the file, and no thousands separator."
            )
    return marks


def _select_expression(name: str, column: str, type_name: str) -> str:
    # An output's list keeps its empty items, so that one of several never passes for the only one.
    is_list = type_name.endswith("]") and not name.startswith((PREDICTION_PREFIX, LABEL_PREFIX))
    if name != EMBEDDING:
        return f"array_to_string({column}::VARCHAR[], chr(92))" if is_list else f"{column}::VARCHAR"
    if type_name.count("[") != 1 or not type_name.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
        return f"left({column}::VARCHAR, {VECTOR_TEXT_CUT})"
    return f"list_slice({column}, 1, {VECTOR_CUT})::{'FLOAT' if type_name.startswith('FLOAT') else 'DOUBLE'}[]"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
