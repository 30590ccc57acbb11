"""Reviews. A draw and each import are events of the trail. Only `review_cases` says which images they are about."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from mmc_exporter.domain.scope import Scope
from mmc_exporter.review.records import Draw, Result, Review
from mmc_exporter.store import trail
from mmc_exporter.store.bulk import insert_many
from mmc_exporter.store.encoding import from_json
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.schema import events, review_cases


class Case(NamedTuple):
    day: date
    image_id: str


@dataclass(frozen=True)
class Import:
    """A result as the trail holds it."""

    result: Result
    by: str
    recorded_at: datetime
    event: int

    @classmethod
    def of(cls, event: trail.Event) -> "Import":
        return cls(from_json(Result, json.dumps(event.details)), event.actor or "", event.recorded_at, event.id)


def add_draw(connection: Connection, draw: Draw, cases: Sequence[Case]) -> None:
    review = draw.review
    trail.append(connection, "review_drawn", review.model, _details(draw))
    rows = [
        {"review": review.name, "number": number, "model": review.model, **case._asdict()}
        for number, case in enumerate(cases, 1)
    ]
    insert_many(connection, review_cases, rows)


def add_result(connection: Connection, result: Result, by: str) -> int:
    return trail.append(connection, "review_imported", result.review.model, _details(result), actor=by)


def draw_named(connection: Connection, name: str) -> Draw | None:
    named = events.c.details.contains(f'"name":"{name}"', autoescape=True)
    details = connection.scalar(select(events.c.details).where(events.c.kind == "review_drawn", named))
    return from_json(Draw, details) if details else None


def drawn(connection: Connection, model: str) -> list[Review]:
    """A model's reviews, oldest first."""
    return [review_of(event) for event in trail.read(connection, model, ["review_drawn"])]


def review_of(event: trail.Event) -> Review:
    return from_json(Review, json.dumps(event.details["review"]))


def cases(connection: Connection, model: str, name: str | None = None) -> Mapping[str, dict[int, Case]]:
    """The cases that are not yet erased, by their review's name and then by number."""
    query = select(review_cases).where(review_cases.c.model == model).order_by(review_cases.c.number)
    found: dict[str, dict[int, Case]] = defaultdict(dict)
    for row in connection.execute(query.where(review_cases.c.review == name) if name else query):
        found[row.review][row.number] = Case(row.day, row.image_id)
    return found


def imports(connection: Connection, model: str, as_of: datetime | None = None) -> list[Import]:
    """The last import of each review, which replaces any before it. The oldest comes first."""
    last = {
        event.details["review"]["name"]: event for event in trail.read(connection, model, ["review_imported"], as_of)
    }
    return sorted(map(Import.of, last.values()), key=lambda found: found.event)


def of_period(connection: Connection, period: Selection) -> list[Import]:
    """The results of the reviews that cover any day of a period, those of the latest days first."""
    first, last = period.first or date.min, period.last or date.max
    found = [
        one
        for one in imports(connection, period.model, period.as_of)
        if (review := one.result.review).first <= last
        and review.last >= first
        and period.scope in (None, Scope.named(review.point_of_care))
    ]
    return sorted(found, key=lambda one: (one.result.review.last, one.event), reverse=True)


def truths(connection: Connection, model: str, as_of: datetime | None = None) -> dict[tuple[Case, str], float]:
    """The latest truth of each case and finding that was read, unless the case has been erased."""
    listed = cases(connection, model)
    return {
        (case, result.review.output.finding): truth
        for result in (found.result for found in imports(connection, model, as_of))
        for number, case in listed[result.review.name].items()
        if (truth := result.truths[number - 1]) is not None
    }


def _details(record: Draw | Result) -> dict[str, Any]:
    """As JSON values, with the defaults written out, since a later release may have others."""
    return TypeAdapter(type(record)).dump_python(record, mode="json")
