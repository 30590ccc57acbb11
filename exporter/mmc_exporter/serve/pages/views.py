"""What a page shows of one model: read from the store or, while that is down, from the snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from urllib.parse import urlencode

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import GROUPS, Group
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.explain.explanation import Explanation, explain, find_score, from_scores
from mmc_exporter.explain.notices import LEVELS, Notice, open_notices
from mmc_exporter.explain.timeline import Timeline, timelines
from mmc_exporter.report.charts import Chart, drift_chart, group_charts
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.status import DayStatus

HISTORY_DAYS = 731
POINT_OF_CARE_DAYS = 120


@dataclass(frozen=True)
class PointOfCare:
    explanation: Explanation
    chart: Chart | None = None


@dataclass(frozen=True, kw_only=True)
class View:
    status: DayStatus
    explanation: Explanation  # of the scope that the page is about
    points_of_care: Sequence[PointOfCare]  # the worst first
    accuracy: Sequence[Measure]
    timeline: Timeline | None = None  # its period and marks
    chart: Chart | None = None
    groups: Mapping[Group, Chart] = field(default_factory=dict)

    @property
    def notices(self) -> list[tuple[Scope, Notice]]:
        """The scope's alerts other than drift. The whole site's page also has all those of the other scopes."""
        here, evaluation = self.explanation, self.status.evaluation
        found = [(here.scope, notice) for notice in here.warnings]
        if here.scope.is_whole_site:
            others = (other.explanation for other in self.points_of_care)
            found += [(other.scope, other.state) for other in others if other.state.alert]
            elsewhere = sorted({topic.scope for topic in evaluation.open_alerts} - {here.scope})
            found += [(scope, notice) for scope in elsewhere for notice in open_notices(evaluation, scope)]
        return sorted(found, key=lambda pair: LEVELS.index(pair[1].level))


def address(model: str, scope: Scope = WHOLE_SITE, day: date | None = None) -> str:
    """A link that is only a query, and so holds behind any reverse proxy's prefix."""
    parts = {"model": model, "point_of_care": scope.name, "day": day}
    return "?" + urlencode({name: value for name, value in parts.items() if value})


def without_store(status: DayStatus, scope: Scope) -> View:
    explanations = [from_scores(status, other) for other in status.points_of_care]
    explanations.sort(key=lambda found: (LEVELS.index(found.worst.level), -(found.mmc_plus or 0)))
    return View(
        status=status,
        explanation=from_scores(status, find_score(status, scope)),
        points_of_care=list(map(PointOfCare, explanations)),
        accuracy=[measure for measure in status.performance.get(scope, ()) if measure.measure == "auroc"],
    )


def from_store(connection: Connection, status: DayStatus, scope: Scope, latest: date) -> View:
    view, score = without_store(status, scope), find_score(status, scope)
    model, scope = score.model, score.scope  # in its stored spelling
    last = min(latest, score.day + HISTORY_DAYS // 2 * DAY)
    timeline = timelines(connection, Selection(model, last - HISTORY_DAYS * DAY, last, scope=scope), status.history)[
        scope
    ]
    if scope.is_whole_site:
        recent = Selection(model, score.day - POINT_OF_CARE_DAYS * DAY, score.day)
        lines = timelines(connection, recent, status.history, versions=False)
        top = max(s.upper or 0 for line in lines.values() for s in line.scores)
        charted = [
            replace(p, chart=drift_chart(lines[p.explanation.scope], include=[top])) for p in view.points_of_care
        ]
        view = replace(view, points_of_care=charted)
    return replace(
        view,
        explanation=explain(connection, status, score),
        timeline=replace(timeline, scores=()),
        chart=drift_chart(timeline, outlook=True, link=lambda day: address(model, scope, day), cursor=score.day),
        groups=group_charts(timeline, GROUPS),
    )
