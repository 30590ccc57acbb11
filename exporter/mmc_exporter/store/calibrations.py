"""Calibrations: who froze which reference, with what settings, and from which day it is in force."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection, func, select

from mmc_exporter.detectors.mmc_plus.calibration import UNCALIBRATED, Method, ScopeCalibration
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.error_codes import UsualByColumn, without_codes
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output, read_differently
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.usual_values import usual_values
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import models, references, trail
from mmc_exporter.store.encoding import by_scope_from_json, by_scope_to_json, from_json, to_json
from mmc_exporter.store.schema import calibrations

CONFIG_ACTOR = "configuration"  # who made a model's first calibration
UPGRADE_ACTOR = "upgrade"  # who refitted one


@dataclass(frozen=True, kw_only=True)
class FrozenSettings:
    """What the config said when a calibration was made, and what its reference fixed of how rows are read."""

    method: Method
    timezone: str
    encoder: str | None
    configured_reference: tuple[date, date]
    encoder_id: int | None = None  # the exact weights and preprocessing, if files were embedded
    embedding_length: int | None = None
    usual_values: UsualByColumn | None = None  # None if release 0.1.0 made it
    refit_of: int | None = None  # the calibration whose place an upgrade gave to this one

    def reads_like(self, other: "FrozenSettings") -> bool:
        """Whether a source row becomes the same stored row under both."""
        same = (self.timezone, self.method.fields) == (other.timezone, other.method.fields)
        return same and self.reads_outputs_as(other.method.outputs) and self.embeds_like(other)

    def reads_outputs_as(self, declared: Mapping[str, Output]) -> bool:
        """Whether rows that follow these `outputs` can be compared with its reference."""
        return not read_differently(self.method.outputs, declared)

    def embeds_like(self, other: "FrozenSettings") -> bool:
        kinds = (self.encoder_id, other.encoder_id), (self.embedding_length, other.embedding_length)
        return self.encoder == other.encoder and all(None in pair or pair[0] == pair[1] for pair in kinds)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    model: str
    made_for: Scope  # the whole site, with all its points of care, or one point of care alone
    reference_from: date
    reference_to: date
    effective_from: date
    made_by: str
    reason: str
    settings: FrozenSettings
    scopes: Mapping[Scope, ScopeCalibration]
    id: int = 0
    origin_id: int = 0  # whose reference it has: its own, unless it puts an earlier calibration back
    reference_digest: str = ""
    recorded_at: datetime | None = None

    @property
    def decision_id(self) -> int:
        """The id under which its reference was chosen. A refit is no decision, and keeps the one that it replaces."""
        return self.settings.refit_of or self.id

    def scope(self, scope: Scope) -> ScopeCalibration:
        return self.scopes.get(scope, UNCALIBRATED)


_PLAIN = [column.name for column in fields(Calibration) if column.name not in ("made_for", "settings", "scopes")]


def load(connection: Connection, model: str, as_of: datetime | None = None) -> list[Calibration]:
    """A model's calibrations, oldest first. A refit comes straight after the one that it replaces."""
    query = select(calibrations).where(calibrations.c.model == model).order_by(calibrations.c.id)
    history = [
        Calibration(
            **{name: row[name] for name in _PLAIN},
            made_for=Scope.named(row["point_of_care"]),
            settings=from_json(FrozenSettings, row["settings"]),
            scopes=by_scope_from_json(ScopeCalibration, row["scopes"]),
        )
        for row in connection.execute(query.where(calibrations.c.recorded_at <= as_of) if as_of else query).mappings()
    ]
    return sorted(history, key=lambda calibration: calibration.decision_id)


def require(connection: Connection, model: str) -> list[Calibration]:
    """`load`, for a command that means nothing without a calibration."""
    if history := load(connection, model):
        return history
    raise ExporterError(f"{model} has no calibration yet. `mmc-exporter run` makes the first, from its `reference`.")


def by_id(history: Sequence[Calibration], calibration_id: int) -> Calibration:
    for calibration in history:
        if calibration.id == calibration_id:
            return calibration
    known = ", ".join(str(calibration.id) for calibration in history)
    raise ExporterError(f"{history[0].model} has no calibration {calibration_id}, only {known}.")


def as_refitted(history: Sequence[Calibration], calibration_id: int) -> Calibration:
    """The calibration with this id, or the refit that has taken its place."""
    return next((c for c in history if c.settings.refit_of == calibration_id), None) or by_id(history, calibration_id)


def in_force(history: Sequence[Calibration], scope: Scope, day: date) -> Calibration:
    """The newest calibration that covers this scope and has taken effect. Before any has, it is the first."""
    covering = (c for c in reversed(history) if c.made_for in (WHOLE_SITE, scope))
    return next((calibration for calibration in covering if calibration.effective_from <= day), history[0])


def all_in_force(history: Sequence[Calibration], day: date) -> dict[Scope, Calibration]:
    """The whole site's calibration on a day, and that of each point of care which has its own."""
    found = (in_force(history, scope, day) for scope in sorted({calibration.made_for for calibration in history}))
    return {calibration.made_for: calibration for calibration in found}


def outputs_of_rows(connection: Connection, model: str, as_of: datetime | None = None) -> Mapping[str, Output]:
    """The `outputs` that the stored rows follow, now or at `as_of`. They say which class each place stands for."""
    history = load(connection, model, as_of) if as_of else []
    return history[-1].settings.method.outputs if history else models.load(connection, model).stored_outputs


def reference_of(connection: Connection, calibration: Calibration, *, embeddings: bool) -> Reference:
    """What a calibration froze, as the detectors take it. Without `embeddings` it is quick to load, and has no gate."""
    images, gate = references.load(connection, calibration.origin_id, embeddings=embeddings)
    usual, method = calibration.settings.usual_values, calibration.settings.method
    if usual is None:
        usual = usual_values(images, method.fields, method.outputs)
    return Reference(
        first=calibration.reference_from,
        last=calibration.reference_to,
        method=method,
        images=without_codes(images, usual),
        scopes=calibration.scopes,
        usual_values=usual,
        gate=gate,
        reads_files=calibration.settings.encoder is not None,
        calibration_id=calibration.id,
    )


def reference_images(connection: Connection, calibration: Calibration) -> Images:
    """The images of a calibration's reference, without their embeddings and error codes."""
    return reference_of(connection, calibration, embeddings=False).images


def screened(connection: Connection, calibration: Calibration, images: Images) -> Images:
    """The whole site's images of some days, with NaN for what this calibration takes for error codes."""
    usual = calibration.settings.usual_values or reference_of(connection, calibration, embeddings=False).usual_values
    return without_codes(images, usual)


def add(connection: Connection, calibration: Calibration, reference: Reference | None) -> Calibration:
    """Freeze a calibration with its reference or, without one, on the stored reference of `origin_id`."""
    number = (connection.scalar(select(func.max(calibrations.c.id))) or 0) + 1
    calibration = replace(calibration, id=number, recorded_at=datetime.now(UTC))
    if reference:
        references.save(connection, number, reference.images, reference.gate)
        calibration = replace(calibration, origin_id=number, reference_digest=references.digest(connection, number))
    row: dict[str, Any] = {name: getattr(calibration, name) for name in _PLAIN} | {
        "point_of_care": calibration.made_for.name,
        "settings": to_json(FrozenSettings, calibration.settings),
        "scopes": by_scope_to_json(ScopeCalibration, calibration.scopes),
    }
    shown = ("id", "point_of_care", "reference_from", "reference_to", "effective_from", "reason", "origin_id")
    details = {name: row[name] for name in shown}
    if refit_of := calibration.settings.refit_of:
        details["refit_of"] = refit_of
    trail.append(
        connection, "calibration", calibration.model, details, actor=calibration.made_by, rows={calibrations: [row]}
    )
    models.mark_scores_stale(connection, calibration.model, calibration.effective_from)
    if not refit_of:
        models.update(connection, calibration.model, stale_rows_from=None)
    return calibration
