"""Reading and writing many rows at a time, as each kind of database does it best."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import ARRAY, ColumnElement, Connection, Table, any_, literal

T = TypeVar("T")


def insert_many(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that all have the same keys: on PostgreSQL by COPY, which is several times faster."""
    if not rows:
        return
    if connection.dialect.name != "postgresql":
        connection.execute(table.insert(), list(rows))
        return
    columns = [table.c[name] for name in rows[0]]
    names = ", ".join(f'"{column.name}"' for column in columns)
    driver: Any = connection.connection.driver_connection
    with driver.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types([column.type.compile(connection.dialect).lower() for column in columns])
        for row in rows:
            copy.write_row(tuple(row.values()))


def in_batches(values: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """The values in slices, by default of a size that fits an IN list."""
    return (values[start : start + size] for start in range(0, len(values), size))


def among(connection: Connection, column: ColumnElement, values: Sequence[Any]) -> ColumnElement[bool]:
    """`column IN values`. PostgreSQL takes one array far faster than thousands of parameters."""
    if connection.dialect.name == "postgresql":
        return column == any_(literal(list(values), ARRAY(column.type)))
    return column.in_(values)
