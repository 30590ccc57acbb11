"""Scores and performance, by scope and day. A recomputed day gets a new revision beside the old."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from typing import Any, Literal

import orjson
from sqlalchemy import Connection, select

from mmc_exporter import __version__
from mmc_exporter.detectors.mmc_plus.score import ComponentScore, WindowScore
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import revisions
from mmc_exporter.store.encoding import from_json, to_json
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.schema import performance, scores

Components = tuple[ComponentScore, ...]
Measures = tuple[Measure, ...]
Crossing = Literal["opened", "closed"]


@dataclass(frozen=True, kw_only=True)
class Score(WindowScore):
    """A window's score as it is stored. Two are equal when they say the same, whenever they were computed."""

    model: str
    scope: Scope
    day: date
    threshold: float
    drift_since: date | None  # this and the next repeat the scope's drift alert, for charts and SQL
    crossing: Crossing | None
    calibration_id: int
    inputs_digest: str
    revision: int = field(default=1, compare=False)
    computed_at: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)

    @property
    def drift_active(self) -> bool:
        return self.drift_since is not None


@dataclass(frozen=True, kw_only=True)
class WindowPerformance:
    model: str
    scope: Scope
    day: date
    measures: Measures
    revision: int = field(default=1, compare=False)


PERFORMANCE_COLUMNS = ("model", "point_of_care", "day", "measures", "revision")
_IN_CHECKS = ("recent_images", "week_score")  # these share the JSON column `checks`
_PLAIN = [column.name for column in fields(Score) if column.name not in ("scope", "components", *_IN_CHECKS)]


def load(connection: Connection, selection: Selection, *, detail: bool = True) -> Iterator[Score]:
    """Scores, oldest first. Without `detail` they lack their components and their week, and load many times faster."""
    names = [*_PLAIN, "point_of_care", *(("components", "checks") if detail else ())]
    return map(score_from, connection.execute(selection.query(scores, names)).mappings())


def score_from(row: Mapping[Any, Any]) -> Score:
    detail = {}
    if "components" in row:
        detail = {name: value for name, value in orjson.loads(row["checks"]).items() if name in _IN_CHECKS}
        detail["components"] = from_json(Components, row["components"])
    return Score(**{name: row[name] for name in _PLAIN}, scope=Scope.named(row["point_of_care"]), **detail)


def score_row(score: Score) -> dict[str, Any]:
    return {name: getattr(score, name) for name in _PLAIN} | {
        "point_of_care": score.scope.name,
        "components": to_json(Components, score.components),
        "checks": orjson.dumps({name: getattr(score, name) for name in _IN_CHECKS}).decode(),
        "software_version": __version__,
    }


def component_history(
    connection: Connection, selection: Selection, component: str, calibration_ids: Collection[int]
) -> list[tuple[date, float, float | None]]:
    """One component's day, z and outlook, on the days that these calibrations gave it a value.

    That includes a day which a backdated calibration has since rescored.
    """
    query = select(scores.c.day, scores.c.components).where(*selection.rows(scores))
    query = query.where(scores.c.calibration_id.in_(calibration_ids)).order_by(scores.c.day, scores.c.revision)
    newest = {row.day: row.components for row in connection.execute(query)}
    return [
        (day, entry["score"], entry.get("outlook"))
        for day, entries in newest.items()
        for entry in orjson.loads(entries)
        if entry["component"] == component and "score" in entry
    ]


def week_images(connection: Connection, selection: Selection) -> dict[Scope, dict[date, int]]:
    """For each scope and scored day, oldest first, the number of images in the week up to it."""
    found: dict[Scope, dict[date, int]] = {}
    for name, day, checks in connection.execute(selection.query(scores, ["point_of_care", "day", "checks"])):
        found.setdefault(Scope.named(name), {})[day] = orjson.loads(checks).get("recent_images", 0)
    return found


def last_day(connection: Connection, model: str, as_of: datetime | None = None) -> date | None:
    return revisions.last_day(connection, scores, model, as_of, date.max)


def load_performance(connection: Connection, selection: Selection) -> Iterator[WindowPerformance]:
    return map(performance_from, connection.execute(selection.query(performance, PERFORMANCE_COLUMNS)).mappings())


def performance_from(row: Mapping[Any, Any]) -> WindowPerformance:
    return WindowPerformance(
        model=row["model"],
        scope=Scope.named(row["point_of_care"]),
        day=row["day"],
        measures=from_json(Measures, row["measures"]),
        revision=row["revision"],
    )


def performance_row(measured: WindowPerformance) -> dict[str, Any]:
    return {
        "model": measured.model,
        "point_of_care": measured.scope.name,
        "day": measured.day,
        "measures": to_json(Measures, measured.measures),
        "revision": measured.revision,
    }
