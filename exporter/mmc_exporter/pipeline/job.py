"""What every stage of a pass works with."""

from dataclasses import dataclass
from datetime import datetime

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.drift.calibration import Method
from mmc_exporter.errors import ExporterError
from mmc_exporter.pipeline.workers import Workers
from mmc_exporter.store import Store
from mmc_exporter.store.calibrations import Calibration, Settings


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

    @property
    def settings(self) -> Settings:
        """What the config says now of the things that a calibration depends on."""
        model = self.model
        return Settings(
            Method(model.watched_fields, model.window_days, model.draws, model.seed),
            str(self.config.timezone),
            model.images.model_dump(mode="json")["encoder"] if model.images else None,
            (model.reference.first, model.reference.last),
        )

    def edited_settings(self, calibration: Calibration) -> list[str]:
        """The settings that no longer are as this calibration had them."""
        now, then = self.settings, calibration.settings
        pairs = {
            "timezone": (now.timezone, then.timezone),
            "fields": (now.method.fields, then.method.fields),
            "window_days": (now.method.window_days, then.method.window_days),
            "draws": (now.method.draws, then.method.draws),
            "seed": (now.method.seed, then.method.seed),
            "images.encoder": (now.encoder, then.encoder),
        }
        return [name for name, (ours, theirs) in pairs.items() if ours != theirs]

    def error(self, message: str) -> ExporterError:
        return ExporterError(f"models.{self.name}: {message}")
