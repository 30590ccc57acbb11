"""What every stage of a pass works with."""

from dataclasses import dataclass
from datetime import datetime

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.errors import ExporterError
from mmc_exporter.pipeline.workers import Workers
from mmc_exporter.store import Store


@dataclass(frozen=True)
class Job:
    name: str
    config: Config
    store: Store
    workers: Workers
    now: datetime

    @property
    def model(self) -> ModelConfig:
        return self.config.models[self.name]

    def error(self, message: str) -> ExporterError:
        return ExporterError(f"models.{self.name}: {message}")
