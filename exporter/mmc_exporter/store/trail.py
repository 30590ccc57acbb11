"""The audit trail: events, each of which holds the hash of the one before."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, Table, func, select

from mmc_exporter.store.encoding import canonical, row_digest
from mmc_exporter.store.schema import calibrations, evaluations, events, performance, scores

Kind = Literal[
    "config",
    "pass",
    "calibration",
    "scored",
    "rescored",
    "performance",
    "evaluated",
    "drift_opened",
    "drift_closed",
    "crossing_revised",
    "alert_opened",
    "alert_closed",
    "alert_revised",
    "migrated",
    "refitted",
    "rewritten",
    "pruned",
    "note",
    "confirmed",
    "review_drawn",
    "review_imported",
]

GENESIS = "0" * 64
SEALED = (calibrations, scores, performance, evaluations)


@dataclass(frozen=True, kw_only=True)
class Event:
    id: int
    recorded_at: datetime
    kind: Kind
    model: str | None
    actor: str | None
    details: Mapping[str, Any]
    previous: str
    hash: str


@dataclass(frozen=True)
class Head:
    """The end of the chain: its number of events and its last hash.

    Kept anywhere else, it shows whether the tail was later cut off.
    """

    events: int = 0
    hash: str = GENESIS


def head(connection: Connection, as_of: datetime | None = None) -> Head:
    query = select(events.c.id, events.c.hash).order_by(events.c.id.desc()).limit(1)
    last = connection.execute(query.where(events.c.recorded_at <= as_of) if as_of else query).first()
    return Head(*last) if last else Head()


def append(
    connection: Connection,
    kind: Kind,
    model: str | None,
    details: Mapping[str, Any],
    *,
    actor: str | None = None,
    rows: Mapping[Table, list[dict[str, Any]]] | None = None,
) -> int:
    """Add an event and return its id. Any `rows` are inserted too, and sealed: the event holds their digests."""
    before = head(connection)
    number = before.events + 1
    seals: dict[str, str] = {}
    for table, added in (rows or {}).items():
        if added:
            sealed = [row | {"event_id": number} for row in added]
            connection.execute(table.insert(), sealed)
            seals |= {place(table, row): row_digest(row) for row in sealed}
    row = {
        "id": number,
        "recorded_at": datetime.now(UTC),
        "kind": kind,
        "model": model,
        "actor": actor,
        "details": canonical({**details, "seals": seals} if seals else details),
        "previous": before.hash,
    }
    connection.execute(events.insert().values(**row, hash=row_digest(row)))
    return number


def place(table: Table, row: Mapping[Any, Any]) -> str:
    """A sealed row's name, as its event lists it and as `audit verify` reports it."""
    if table is calibrations:
        return f"calibration {row['id']}"
    if table is evaluations:
        return f"alerts of {row['model']}, {row['day']}, revision {row['revision']}"
    name = row["point_of_care"]
    # A point of care that is itself called "whole site" gets quotes, or two rows would share one seal.
    scope = f'"{name}"' if name.strip('"') == "whole site" else name or "whole site"
    return f"{table.name} of {row['model']}, {scope}, {row['day']}, revision {row['revision']}"


def read(
    connection: Connection,
    model: str | None = None,
    kinds: Collection[Kind] = (),
    as_of: datetime | None = None,
) -> Iterator[Event]:
    """Events, oldest first. A model's include those that belong to no model."""
    query = select(events).order_by(events.c.id)
    if model:
        query = query.where((events.c.model == model) | events.c.model.is_(None))
    if kinds:
        query = query.where(events.c.kind.in_(kinds))
    if as_of:
        query = query.where(events.c.recorded_at <= as_of)
    return map(_event, connection.execute(query).mappings())


def latest(connection: Connection, kind: Kind, model: str) -> Event | None:
    query = select(events).where(events.c.kind == kind, events.c.model == model).order_by(events.c.id.desc()).limit(1)
    row = connection.execute(query).mappings().first()
    return _event(row) if row else None


def latest_times(connection: Connection, after: datetime) -> list[datetime]:
    """The times of the chain's last event and of the unbroken run of events before it that are later than `after`."""
    query = select(events.c.recorded_at).order_by(events.c.id.desc())
    last_earlier = select(func.coalesce(func.max(events.c.id), 0)).where(events.c.recorded_at <= after)
    latest = connection.scalars(query.limit(1)).all()
    if not latest or latest[0] <= after:
        return list(latest)
    return sorted(connection.scalars(query.where(events.c.id > last_earlier.scalar_subquery())))


def raw_rows(connection: Connection, table: Table) -> Iterator[RowMapping]:
    """A table's rows exactly as stored, for checking against their digests."""
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=2000)
    return iter(connection.execute(query).mappings())


def _event(row: RowMapping) -> Event:
    return Event(**{**row, "details": json.loads(row["details"])})
