"""`mmc.yml`: its settings, and how it is read."""

from mmc_exporter.config.database_url import DatabaseUrl
from mmc_exporter.config.outputs import OutputConfig
from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.config.settings import (
    Config,
    ImagesConfig,
    ModelConfig,
    Period,
    SourceConfig,
    load_config,
)

__all__ = [
    "Config",
    "DatabaseUrl",
    "ImagesConfig",
    "ModelConfig",
    "OutputConfig",
    "Period",
    "ReportsConfig",
    "SourceConfig",
    "load_config",
]
