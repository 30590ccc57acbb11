"""The verdict on a model, which the metrics, the pages, the report and `explain` all give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.signals import SignalState
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.explain.notices import worst_first
from mmc_exporter.store.status import DayStatus

STALE_DAYS = 2  # a day behind is ordinary, between midnight and the morning's pass


def verdict_on(status: DayStatus | None, due: date | None = None, *, failing: bool = False) -> Verdict:
    """The worst of all that is known on a scored day.

    For a verdict on the present, `due` is the day that should be scored by now, and `failing` says that the monitor's
    last try did not succeed.
    """
    if status is None:
        return Verdict(level=VerdictLevel.NOT_WATCHED, reason="No day has been scored yet.")
    alerts = worst_first(status.evaluation.open_alerts.values())
    stale = failing or is_stale(status.day, due)
    unchecked = f"Nothing after {status.day} has been checked."
    if alerts and alerts[0].severity == "critical":
        verdict = _of_alerts(VerdictLevel.NEEDS_ACTION, alerts)
        return replace(verdict, reason=f"{verdict.reason} {unchecked}") if stale else verdict
    warned = _of_alerts(VerdictLevel.WORTH_A_LOOK, alerts) if alerts else None
    if gap := unchecked if stale else _what_is_unknown(status.evaluation):
        reason = f"{gap} Also: {warned.reason}" if warned else gap
        return Verdict(level=VerdictLevel.NOT_WATCHED, reason=reason, since=status.day + DAY if stale else None)
    return warned or Verdict(level=VerdictLevel.FINE, reason=f"No alert was open on {status.day}.")


def is_stale(scored: date, due: date | None) -> bool:
    return due is not None and (due - scored).days >= STALE_DAYS


def _of_alerts(level: VerdictLevel, alerts: Sequence[Alert]) -> Verdict:
    worst, others = alerts[0], len(alerts) - 1
    kind, scope, subject = ALERT_KINDS[worst.key.alert], worst.key.scope, worst.key.subject
    what = f"{kind.label} ({kind.subject_title(subject)})" if subject else kind.label
    reason = f"{what} {'across' if scope.is_whole_site else 'in'} {scope}, since {worst.opened}."
    if others:
        reason += f" {others} more {'alert is' if others == 1 else 'alerts are'} open."
    return Verdict(level=level, reason=reason, scope=scope, since=worst.opened)


def _what_is_unknown(evaluation: Evaluation) -> str | None:
    if evaluation.failures:
        return "A part of the monitor has failed."
    questions = list(_unanswered(evaluation))
    return f"It cannot be said whether {', nor whether '.join(questions)}." if questions else None


def _unanswered(evaluation: Evaluation) -> Iterator[str]:
    """The question of each kind of alert whose signals for the whole site are all unknown."""
    states: dict[str, set[SignalState]] = {}
    for key, signal in evaluation.signals.items():
        if key.scope.is_whole_site:
            states.setdefault(key.alert, set()).add(signal.state)
    return (
        kind.question
        for name, kind in ALERT_KINDS.items()
        if kind.question and states.get(name) == {SignalState.UNKNOWN}
    )
