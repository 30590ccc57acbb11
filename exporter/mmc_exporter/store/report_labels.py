"""Labels that a program made from reports."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, func, select

from mmc_exporter.store.bulk import among, in_batches, insert_many
from mmc_exporter.store.labels import Labels, to_text
from mmc_exporter.store.schema import images, report_labels

ImageKey = tuple[str, date]  # an id as the source gives it, and its day, since a source may use an id again


class LabelledReport(NamedTuple):
    checksum: int
    labels: Labels


@dataclass(frozen=True)
class Origins:
    """How many of a finding's labels came from the source's own column, and how many from reports."""

    source: int = 0
    report: int = 0


def origins(connection: Connection, model: str, first: date, last: date) -> dict[str, Origins]:
    """Where the labels of these days' images came from, for each finding that has any."""
    kinds = images.c.labels, images.c.source_labels
    current = images.c.model == model, images.c.day.between(first, last), images.c.superseded_at.is_(None)
    query = select(*kinds, func.count()).where(*current).group_by(*kinds)
    total: Counter[str] = Counter()
    own: Counter[str] = Counter()
    for labels, source_labels, count in connection.execute(query):
        total.update(dict.fromkeys(orjson.loads(labels), count))
        own.update(dict.fromkeys(orjson.loads(source_labels or labels), count))
    return {finding: Origins(own[finding], total[finding] - own[finding]) for finding in sorted(total)}


def images_by_day(connection: Connection, model: str) -> dict[date, int]:
    """How many images of each day have a label from a report."""
    query = select(images.c.day, func.count()).group_by(images.c.day)
    query = query.where(images.c.model == model, images.c.superseded_at.is_(None), images.c.source_labels.is_not(None))
    return dict(connection.execute(query).all())


def load(connection: Connection, model: str, labeller: str, first: date, last: date) -> dict[ImageKey, LabelledReport]:
    """What this labeller has made of the reports of these days."""
    table, parse = report_labels.c, cache(orjson.loads)
    query = select(*table["image_id", "day", "checksum", "labels"])
    rows = connection.execute(
        query.where(table.model == model, table.day.between(first, last), table.labeller == labeller)
    )
    return {(image_id, day): LabelledReport(checksum, parse(labels)) for image_id, day, checksum, labels in rows}


def save(connection: Connection, model: str, labeller: str, reports: Mapping[ImageKey, LabelledReport]) -> None:
    """Record these reports' labels, in place of any earlier ones."""
    table = report_labels.c
    for day in {day for _, day in reports}:
        ids = [image_id for image_id, its_day in reports if its_day == day]
        for some in in_batches(ids):
            old = table.model == model, table.day == day, among(connection, table.image_id, some)
            connection.execute(report_labels.delete().where(*old))
    shared = {"model": model, "labeller": labeller}
    rows = [
        shared | {"image_id": image_id, "day": day, "checksum": checksum, "labels": to_text(labels)}
        for (image_id, day), (checksum, labels) in reports.items()
    ]
    insert_many(connection, report_labels, rows)
