"""The performance bands of a reference. Unlike the rest of a calibration, they follow labels that arrive later."""

from collections.abc import Mapping
from datetime import UTC, datetime

import orjson
from sqlalchemy import Connection, Row, select

from mmc_exporter.detectors.performance.measures import Bands
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import by_scope_from_json, by_scope_to_json
from mmc_exporter.store.schema import performance_bands as table


def latest(connection: Connection, calibration: Calibration) -> tuple[str, dict[Scope, Bands]]:
    """The digest of what the newest bands were fitted on, and those bands. Both are empty if there are none yet."""
    row = _latest_row(connection, calibration)
    return (row.inputs_digest, by_scope_from_json(Bands, row.scopes)) if row else ("", {})


def findings(connection: Connection, calibration: Calibration) -> list[str]:
    """The findings that are measured under the whole site's calibration. It is much quicker than `latest`."""
    row = _latest_row(connection, calibration)
    site = orjson.loads(row.scopes).get(WHOLE_SITE.name, {}) if row else {}
    return [*site.get("findings", ()), *site.get("scales", ())]


def _latest_row(connection: Connection, calibration: Calibration) -> Row | None:
    query = select(table.c.inputs_digest, table.c.scopes).where(table.c.calibration_id == calibration.origin_id)
    return connection.execute(query.order_by(table.c.id.desc()).limit(1)).first()


def add(connection: Connection, calibration: Calibration, inputs_digest: str, bands: Mapping[Scope, Bands]) -> None:
    row = {"inputs_digest": inputs_digest, "scopes": by_scope_to_json(Bands, bands), "recorded_at": datetime.now(UTC)}
    connection.execute(table.insert().values(calibration_id=calibration.origin_id, **row))
