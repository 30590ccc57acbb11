"""Giving signals and alerts to the days that format 0001 scored.

That format kept each day's figures and yes-or-no checks, and no episodes. Its images may have been pruned since, so
the signals come from those figures. Every revision is replayed in the order in which it was written, and keeps its
time, so that `--as-of` gives the alerts that followed from what was known then.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import orjson
from sqlalchemy import Connection, RowMapping, Table, select, union

from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.detectors.gate.detector import REJECTIONS_HIGH
from mmc_exporter.detectors.mmc_plus.detector import score_signals
from mmc_exporter.detectors.monitor import alerts_after, open_keys, unknown_since
from mmc_exporter.detectors.performance.detector import auroc_signals
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.detectors.unreadable import UNREADABLE
from mmc_exporter.detectors.versions import FEWEST_IMAGES, VERSION_CHANGED, finding_signals, may_be_named
from mmc_exporter.detectors.volume import silence
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Rate, Signal, SignalState
from mmc_exporter.store import calibrations, evaluations, schema, scores, trail
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.scores import Score


def add_alerts_to_old_scores(connection: Connection) -> None:
    for model in connection.scalars(select(schema.scores.c.model).distinct().order_by(schema.scores.c.model)).all():
        rows = list(_replay(connection, model))
        details = {"format": schema.FORMAT, "days": len({row["day"] for row in rows})}
        trail.append(connection, "migrated", model, details, rows={schema.evaluations: rows})


def _replay(connection: Connection, model: str) -> Iterator[dict[str, Any]]:
    """The rows of `evaluations` that each of a model's events would have added."""
    history = calibrations.load(connection, model)
    known: dict[date, tuple[Evaluation, dict[str, Any], int]] = {}  # each day's newest: its alerts, row and revision
    for event_id, day, computed_at in _writes(connection, model):
        while True:
            yesterday = known[day - DAY][0] if day - DAY in known else None
            evaluation = _evaluation(connection, history, day, event_id, yesterday)
            row = evaluations.evaluation_row(model, evaluation)
            before, row_before, revision = known.get(day, (None, None, 0))
            if row == row_before:
                break
            known[day] = replace(evaluation, signals={}), row, revision + 1
            yield row | {"revision": revision + 1, "computed_at": computed_at}
            # Changed alerts carry over into later days, whose own figures may not have changed.
            if day + DAY not in known or (before and before.alerts == evaluation.alerts):
                break
            day += DAY


def _writes(connection: Connection, model: str) -> list[tuple[int, date, datetime]]:
    tables = (schema.scores, schema.performance)
    each = (select(t.c.event_id, t.c.day, t.c.computed_at).where(t.c.model == model) for t in tables)
    return sorted(map(tuple, connection.execute(union(*each))))


def _rows_then(connection: Connection, table: Table, model: str, day: date, event_id: int) -> list[RowMapping]:
    """Each scope's row of a day, as it was after this event."""
    query = select(table).where(table.c.model == model, table.c.day == day, table.c.event_id <= event_id)
    rows = connection.execute(query.order_by(table.c.revision)).mappings()
    return list({row["point_of_care"]: row for row in rows}.values())


def _evaluation(
    connection: Connection, history: Sequence[Calibration], day: date, event_id: int, yesterday: Evaluation | None
) -> Evaluation:
    model = history[0].model
    rows = _rows_then(connection, schema.scores, model, day, event_id)
    scored = {score.scope: score for score in map(scores.score_from, rows)}
    checks = {Scope.named(row["point_of_care"]): orjson.loads(row["checks"]) for row in rows}
    calibration_ids = {scope: score.calibration_id for scope, score in scored.items()}
    still_open, threshold = open_keys(yesterday, calibration_ids), scored[WHOLE_SITE].threshold

    found = list(score_signals(scored, threshold, still_open))
    for scope, score in scored.items():
        found += _checks_as_signals(score, checks[scope], calibrations.by_id(history, score.calibration_id), still_open)
    for measured in map(scores.performance_from, _rows_then(connection, schema.performance, model, day, event_id)):
        found += auroc_signals(measured.scope, measured.measures)
    signals = {signal.key: signal for signal in found}
    return Evaluation(
        day=day,
        conditions=DayConditions(
            threshold=threshold, sketch_threshold=checks[WHOLE_SITE].get("gate", {}).get("set_by_hand")
        ),
        calibration_ids=calibration_ids,
        signals=signals,
        alerts=alerts_after(yesterday, day, signals, calibration_ids),
        unknown_since=unknown_since(yesterday, day, signals),
    )


def _checks_as_signals(
    score: Score, checks: Mapping[str, Any], calibration: Calibration, still_open: Collection[AlertKey]
) -> Iterator[Signal]:
    scope, usual = score.scope, calibration.scope(score.scope)

    def rate_signal(kind: AlertKind, rate: Mapping[str, Any] | None, **figures: Any) -> Signal:
        if rate is None:
            return kind.signal(scope, SignalState.UNKNOWN, "", **figures)
        recent, reference = Rate(rate["recent"], score.recent_images), Rate(rate["reference"], usual.images)
        return kind.signal(scope, SignalState.of(rate["high"]), "", recent=recent, reference=reference, **figures)

    if calibration.settings.encoder is not None:
        yield rate_signal(UNREADABLE, checks.get("unreadable"))
    if gate := checks.get("gate"):
        figures = {name: gate.get(name) for name in ("threshold", "ks_statistic", "ks_p_value", "cosine")}
        yield rate_signal(REJECTIONS_HIGH, gate.get("rejections"), **figures)
    if scope.is_whole_site:
        yield rate_signal(RESULTS_MISSING, checks.get("results_missing"))
        yield RESULTS_STUCK.signal(scope, SignalState.of(checks.get("stuck")))
        yield from _version_signals(score, checks.get("version_changed"), still_open)
        yield from finding_signals(checks.get("new_findings", ()), still_open) if score.recent_images else ()
    elif usual.components:
        yield silence(scope, score.recent_images)


def _version_signals(score: Score, changed: bool | None, still_open: Collection[AlertKey]) -> Iterator[Signal]:
    """That format knew only the commonest version of a day."""
    version = score.model_version or ""
    raised = {version if may_be_named(version, FEWEST_IMAGES) else ""} if changed else set()
    for subject in {"", *raised, *(key.subject for key in still_open if key.alert == VERSION_CHANGED.name)}:
        yield VERSION_CHANGED.signal(WHOLE_SITE, SignalState.of(changed and subject in raised), subject)
