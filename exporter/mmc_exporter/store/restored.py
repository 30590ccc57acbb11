"""Since when an alert has stood, if `calibrate --restore` brought it back."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from sqlalchemy import Connection, select

from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.store import evaluations
from mmc_exporter.store.calibrations import Calibration, in_force
from mmc_exporter.store.schema import scores


def with_first_openings(connection: Connection, evaluation: Evaluation, history: Sequence[Calibration]) -> Evaluation:
    """The evaluation to show to a reader, with each open alert dated from the day on which it first opened.

    A recalibration closes a drift, and putting the old reference back opens a new episode. The fault is still the old
    one. The stored episodes keep their own days.
    """
    alerts = (a if a.closed else replace(a, opened=_first_opened(connection, a, history)) for a in evaluation.alerts)
    return replace(evaluation, alerts=tuple(alerts))


def _first_opened(connection: Connection, alert: Alert, history: Sequence[Calibration]) -> date:
    if not history:
        return alert.opened
    restored = in_force(history, alert.key.scope, alert.opened)
    if restored.origin_id == restored.id or restored.effective_from != alert.opened:
        return alert.opened
    earlier = [calibration for calibration in history if calibration.id < restored.id]
    # The last day that this reference judged before, also if a backdated calibration has since rescored it.
    query = select(scores.c.day, scores.c.computed_at).where(
        scores.c.model == restored.model,
        scores.c.point_of_care == alert.key.scope.name,
        scores.c.day < alert.opened,
        scores.c.calibration_id.in_([c.id for c in earlier if c.origin_id == restored.origin_id]),
    )
    last = connection.execute(query.order_by(scores.c.day.desc(), scores.c.revision.desc()).limit(1)).first()
    then = evaluations.of_day(connection, restored.model, last.day, last.computed_at) if last else None
    before = then.open_alerts.get(alert.key) if then else None
    return _first_opened(connection, before, earlier) if before else alert.opened
