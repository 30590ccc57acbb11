"""The spelling under which each point of care was first stored. Scores and metrics keep to it for good."""

from collections.abc import Iterable

import orjson
from sqlalchemy import Connection, select

from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.values import category_key
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.bulk import insert_many
from mmc_exporter.store.schema import calibrations, points_of_care, scores


def spellings(connection: Connection, model: str) -> dict[int, str]:
    """Each point of care's name, by its code."""
    names = connection.scalars(select(points_of_care.c.name).where(points_of_care.c.model == model))
    return {Scope(name).code: name for name in names}


def scopes(connection: Connection, model: str) -> set[Scope]:
    """Every scope that was ever scored or calibrated. Any other name is a stray, which may be a patient's."""
    names = set(connection.scalars(select(scores.c.point_of_care).where(scores.c.model == model).distinct()))
    for calibrated in connection.scalars(select(calibrations.c.scopes).where(calibrations.c.model == model)):
        names.update(orjson.loads(calibrated))
    return set(map(Scope.named, names))


def as_stored(connection: Connection, model: str, scope: Scope) -> Scope:
    """The same scope in its stored spelling."""
    if scope.is_whole_site:
        return scope
    if name := spellings(connection, model).get(scope.code):
        return Scope(name)
    raise ExporterError(f"{model} has no such point of care. `mmc-exporter check` lists them.")


def add_new(connection: Connection, model: str, names: Iterable[str | None]) -> None:
    known = spellings(connection, model)
    new = [scope for scope in dict.fromkeys(map(Scope, filter(None, dict.fromkeys(names)))) if scope.code not in known]
    rows = [{"model": model, "key": category_key(scope.name), "name": scope.name} for scope in new]
    insert_many(connection, points_of_care, rows)


def rekey(connection: Connection, model: str, more_names: Iterable[str]) -> None:
    """Give the stored names today's keys, and add these. Format 0001 had one key for the rooms 0 and F."""
    own = points_of_care.c.model == model
    for key, name in connection.execute(select(points_of_care.c.key, points_of_care.c.name).where(own)).all():
        if key != category_key(name):
            connection.execute(
                points_of_care.update().where(own, points_of_care.c.key == key).values(key=category_key(name))
            )
    add_new(connection, model, more_names)
