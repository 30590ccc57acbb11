"""What was read from image files, and by which encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime

import orjson
from sqlalchemy import Connection, select

from mmc_exporter.store.bulk import among, in_batches, insert_many
from mmc_exporter.store.schema import encoders, files


@dataclass(frozen=True)
class Encoder:
    """The store's record of one encoder, and so of one kind of embedding."""

    id: int
    matches_source: bool  # it is known to give the same vectors as the source's `embedding` column


@dataclass(frozen=True, kw_only=True)
class ReadFile:
    """What one image file held."""

    day: date
    header: Mapping[str, str | float]
    header_fields: str  # a digest of the fields that were looked for
    embedding: str | None
    encoder_id: int | None


def record_encoder(connection: Connection, model: str, name: str, weights: str, preprocessing: str) -> Encoder:
    """The encoder with these weights and this preprocessing, recorded now if it is new."""
    kind = {"model": model, "weights": weights, "preprocessing": preprocessing}
    row = connection.execute(select(encoders.c.id, encoders.c.matches_source).filter_by(**kind)).first()
    if row:
        return Encoder(*row)
    statement = encoders.insert().values(**kind, name=name, matches_source=False, recorded_at=datetime.now(UTC))
    return Encoder(connection.execute(statement.returning(encoders.c.id)).scalar_one(), False)


def note_match(connection: Connection, encoder: Encoder) -> None:
    connection.execute(encoders.update().where(encoders.c.id == encoder.id).values(matches_source=True))


def load(connection: Connection, model: str, paths: Sequence[str]) -> dict[str, ReadFile]:
    query = select(files).where(files.c.model == model)
    return {
        row.image_path: ReadFile(
            day=row.day,
            header=orjson.loads(row.header),
            header_fields=row.header_fields,
            embedding=row.embedding,
            encoder_id=row.encoder_id,
        )
        for batch in in_batches(paths)
        for row in connection.execute(query.where(among(connection, files.c.image_path, batch)))
    }


def save(connection: Connection, model: str, read: Mapping[str, ReadFile]) -> None:
    connection.execute(files.delete().where(files.c.model == model, files.c.image_path.in_(list(read))))
    rows = [
        {"model": model, "image_path": path, **asdict(file), "header": orjson.dumps(file.header).decode()}
        for path, file in read.items()
    ]
    insert_many(connection, files, rows)
