"""The stored alerts, and the verdict."""

from collections.abc import Iterator
from datetime import datetime

from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Rate, Signal, SignalState
from mmc_exporter.domain.verdict import VerdictLevel
from mmc_exporter.serve.metrics.metric import Labels, Metric, Sample, scope_labels
from mmc_exporter.serve.snapshot import Snapshot

OPEN = Metric("mmc_alert_open", "1 for each alert that is open. A closed one has no series.")
VERDICT = Metric("mmc_verdict", "1 for the verdict on the model, and 0 for each of the others.")


def open_samples(model: str, evaluation: Evaluation) -> Iterator[Sample]:
    for key, alert in evaluation.open_alerts.items():
        subject = ALERT_KINDS[key.alert].subject_labels(key.subject)
        yield OPEN, {**scope_labels(model, key.scope), "alert": key.alert, "severity": alert.severity, **subject}, 1


def verdict_samples(snapshot: Snapshot, now: datetime) -> Iterator[Sample]:
    for model in snapshot.models:
        verdict = snapshot.verdict(model, now)
        for level in VerdictLevel:
            yield VERDICT, {"model": model.name, "verdict": level.name.lower()}, level is verdict.level


def flag(evaluation: Evaluation, kind: AlertKind, scope: Scope = WHOLE_SITE, subject: str = "") -> bool | None:
    """An alert as a yes-or-no metric: yes while it is open or raised, and no series while nothing can be measured."""
    signal = evaluation.signal(kind, scope, subject)
    if signal.key in evaluation.open_alerts or signal.state is SignalState.RAISED:
        return True
    return False if signal.state is SignalState.CLEAR or "recent" in signal.figures else None


def flag_anywhere(evaluation: Evaluation, kind: AlertKind) -> bool | None:
    """`flag` for a metric that has one series for the model, whatever the alert's scope or subject."""
    return any(key.alert == kind.name for key in evaluation.open_alerts) or flag(evaluation, kind)


def flag_samples(metric: Metric, model: str, evaluation: Evaluation, kind: AlertKind, **more: str) -> Iterator[Sample]:
    """`flag` for every scope and subject, also where an alert has outlasted the last signal about it."""
    for alert, scope, subject in sorted({*evaluation.signals, *evaluation.open_alerts}):
        if alert == kind.name:
            labels = {**scope_labels(model, scope), **kind.subject_labels(subject), **more}
            yield metric, labels, flag(evaluation, kind, scope, subject)


def rate_samples(recent: Metric, reference: Metric, labels: Labels, signal: Signal) -> Iterator[Sample]:
    for metric, name in ((recent, "recent"), (reference, "reference")):
        if isinstance(rate := signal.figures.get(name), Rate):
            yield metric, labels, rate.share
