"""Each day's signals and alerts. An episode is listed by every day from its opening to its close."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import date, datetime
from typing import Any

import orjson
from sqlalchemy import Connection, func, select

from mmc_exporter import __version__
from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import AlertKey, Figures, Rate, Signal, SignalState
from mmc_exporter.store import revisions
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.schema import evaluations

_PARTS = ("conditions", "calibration_ids", "signals", "alerts", "states")
_UNKNOWN_SINCE = "unknown since"  # its key among the states


def load(connection: Connection, selection: Selection) -> Iterator[Evaluation]:
    for day, *parts in connection.execute(selection.query(evaluations, ["day", *_PARTS])):
        conditions, calibration_ids, signals, alerts, states = map(orjson.loads, parts)
        yield Evaluation(
            day=day,
            conditions=DayConditions(**conditions),
            calibration_ids={Scope.named(name): number for name, number in calibration_ids.items()},
            signals={signal.key: signal for signal in _signals_from(signals)},
            alerts=tuple(map(_alert_from, alerts)),
            unknown_since={kind: date.fromisoformat(since) for kind, since in states.pop(_UNKNOWN_SINCE, {}).items()},
            states=states,
        )


def of_day(connection: Connection, model: str, day: date | None, as_of: datetime | None = None) -> Evaluation | None:
    return next(iter(list(load(connection, Selection(model, day, day, as_of=as_of)))), None) if day else None


def last_day(connection: Connection, model: str, before: date = date.max, as_of: datetime | None = None) -> date | None:
    return revisions.last_day(connection, evaluations, model, as_of, before)


def episodes(connection: Connection, selection: Selection) -> list[Alert]:
    """Each alert that was open on any of the selected days, as it stood on the last of them. The oldest is first."""
    latest = {}
    for alerts in connection.scalars(selection.query(evaluations, ["alerts"])):
        for alert in orjson.loads(alerts):
            latest[alert["opened"], alert["point_of_care"], alert["alert"], alert["subject"]] = alert
    return [_alert_from(latest[key]) for key in sorted(latest)]


def judged_days(connection: Connection, selection: Selection) -> dict[tuple[str, Scope], set[date]]:
    """For each kind of alert and scope, the days with a raised or a clear signal. It is much faster than `load`."""
    days: dict[tuple[str, str], set[date]] = {}
    for day, signals in connection.execute(selection.query(evaluations, ["day", "signals"])):
        for alert, by_scope in orjson.loads(signals).items():
            for name, by_subject in by_scope.items():
                states = (entry if isinstance(entry, str) else entry[0] for entry in by_subject.values())
                if any(state != SignalState.UNKNOWN for state in states):
                    days.setdefault((alert, name), set()).add(day)
    return {(alert, Scope.named(name)): own for (alert, name), own in days.items()}


def openings(connection: Connection, selection: Selection) -> list[tuple[Alert, datetime]]:
    """Each alert that any revision of the selected days has opened, with when that was first known."""
    query = select(evaluations.c.day, evaluations.c.alerts, evaluations.c.computed_at).where(
        *selection.rows(evaluations)
    )
    first: dict[tuple, tuple[Alert, datetime]] = {}
    for day, alerts, computed_at in connection.execute(query.order_by(evaluations.c.day, evaluations.c.revision)):
        for alert in (_alert_from(stored) for stored in orjson.loads(alerts) if stored["opened"] == str(day)):
            first.setdefault((alert.key, day), (alert, computed_at))
    return list(first.values())


def next_revision(connection: Connection, model: str, day: date) -> int:
    query = select(func.max(evaluations.c.revision)).where(evaluations.c.model == model, evaluations.c.day == day)
    return (connection.scalar(query) or 0) + 1


def evaluation_row(model: str, evaluation: Evaluation) -> dict[str, Any]:
    """The row of an evaluation, without its revision and its time."""
    parts = {
        "conditions": asdict(evaluation.conditions),
        "calibration_ids": {scope.name: number for scope, number in evaluation.calibration_ids.items()},
        "signals": _signals_json(evaluation.signals),
        "alerts": list(map(_alert_json, evaluation.alerts)),
        "states": {**evaluation.states, _UNKNOWN_SINCE: evaluation.unknown_since},
    }
    texts = {name: orjson.dumps(part, option=orjson.OPT_SORT_KEYS).decode() for name, part in parts.items()}
    return {"model": model, "day": evaluation.day, **texts, "software_version": __version__}


def _signals_json(signals: Mapping[AlertKey, Signal]) -> dict[str, Any]:
    """Nested by alert, point of care and subject, since most of a day's hundreds of signals are a bare "clear"."""
    nested: dict[str, Any] = {}
    for (alert, scope, subject), signal in signals.items():
        entry = [signal.state, signal.figures] if signal.figures else signal.state
        nested.setdefault(alert, {}).setdefault(scope.name, {})[subject] = entry
    return nested


def _signals_from(nested: Mapping[str, Any]) -> Iterator[Signal]:
    for alert, by_scope in nested.items():
        for name, by_subject in by_scope.items():
            scope = Scope.named(name)
            for subject, entry in by_subject.items():
                state, figures = (entry, {}) if isinstance(entry, str) else entry
                yield Signal(AlertKey(alert, scope, subject), SignalState(state), _figures_from(figures))


def _alert_json(alert: Alert) -> dict[str, Any]:
    key = {"alert": alert.key.alert, "point_of_care": alert.key.scope.name, "subject": alert.key.subject}
    return key | {name: value for name, value in vars(alert).items() if name != "key"}


def _alert_from(stored: Mapping[str, Any]) -> Alert:
    return Alert(
        key=AlertKey(stored["alert"], Scope.named(stored["point_of_care"]), stored["subject"]),
        severity=stored["severity"],
        opened=date.fromisoformat(stored["opened"]),
        last_raised=date.fromisoformat(stored["last_raised"]),
        figures=_figures_from(stored["figures"]),
        clear_days=stored["clear_days"],
        closed=stored["closed"] and date.fromisoformat(stored["closed"]),
        closed_because=stored["closed_because"],
    )


def _figures_from(stored: Mapping[str, Any]) -> Figures:
    return {name: Rate(**value) if isinstance(value, dict) else value for name, value in stored.items()}
