"""The settings that a calibration depends on, and noticing when the config no longer has them."""

from collections.abc import Sequence

from mmc_exporter.config import Config
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.calibrations import Calibration, Settings


def configured(config: Config, name: str, encoder_id: int | None = None) -> Settings:
    model = config.models[name]
    return Settings(
        Method(model.watched_fields, model.window_days, model.draws, model.seed),
        str(config.timezone),
        model.images.model_dump(mode="json")["encoder"] if model.images else None,
        (model.reference.first, model.reference.last),
        encoder_id,
    )


def edited(config: Config, calibration: Calibration) -> list[str]:
    """The settings that are no longer as this calibration had them, its reference aside."""
    now, then = configured(config, calibration.model), calibration.settings
    pairs = {
        "timezone": (now.timezone, then.timezone),
        "fields": (now.method.fields, then.method.fields),
        "window_days": (now.method.window_days, then.method.window_days),
        "draws": (now.method.draws, then.method.draws),
        "seed": (now.method.seed, then.method.seed),
        "images.encoder": (now.encoder, then.encoder),
    }
    return [name for name, (ours, theirs) in pairs.items() if ours != theirs]


def raise_if_edited(config: Config, history: Sequence[Calibration]) -> None:
    """The exporter never recalibrates by itself: that would silence an alert."""
    latest = history[-1]
    names = edited(config, latest)
    site = next(calibration for calibration in reversed(history) if not calibration.point_of_care)
    accepted = (latest.settings.configured_reference, (site.reference_from, site.reference_to))
    if configured(config, latest.model).configured_reference not in accepted:
        names.insert(0, "reference")
    if names:
        raise ExporterError(
            f"models.{latest.model}: {' and '.join(names)} changed since calibration {latest.id} was made, and it "
            "depends on that. Undo the edit, or make a new calibration with `mmc-exporter calibrate`. "
            "A running `serve` reads its config again only on SIGHUP."
        )
