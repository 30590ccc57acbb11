"""Rewriting a calibration and its reference, which nothing but a migration may change."""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, Table, select, text

from mmc_exporter.domain.ages import PATIENT_AGE, parse_age_group, rounded_age
from mmc_exporter.domain.codes import category_code
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import Images
from mmc_exporter.store import references, schema, trail
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import row_digest


def with_rounded_ages(images: Images) -> Images:
    if PATIENT_AGE in images.numbers:
        ages = [age if math.isnan(age) else rounded_age(age) for age in images.numbers[PATIENT_AGE].tolist()]
        return replace(images, numbers={**images.numbers, PATIENT_AGE: np.array(ages, np.float64)})
    if PATIENT_AGE not in images.categories:
        return images
    groups = {code: parse_age_group(value) for code, value in images.spellings[PATIENT_AGE].items()}
    codes = [category_code(groups.get(code)) for code in images.categories[PATIENT_AGE].tolist()]
    return replace(
        images,
        categories={**images.categories, PATIENT_AGE: np.array(codes, np.uint64)},
        spellings={**images.spellings, PATIENT_AGE: {category_code(group): str(group) for group in groups.values()}},
    )


def column_of(images: Images, name: str) -> np.ndarray:
    return images.versions if name == MODEL_VERSION else images.numbers.get(name, images.category(name))


def differ(old: Images, new: Images, names: Collection[str]) -> bool:
    return any(not np.array_equal(column_of(old, name), column_of(new, name), equal_nan=True) for name in names)


def replace_reference(
    connection: Connection, origin: Calibration, images: Images, ages_changed: bool
) -> dict[str, str]:
    """Store the reference anew, and return the new seals of the calibrations that have it."""
    table, seals = schema.calibrations, {}
    was_sound = references.digest(connection, origin.id) == origin.reference_digest
    with _changeable(connection, schema.reference_parts):
        references.replace_columns(connection, origin.id, images)
    digest = references.digest(connection, origin.id) if was_sound else origin.reference_digest
    sealed = {
        place: seal
        for event in trail.read(connection, origin.model, ["calibration"])
        for place, seal in event.details.get("seals", {}).items()
    }
    for row in connection.execute(select(table).where(table.c.origin_id == origin.id)).mappings().all():
        changes = {
            "reference_digest": digest,
            "scopes": _with_coarse_limits(row["scopes"]) if ages_changed else row["scopes"],
        }
        with _changeable(connection, table):
            connection.execute(table.update().where(table.c.id == row["id"]).values(**changes))
        if sealed.get(place := trail.place(table, row)) == row_digest(row):
            seals[place] = row_digest({**row, **changes})
    return seals


def _with_coarse_limits(scopes: str) -> str:
    """A calibration's scopes without the exact ages of the youngest and oldest patients, which its limits give away."""
    parsed = json.loads(scopes)
    for component in (norm["component"] for scope in parsed.values() for norm in scope.get("norms", ())):
        if component["name"] == PATIENT_AGE and "limits" in component:
            low, high = component["limits"]
            component["limits"] = [float(math.floor(low)), float(math.ceil(high))]
            component["deviation"] = float(f"{component['deviation']:.3g}")
        if component["name"] == PATIENT_AGE and "usual" in component:
            component["usual"] = list(map(rounded_age, component["usual"]))
    return json.dumps(parsed, separators=(",", ":"), ensure_ascii=False)


@contextmanager
def _changeable(connection: Connection, table: Table) -> Iterator[None]:
    """Lift an append-only table's guard against updates. No one else sees that, inside the transaction."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ALTER TABLE {table.name} DISABLE TRIGGER USER")
        yield
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ENABLE TRIGGER USER")
        return
    listed = text("SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name = :name")
    triggers = connection.execute(listed, {"name": f"{table.name}_no_update"}).all()
    for name, _ in triggers:
        connection.exec_driver_sql(f"DROP TRIGGER {name}")
    yield
    for _, statement in triggers:
        connection.exec_driver_sql(statement)
