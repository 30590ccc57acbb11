"""Rows from a SQL mirror or a file, as batches of typed columns."""

from mmc_exporter.inputs.tables.layout import Layout
from mmc_exporter.inputs.tables.source import Source, open_source

__all__ = ["Layout", "Source", "open_source"]
