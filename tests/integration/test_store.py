import os
import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import Store, StoreError, schema, trail


@pytest.fixture
def store(tmp_path, store_url):
    return Store.create(DatabaseUrl(store_url, tmp_path))


def test_the_migrations_give_the_declared_schema(store):
    with store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.FORMAT
        assert compare_metadata(context, schema.metadata) == []


def test_a_store_from_a_newer_release_is_refused_untouched(store):
    with store.write() as connection:
        connection.execute(text("UPDATE store_format SET version_num = '9999'"))
    with pytest.raises(ExporterError, match="newer release"):
        Store.create(store.url)
    with store.read() as connection:
        assert connection.scalar(text("SELECT version_num FROM store_format")) == "9999"


@pytest.mark.parametrize("change", ["UPDATE events SET actor = 'x'", "DELETE FROM events"])
def test_the_database_itself_refuses_to_change_the_trail(store, change):
    with store.write() as connection:
        trail.append(connection, "note", None, {"text": "kept"})
    with pytest.raises(StoreError, match="append-only"), store.write() as connection:
        connection.execute(text(change))


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.write() as connection:
        trail.append(connection, "note", None, {"text": "lost"})
        raise ZeroDivisionError
    with store.read() as connection:
        assert trail.head(connection).events == 0


def test_the_sqlite_files_are_their_owners_alone(tmp_path):
    old = os.umask(0)
    try:
        with Store.create(DatabaseUrl("mmc.db", tmp_path)).write() as connection:
            trail.append(connection, "note", None, {"text": ""})
            modes = {
                path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir() if path.suffix != ".lock"
            }
    finally:
        os.umask(old)
    assert modes == {"mmc.db": 0o600, "mmc.db-wal": 0o600, "mmc.db-shm": 0o600}


def test_a_command_that_reads_makes_no_store(tmp_path):
    with pytest.raises(ExporterError, match="holds nothing yet"):
        Store.open(DatabaseUrl("mmc.db", tmp_path))
    assert not list(tmp_path.iterdir())
