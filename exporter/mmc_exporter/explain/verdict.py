"""The verdict on a model, which the metrics, the pages, the report and `explain` all give."""

from calendar import FRIDAY
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from sqlalchemy import Connection

from mmc_exporter.config import Config
from mmc_exporter.detectors.evaluation import DETECTOR_FAILED, Evaluation
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.days import DAY, last_ended_day
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import IDLE_SETTING, KNOWN_THROUGH, AlertKind, SignalState
from mmc_exporter.domain.verdict import Gap, Verdict, VerdictLevel
from mmc_exporter.explain.notices import alert_notice, listed, worst_first
from mmc_exporter.store import calibrations, evaluations, models
from mmc_exporter.store.restored import with_first_openings
from mmc_exporter.store.status import model_status

STALE_DAYS = 2  # a day behind is ordinary, between midnight and the morning's pass
MOST_NAMED_ALERTS = 2  # beside the worst
MOST_NAMED_SUBJECTS = 3

_READ_THE_LOG = "Read the monitor's last error, in its log or on its page."
_CHECK_THE_FEED = "Check that the mirror still receives new images, and that the monitor runs."
_EXPLAIN = "`mmc-exporter explain` says what changed."


def stored_verdict(
    connection: Connection, config: Config, model: str, day: date | None = None, as_of: datetime | None = None
) -> Verdict:
    """The verdict at the end of a day, by default the present, from what was known at `as_of`."""
    due = last_ended_day(as_of or datetime.now(UTC), config.timezone, config.models[model].result_delay_hours)
    if day is None and as_of is None:
        failing = models.load(connection, model).error is not None
        return verdict_on(model_status(connection, config, model).evaluation, due, failing=failing)
    last = evaluations.last_day(connection, model, day + DAY if day and day < date.max else date.max, as_of)
    if evaluation := evaluations.of_day(connection, model, last, as_of):
        evaluation = with_first_openings(connection, evaluation, calibrations.load(connection, model, as_of))
    return verdict_on(evaluation, min(due, day or due))


def verdict_on(evaluation: Evaluation | None, due: date | None = None, *, failing: bool = False) -> Verdict:
    """The worst of all that is known on an evaluated day.

    For a verdict on the present, `due` is the day that should be evaluated by now, and `failing` says that the
    monitor's last try did not succeed.
    """
    if evaluation is None:
        action = _READ_THE_LOG if failing else "`mmc-exporter check` says whether the source has what is needed."
        return Verdict(level=VerdictLevel.NOT_WATCHED, reason="No day has been scored yet.", action=action)
    alerts = worst_first(evaluation.open_alerts.values())
    outdated = list(_outdated(evaluation.day, due, failing))
    blind = [*outdated, *_blind_spots(evaluation, alerts)]
    gaps = (*(gap for verdict in blind for gap in verdict.gaps), *_known_late(evaluation), *_never_watched(evaluation))
    if alerts and alerts[0].severity == "critical":
        verdict = _of_alerts(VerdictLevel.NEEDS_ACTION, alerts)
        return replace(verdict, reason=" ".join(one.reason for one in (verdict, *outdated)), gaps=gaps)
    warned = [_of_alerts(VerdictLevel.WORTH_A_LOOK, alerts)] if alerts else []
    if blind:
        # Of old scores, the first thing to say is that they are old.
        reason = " ".join(one.reason for one in (outdated if outdated and evaluation.calibration_ids else blind))
        also = f" Also: {warned[0].reason}" if warned and evaluation.calibration_ids else ""
        return replace(blind[0] if evaluation.calibration_ids else blind[-1], reason=reason + also, gaps=gaps)
    reason = " ".join([f"No alert was open on {evaluation.day}.", *(gap.text for gap in _known_late(evaluation))])
    fine = Verdict(level=VerdictLevel.FINE, reason=reason)
    return replace(warned[0] if warned else fine, gaps=gaps)


def is_stale(scored: date, due: date | None) -> bool:
    """A site that is shut at weekends has nothing newer than Friday on Monday morning."""
    return due is not None and (due - scored).days >= STALE_DAYS + (scored.weekday() == FRIDAY)


def _of_alerts(level: VerdictLevel, alerts: Sequence[Alert]) -> Verdict:
    worst = alerts[0]
    kind, scope = ALERT_KINDS[worst.key.alert], worst.key.scope
    subjects = [kind.subject_title(a.key.subject) for a in alerts if a.key[:2] == worst.key[:2] and a.key.subject]
    what = f"{kind.label} ({_some_of(subjects, MOST_NAMED_SUBJECTS)})" if subjects else kind.label
    reason = f"{what} {_place(worst)}, since {worst.opened}."
    others = list(dict.fromkeys(f"{ALERT_KINDS[a.key.alert].label.lower()} {_place(a)}" for a in alerts))[1:]
    if others:
        reason += f" Also open: {_some_of(others, MOST_NAMED_ALERTS)}."
    action = kind.advice or _EXPLAIN
    return Verdict(level=level, reason=reason, action=action, alert=kind.name, scope=scope, since=worst.opened)


def _some_of(names: Sequence[str], most: int) -> str:
    return listed([*names[:most], f"{len(names) - most} more"] if len(names) > most else names)


def _place(alert: Alert) -> str:
    return f"{'across' if alert.key.scope.is_whole_site else 'in'} {alert.key.scope}"


def _not_watched(gap: Gap, action: str, alert: str | None = None, reason: str = "") -> Verdict:
    return Verdict(
        level=VerdictLevel.NOT_WATCHED,
        reason=reason or str(gap),
        action=action,
        alert=alert,
        since=gap.since,
        gaps=(gap,),
    )


def _outdated(day: date, due: date | None, failing: bool) -> Iterator[Verdict]:
    gap, reason = Gap("New images are not checked.", day + DAY), f"Nothing after {day} has been checked."
    if failing:
        yield _not_watched(
            gap, _READ_THE_LOG, "MMCPassesFailing", f"{reason} The monitor's last try failed, or was refused."
        )
    elif is_stale(day, due):
        yield _not_watched(gap, _CHECK_THE_FEED, "MMCScoresStale", reason)


def _blind_spots(evaluation: Evaluation, alerts: Sequence[Alert]) -> Iterator[Verdict]:
    """What matters, and could not be judged on this day."""
    if not evaluation.calibration_ids:
        yield _collecting(alerts)
        return
    if evaluation.failures:
        since = min(alert.opened for alert in alerts if alert.key.alert == DETECTOR_FAILED.name)
        yield _not_watched(
            Gap("A part of the monitor has failed.", since), DETECTOR_FAILED.advice, DETECTOR_FAILED.name
        )
    for signal in evaluation.signals.values():
        if IDLE_SETTING in signal.figures:
            yield _not_watched(Gap(str(signal.figures[IDLE_SETTING])), "Correct that in the config.")
    paging = {alert.key.alert for alert in alerts if alert.key.scope.is_whole_site and alert.severity == "critical"}
    for kind in ALERT_KINDS.values():
        for unknown, since in sorted(evaluation.unknown_since.items()):
            name, _, subject = unknown.partition("/")
            if name == kind.name and kind.question and name not in paging:
                action = f"Find out why {kind.unknown_because}. `mmc-exporter check` shows what the source brings."
                yield _not_watched(Gap(_cannot_be_said(kind, subject), since), action)


def _collecting(alerts: Sequence[Alert]) -> Verdict:
    gap = Gap("The reference is still being collected, so there is no score yet.")
    if not alerts:
        return _not_watched(gap, "Nothing, until the reference is complete.")
    notices = [alert_notice([alert]) for alert in alerts]
    reason = " ".join([*(notice.text for notice in notices), gap.text])
    return replace(_not_watched(gap, notices[0].advice, notices[0].alert, reason), since=notices[0].since)


def _known_late(evaluation: Evaluation) -> Iterator[Gap]:
    """The questions whose answers are about earlier days, as with labels that come weeks after their images."""
    through: dict[str, list[str]] = {}
    for key, signal in evaluation.signals.items():
        if KNOWN_THROUGH in signal.figures:
            through.setdefault(key.alert, []).append(str(signal.figures[KNOWN_THROUGH]))
    for alert, days in through.items():
        yield Gap(f"Whether {ALERT_KINDS[alert].question} is known only up to {min(days)}.")


def _never_watched(evaluation: Evaluation) -> Iterator[Gap]:
    """The questions that this site has never had the data for, such as accuracy where there are no labels."""
    if evaluation.calibration_ids and not evaluation.failures:
        asked = {key.alert for key in evaluation.signals}
        said = {ALERT_KINDS[name].unknown_because for name in evaluation.unknown_since}
        for kind in ALERT_KINDS.values():
            if kind.question and kind.name not in asked and kind.unknown_because not in said:
                yield Gap(_cannot_be_said(kind))
            elif kind.question and kind.name not in evaluation.unknown_since:
                subjects = _unknown_subjects(evaluation, kind)
                yield from [Gap(_cannot_be_said(kind, *subjects))] if subjects else ()


def _unknown_subjects(evaluation: Evaluation, kind: AlertKind) -> list[str]:
    """Those that cannot be judged while others can, such as a rare finding, unless the verdict says so already."""
    return sorted(
        key.subject
        for key, signal in evaluation.signals.items()
        if key == kind.key(WHOLE_SITE, key.subject) and key.subject and signal.state is SignalState.UNKNOWN
        if not signal.figures and key not in evaluation.open_alerts
    )


def _cannot_be_said(kind: AlertKind, *subjects: str) -> str:
    titles = [kind.subject_title(subject) for subject in subjects if subject]
    about = f" for {_some_of(titles, MOST_NAMED_SUBJECTS)}" if titles else ""
    return f"It cannot be said whether {kind.question}{about}, because {kind.unknown_because}."
