"""The performance bands of a reference. Unlike the rest of a calibration, they follow labels that arrive later."""

from collections.abc import Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from mmc_exporter.detectors.performance.measures import Bands
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import by_scope_from_json, by_scope_to_json
from mmc_exporter.store.schema import performance_bands as table


def latest(connection: Connection, calibration: Calibration) -> tuple[str, dict[Scope, Bands]]:
    """The digest of what the newest bands were fitted on, and those bands. Both are empty if there are none yet."""
    query = select(table.c.inputs_digest, table.c.scopes).where(table.c.calibration_id == calibration.origin_id)
    row = connection.execute(query.order_by(table.c.id.desc()).limit(1)).first()
    return (row.inputs_digest, by_scope_from_json(Bands, row.scopes)) if row else ("", {})


def add(connection: Connection, calibration: Calibration, inputs_digest: str, bands: Mapping[Scope, Bands]) -> None:
    row = {"inputs_digest": inputs_digest, "scopes": by_scope_to_json(Bands, bands), "recorded_at": datetime.now(UTC)}
    connection.execute(table.insert().values(calibration_id=calibration.origin_id, **row))
