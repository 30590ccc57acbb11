"""Opening the store: connections, transactions, locks and migrations, on PostgreSQL or SQLite."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from sqlalchemy import (
    Connection,
    Engine,
    NullPool,
    create_engine,
    event,
    exc,
    inspect,
    select,
    text,
)

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.domain.codes import code_of
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.schema import FORMAT, VERSION_TABLE, events

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 300
# libpq gives up on a server that has vanished. The config's URL can override each of these.
_LIBPQ_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "application_name": "mmc-exporter",
    "client_encoding": "utf8",
}


class StoreError(ExporterError):
    """The store could not be reached, or refused."""


class Store:
    """The monitor's own database.

    A connection lasts one transaction, so nothing stale is ever reused, and PgBouncer can sit in between.
    """

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self._engine = _sqlite_engine(url) if url.is_sqlite else _postgresql_engine(url)

    @classmethod
    def create(cls, url: DatabaseUrl) -> Self:
        """Open a store for a pass, and create it if it is absent. No other method creates one."""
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
        """Open a store that a pass has made, and migrate it if it is old."""
        if store := cls.open_if_there(url):
            return store
        raise ExporterError(f"store: {url} holds nothing yet. Start with `mmc-exporter run`.")

    @classmethod
    def reopen(cls, url: DatabaseUrl) -> Self:
        """Open a store that is known to have held something. If it has vanished or been emptied, it is down."""
        if store := cls.open_if_there(url):
            with store.read() as connection:
                if connection.scalar(select(events.c.id).limit(1)):
                    return store
        raise StoreError(
            f"store: {url} has vanished or been emptied, and no new one was made. Put it back, or restore a backup. "
            "To start again without its history, run `mmc-exporter run`."
        )

    @classmethod
    def open_if_there(cls, url: DatabaseUrl) -> Self | None:
        store = cls(url)
        found = None if url.is_sqlite and not store._file.exists() else store._format()
        if found not in (None, FORMAT):
            store._migrate()
        return store if found else None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A read transaction, which sees the store as it was at one moment."""
        with self._transaction() as connection:
            self._begin(connection, "BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A write transaction. Only one runs at a time, so that the audit trail's hash chain never forks."""
        with self._transaction() as connection:
            self._begin(connection, "BEGIN IMMEDIATE", f"SELECT pg_advisory_xact_lock({_advisory_lock_key('write')})")
            yield connection

    @contextmanager
    def working_on(self, model: str) -> Iterator[None]:
        """Hold this model's lock, after waiting for any other process that has it. The lock dies with its holder."""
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
            take = text(f"SELECT pg_try_advisory_xact_lock({_advisory_lock_key(f'model {model}')})")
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

    def _begin(self, connection: Connection, on_sqlite: str, on_postgresql: str) -> None:
        if self.url.is_sqlite:
            connection.exec_driver_sql(on_sqlite)
        else:
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'")
            connection.exec_driver_sql(on_postgresql)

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
            found = _stored_format(connection)
        if found and found > FORMAT:
            raise ExporterError(
                f"store: {self.url} has format {found}, from a newer release; this one knows up to {FORMAT}. "
                "It was left untouched. Upgrade mmc-exporter."
            )
        return found

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        from mmc_exporter.store import rewriting
        from mmc_exporter.store.upgrade import add_alerts_to_old_scores

        settings = Config()
        settings.set_main_option("script_location", "mmc_exporter.store:migrations")
        if self.url.is_sqlite:
            # SQLite does not wait its turn for this one.
            with FileLock(f"{self._file}.lock"), self._transaction() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            found = _stored_format(connection)  # another process may have migrated it while this one waited
            level = logging.DEBUG if found in (None, FORMAT) else logging.INFO
            log.log(level, "store: migration to format %s starts", FORMAT)
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
            if found == "0001":
                add_alerts_to_old_scores(connection)
            rewritten = found == "0001" and rewriting.rewrite_old_values(connection)
        if rewritten:
            self._erase_old_values([table.name for table in rewriting.TABLES])
        log.log(level, "store: migration to format %s is done", FORMAT)

    def _erase_old_values(self, tables: list[str]) -> None:
        """Rebuild these tables, since a database keeps overwritten rows in its free space and its statistics."""
        if self.url.is_sqlite:
            statements = ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"]
        else:
            statements = [f"VACUUM (FULL, ANALYZE) {', '.join(tables)}", "VACUUM FULL pg_catalog.pg_statistic"]
        try:
            with self._transaction() as connection:
                if not self.url.is_sqlite:
                    connection.execution_options(isolation_level="AUTOCOMMIT")
                for statement in statements:
                    connection.exec_driver_sql(statement)
        except StoreError as error:
            log.warning("%s Its files may still hold exact ages, until you run: %s", error, "; ".join(statements))


def _stored_format(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))


def _advisory_lock_key(name: str) -> str:
    return f"CAST({code_of(f'mmc-exporter {name}') >> 1} AS bigint)"


def _postgresql_engine(url: DatabaseUrl) -> Engine:
    address = url.url.set(query={**_LIBPQ_DEFAULTS, **url.url.query})
    return create_engine(address, poolclass=NullPool, hide_parameters=True, connect_args={"prepare_threshold": None})


def _sqlite_engine(url: DatabaseUrl) -> Engine:
    # The driver's own transaction handling is off, since it would leave reads and DDL outside any transaction.
    arguments = {"isolation_level": None, "timeout": TIMEOUT_SECONDS}
    # Without mode=rw, to connect to a file that has vanished would make an empty one.
    address = url.url.set(
        database=Path(str(url.url.database)).as_uri(), query={**url.url.query, "mode": "rw", "uri": "true"}
    )
    engine = create_engine(address, poolclass=NullPool, hide_parameters=True, connect_args=arguments)
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA secure_delete = ON"))
    return engine
