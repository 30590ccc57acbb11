"""What a page shows of one model: read from the store or, while that is down, from the snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from urllib.parse import urlencode

from sqlalchemy import Connection

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.detectors.mmc_plus.components import GROUPS, Group
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.verdict import Verdict
from mmc_exporter.explain.accuracy import Accuracy, accuracy_of
from mmc_exporter.explain.explanation import Explanation, explain, find_score, from_scores, rooms_to_explain
from mmc_exporter.explain.notices import LEVELS, Notice, open_notices
from mmc_exporter.explain.timeline import Timeline, carried_on, timelines
from mmc_exporter.explain.verdict import stored_verdict
from mmc_exporter.report.charts import Chart, drift_chart, group_charts
from mmc_exporter.store import reviews
from mmc_exporter.store.reviews import Import
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.status import DayStatus, require_day

HISTORY_DAYS = 731
POINT_OF_CARE_DAYS = 120
MOST_REVIEWS = 6


@dataclass(frozen=True)
class Wanted:
    """Which view to make."""

    model: str
    scope: Scope
    day: date
    latest: date  # the latest scored day
    overdue: date | None  # the day that should be scored by now, if the scores have stopped


@dataclass(frozen=True)
class PointOfCare:
    explanation: Explanation
    chart: Chart | None = None


@dataclass(frozen=True, kw_only=True)
class View:
    status: DayStatus
    explanation: Explanation  # of the scope that the page is about
    points_of_care: Sequence[PointOfCare]  # the worst first
    accuracy: Accuracy
    rooms: Sequence[Explanation]  # the points of care whose trouble the whole site's figures do not show
    reviews: Sequence[Import] = ()
    verdict: Verdict | None = None  # of that day alone
    timeline: Timeline | None = None  # its period and marks
    chart: Chart | None = None
    groups: Mapping[Group, Chart] = field(default_factory=dict)

    @property
    def notices(self) -> list[tuple[Scope, Notice]]:
        """The scope's alerts other than drift. The whole site's page also has all those of the other scopes."""
        here, evaluation = self.explanation, self.status.evaluation
        found = [(here.scope, notice) for notice in here.warnings]
        if here.scope.is_whole_site:
            told = {room.scope for room in self.rooms}
            others = (other.explanation for other in self.points_of_care)
            found += [(other.scope, other.state) for other in others if other.state.alert and other.scope not in told]
            elsewhere = sorted({topic.scope for topic in evaluation.open_alerts} - {here.scope})
            found += [(scope, notice) for scope in elsewhere for notice in open_notices(evaluation, scope)]
        return sorted(found, key=lambda pair: LEVELS.index(pair[1].level))


def address(model: str, scope: Scope = WHOLE_SITE, day: date | None = None) -> str:
    """A link that is only a query, and so holds behind any reverse proxy's prefix."""
    parts = {"model": model, "point_of_care": scope.name, "day": day}
    return "?" + urlencode({name: value for name, value in parts.items() if value})


def runbook_address(alert: str = "") -> str:
    """The exporter serves the runbooks itself, since a hospital's browser may reach nothing else."""
    return f"?page=runbooks#{alert.lower()}".removesuffix("#")


def without_store(status: DayStatus, scope: Scope, model: ModelConfig) -> View:
    explanations = [from_scores(status, other) for other in status.points_of_care]
    explanations.sort(key=lambda found: (LEVELS.index(found.worst.level), -(found.mmc_plus or 0)))
    here = from_scores(status, find_score(status, scope))
    return View(
        status=status,
        explanation=here,
        rooms=[from_scores(status, room) for room in rooms_to_explain(status, here)],
        points_of_care=list(map(PointOfCare, explanations)),
        accuracy=accuracy_of(status, here.scope, model),
    )


def latest_reviews(connection: Connection, model: str, scope: Scope, day: date | None) -> list[Import]:
    """Those whose days had begun by `day`. The whole site's page also has those of its points of care."""
    period = Selection(model, last=day, scope=None if scope.is_whole_site else scope)
    return reviews.of_period(connection, period)[:MOST_REVIEWS]


def from_store(connection: Connection, config: Config, wanted: Wanted) -> View:
    model, day, latest = wanted.model, wanted.day, wanted.latest
    status = require_day(connection, model, day, only=wanted.scope)
    view, score = without_store(status, wanted.scope, config.models[model]), find_score(status, wanted.scope)
    scope = score.scope  # in its stored spelling

    def lines_of(selection: Selection, *, versions: bool) -> Mapping[Scope, Timeline]:
        lines = timelines(connection, selection, status.history, versions=versions)
        if wanted.overdue is None or selection.last != latest:
            return lines
        # The days without scores take half of the chart at most.
        return carried_on(connection, lines, min(wanted.overdue, latest + (latest - lines[scope].first) + DAY))

    last = min(latest, day + HISTORY_DAYS // 2 * DAY)
    timeline = lines_of(Selection(model, last - HISTORY_DAYS * DAY, last, scope=scope), versions=True)[scope]
    if scope.is_whole_site:
        lines = lines_of(Selection(model, day - POINT_OF_CARE_DAYS * DAY, day), versions=False)
        top = max(s.upper or 0 for line in lines.values() for s in line.scores)
        charted = [
            replace(p, chart=drift_chart(lines[p.explanation.scope], include=[top])) for p in view.points_of_care
        ]
        view = replace(view, points_of_care=charted)

    def link(to: date) -> str:
        return address(model, scope, to if to < latest else None)

    return replace(
        view,
        accuracy=accuracy_of(status, scope, config.models[model], connection),
        explanation=explain(connection, status, score),
        rooms=[explain(connection, status, status.scores[room.scope]) for room in view.rooms],
        reviews=latest_reviews(connection, model, scope, day if day < latest else None),
        verdict=stored_verdict(connection, config, model, day),
        timeline=replace(timeline, scores=()),
        chart=drift_chart(timeline, outlook=True, link=link, cursor=day),
        groups=group_charts(timeline, GROUPS),
    )
