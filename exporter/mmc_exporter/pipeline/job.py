"""What every stage of a pass works with."""

from dataclasses import dataclass
from datetime import date, datetime

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.errors import ExporterError
from mmc_exporter.pipeline.workers import Workers
from mmc_exporter.store import Store


@dataclass(frozen=True, kw_only=True)
class PassOptions:
    """What `run` or `calibrate` asks of a pass beyond the usual."""

    since: date | None = None  # reread the source from this day
    until: date | None = None  # stop after this day
    accept_deletions: bool = False


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model, which this process has to itself, with the store and the workers."""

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
