"""Opening the store: connections, transactions, locks and migrations, on PostgreSQL or SQLite."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Engine,
    NullPool,
    Table,
    any_,
    create_engine,
    event,
    exc,
    func,
    inspect,
    literal,
    select,
    text,
)

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.domain.images import code_of
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.schema import FORMAT, VERSION_TABLE

log = logging.getLogger(__name__)

T = TypeVar("T")

TIMEOUT_SECONDS = 300
# libpq gives up on a server that has vanished. The config's URL can override each of these.
_LIBPQ_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "application_name": "mmc-exporter",
}


class StoreError(ExporterError):
    """The store could not be reached, or refused."""


class Store:
    """A connection lasts one transaction, so nothing stale is ever reused, and PgBouncer can sit in between."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self._engine = _sqlite_engine(url) if url.is_sqlite else _postgresql_engine(url)

    @classmethod
    def create(cls, url: DatabaseUrl) -> Self:
        """Open a store for a pass: made if it is absent, and migrated if it is old."""
        store = cls(url)
        if url.is_sqlite:
            try:
                # It holds image ids. SQLite gives its journal the same permissions.
                if not store._file.exists():
                    store._file.touch(mode=0o600)
            except OSError as error:
                raise StoreError(
                    f"store: cannot create {url}: {error.strerror}. Set `store` to another place."
                ) from None
        if store._format() != FORMAT:
            store._migrate()
        return store

    @classmethod
    def open(cls, url: DatabaseUrl) -> Self:
        """Open a store that a pass has made."""
        if not cls(url).exists():
            raise ExporterError(f"store: {url} holds nothing yet. Start with `mmc-exporter run`.")
        return cls.create(url)

    def exists(self) -> bool:
        return not (self.url.is_sqlite and not self._file.exists()) and self._format() is not None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment of the store."""
        with self._transaction() as connection:
            if self.url.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that has the store to itself among writers, which keeps the hash chain in one line."""
        with self._transaction() as connection:
            if self.url.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'")
                connection.execute(select(func.pg_advisory_xact_lock(_lock_number("write"))))
            yield connection

    @contextmanager
    def working_on(self, model: str) -> Iterator[None]:
        """Wait until no other process works on this model. The lock dies with its holder."""
        waiting = f"{model}: another process is working on this model; waiting for it"
        if self.url.is_sqlite:
            lock = FileLock(f"{self._file}-{code_of(model):016x}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                log.info(waiting)
                lock.acquire()
            except OSError as error:
                raise StoreError(f"store: cannot write beside {self.url}: {error.strerror}.") from None
            try:
                yield
            finally:
                lock.release()
            return
        # A transaction's lock, since PgBouncer breaks a session's. Without a snapshot it does not hold up vacuum.
        with self._transaction() as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            take = select(func.pg_try_advisory_xact_lock(_lock_number(f"model {model}")))
            if not connection.scalar(take):
                log.info(waiting)
                while not connection.scalar(take):
                    time.sleep(1)
            try:
                yield
            finally:
                connection.invalidate()  # closing frees the lock, and cannot fail if the server has restarted

    @property
    def _file(self) -> Path:
        return Path(str(self.url.url.database))

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
                if not connection.invalidated:
                    connection.commit()
        except (exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            # Only the first line is safe to show: the rest can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(f"store: {self.url}: {cause}. Check the `store` setting and that database.") from None

    def _format(self) -> str | None:
        with self.read() as connection:
            if not inspect(connection).has_table(VERSION_TABLE):
                return None
            found = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if found and found > FORMAT:
            raise ExporterError(
                f"store: {self.url} has format {found}, from a newer release; this one knows up to {FORMAT}. "
                "It was left untouched. Upgrade mmc-exporter."
            )
        return found

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        settings = Config()
        settings.set_main_option("script_location", "mmc_exporter.store:migrations")
        if self.url.is_sqlite:
            # SQLite does not wait its turn for this one.
            with FileLock(f"{self._file}.lock"), self._transaction() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            log.debug("store: migration to format %s starts", FORMAT)
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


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
    """Few enough values at a time for an IN list."""
    return (values[start : start + size] for start in range(0, len(values), size))


def among(connection: Connection, column: ColumnElement, values: Sequence[Any]) -> ColumnElement[bool]:
    """`column IN values`. PostgreSQL takes one array far faster than thousands of parameters."""
    if connection.dialect.name == "postgresql":
        return column == any_(literal(list(values), ARRAY(column.type)))
    return column.in_(values)


def _lock_number(name: str) -> Any:
    return text(f"CAST({code_of(f'mmc-exporter {name}') >> 1} AS bigint)")


def _postgresql_engine(url: DatabaseUrl) -> Engine:
    address = url.url.set(query={**_LIBPQ_DEFAULTS, **url.url.query})
    return create_engine(address, poolclass=NullPool, hide_parameters=True, connect_args={"prepare_threshold": None})


def _sqlite_engine(url: DatabaseUrl) -> Engine:
    # The driver's own transaction handling is off, since it would leave reads and DDL outside any transaction.
    arguments = {"isolation_level": None, "timeout": TIMEOUT_SECONDS}
    engine = create_engine(url.url, poolclass=NullPool, hide_parameters=True, connect_args=arguments)
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA secure_delete = ON"))
    return engine
