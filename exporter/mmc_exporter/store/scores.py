"""Scores and performance by day. A recomputed day gets a new revision beside the old."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime
from typing import Any, Literal

import orjson
from sqlalchemy import Connection, Select, Table, exists, select

from mmc_exporter import __version__
from mmc_exporter.detectors.answers import Checks
from mmc_exporter.detectors.mmc_plus.score import ComponentScore, Status, outlook_is_high
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.store import trail
from mmc_exporter.store.encoding import from_json, to_json
from mmc_exporter.store.schema import performance, scores

Components = tuple[ComponentScore, ...]
Measures = tuple[Measure, ...]


@dataclass(frozen=True)
class Score:
    """One scope on one day. Two are equal when they say the same, whenever they were computed."""

    model: str
    point_of_care: str  # empty for the whole site
    day: date
    status: Status
    images: int
    mmc_plus: float | None
    lower: float | None
    upper: float | None
    outlook: float | None
    metadata: float | None
    predictions: float | None
    appearance: float | None
    threshold: float
    drift_since: date | None
    crossing: Literal["opened", "closed"] | None
    model_version: str | None
    calibration_id: int
    inputs_digest: str
    revision: int = field(default=1, compare=False)
    software_version: str = field(default=__version__, compare=False)
    computed_at: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    components: Components = ()
    checks: Checks = field(default_factory=Checks)

    @property
    def drift_active(self) -> bool:
        return self.drift_since is not None

    @property
    def outlook_high(self) -> bool:
        return outlook_is_high(self.outlook, self.checks.week_score, self.threshold)


@dataclass(frozen=True)
class Performance:
    model: str
    point_of_care: str
    day: date
    measures: Measures
    revision: int = field(default=1, compare=False)
    computed_at: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)


@dataclass(frozen=True)
class Selection:
    """Which rows to read. Of each scope and day it gives the newest revision, or the newest at `as_of`."""

    model: str
    first: date | None = None
    last: date | None = None
    point_of_care: str | None = None  # None is every scope, and the empty text is the whole site
    as_of: datetime | None = None

    def query(self, table: Table, names: Sequence[str]) -> Select:
        later = table.alias()
        newer = [later.c[name] == table.c[name] for name in ("model", "day", "point_of_care")]
        newer.append(later.c.revision > table.c.revision)
        wanted = [table.c.model == self.model, table.c.day.between(self.first or date.min, self.last or date.max)]
        if self.point_of_care is not None:
            wanted.append(table.c.point_of_care == self.point_of_care)
        if self.as_of:
            newer.append(later.c.computed_at <= self.as_of)
            wanted.append(table.c.computed_at <= self.as_of)
        query = select(*(table.c[name] for name in names)).where(*wanted, ~exists().where(*newer))
        return query.order_by(table.c.day, table.c.point_of_care)


def load(connection: Connection, selection: Selection, *, detail: bool = True) -> Iterator[Score]:
    """Scores, oldest first. Without `detail` they lack their components and checks, and load many times faster."""
    names = [column.name for column in fields(Score)]
    for row in connection.execute(selection.query(scores, names if detail else names[:-2])):
        if detail:
            yield Score(*row[:-2], from_json(Components, row.components), from_json(Checks, row.checks))  # type: ignore[call-arg]
        else:
            yield Score(*row)


def component_history(
    connection: Connection, selection: Selection, component: str, calibration_id: int
) -> list[tuple[date, float, float | None]]:
    """One component's day, z and outlook, on the days that one calibration gave it a value."""
    query = selection.query(scores, ["day", "components"]).where(scores.c.calibration_id == calibration_id)
    return [
        (day, entry["score"], entry.get("outlook"))
        for day, entries in connection.execute(query)
        for entry in orjson.loads(entries)
        if entry["component"] == component and "score" in entry
    ]


def load_performance(connection: Connection, selection: Selection) -> Iterator[Performance]:
    for row in connection.execute(selection.query(performance, [column.name for column in fields(Performance)])):
        yield replace(Performance(*row), measures=from_json(Measures, row.measures))


def last_day(connection: Connection, model: str, as_of: datetime | None = None, before: date = date.max) -> date | None:
    query = select(scores.c.day).where(scores.c.model == model, scores.c.day < before)
    query = query.order_by(scores.c.day.desc()).limit(1)
    return connection.scalar(query.where(scores.c.computed_at <= as_of) if as_of else query)


def add(connection: Connection, model: str, day: date, new: Sequence[Score], measured: Sequence[Performance]) -> None:
    """Store one day's new revisions, under the event that seals them."""
    kind: trail.Kind = "performance"
    if new:
        kind = "rescored" if any(score.revision > 1 for score in new) else "scored"
    now = {"computed_at": datetime.now(UTC)}
    new = [replace(score, software_version=__version__) for score in new]
    rows: dict[Table, list[dict[str, Any]]] = {
        scores: [
            vars(s) | now | {"components": to_json(Components, s.components), "checks": to_json(Checks, s.checks)}
            for s in new
        ],
        performance: [vars(p) | now | {"measures": to_json(Measures, p.measures)} for p in measured],
    }
    trail.append(connection, kind, model, {"day": day}, rows=rows)
