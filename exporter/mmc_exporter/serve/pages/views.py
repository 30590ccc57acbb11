"""What a page shows of one model: read from the store or, while that is down, from the snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from urllib.parse import urlencode

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import GROUPS, Group
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.domain.days import DAY
from mmc_exporter.explain.explanation import Explanation, explain, find_scope, from_scores
from mmc_exporter.explain.notices import LEVELS, Notice
from mmc_exporter.explain.timeline import Timeline, timelines
from mmc_exporter.report.charts import Chart, drift_chart, group_charts
from mmc_exporter.store.scores import Selection
from mmc_exporter.store.status import DayStatus

HISTORY_DAYS = 731
PLACE_DAYS = 120


@dataclass(frozen=True)
class Place:
    explanation: Explanation
    chart: Chart | None = None

    @property
    def worst(self) -> Notice:
        found = self.explanation
        return min((found.state, *found.warnings), key=lambda notice: LEVELS.index(notice.level))


@dataclass(frozen=True)
class View:
    explanation: Explanation
    places: Sequence[Place]  # every point of care, the worst first
    accuracy: Sequence[Measure]
    timeline: Timeline | None = None  # its period and marks
    chart: Chart | None = None
    groups: Mapping[Group, Chart] = field(default_factory=dict)

    @property
    def troubled(self) -> list[Place]:
        """The points of care that a reader of the whole site's page must not miss."""
        if self.explanation.point_of_care:
            return []
        return [place for place in self.places if place.worst.level in ("critical", "warning")]

    @property
    def worst(self) -> Notice:
        notices = [Place(self.explanation).worst, *(place.worst for place in self.troubled)]
        return min(notices, key=lambda notice: LEVELS.index(notice.level))


def address(model: str, point_of_care: str = "", day: date | None = None) -> str:
    """A link that is only a query, and so holds behind any reverse proxy's prefix."""
    parts = {"model": model, "point_of_care": point_of_care, "day": day}
    return "?" + urlencode({name: value for name, value in parts.items() if value})


def without_store(status: DayStatus, point_of_care: str) -> View:
    score = find_scope(status, point_of_care)
    places = [Place(from_scores(status, other)) for other in status.scores[1:]]
    places.sort(key=lambda place: (LEVELS.index(place.worst.level), -(place.explanation.mmc_plus or 0)))
    accuracy = [m for m in status.performance.get(score.point_of_care, ()) if m.measure == "auroc"]
    return View(from_scores(status, score), places, accuracy)


def from_store(connection: Connection, status: DayStatus, point_of_care: str, latest: date) -> View:
    view, score = without_store(status, point_of_care), find_scope(status, point_of_care)
    model, name = score.model, score.point_of_care
    last = min(latest, score.day + HISTORY_DAYS // 2 * DAY)
    timeline = timelines(connection, Selection(model, last - HISTORY_DAYS * DAY, last, name), status.history)[name]
    if not name:
        recent = Selection(model, score.day - PLACE_DAYS * DAY, score.day)
        lines = timelines(connection, recent, status.history, versions=False)
        top = max(s.upper or 0 for line in lines.values() for s in line.scores)
        charted = [
            replace(p, chart=drift_chart(lines[p.explanation.point_of_care], include=[top])) for p in view.places
        ]
        view = replace(view, places=charted)
    return replace(
        view,
        explanation=explain(connection, status, score),
        timeline=replace(timeline, scores=()),
        chart=drift_chart(timeline, outlook=True, link=lambda day: address(model, name, day), cursor=score.day),
        groups=group_charts(timeline, GROUPS),
    )
