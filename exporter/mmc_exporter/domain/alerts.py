"""Alerts as episodes, and the one rule by which they open and close."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import AlertKind, Figures, Severity, Signal, State, Topic

ClosedBecause = Literal["recovered", "recalibrated", "superseded"]

# A warning waits for a week of clear signals, so that it does not flap.
CLEAR_DAYS_TO_CLOSE: Mapping[Severity, int] = {"critical": 1, "warning": 7}


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One episode, as it stands at the end of some day."""

    topic: Topic
    severity: Severity
    opened: date
    last_raised: date
    figures: Figures = field(default_factory=dict)  # of the day on which it was last raised
    clear_days: int = 0  # since then
    closed: date | None = None
    closed_because: ClosedBecause | None = None


def advance(
    open_alerts: Iterable[Alert],
    signals: Mapping[Topic, Signal],
    day: date,
    kinds: Mapping[str, AlertKind],
    recalibrated: Collection[Scope] = (),
) -> tuple[Alert, ...]:
    """Apply one day's signals to yesterday's open alerts. Returns those that are open now, and those that just closed.

    A raised signal opens an alert, enough clear ones close it, and an unknown one changes nothing. In a scope that a
    person has just `recalibrated`, an alert closes unless the new reference raises it too.
    """
    raised = {topic: signal for topic, signal in signals.items() if signal.state is State.RAISED}
    today: dict[Topic, Alert] = {}
    closed: list[Alert] = []
    for alert in open_alerts:
        topic = alert.topic
        if topic.scope in recalibrated and (topic not in raised or kinds[topic.alert].restarts_on_recalibration):
            closed.append(replace(alert, closed=day, closed_because="recalibrated"))
            continue
        if topic in signals and signals[topic].state is State.CLEAR:
            alert = replace(alert, clear_days=alert.clear_days + 1)
        if alert.clear_days >= CLEAR_DAYS_TO_CLOSE[alert.severity]:
            closed.append(replace(alert, closed=day, closed_because="recovered"))
        else:
            today[topic] = alert

    for topic, signal in raised.items():
        opened = today[topic].opened if topic in today else day
        severity = kinds[topic.alert].severity
        today[topic] = Alert(topic=topic, severity=severity, opened=opened, last_raised=day, figures=signal.figures)

    for topic in list(today):
        if any(graver.topic(topic.scope) in today for graver in kinds[topic.alert].superseded_by):
            alert = today.pop(topic)
            if alert.opened < day:
                closed.append(replace(alert, closed=day, closed_because="superseded"))
    return tuple(sorted([*today.values(), *closed], key=lambda alert: (alert.opened, alert.topic)))
