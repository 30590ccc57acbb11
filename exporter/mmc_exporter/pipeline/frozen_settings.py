"""The settings that a calibration depends on, and noticing when the config no longer has them."""

from collections.abc import Sequence

from mmc_exporter.config import Config
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.domain.fields import kinds_of
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.calibrations import Calibration, FrozenSettings


def configured(config: Config, name: str, encoder_id: int | None = None) -> FrozenSettings:
    model = config.models[name]
    return FrozenSettings(
        method=Method(
            kinds_of(model.watched_fields), model.window_days, model.draws, model.seed, model.declared_outputs
        ),
        timezone=str(config.timezone),
        encoder=model.images.model_dump(mode="json")["encoder"] if model.images else None,
        configured_reference=(model.reference.first, model.reference.last),
        encoder_id=encoder_id,
    )


def edited(config: Config, calibration: Calibration) -> list[str]:
    """The names of the settings that are no longer as this calibration had them, its reference aside."""
    now, then = configured(config, calibration.model), calibration.settings
    pairs = {
        "timezone": (now.timezone, then.timezone),
        "fields": (now.method.fields, then.method.fields),
        "outputs": (now.method.outputs, then.method.outputs),
        "window_days": (now.method.window_days, then.method.window_days),
        "draws": (now.method.draws, then.method.draws),
        "seed": (now.method.seed, then.method.seed),
        "images.encoder": (now.encoder, then.encoder),
    }
    return [name for name, (ours, theirs) in pairs.items() if ours != theirs]


def raise_if_edited(config: Config, history: Sequence[Calibration]) -> None:
    """Stop a model whose config no longer fits its calibration. To recalibrate unasked could silence an alert."""
    latest = history[-1]
    names = edited(config, latest)
    site = next(calibration for calibration in reversed(history) if calibration.made_for.is_whole_site)
    accepted = (latest.settings.configured_reference, (site.reference_from, site.reference_to))
    if configured(config, latest.model).configured_reference not in accepted:
        names.insert(0, "reference")
    if names:
        raise ExporterError(
            f"models.{latest.model}: {' and '.join(names)} changed since calibration {latest.id} was made, and it "
            "depends on that. Undo the edit, or make a new calibration with `mmc-exporter calibrate`. "
            "A running `serve` reads its config again only on SIGHUP."
        )
