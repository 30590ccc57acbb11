"""Pruning the rows that identify patients. Scores, calibrations and the trail are kept for good."""

from datetime import date

from sqlalchemy import JSON, Connection, cast, select, type_coerce, union

from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import models, points_of_care, schema, trail
from mmc_exporter.store.schema import embeddings, files, images, report_labels, review_cases, tallies, verdicts


def prune(connection: Connection, model: str, before: date) -> None:
    """Delete every revision of the images of the days before this one, with all that is kept of each."""
    tables = (images, files, verdicts, report_labels, review_cases)
    old = {table: (table.c.model == model) & (table.c.day < before) for table in tables}
    kept = union(
        *(
            select(table.c.embedding).where(table.c.model == model, table.c.day >= before, table.c.embedding != "")
            for table in (images, files)
        )
    )
    dropped = union(*(select(table.c.embedding).where(old[table]) for table in (images, files)))
    unused = select(dropped.subquery()).except_(select(kept.subquery()))
    connection.execute(embeddings.delete().where(embeddings.c.model == model, embeddings.c.digest.in_(unused)))
    deleted = {table: connection.execute(table.delete().where(rows)).rowcount for table, rows in old.items()}
    remove_stray_names(connection, model, before)
    models.update(connection, model, pruned_before=before)
    if deleted[images]:
        trail.append(connection, "pruned", model, {"before": before, "rows": deleted[images]})


def remove_stray_names(connection: Connection, model: str, before: date) -> None:
    """Remove what the pruned days have left of each point of care that never was a scope."""
    scopes = points_of_care.scopes(connection, model)
    old = (tallies.c.model == model, tallies.c.day < before)
    counted = connection.scalars(select(tallies.c.point_of_care).where(*old).distinct()).all()
    strays = [name for name in counted if name and Scope(name) not in scopes]
    connection.execute(tallies.delete().where(*old, tallies.c.point_of_care.in_(strays)))

    unscored = {Scope(name) for name in points_of_care.spellings(connection, model).values()} - scopes
    if unscored:
        gone = [scope.name for scope in unscored - _places_of_stored_images(connection, model)]
        names = schema.points_of_care
        connection.execute(names.delete().where(names.c.model == model, names.c.name.in_(gone)))


def _places_of_stored_images(connection: Connection, model: str) -> set[Scope]:
    as_json = cast if connection.dialect.name == "postgresql" else type_coerce
    place = as_json(images.c.content, JSON)["fields", POINT_OF_CARE].as_string()
    return set(map(Scope.named, connection.scalars(select(place).where(images.c.model == model).distinct())))
