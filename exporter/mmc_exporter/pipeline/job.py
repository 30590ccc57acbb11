"""What every stage of a pass works with."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import Connection

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.errors import ExporterError
from mmc_exporter.pipeline.workers import Workers
from mmc_exporter.store import Store, trail


@dataclass(frozen=True, kw_only=True)
class PassOptions:
    """What `run` or `calibrate` asks of a pass beyond the usual."""

    since: date | None = None  # reread the source from this day
    until: date | None = None  # stop after this day
    needed_from: date | None = None  # a calibration needs the rows from this day, whether reread or stored
    # A person's word on what the pass would refuse:
    accept_changes: bool = False  # the source is right, and the stored rows follow it
    keep_stored: bool = False  # the stored rows are right, and their days are not read again
    accept_clock: bool = False
    by: str | None = None
    reason: str | None = None

    def record(self, connection: Connection, model: str, option: str, finding: str) -> None:
        """Put a person's word on a finding in the audit trail."""
        details = {"option": option, "finding": finding, "reason": self.reason}
        trail.append(connection, "confirmed", model, details, actor=self.by)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model, which this process has to itself, with the store and the workers."""

    name: str
    config: Config
    store: Store
    workers: Workers
    now: datetime
    clock_jumped: bool = False  # far forward since the store was last used, so nothing is pruned by it yet

    @property
    def model(self) -> ModelConfig:
        return self.config.models[self.name]

    def error(self, message: str) -> ExporterError:
        return ExporterError(f"models.{self.name}: {message}")
