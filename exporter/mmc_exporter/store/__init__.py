"""Tables and queries: the only place that writes SQL for our own data."""

from mmc_exporter.store.database import Store, StoreError

__all__ = ["Store", "StoreError"]
