"""Recording source rows. A row is never overwritten: a change supersedes it with a new revision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from hashlib import sha256

import orjson
from sqlalchemy import Connection, select

from mmc_exporter.domain.fields import POINT_OF_CARE
from mmc_exporter.domain.images import code_of
from mmc_exporter.domain.record import Record
from mmc_exporter.domain.values import category_key
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import embeddings, models
from mmc_exporter.store.database import among, in_batches, insert_many
from mmc_exporter.store.schema import images, points_of_care

_current = images.c.superseded_at.is_(None)


@dataclass(frozen=True)
class Changes:
    added: int = 0
    changed: int = 0
    relabelled: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(self.added + other.added, self.changed + other.changed, self.relabelled + other.relabelled)


@dataclass(frozen=True, slots=True)
class StoredRow:
    acquired_at: datetime = field(repr=False)
    day: date
    labels: dict[str, int]
    embedding: str | None  # its digest
    fields: dict[str, str | float] = field(default_factory=dict)
    predictions: dict[str, float] = field(default_factory=dict)
    model_version: str | None = None
    unreadable: str | None = None


def inputs_digest(image_id: str, acquired_at: datetime, day: date, content: str, embedding: str | None) -> str:
    """Stands for everything of a row that MMC+ reads. Labels are no part of it."""
    text = f"{image_id}\n{acquired_at.timestamp():.6f}\n{day}\n{content}\n{embedding or ''}"
    return sha256(text.encode()).hexdigest()[:32]


def content_of(record: Record) -> str:
    parts = {
        "fields": record.fields,
        "predictions": record.predictions,
        "model_version": record.model_version,
        "unreadable": record.unreadable,
    }
    return orjson.dumps({name: part for name, part in parts.items() if part}, option=orjson.OPT_SORT_KEYS).decode()


def current_rows(connection: Connection, model: str, first: date, last: date) -> dict[str, StoredRow]:
    query = select(*images.c["image_id", "acquired_at", "day", "content", "labels", "embedding"])
    rows = connection.execute(query.where(images.c.model == model, images.c.day.between(first, last), _current))
    return {
        row.image_id: StoredRow(
            row.acquired_at, row.day, orjson.loads(row.labels), row.embedding, **orjson.loads(row.content)
        )
        for row in rows
    }


def save(connection: Connection, model: str, records: Sequence[Record], embedded: Mapping[str, str]) -> Changes:
    """Record the rows that are new or have changed. `embedded` gives the embeddings made from files, by image id."""
    now = datetime.now(UTC)
    stored = _lookup(connection, model, [record.image_id for record in records])
    rows, vectors, superseded, days = [], {}, [], set()
    relabelled = 0
    for record in records:
        ready = record.embedding
        embedding = embedded.get(record.image_id) if ready is None else embeddings.digest_of(ready)
        content = content_of(record)
        digest = inputs_digest(record.image_id, record.acquired_at, record.day, content, embedding)
        labels = orjson.dumps(record.labels, option=orjson.OPT_SORT_KEYS).decode()
        if old := stored.get(record.image_id):
            if (old.digest, old.labels) == (digest, labels):
                continue
            relabelled += old.digest == digest
            superseded.append(old.id)
            days.add(old.day)
        if ready is not None and embedding:
            vectors[embedding] = ready
        days.add(record.day)
        rows.append(
            {
                "model": model,
                "image_id": record.image_id,
                "acquired_at": record.acquired_at,
                "day": record.day,
                "content": content,
                "labels": labels,
                "embedding": embedding,
                "digest": digest,
                "recorded_at": now,
            }
        )
    if rows:
        _supersede(connection, superseded, now)
        embeddings.save(connection, model, vectors)
        insert_many(connection, images, rows)
        _name_points_of_care(connection, model, records)
        models.mark_changed(connection, model, min(days))
    return Changes(len(rows) - len(superseded), len(superseded) - relabelled, relabelled)


def remove(connection: Connection, model: str, image_ids: Sequence[str]) -> None:
    if gone := _lookup(connection, model, image_ids).values():
        _supersede(connection, [row.id for row in gone], datetime.now(UTC))
        models.mark_changed(connection, model, min(row.day for row in gone))


def scope_code(point_of_care: str) -> int:
    """A scope's code in the method's arrays. It is the same for every spelling, and 0 for the whole site."""
    return code_of(category_key(point_of_care)) if point_of_care else 0


def point_of_care_names(connection: Connection, model: str) -> dict[int, str]:
    """Each point of care's first stored spelling, by its code."""
    query = select(points_of_care.c.key, points_of_care.c.name).where(points_of_care.c.model == model)
    return {code_of(key): name for key, name in connection.execute(query)}


def stored_spelling(connection: Connection, model: str, point_of_care: str) -> str:
    """The name under which a point of care is stored, given any spelling of it. The whole site's is empty."""
    name = point_of_care and point_of_care_names(connection, model).get(scope_code(point_of_care))
    if name is None:
        raise ExporterError(f"{model} has no such point of care. `mmc-exporter check` lists them.")
    return name


def _lookup(connection: Connection, model: str, image_ids: Sequence[str]) -> dict:
    query = select(images.c.id, images.c.image_id, images.c.day, images.c.digest, images.c.labels)
    query = query.where(images.c.model == model, _current)
    batches = (
        connection.execute(query.where(among(connection, images.c.image_id, batch))) for batch in in_batches(image_ids)
    )
    return {row.image_id: row for batch in batches for row in batch}


def _supersede(connection: Connection, row_ids: list[int], now: datetime) -> None:
    for batch in in_batches(row_ids):
        connection.execute(images.update().where(among(connection, images.c.id, batch)).values(superseded_at=now))


def _name_points_of_care(connection: Connection, model: str, records: Sequence[Record]) -> None:
    known = point_of_care_names(connection, model)
    new: dict[str, str] = {}
    for name in dict.fromkeys(str(record.fields.get(POINT_OF_CARE, "")) for record in records):
        if name and scope_code(name) not in known:
            new.setdefault(category_key(name), name)
    insert_many(connection, points_of_care, [{"model": model, "key": key, "name": name} for key, name in new.items()])
