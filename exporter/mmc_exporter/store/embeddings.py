"""Embeddings, kept once each under their digest."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from mmc_exporter.store.bulk import among, in_batches, insert_many
from mmc_exporter.store.schema import embeddings

Vector = NDArray[np.float32]


def digest_of(vector: Vector) -> str:
    return sha256(_raw(vector)).hexdigest()[:32]


def save(connection: Connection, model: str, vectors: Mapping[str, Vector]) -> None:
    for batch in in_batches(list(vectors)):
        query = select(embeddings.c.digest).where(
            embeddings.c.model == model, among(connection, embeddings.c.digest, batch)
        )
        known = set(connection.scalars(query))
        rows = [{"model": model, "digest": d, "vector": _raw(vectors[d])} for d in batch if d not in known]
        insert_many(connection, embeddings, rows)


def load(connection: Connection, model: str, digests: Sequence[str]) -> dict[str, Vector]:
    found = {}
    for batch in in_batches(digests):
        query = select(embeddings.c.digest, embeddings.c.vector)
        for digest, raw in connection.execute(
            query.where(embeddings.c.model == model, among(connection, embeddings.c.digest, batch))
        ):
            found[digest] = np.frombuffer(raw, "<f4")
    return found


def _raw(vector: Vector) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()
