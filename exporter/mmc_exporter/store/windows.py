"""Reading stored rows back as the columns that the detectors take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from hashlib import sha256
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Row, select

from mmc_exporter.domain.codes import code_of
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import embeddings, points_of_care
from mmc_exporter.store.bulk import in_batches
from mmc_exporter.store.images import inputs_digest
from mmc_exporter.store.schema import images


@dataclass(frozen=True, kw_only=True)
class StoredImages:
    """The stored images of a run of days. Beside `images`, and in its order, is what only the store knows of each."""

    images: Images
    ids: Sequence[str] = field(repr=False)
    digests: NDArray[np.bytes_]
    embedding_digests: Sequence[str | None]
    unreadable: Sequence[str | None]

    def window_digest(self, scope: Scope, day: date, window_days: int) -> str:
        """A digest of all the rows that a scope's score on this day is computed from."""
        span = self.images.span(day.toordinal(), window_days)
        return sha256(self.digests[span][self.images.in_scope(scope)[span]].tobytes()).hexdigest()

    def with_embeddings(self, connection: Connection, model: str, length: int | None = None) -> Self:
        """The same images with their embeddings. One of another length than `length`, or than most, is missing."""
        digests = list(dict.fromkeys(filter(None, self.embedding_digests)))
        if length is None:
            sample = embeddings.load(connection, model, digests[:: len(digests) // 200 + 1])
            length = next((size for size, _ in Counter(map(len, sample.values())).most_common(1)), 0)
        matrix = np.empty((len(digests) if length else 0, length), np.float32)
        rows: dict[str | None, int] = {}
        for batch in in_batches(digests if length else []):
            for digest, vector in embeddings.load(connection, model, batch).items():
                if len(vector) == length:
                    matrix[len(rows)] = vector
                    rows[digest] = len(rows)
        places = np.array([rows.get(digest, -1) for digest in self.embedding_digests], np.int64)
        return replace(self, images=replace(self.images, embedding_rows=places, embeddings=matrix[: len(rows)]))


def load(connection: Connection, model: str, first: date, last: date, as_of: datetime | None = None) -> StoredImages:
    """The images of these days, as they are now or were at `as_of`.

    They say which have an embedding, but hold none until `with_embeddings`.
    """
    rows = _rows(connection, model, first, last, as_of)
    keys = np.array([code_of(row.image_id) for row in rows], np.uint64)
    days = np.array([row.day.toordinal() for row in rows], np.int64)
    order = np.lexsort((keys, [row.acquired_at.timestamp() for row in rows], days))
    rows = [rows[index] for index in order]
    contents = [orjson.loads(row.content) for row in rows]
    unreadable = [content.get("unreadable") for content in contents]
    columns = Images.from_columns(
        keys=keys[order],
        days=days[order],
        fields=_columns([content.get("fields", {}) for content in contents]),
        predictions=_columns([content.get("predictions", {}) for content in contents]),
        labels=_columns([orjson.loads(row.labels) for row in rows]),
        versions=[content.get(MODEL_VERSION) for content in contents],
        result_seconds=[row.result_seconds for row in rows],
    )
    spellings = dict(columns.spellings)
    if POINT_OF_CARE in spellings:
        stored = points_of_care.spellings(connection, model)
        spellings[POINT_OF_CARE] = {code: stored.get(code, name) for code, name in spellings[POINT_OF_CARE].items()}
    return StoredImages(
        images=replace(
            columns,
            unreadable=np.array([reason is not None for reason in unreadable], bool),
            embedding_rows=np.array([0 if row.embedding else -1 for row in rows], np.int64),
            spellings=spellings,
        ),
        ids=[row.image_id for row in rows],
        digests=np.array([row.digest for row in rows], "S32"),
        embedding_digests=[row.embedding for row in rows],
        unreadable=unreadable,
    )


def count_edited(connection: Connection, model: str, first: date, last: date, as_of: datetime) -> int:
    """How many of these days' rows, or their embeddings, no longer have the digest that they were stored with."""
    rows = _rows(connection, model, first, last, as_of)
    edited = 0
    for batch in in_batches(rows):
        vectors = embeddings.load(connection, model, [row.embedding for row in batch if row.embedding])
        for row in batch:
            embedding = embeddings.digest_of(vectors[row.embedding]) if row.embedding in vectors else None
            edited += row.digest != inputs_digest(row.image_id, row.acquired_at, row.day, row.content, embedding)
    return edited


def count_version(
    connection: Connection, model: str, version: str, first: date, enough: int, as_of: datetime | None = None
) -> int:
    """How many images from this day on have this `model_version`, counting no further than `enough`."""
    entry = orjson.dumps({MODEL_VERSION: version}).decode()[1:-1]
    query = select(images.c.id).where(images.c.model == model, images.c.day >= first, _current_at(as_of))
    return len(connection.execute(query.where(images.c.content.contains(entry, autoescape=True)).limit(enough)).all())


def _current_at(as_of: datetime | None) -> ColumnElement[bool]:
    current = images.c.superseded_at.is_(None)
    return (images.c.recorded_at <= as_of) & (current | (images.c.superseded_at > as_of)) if as_of else current


def _rows(connection: Connection, model: str, first: date, last: date, as_of: datetime | None) -> Sequence[Row]:
    query = select(
        *images.c["image_id", "acquired_at", "day", "content", "labels", "embedding", "digest"], images.c.result_seconds
    )
    query = query.where(images.c.model == model, images.c.day.between(first, last), _current_at(as_of))
    return connection.execute(query).all()


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in sorted(set().union(*rows))}
