"""Alerts as episodes, and the one rule by which they open and close."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Figures, Severity, Signal, SignalState

ClosedBecause = Literal["recovered", "recalibrated", "threshold_changed", "superseded"]

# A warning waits for a week of clear signals, so that it does not flap.
CLEAR_DAYS_TO_CLOSE: Mapping[Severity, int] = {"critical": 1, "warning": 7}


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One episode, as it stands at the end of some day."""

    key: AlertKey
    severity: Severity
    opened: date
    last_raised: date
    figures: Figures = field(default_factory=dict)  # of the day on which it was last raised
    clear_days: int = 0  # since then
    closed: date | None = None
    closed_because: ClosedBecause | None = None


def advance(
    open_alerts: Iterable[Alert],
    signals: Mapping[AlertKey, Signal],
    day: date,
    kinds: Mapping[str, AlertKind],
    recalibrated: Collection[Scope] = (),
) -> tuple[Alert, ...]:
    """Apply one day's signals to yesterday's open alerts. Returns those that are open now, and those that just closed.

    A raised signal opens an alert, enough clear ones close it, and an unknown one changes nothing. A person's
    decision can also close one, in the scopes that were just `recalibrated`.
    """
    raised = {key: signal for key, signal in signals.items() if signal.state is SignalState.RAISED}
    today: dict[AlertKey, Alert] = {}
    closed: list[Alert] = []
    for alert in open_alerts:
        signal = signals.get(alert.key)
        if alert.key.scope in recalibrated and not _outlasts_recalibration(alert, signal, kinds[alert.key.alert]):
            closed.append(replace(alert, closed=day, closed_because="recalibrated"))
            continue
        if signal and signal.state is SignalState.CLEAR:
            alert = replace(alert, clear_days=alert.clear_days + 1)
            if alert.clear_days >= CLEAR_DAYS_TO_CLOSE[alert.severity]:
                same_bar = signal.figures.get("threshold") == alert.figures.get("threshold")
                closed.append(
                    replace(alert, closed=day, closed_because="recovered" if same_bar else "threshold_changed")
                )
                continue
        today[alert.key] = alert

    for key, raising in raised.items():
        opened = today[key].opened if key in today else day
        severity = kinds[key.alert].severity
        today[key] = Alert(key=key, severity=severity, opened=opened, last_raised=day, figures=raising.figures)

    keys = list(today)
    for key in keys:
        gives_way = kinds[key.alert].gives_way_to
        if gives_way and any(gives_way(key, other) for other in keys if other != key):
            alert = today.pop(key)
            if alert.opened < day:
                closed.append(replace(alert, closed=day, closed_because="superseded"))
    return tuple(sorted([*today.values(), *closed], key=lambda alert: (alert.opened, alert.key)))


def _outlasts_recalibration(alert: Alert, signal: Signal | None, kind: AlertKind) -> bool:
    """Whether the new reference raises the alert too or, for a critical one, still watches it and cannot tell."""
    if signal is None or kind.restarts_on_recalibration:
        return False
    return signal.state is SignalState.RAISED or (signal.state is SignalState.UNKNOWN and alert.severity == "critical")
