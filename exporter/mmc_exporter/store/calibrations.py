"""Calibrations, and the performance baselines that follow their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime

from sqlalchemy import Connection, func, select

from mmc_exporter.detectors.mmc_plus.calibration import Method, ScopeCalibration
from mmc_exporter.detectors.performance.measures import Baseline
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import models, references, trail
from mmc_exporter.store.encoding import from_json, to_json
from mmc_exporter.store.references import Reference
from mmc_exporter.store.schema import WHOLE_SITE, baselines, calibrations

Scopes = dict[str, ScopeCalibration]
Baselines = dict[str, Baseline]


@dataclass(frozen=True)
class Settings:
    """What the config said when a calibration was made."""

    method: Method
    timezone: str
    encoder: str | None
    configured_reference: tuple[date, date]
    encoder_id: int | None = None  # the exact weights and preprocessing, if files were embedded
    embedding_length: int | None = None

    def reads_like(self, other: "Settings") -> bool:
        """Whether a source row becomes the same stored row under both."""
        return (self.timezone, self.method.fields) == (other.timezone, other.method.fields) and self.embeds_like(other)

    def embeds_like(self, other: "Settings") -> bool:
        kinds = (self.encoder_id, other.encoder_id), (self.embedding_length, other.embedding_length)
        return self.encoder == other.encoder and all(None in pair or pair[0] == pair[1] for pair in kinds)


@dataclass(frozen=True)
class Calibration:
    model: str
    point_of_care: str  # empty, unless this calibration is that point of care's alone
    reference_from: date
    reference_to: date
    effective_from: date
    made_by: str
    reason: str
    settings: Settings
    scopes: Scopes
    id: int = 0
    origin_id: int = 0  # whose reference it has: its own, unless it puts an earlier calibration back
    reference_digest: str = ""
    recorded_at: datetime | None = None

    def scope(self, point_of_care: str) -> ScopeCalibration:
        return self.scopes.get(point_of_care) or ScopeCalibration(0, problem="the reference has too few of its images")


def load(connection: Connection, model: str, as_of: datetime | None = None) -> list[Calibration]:
    """A model's calibrations, oldest first."""
    query = select(*(calibrations.c[column.name] for column in fields(Calibration)))
    query = query.where(calibrations.c.model == model).order_by(calibrations.c.id)
    rows = connection.execute(query.where(calibrations.c.recorded_at <= as_of) if as_of else query)
    return [
        replace(Calibration(*row), settings=from_json(Settings, row.settings), scopes=from_json(Scopes, row.scopes))
        for row in rows
    ]


def require(connection: Connection, model: str, as_of: datetime | None = None) -> list[Calibration]:
    """`load`, for a command that means nothing without a calibration."""
    if history := load(connection, model, as_of):
        return history
    if as_of:
        raise ExporterError(f"{model} had no calibration yet at that time.")
    raise ExporterError(f"{model} has no calibration yet. `mmc-exporter run` makes the first, from its `reference`.")


def by_id(history: Sequence[Calibration], calibration_id: int) -> Calibration:
    for calibration in history:
        if calibration.id == calibration_id:
            return calibration
    known = ", ".join(str(calibration.id) for calibration in history)
    raise ExporterError(f"{history[0].model} has no calibration {calibration_id}, only {known}.")


def in_force(history: Sequence[Calibration], point_of_care: str, day: date) -> Calibration:
    """The newest calibration that covers this scope and has taken effect. Before any has, it is the first."""
    covering = (c for c in reversed(history) if c.point_of_care in (WHOLE_SITE, point_of_care))
    return next((calibration for calibration in covering if calibration.effective_from <= day), history[0])


def add(connection: Connection, calibration: Calibration, reference: Reference | None) -> Calibration:
    """Freeze a calibration with its reference or, without one, put back the calibration `origin_id`."""
    number = (connection.scalar(select(func.max(calibrations.c.id))) or 0) + 1
    calibration = replace(calibration, id=number, recorded_at=datetime.now(UTC))
    if reference:
        references.save(connection, number, reference)
        calibration = replace(calibration, origin_id=number, reference_digest=references.digest(connection, number))
    row = vars(calibration) | {
        "settings": to_json(Settings, calibration.settings),
        "scopes": to_json(Scopes, calibration.scopes),
    }
    shown = ("id", "point_of_care", "reference_from", "reference_to", "effective_from", "reason", "origin_id")
    details = {name: row[name] for name in shown}
    trail.append(
        connection, "calibration", calibration.model, details, actor=calibration.made_by, rows={calibrations: [row]}
    )
    models.mark_changed(connection, calibration.model, calibration.effective_from)
    models.update(connection, calibration.model, reread_from=None)
    return calibration


def latest_baselines(
    connection: Connection, calibration: Calibration, as_of: datetime | None = None
) -> tuple[str, Baselines] | None:
    """The newest baselines of a calibration's scopes, after the digest of what they were made from."""
    query = select(baselines.c.inputs_digest, baselines.c.scopes).where(
        baselines.c.calibration_id == calibration.origin_id
    )
    if as_of:
        query = query.where(baselines.c.recorded_at <= as_of)
    row = connection.execute(query.order_by(baselines.c.id.desc()).limit(1)).first()
    return (row.inputs_digest, from_json(Baselines, row.scopes)) if row else None


def add_baselines(
    connection: Connection, calibration: Calibration, inputs_digest: str, scopes: Mapping[str, Baseline]
) -> None:
    row = {"inputs_digest": inputs_digest, "scopes": to_json(Baselines, scopes), "recorded_at": datetime.now(UTC)}
    connection.execute(baselines.insert().values(calibration_id=calibration.origin_id, **row))
