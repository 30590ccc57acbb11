"""The spelling under which each point of care was first stored. Scores and metrics keep to it for good."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from mmc_exporter.domain.codes import code_of
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.values import category_key
from mmc_exporter.errors import ExporterError
from mmc_exporter.store.bulk import insert_many
from mmc_exporter.store.schema import points_of_care


def spellings(connection: Connection, model: str) -> dict[int, str]:
    """Each point of care's name, by its code."""
    query = select(points_of_care.c.key, points_of_care.c.name).where(points_of_care.c.model == model)
    return {code_of(key): name for key, name in connection.execute(query)}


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
