"""Pruning the rows that identify patients. Scores, calibrations and the trail are kept for good."""

from datetime import date

from sqlalchemy import Connection, select, union

from mmc_exporter.store import models, trail
from mmc_exporter.store.schema import embeddings, files, images, verdicts


def prune(connection: Connection, model: str, before: date) -> None:
    """Delete every revision of the images of the days before this one, with their files, verdicts and embeddings."""
    old = {table: (table.c.model == model) & (table.c.day < before) for table in (images, files, verdicts)}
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
    models.update(connection, model, pruned_before=before)
    if deleted[images]:
        trail.append(connection, "pruned", model, {"before": before, "rows": deleted[images]})
