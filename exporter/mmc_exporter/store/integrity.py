"""Checking the audit trail's hash chain, and the rows that it seals."""

import json
from collections.abc import Iterator

from sqlalchemy import Connection

from mmc_exporter.store import references, rewritten, schema, trail
from mmc_exporter.store.encoding import row_digest


def faults(connection: Connection, known_head: str | None = None) -> Iterator[str]:
    """Each place where the record is not as it was written. `known_head` is a hash that the chain must still hold."""
    seals: dict[str, tuple[str, int]] = {}
    number, previous = 0, trail.GENESIS
    head_found, chain_is_sound = known_head is None, True
    for row in trail.raw_rows(connection, schema.events):
        if row["id"] != number + 1:
            yield f"event {number + 1} was removed" if row["id"] > number else f"event {row['id']} was inserted"
        elif row["previous"] != previous:
            yield f"event {row['id']} does not follow event {number}: one of them was inserted or replaced"
        if row_digest({**row, "hash": None}) != row["hash"]:
            chain_is_sound = False
            yield f"event {row['id']} was edited or inserted"
        else:
            seals |= {place: (seal, row["id"]) for place, seal in json.loads(row["details"]).get("seals", {}).items()}
        number, previous = row["id"], row["hash"]
        head_found = head_found or previous == known_head
    if not head_found:
        yield f"no event has the hash {known_head}: the trail was cut off or rewritten"

    for table in trail.SEALED:
        for row in trail.raw_rows(connection, table):
            place = trail.place(table, row)
            seal, event = seals.pop(place, (None, None))
            if seal is None:
                yield f"{place} has no sound event: it was inserted, or event {row['event_id']} was tampered with"
            elif seal != row_digest(row):
                yield f"{place} was edited since event {event}"
            elif table is schema.calibrations and row["reference_digest"] != references.digest(
                connection, row["origin_id"]
            ):
                yield f"the reference of {place} was edited"
    for place, (_, event) in seals.items():
        yield f"{place} was removed since event {event}"
    for rewriting in trail.read(connection, kinds=["rewritten"]) if chain_is_sound else ():
        yield from rewritten.image_faults(connection, rewriting)
