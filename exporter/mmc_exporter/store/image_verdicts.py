"""The sketch gate's verdict on each image, and the tallies of first verdicts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from typing import Literal

from sqlalchemy import Connection, exists, func, select

from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.store.bulk import among, in_batches, insert_many
from mmc_exporter.store.schema import images, tallies, verdicts

ImageOutcome = Literal["accepted", "rejected", "unreadable"]
Tallies = Counter[tuple[Scope, ImageOutcome]]  # of first verdicts


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageVerdict:
    image_id: str = field(repr=False)
    day: date
    point_of_care: str  # empty if the image has none
    calibration_id: int
    embedding: str | None  # its digest
    similarity: float | None
    verdict: ImageOutcome
    reason: str | None  # why it is unreadable


def load(
    connection: Connection,
    model: str,
    first: date = date.min,
    last: date = date.max,
    as_of: datetime | None = None,
) -> Iterator[ImageVerdict]:
    """The latest verdict on each image that the source still listed, oldest day first."""
    later = verdicts.alias()
    newer = [later.c.model == verdicts.c.model, later.c.image_id == verdicts.c.image_id, later.c.id > verdicts.c.id]
    listed = [images.c.model == verdicts.c.model, images.c.image_id == verdicts.c.image_id]
    wanted = [verdicts.c.model == model, verdicts.c.day.between(first, last)]
    if as_of:
        newer.append(later.c.recorded_at <= as_of)
        wanted.append(verdicts.c.recorded_at <= as_of)
        then = (images.c.recorded_at <= as_of) & (images.c.superseded_at.is_(None) | (images.c.superseded_at > as_of))
        wanted.append(verdicts.c.image_id.in_(select(images.c.image_id).where(images.c.model == model, then)))
    else:
        wanted.append(exists().where(*listed, images.c.superseded_at.is_(None)))
    query = select(*(verdicts.c[column.name] for column in fields(ImageVerdict))).where(
        *wanted, ~exists().where(*newer)
    )
    return (ImageVerdict(**row._asdict()) for row in connection.execute(query.order_by(verdicts.c.day, verdicts.c.id)))


def add(connection: Connection, model: str, new: Sequence[ImageVerdict]) -> None:
    query = select(verdicts.c.image_id).where(verdicts.c.model == model)
    judged = {
        image_id
        for batch in in_batches([verdict.image_id for verdict in new])
        for image_id in connection.scalars(query.where(among(connection, verdicts.c.image_id, batch)))
    }
    shared = {"model": model, "recorded_at": datetime.now(UTC)}
    names = [column.name for column in fields(ImageVerdict)]
    insert_many(connection, verdicts, [shared | {name: getattr(verdict, name) for name in names} for verdict in new])

    counts = Counter(
        (verdict.day, scope, verdict.verdict)
        for verdict in new
        if verdict.image_id not in judged
        for scope in {WHOLE_SITE.name, verdict.point_of_care}
    )
    for (day, scope, outcome), count in counts.items():
        key = {"model": model, "day": day, "point_of_care": scope, "verdict": outcome}
        if not connection.execute(tallies.update().filter_by(**key).values(images=tallies.c.images + count)).rowcount:
            connection.execute(tallies.insert().values(**key, images=count))


def totals(connection: Connection, model: str, last: date) -> Tallies:
    """First verdicts on the images up to this day, by scope and outcome."""
    keys = tallies.c.point_of_care, tallies.c.verdict
    query = select(*keys, func.sum(tallies.c.images)).where(tallies.c.model == model, tallies.c.day <= last)
    query = query.group_by(*keys)
    return Counter({(Scope.named(name), outcome): int(count) for name, outcome, count in connection.execute(query)})


def daily_tallies(connection: Connection, model: str) -> dict[date, Tallies]:
    days: dict[date, Tallies] = {}
    for row in connection.execute(select(tallies).where(tallies.c.model == model).order_by(tallies.c.day)):
        days.setdefault(row.day, Counter())[Scope.named(row.point_of_care), row.verdict] = row.images
    return days
