"""The standards that a model is held to under a calibration. They are those of all its references so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from mmc_exporter.detectors.performance.standards import Standards, measure_of, upheld
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import bands
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import canonical
from mmc_exporter.store.schema import performance_bands


def in_force(
    connection: Connection, history: Sequence[Calibration], calibration: Calibration, points: Mapping[str, float]
) -> dict[Scope, Standards]:
    """Each scope's standards, with today's operating `points`.

    Nothing is inherited of an output that is now declared otherwise.
    """
    held: dict[Scope, Standards] = {}
    for earlier in history[: [own.id for own in history].index(calibration.id) + 1]:
        then, now = earlier.settings.method.outputs, calibration.settings.method.outputs
        is_moved = not _always_had(connection, earlier, points)
        for scope, own in bands.latest(connection, earlier)[1].items():
            comparable = {
                key: replace(standard, hypothetical=is_moved and measure_of(key).needs_operating_point)
                for key, standard in own.standards.items()
                if then.get(key.partition("/")[0]) == now.get(key.partition("/")[0])
            }
            held[scope] = upheld(held.get(scope, {}), comparable)
    return held


def _always_had(connection: Connection, calibration: Calibration, points: Mapping[str, float]) -> bool:
    """Whether each fit of its bands had these operating points, or none yet."""
    query = select(performance_bands.c.inputs_digest).where(performance_bands.c.calibration_id == calibration.origin_id)
    return all(digest.endswith((canonical(points), "{}")) for digest in connection.scalars(query) if digest)
