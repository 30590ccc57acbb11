"""Committing: storing what is new in some evaluated days, sealed in the audit trail, in one transaction."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection

from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.gate.detector import REJECTIONS_HIGH
from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS, MMCPlus, drift_kind
from mmc_exporter.detectors.mmc_plus.score import WindowScore, unscored
from mmc_exporter.detectors.monitor import Evaluated
from mmc_exporter.detectors.performance.detector import Performance
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKey
from mmc_exporter.pipeline.job import Job
from mmc_exporter.pipeline.scoring.plan import PlannedDays
from mmc_exporter.store import evaluations, image_verdicts, schema, scores, trail
from mmc_exporter.store.image_verdicts import ImageOutcome, ImageVerdict
from mmc_exporter.store.scores import Score, WindowPerformance

_CROSSING_EVENTS: dict[str | None, trail.Kind] = {
    "opened": "drift_opened",
    "closed": "drift_closed",
    None: "crossing_revised",
}


def commit(job: Job, planned: PlannedDays, evaluated: Evaluated) -> list[date]:
    """Returns the days that got new scores."""
    revised = []
    with job.store.write() as connection:
        if verdicts := list(_new_image_verdicts(planned, evaluated)):
            image_verdicts.add(connection, job.name, verdicts)
        for plan, evaluation in zip(planned.plans, evaluated.days, strict=True):
            if _commit_day(connection, job.name, planned, plan, evaluation):
                revised.append(plan.date)
    return revised


def _commit_day(
    connection: Connection, model: str, planned: PlannedDays, plan: DayPlan, evaluation: Evaluation
) -> bool:
    day = plan.date
    new_scores, measured = (
        list(_new_scores(model, planned, evaluation)),
        list(_new_performance(model, planned, evaluation)),
    )
    rows = {
        schema.scores: list(map(scores.score_row, new_scores)),
        schema.performance: list(map(scores.performance_row, measured)),
    }
    if evaluation != plan.earlier:
        revision = evaluations.next_revision(connection, model, day) if plan.earlier else 1
        rows[schema.evaluations] = [evaluations.evaluation_row(model, evaluation) | {"revision": revision}]
    if not any(rows.values()):
        return False

    kind: trail.Kind = "performance" if measured else "evaluated"
    if new_scores:
        kind = "rescored" if any(score.revision > 1 for score in new_scores) else "scored"
    now = {"computed_at": datetime.now(UTC)}
    trail.append(connection, kind, model, {"day": day}, rows={t: [row | now for row in new] for t, new in rows.items()})
    for kind, details in (*_drift_events(planned, new_scores), *_alert_events(plan.earlier, evaluation)):
        trail.append(connection, kind, model, {"day": day, **details})
    return bool(new_scores)


def _new_scores(model: str, planned: PlannedDays, evaluation: Evaluation) -> Iterator[Score]:
    day = evaluation.day
    for scope, calibration_id in evaluation.calibration_ids.items():
        old = planned.scores.get((day, scope))
        drift = [alert for alert in evaluation.alerts if alert.key == drift_kind(scope).key(scope)]
        since = next((alert.opened for alert in drift if not alert.closed), None)
        judged: dict[str, Any] = {
            "threshold": evaluation.conditions.threshold,
            "drift_since": since,
            "crossing": "opened" if since == day else "closed" if drift and not since else None,
            "revision": old.revision + 1 if old else 1,
        }
        if MMCPlus.name in evaluation.failures and old and replace(old, **judged) == old:
            continue  # a failure does not take away the score that the day has
        window = _window_score(planned, evaluation, scope)
        score = Score(
            **{figure.name: getattr(window, figure.name) for figure in fields(WindowScore)},
            **judged,
            model=model,
            scope=scope,
            day=day,
            calibration_id=calibration_id,
            inputs_digest=planned.digests[day, scope],
        )
        if score != old:
            yield score


def _window_score(planned: PlannedDays, evaluation: Evaluation, scope: Scope) -> WindowScore:
    if MMCPlus.name not in evaluation.failures:
        return evaluation.measurements[MMCPlus.name][scope]
    day, length = evaluation.day.toordinal(), planned.calibrations[WHOLE_SITE].settings.method.window_days
    return unscored(planned.stored.images.window(day, length).of_scope(scope), day, "failed")


def _new_performance(model: str, planned: PlannedDays, evaluation: Evaluation) -> Iterator[WindowPerformance]:
    for scope, measures in evaluation.measurements.get(Performance.name, {}).items():
        old = planned.performance.get((evaluation.day, scope))
        if measures != (old.measures if old else ()):
            revision = old.revision + 1 if old else 1
            yield WindowPerformance(model=model, scope=scope, day=evaluation.day, measures=measures, revision=revision)


def _drift_events(planned: PlannedDays, new_scores: list[Score]) -> Iterator[tuple[trail.Kind, dict[str, Any]]]:
    """A crossing that a later revision no longer shows stays in the trail, and is followed by word of that."""
    for score in new_scores:
        old = planned.scores.get((score.day, score.scope))
        if score.crossing != (old.crossing if old else None):
            facts = {fact: getattr(score, fact) for fact in ("mmc_plus", "threshold", "calibration_id")}
            yield _CROSSING_EVENTS[score.crossing], {"point_of_care": score.scope.name, **facts}


def _alert_events(earlier: Evaluation | None, evaluation: Evaluation) -> Iterator[tuple[trail.Kind, dict[str, Any]]]:
    """The same for every other alert. A person may have been paged by one that late rows have since undone."""
    before, now = _opened_or_closed(earlier), _opened_or_closed(evaluation)
    for key in sorted(before.keys() | now.keys()):
        alert, old = now.get(key), before.get(key)
        details = {"alert": key.alert, "point_of_care": key.scope.name, "subject": key.subject}
        if alert is None:
            yield "alert_revised", details
        elif old is None or alert.closed_because != old.closed_because:
            yield (
                ("alert_closed", details | {"because": alert.closed_because})
                if alert.closed
                else ("alert_opened", details)
            )


def _opened_or_closed(evaluation: Evaluation | None) -> dict[AlertKey, Alert]:
    if evaluation is None:
        return {}
    on_this_day = (alert for alert in evaluation.alerts if evaluation.day in (alert.opened, alert.closed))
    return {alert.key: alert for alert in on_this_day if alert.key.alert not in DRIFT_ALERTS}


def _new_image_verdicts(planned: PlannedDays, evaluated: Evaluated) -> Iterator[ImageVerdict]:
    if planned.image_verdicts is None:
        return
    stored, images = planned.stored, evaluated.images
    threshold = evaluated.days[-1].signal(REJECTIONS_HIGH).figures.get("threshold")
    names = images.spellings.get(POINT_OF_CARE, {})
    columns = images.days.tolist(), images.category(POINT_OF_CARE).tolist(), images.similarities.tolist()
    for index, (ordinal, place, similarity) in enumerate(zip(*columns, strict=True)):
        outcome: ImageOutcome = "unreadable"
        if judged := isinstance(threshold, float) and not math.isnan(similarity):
            outcome = "rejected" if similarity < threshold else "accepted"
        if date.fromordinal(ordinal) < planned.verdicts_from or not (judged or stored.unreadable[index]):
            continue
        verdict = ImageVerdict(
            image_id=stored.ids[index],
            day=date.fromordinal(ordinal),
            point_of_care=names.get(place, ""),
            calibration_id=planned.calibrations[WHOLE_SITE].id,
            embedding=stored.embedding_digests[index],
            similarity=similarity if judged else None,
            verdict=outcome,
            reason=None if judged else stored.unreadable[index],
        )
        if verdict != planned.image_verdicts.get(verdict.image_id):
            yield verdict
