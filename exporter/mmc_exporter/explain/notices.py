"""A scope's drift state and its open alerts, in words for someone who does not know the method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from typing import Literal

from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.mmc_plus.detector import CLOSES_UNDER, DRIFT_ALERTS, drift_kind
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.detectors.window_sizes import (
    MIN_WINDOW_IMAGES,
)
from mmc_exporter.domain.alerts import CLEAR_DAYS_TO_CLOSE, Alert
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import ANY_IMAGE, LACKING, AlertKind, Figures, Rate
from mmc_exporter.explain.small_counts import count, share
from mmc_exporter.store import calibrations
from mmc_exporter.store.scores import Score
from mmc_exporter.store.status import DayStatus

Level = Literal["critical", "warning", "unknown", "ok"]
LEVELS: tuple[Level, ...] = ("critical", "warning", "unknown", "ok")  # worst first


@dataclass(frozen=True, kw_only=True)
class Notice:
    """One thing to tell a reader."""

    kind: str
    level: Level
    label: str  # a word or two
    text: str
    advice: str = ""
    alert: str | None = None  # its name in Prometheus, if it is about one
    since: date | None = None


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def finding_title(finding: str) -> str:
    averages = {"macro": "Mean of the findings (macro)", "micro": "All findings pooled (micro)"}
    return averages.get(finding) or Output(finding=finding).title


def worst_first(alerts: Iterable[Alert]) -> list[Alert]:
    """Critical ones first, then the whole site's, and then in the order of the detectors."""
    order = {name: place for place, name in enumerate(ALERT_KINDS)}

    def rank(alert: Alert) -> tuple:
        name, scope, _ = alert.key
        return LEVELS.index(alert.severity), scope, order.get(name, len(order)), name, alert.opened

    return sorted(alerts, key=rank)


def drift_notice(status: DayStatus, scope: Scope) -> Notice:
    """Whether the scope is in drift and, if it has no score, why not."""
    score = status.scores[scope]
    alert = status.evaluation.open_alerts.get(drift_kind(scope).key(scope))
    if score.mmc_plus is None:
        why = _why_unscored(status, score)
        if alert is None:
            return Notice(kind="unscored", level="unknown", label="No score", text=f"There is no score, because {why}.")
        reading = f"No score now: {why}."
    else:
        reading = f"The drift score (MMC+) is {score.mmc_plus:z.1f}, and the alarm level is {score.threshold:g}."
        if alert is None:
            return Notice(kind="steady", level="ok", label="No drift", text=f"No drift. {reading}")
        if lacking := _lacking(status.evaluation, alert):
            reading += f" That is no sign of recovery, because {lacking}."
        elif score.mmc_plus < score.threshold:
            reading += f" The alarm ends under {CLOSES_UNDER * score.threshold:g}."
    return replace(alert_notice([alert]), text=f"In drift since {alert.opened}. {reading}")


def _lacking(evaluation: Evaluation, alert: Alert) -> str | None:
    """What has thinned out, if that is why today's signal does not count as clear."""
    signal = evaluation.signals.get(alert.key)
    column = signal.figures.get(LACKING) if signal else None
    if column == ANY_IMAGE:
        return "far fewer images now come from where it was found"
    return f"far fewer images now have a value for {column}" if column else None


def _why_unscored(status: DayStatus, score: Score) -> str:
    match score.status:
        case "too_few_images":
            return f"its window holds {count(score.images)} images, and a score needs {MIN_WINDOW_IMAGES}"
        case "uncalibrated":
            calibration = calibrations.by_id(status.history, score.calibration_id)
            return f"it is not calibrated: {calibration.scope(score.scope).problem}"
        case "failed":
            return "the monitor failed to compute one"
        case _:
            return "its images lack everything that is compared"


def open_notices(evaluation: Evaluation, scope: Scope) -> list[Notice]:
    """A scope's open alerts other than drift, the worst first. Those of one kind make one notice."""
    alerts = [a for key, a in evaluation.open_alerts.items() if key.scope == scope and key.alert not in DRIFT_ALERTS]
    notices = []
    for _, same in groupby(worst_first(alerts), lambda alert: alert.key.alert):
        of_kind = list(same)
        if raised := [alert for alert in of_kind if alert.last_raised == evaluation.day]:
            notices.append(alert_notice(raised))
        if lingering := [alert for alert in of_kind if alert.last_raised < evaluation.day]:
            notice = alert_notice(lingering)
            notices.append(replace(notice, text=f"{notice.text} {_why_still_open(lingering)}"))
    return notices


def alert_notice(alerts: Sequence[Alert]) -> Notice:
    """Alerts of one kind in one scope, as they read when they were last raised."""
    kind = ALERT_KINDS[alerts[0].key.alert]
    subjects = [kind.subject_title(alert.key.subject) + _in_brackets(kind, alert.figures) for alert in alerts]
    if "{subjects}" in kind.text:
        text = kind.text.replace("{subjects}", listed(subjects))
    else:
        text = f"{kind.text.removesuffix('.')}{': ' if alerts[0].key.subject else ''}{listed(subjects)}."
    return Notice(
        kind=kind.json_name or kind.name,
        level=alerts[0].severity,
        label=kind.label,
        text=text,
        advice=kind.advice,
        alert=kind.name,
        since=min(alert.opened for alert in alerts),
    )


def _in_brackets(kind: AlertKind, figures: Figures) -> str:
    """A signal's figures in words. They are left out if one is absent, does not fit, or is a rate of too few images."""
    shown = {
        name: share(round(f.share * f.images), f.images) if isinstance(f, Rate) else f for name, f in figures.items()
    }
    try:
        text = kind.figures_text.format_map({name: figure for name, figure in shown.items() if figure is not None})
    except (KeyError, ValueError):
        return ""
    return text and f" ({text})"


def _why_still_open(alerts: Sequence[Alert]) -> str:
    last = max(alerts, key=lambda alert: (alert.last_raised, -alert.clear_days))
    if not last.clear_days:
        return f"That was on {last.last_raised}, and nothing since has shown that it is over."
    left = CLEAR_DAYS_TO_CLOSE[last.severity] - last.clear_days
    return f"That was last seen on {last.last_raised}. The warning ends after {left} more clear day{'s' * (left > 1)}."
