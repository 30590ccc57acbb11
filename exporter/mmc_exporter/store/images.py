"""Recording source rows. A row is never overwritten: a change supersedes it with a new revision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from hashlib import sha256
from itertools import repeat
from typing import Any

import orjson
from sqlalchemy import Connection, Select, func, select

from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import (
    EMBEDDING,
    LABEL_PREFIX,
    MODEL_VERSION,
    POINT_OF_CARE,
    PREDICTION_PREFIX,
    REPORT_LABELS,
    RESULT_AT,
)
from mmc_exporter.store import embeddings, models, points_of_care
from mmc_exporter.store.bulk import among, in_batches, insert_many
from mmc_exporter.store.labels import StoredLabels
from mmc_exporter.store.schema import images

_COLUMNS = images.c[
    "id",
    "image_id",
    "acquired_at",
    "day",
    "content",
    "labels",
    "source_labels",
    "result_seconds",
    "embedding",
    "digest",
]


@dataclass(frozen=True)
class RowCounts:
    added: int = 0
    changed: int = 0
    relabelled: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(self.added + other.added, self.changed + other.changed, self.relabelled + other.relabelled)


@dataclass(frozen=True, kw_only=True, repr=False)
class StoredRow:
    """One revision of an image."""

    id: int
    image_id: str
    acquired_at: datetime
    day: date
    content: str
    labels: str
    source_labels: str | None
    result_seconds: float | None
    embedding: str | None  # its digest
    digest: str
    superseded_at: datetime | None = None

    @property
    def stored_labels(self) -> StoredLabels:
        return StoredLabels(self.labels, self.source_labels)

    def first_result(self, acquired_at: datetime, seconds: float | None) -> float | None:
        """The seconds to keep, now that the source gives these. A second run of the model does not undo its first."""
        if acquired_at != self.acquired_at or self.result_seconds is None:
            return seconds
        return self.result_seconds if seconds is None else min(seconds, self.result_seconds)

    @property
    def answers(self) -> dict[str, float]:
        return orjson.loads(self.content).get("predictions", {})

    @cached_property
    def values(self) -> dict[str, Any]:
        """The values that it has, under their columns' names. That of `embedding` is the digest."""
        content = orjson.loads(self.content)
        labels = self.stored_labels
        values = {MODEL_VERSION: content.get(MODEL_VERSION), EMBEDDING: self.embedding, REPORT_LABELS: labels.reported}
        return {
            **content.get("fields", {}),
            **{PREDICTION_PREFIX + finding: answer for finding, answer in content.get("predictions", {}).items()},
            **{LABEL_PREFIX + finding: label for finding, label in labels.own.items()},
            **{name: value for name, value in values.items() if value},
        }


def inputs_digest(image_id: str, acquired_at: datetime, day: date, content: str, embedding: str | None) -> str:
    """A digest of everything in a row that MMC+ reads. Labels are no part of it."""
    text = f"{image_id}\n{acquired_at.timestamp():.6f}\n{day}\n{content}\n{embedding or ''}"
    return sha256(text.encode()).hexdigest()[:32]


def contents_of(batch: Batch) -> Iterator[str]:
    """For each row, the JSON of the column `content`."""
    names = ("fields", "predictions", MODEL_VERSION, "unreadable")
    answers, unreadable = batch.findings_by_row(PREDICTION_PREFIX), batch.unreadable or repeat(None)
    for parts in zip(batch.fields_by_row(), answers, batch.column(MODEL_VERSION), unreadable, strict=False):
        yield _json({name: part for name, part in zip(names, parts, strict=True) if part})


def is_stored_as(batch: Batch, rows: Sequence[StoredRow | None]) -> Iterator[bool]:
    """For each row of an enriched batch, whether the stored row at its position holds exactly the same."""
    labels = _labels_of(batch)
    read = zip(batch.acquired_at, batch.days, contents_of(batch), labels, batch.embedding_digests, strict=True)
    for row, parts, seconds in zip(rows, read, batch.column(RESULT_AT), strict=True):
        yield (
            row is not None
            and parts == (row.acquired_at, row.day, row.content, row.stored_labels, row.embedding)
            and row.first_result(row.acquired_at, seconds) == row.result_seconds
        )


def current_rows(connection: Connection, model: str, first: date, last: date) -> dict[str, StoredRow]:
    return _stored_rows(connection, _current(model).where(images.c.day.between(first, last)))


def by_id(connection: Connection, model: str, image_ids: Sequence[str]) -> dict[str, StoredRow]:
    found: dict[str, StoredRow] = {}
    for some in in_batches(image_ids):
        found |= _stored_rows(connection, _current(model).where(among(connection, images.c.image_id, some)))
    return found


def superseded_rows(connection: Connection, model: str, first: date, last: date, since: datetime) -> list[StoredRow]:
    """The revisions of these days that were replaced or deleted after that time."""
    query = select(*_COLUMNS, images.c.superseded_at).where(images.c.model == model, images.c.day.between(first, last))
    return [StoredRow(**row) for row in connection.execute(query.where(images.c.superseded_at > since)).mappings()]


def first_day(connection: Connection, model: str) -> date | None:
    return connection.scalar(_current(model).with_only_columns(images.c.day).order_by(images.c.day).limit(1))


def last_day(connection: Connection, model: str) -> date | None:
    return connection.scalar(_current(model).with_only_columns(func.max(images.c.day)))


def daily_counts(connection: Connection, model: str, first: date, last: date) -> dict[date, int]:
    query = _current(model).with_only_columns(images.c.day, func.count()).where(images.c.day.between(first, last))
    return dict(connection.execute(query.group_by(images.c.day)).all())


def save(connection: Connection, model: str, batch: Batch, known: Mapping[str, StoredRow], due: date) -> RowCounts:
    """Record the rows of an enriched batch that are new or have changed. `known` has every one that is stored."""
    now = datetime.now(UTC)
    rows: list[dict[str, Any]] = []
    vectors, superseded = {}, []
    relabelled, gained = 0, []
    for image_id, acquired_at, day, content, labels, seconds, embedding, vector in zip(
        batch.image_ids,
        batch.acquired_at,
        batch.days,
        contents_of(batch),
        _labels_of(batch),
        batch.column(RESULT_AT),
        batch.embedding_digests,
        batch.column(EMBEDDING),
        strict=True,
    ):
        digest = inputs_digest(image_id, acquired_at, day, content, embedding)
        old = known.get(image_id)
        result_seconds = old.first_result(acquired_at, seconds) if old else seconds
        if old:
            if (old.digest, old.stored_labels, old.result_seconds) == (digest, labels, result_seconds):
                continue
            relabelled += (old.digest, old.result_seconds) == (digest, result_seconds)
            gained += [(finding, day) for finding in labels.gained_since(old.stored_labels)]
            superseded.append(old)
        if embedding and vector is not None:
            vectors[embedding] = vector
        row = {"image_id": image_id, "acquired_at": acquired_at, "day": day, "content": content, **labels._asdict()}
        row |= {"result_seconds": result_seconds, "embedding": embedding}
        rows.append(row | {"model": model, "digest": digest, "recorded_at": now})
    if rows:
        _supersede(connection, model, superseded, now)
        embeddings.save(connection, model, vectors)
        insert_many(connection, images, rows)
        points_of_care.add_new(connection, model, batch.column(POINT_OF_CARE))
        models.mark_scores_stale(connection, model, rows[0]["day"])
        models.note_late_labels(connection, model, gained, due)
    return RowCounts(len(rows) - len(superseded), len(superseded) - relabelled, relabelled)


def remove(connection: Connection, model: str, rows: Sequence[StoredRow]) -> None:
    _supersede(connection, model, rows, datetime.now(UTC))


def revise_fields(
    connection: Connection, model: str, rows: Sequence[StoredRow], changes: Mapping[str, Mapping[str, Any]]
) -> None:
    """Give these rows new revisions, with each one's changed fields by its image id. None removes a value."""
    now, revised = datetime.now(UTC), []
    for old in rows:
        fields = orjson.loads(old.content)["fields"] | changes[old.image_id]
        kept = {name: value for name, value in fields.items() if value is not None}
        revised.append(_revision(model, old, now) | _inputs(old, fields=kept))
    _supersede(connection, model, rows, now)
    insert_many(connection, images, revised)


def revise_outputs(
    connection: Connection, model: str, changes: Sequence[tuple[StoredRow, Mapping[str, float], StoredLabels]]
) -> None:
    """Give each of these rows a new revision, with these answers and labels."""
    now = datetime.now(UTC)
    revised = [
        _revision(model, old, now) | _inputs(old, predictions=new) | labels._asdict() for old, new, labels in changes
    ]
    _supersede(connection, model, [old for old, _, _ in changes], now)
    insert_many(connection, images, revised)


def relabel(connection: Connection, model: str, changes: Sequence[tuple[StoredRow, StoredLabels]], due: date) -> None:
    """Give each of these rows a new revision, which differs only in its labels."""
    now = datetime.now(UTC)
    _supersede(connection, model, [old for old, _ in changes], now)
    insert_many(connection, images, [_revision(model, old, now) | labels._asdict() for old, labels in changes])
    gained = [(finding, old.day) for old, labels in changes for finding in labels.gained_since(old.stored_labels)]
    models.note_late_labels(connection, model, gained, due)


def restamp(connection: Connection, model: str, now: datetime) -> None:
    """Date back to `now` whatever a wrong clock recorded as later, so that today's scores can be traced to it."""
    for column in (images.c.recorded_at, images.c.superseded_at):
        connection.execute(images.update().where(images.c.model == model, column > now).values({column: now}))


def _inputs(old: StoredRow, **parts: Mapping[str, Any]) -> dict[str, str]:
    """A row's content and digest, with some parts of the content replaced."""
    content = _json({name: part for name, part in (orjson.loads(old.content) | parts).items() if part})
    return {"content": content, "digest": inputs_digest(old.image_id, old.acquired_at, old.day, content, old.embedding)}


def _json(values: Mapping[str, Any]) -> str:
    return orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode()


def _labels_of(batch: Batch) -> Iterator[StoredLabels]:
    return map(StoredLabels.of, batch.findings_by_row(LABEL_PREFIX), batch.column(REPORT_LABELS))


def _revision(model: str, old: StoredRow, now: datetime) -> dict[str, Any]:
    """A new row for the table, with all the values of an old one."""
    return {name: getattr(old, name) for name in _COLUMNS.keys() if name != "id"} | {"model": model, "recorded_at": now}  # noqa: SIM118


def _current(model: str) -> Select:
    return select(*_COLUMNS).where(images.c.model == model, images.c.superseded_at.is_(None))


def _stored_rows(connection: Connection, query: Select) -> dict[str, StoredRow]:
    result = connection.execute(query)
    names = tuple(result.keys())
    return {row.image_id: StoredRow(**dict(zip(names, row, strict=True))) for row in result}


def _supersede(connection: Connection, model: str, rows: Sequence[StoredRow], now: datetime) -> None:
    for ids in in_batches([row.id for row in rows]):
        connection.execute(images.update().where(among(connection, images.c.id, ids)).values(superseded_at=now))
    if rows:
        models.mark_scores_stale(connection, model, min(row.day for row in rows))
