"""Puts simulated rows where a source can read them: a Parquet file or a PostgreSQL table."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from psycopg import sql

from mmc_exporter.errors import ExporterError

_OUR_MARK = "Simulated by mmc-exporter demo, which replaces this table each time it runs."
_SQL_TYPES = {
    pa.string(): "text",
    pa.bool_(): "boolean",
    pa.int16(): "smallint",
    pa.int32(): "integer",
    pa.float64(): "double precision",
    pa.timestamp("us"): "timestamp",
    pa.list_(pa.float32()): "real[]",
}
_REAL_OID = psycopg.postgres.types["real"].oid


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Write each table as a row group. The file appears whole or not at all."""
    schema, tables = _with_schema(tables)
    partial = path.with_name(path.name + ".partial")
    text_columns = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(partial, schema, use_dictionary=text_columns) as writer:
        for table in tables:
            writer.write_table(table)
    partial.replace(path)


def load_postgres(tables: Iterable[pa.Table], url: sa.URL, table: str) -> None:
    """Create and fill `table` in one transaction. One that exists is replaced only if this function made it."""
    schema, tables = _with_schema(tables)
    name = sql.Identifier(table)
    columns = sql.SQL(", ").join(sql.Identifier(f.name) + sql.SQL(" " + _SQL_TYPES[f.type]) for f in schema)
    login: dict[str, Any] = url.translate_connect_args(username="user", database="dbname") | dict(url.query)
    login.setdefault("connect_timeout", 10)
    try:
        with psycopg.connect(**login) as connection:
            _drop_our_table(connection, table)
            connection.execute(sql.SQL("CREATE TABLE {} ({})").format(name, columns))
            connection.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(name, _OUR_MARK))
            with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN (FORMAT BINARY)").format(name)) as copy:
                # Binary COPY names no types, so an array that is already in its wire format can pass as bytes.
                copy.set_types(["bytea" if pa.types.is_list(f.type) else _SQL_TYPES[f.type] for f in schema])
                for chunk in tables:
                    for row in zip(*map(_values, chunk.columns), strict=True):
                        copy.write_row(row)
            connection.execute(sql.SQL("CREATE INDEX ON {} (acquired_at)").format(name))
            connection.execute(sql.SQL("ANALYZE {}").format(name))
    except psycopg.Error as error:
        cause = str(error).splitlines()[0]
        raise ExporterError(
            f'The demo cannot load table "{table}": {cause}. Check the URL, and that its role may create tables.'
        ) from None


def _with_schema(tables: Iterable[pa.Table]) -> tuple[pa.Schema, Iterator[pa.Table]]:
    rest = iter(tables)
    first = next(rest)
    return first.schema, chain([first], rest)


def _drop_our_table(connection: psycopg.Connection, table: str) -> None:
    query = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(quote_ident(%s))"
    existing = connection.execute(query, [table]).fetchone()
    if existing is None:
        return
    if existing[0] != _OUR_MARK:
        raise ExporterError(
            f'The database already has a "{table}" that the demo did not make, so it was left alone. '
            "Give the demo a database of its own."
        )
    connection.execute(sql.SQL("DROP TABLE {}").format(sql.Identifier(table)))


def _values(column: pa.ChunkedArray) -> list[Any]:
    """A column as Python values, with each embedding in the wire format of `real[]`.

    That is far faster than sending a float at a time.
    """
    if not pa.types.is_list(column.type) or not len(column):
        return column.to_pylist()
    vectors = column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
    items = np.empty(vectors.shape, [("size", ">i4"), ("value", ">f4")])
    items["size"], items["value"] = 4, vectors
    header = struct.pack(">5i", 1, 0, _REAL_OID, vectors.shape[1], 1)  # rank, has nulls, type, length, first index
    return [header + row.tobytes() for row in items]
