"""Alembic's entry point. The store calls it at start, inside a transaction of its own."""

from alembic import context

from mmc_exporter.store.schema import VERSION_TABLE, metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, version_table=VERSION_TABLE)
context.run_migrations()
