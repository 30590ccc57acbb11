"""After a migration has rewritten values: the scores that it outdated, and the new seals of the images."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, select

from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import schema, trail
from mmc_exporter.store.encoding import canonical
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.trail import Event


def outdated_days(connection: Connection, model: str) -> list[tuple[date, date]]:
    """The runs of days whose scores from before the migration can no longer be recomputed."""
    event = trail.latest(connection, "rewritten", model)
    return (
        [(date.fromisoformat(first), date.fromisoformat(last)) for first, last in event.details["days"]]
        if event
        else []
    )


def outdated_scopes(connection: Connection, model: str, day: date) -> set[Scope]:
    """The scopes whose newest score of this day is such a one."""
    event = trail.latest(connection, "rewritten", model)
    if not (event and any(first <= day <= last for first, last in outdated_days(connection, model))):
        return set()
    query = Selection(model, day, day).query(schema.scores, ["point_of_care", "event_id"])
    return {Scope.named(name) for name, written_by in connection.execute(query) if written_by < event.id}


def image_seals(connection: Connection, model: str, moment: datetime) -> dict[str, str]:
    """For each day, a digest of every revision of its images that was stored by that moment.

    They stand in for the digests in the outdated scores, which no longer fit.
    """
    images = schema.images
    columns = images.c["day", "superseded_at", "image_id", "acquired_at", "content", "labels", "embedding", "digest"]
    query = select(*columns).where(images.c.model == model, images.c.recorded_at <= moment).order_by(images.c.id)
    days: defaultdict[date, Any] = defaultdict(sha256)
    for day, superseded_at, *values in connection.execute(query.execution_options(yield_per=2000)):
        days[day].update(canonical([superseded_at is not None and superseded_at <= moment, *values]).encode())
    return {str(day): digest.hexdigest() for day, digest in days.items()}


def image_faults(connection: Connection, event: Event) -> Iterator[str]:
    """Each day whose images are not as this event sealed them, but for those that have been pruned since."""
    model, sealed = str(event.model), event.details["image_seals"]
    if not sealed:
        return
    pruned = trail.latest(connection, "pruned", model)
    found = image_seals(connection, model, datetime.fromisoformat(event.details["sealed_at"]))
    for day in sorted(sealed.keys() | found.keys()):
        if sealed.get(day) != found.get(day) and not (pruned and day < pruned.details["before"]):
            yield f"the stored images of {model}, {day} were edited since event {event.id}"
