"""Is the model still right? Each finding's measures, the days that they are about, and what the alerts say of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.performance.measures import AVERAGES, ESTIMATE, Measure
from mmc_exporter.detectors.positive_rate import POSITIVE_RATE_CHANGED
from mmc_exporter.detectors.result_times import in_words, times_of
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import Rate, SignalState
from mmc_exporter.explain.label_origins import made_by_a_program
from mmc_exporter.explain.measure_words import MEASURES, Reading, readings
from mmc_exporter.explain.notices import LEVELS, Notice, alert_notice, finding_title
from mmc_exporter.explain.small_counts import count, rounded_count, share
from mmc_exporter.store import calibrations, report_labels
from mmc_exporter.store.status import DayStatus

ACCURACY_ALERTS = (PERFORMANCE_DROPPED, PERFORMANCE_LOW)  # the worst first
RECENT_DAYS = 7  # a figure whose labels end earlier is said to be old


@dataclass(frozen=True, kw_only=True)
class FindingAccuracy:
    finding: str
    title: str
    state: Notice | None  # None for an average that is not low, since no alert watches it
    labelled_from: date | None = None
    labelled_through: date | None = None
    images: int | None = None  # the labelled ones, rounded
    days: str  # those three in words
    age: str | None = None  # a caution, if the figures say little of the present
    measures: Sequence[Reading] = ()  # against those labels
    day: date  # the scored day. The next two need no labels, and so reach up to it
    estimate: Reading | None
    positive_rate: str | None

    @property
    def without_labels(self) -> str:
        estimate = f"{self.estimate}, in the window up to {self.day}." if self.estimate else None
        return " ".join(filter(None, (self.positive_rate, estimate)))


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """One scope on one day."""

    findings: Sequence[FindingAccuracy]  # the worst first, and the averages last
    result_times: str | None
    labels_from_reports: str | None  # the caution that a program made them

    def __bool__(self) -> bool:
        return bool(self.findings or self.result_times)

    @property
    def meanings(self) -> dict[str, str]:
        """What each measure that is shown means, by its title."""
        shown = {r.measure for finding in self.findings for r in (*finding.measures, finding.estimate) if r}
        return {wording.title: wording.meaning for name, wording in MEASURES.items() if name in shown}


def accuracy_of(status: DayStatus, scope: Scope, model: ModelConfig, connection: Connection | None = None) -> Accuracy:
    """With a connection, it can say which findings have labels from reports."""
    by_finding: dict[str, list[Measure]] = {}
    for measure in status.newest_performance.get(scope, ()):
        by_finding.setdefault(measure.finding, []).append(measure)
    alerts = {kind.name for kind in (*ACCURACY_ALERTS, POSITIVE_RATE_CHANGED)}
    keys = (*status.evaluation.signals, *status.evaluation.open_alerts)
    own = {*by_finding, *(key.subject for key in keys if key.alert in alerts and key.scope == scope)} - {"", *AVERAGES}
    names = sorted(own)
    # An average of one finding would only repeat it.
    if len({m.finding for name in own for m in by_finding.get(name, ()) if m.measure in ("auroc", ESTIMATE)}) > 1:
        names += [name for name in AVERAGES if name in by_finding]
    findings = [_finding(status, scope, model, name, by_finding.get(name, [])) for name in names]
    findings.sort(key=lambda f: (f.finding in AVERAGES, min(LEVELS.index(f.state.level if f.state else "ok"), 2)))
    days = [day for finding in findings for day in (finding.labelled_from, finding.labelled_through) if day]
    origins = {}
    if days and model.reports and connection:
        origins = report_labels.origins(connection, status.model, min(days), max(days))
    return Accuracy(
        findings=findings,
        result_times=_result_times(status, scope),
        labels_from_reports=made_by_a_program(model.reports, origins) if days else None,
    )


def _finding(
    status: DayStatus, scope: Scope, model: ModelConfig, finding: str, measures: Sequence[Measure]
) -> FindingAccuracy:
    state, targets = _state(status, scope, finding, measures), status.evaluation.conditions.targets.get(finding, {})
    found = readings(model.output(finding), measures, targets, steady=state is not None and state.kind == "steady")
    labelled = next((measure for measure in measures if measure.measure != ESTIMATE), None)
    # The estimate assumes that the answers still mean what they did.
    is_refuted = state is not None and state.level == "critical"
    unmeasured = FindingAccuracy(
        finding=finding,
        title=finding_title(finding),
        state=state,
        days="It has too few labels to be measured.",
        day=status.day,
        estimate=next((reading for reading in found if reading.measure == ESTIMATE and not is_refuted), None),
        positive_rate=_positive_rate(status, scope, finding),
    )
    if labelled is None or labelled.labelled_through is None:
        return unmeasured
    first, last = labelled.labelled_from, labelled.labelled_through
    only = " Findings without labels on those days are left out." if finding in AVERAGES else ""
    return replace(
        unmeasured,
        labelled_from=first,
        labelled_through=last,
        images=rounded_count(labelled.labelled),
        days=f"{count(labelled.labelled).capitalize()} labelled images, of {first} to {last}.{only}",
        age=_age(status, scope, last),
        measures=[reading for reading in found if reading.measure != ESTIMATE],
    )


def _age(status: DayStatus, scope: Scope, last: date) -> str | None:
    days = (status.day - last).days
    if last <= calibrations.by_id(status.history, status.scores[scope].calibration_id).reference_to < status.day:
        return "Too few images since the reference have labels, so these figures say nothing of the days after it."
    return f"These figures are {days} days old: later images have too few labels." if days > RECENT_DAYS else None


def _state(status: DayStatus, scope: Scope, finding: str, measures: Sequence[Measure]) -> Notice | None:
    """What the stored alerts and signals say of one finding.

    One fall is one alert, so the whole site's speaks for its points of care too, and theirs for the whole site.
    """
    evaluation = status.evaluation
    for kind in ACCURACY_ALERTS:
        if alert := evaluation.open_alerts.get(kind.key(scope, finding)):
            return alert_notice([alert])
        for key, alert in sorted(evaluation.open_alerts.items()):
            if key == kind.key(key.scope, finding) and (scope.is_whole_site or key.scope.is_whole_site):
                notice = alert_notice([alert])
                return replace(notice, text=f"{key.scope.title}: {notice.text}")
    if any(measure.low for measure in measures):
        return Notice(kind="low", level="warning", label="Low", text="Its AUROC is clearly under its normal range.")
    if finding in AVERAGES:
        return None
    # On the days that release 0.1.0 scored, only the warning judged accuracy.
    keys = (kind.key(scope, finding) for kind in ACCURACY_ALERTS)
    if next((evaluation.signals[key].state for key in keys if key in evaluation.signals), None) is SignalState.CLEAR:
        return Notice(kind="steady", level="ok", label="No fall found", text="No fall in its accuracy was found.")
    return Notice(kind="unknown", level="unknown", label="Unknown", text="It cannot be said whether it is still right.")


def _positive_rate(status: DayStatus, scope: Scope, finding: str) -> str | None:
    figures = status.evaluation.signal(POSITIVE_RATE_CHANGED, scope, finding).figures
    recent, usual = (
        share(round(rate.share * rate.images), rate.images) if isinstance(rate, Rate) else None
        for rate in (figures.get("recent"), figures.get("reference"))
    )
    if recent is None or usual is None:
        return None
    return (
        f"It said yes to {recent} of the images in the {figures['days']:.0f} days to {status.day} (reference {usual})."
    )


def _result_times(status: DayStatus, scope: Scope) -> str | None:
    figures = times_of(status.evaluation).get(scope, {})
    seconds = {name: figure for name, figure in figures.items() if isinstance(figure, float)}
    if "median" not in seconds:
        return None
    text = f"Results up to {status.day}: {in_words(seconds['median'], seconds['p90'])}."
    if "usual_median" in seconds:
        text += f" Usually: {in_words(seconds['usual_median'], seconds['usual_p90'])}."
    return text
