"""What a new calibration would stop the monitor from seeing. It is shown before any is made."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.config import Config
from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.mmc_plus.calibration import ScopeCalibration
from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.detectors.window_sizes import (
    volume_problem,
)
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import read_differently
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import SignalState
from mmc_exporter.explain.differences import differences, version_differences
from mmc_exporter.explain.notices import worst_first
from mmc_exporter.explain.ranking import MOVED_SCORE
from mmc_exporter.explain.small_counts import count
from mmc_exporter.report.event_text import summary
from mmc_exporter.report.standards_preview import compare_performance
from mmc_exporter.store import calibrations, evaluations, points_of_care, scores, standards, trail, windows
from mmc_exporter.store.calibrations import Calibration, all_in_force, in_force
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score

MOST_NAMED = 5


def preview_new_reference(
    connection: Connection, config: Config, model: str, first: date, last: date, scope: Scope, effective: date | None
) -> Iterator[str]:
    """How the days of a new reference differ from the reference in force, from what is stored."""
    scope = points_of_care.as_stored(connection, model, scope)
    history = calibrations.require(connection, model)
    current = in_force(history, scope, date.max)
    period = calibrations.screened(connection, current, windows.load(connection, model, first, last).images)
    period, stored_as = period.of_scope(scope), calibrations.outputs_of_rows(connection, model)
    stored = f"{count(len(period))} stored images"
    yield f"{model}, {scope.name or 'whole site'}: a new reference of {first} to {last} ({stored})"
    yield f"in place of {_named(current)}."
    length = current.settings.method.window_days
    if problem := volume_problem(period.days, first.toordinal(), last.toordinal(), length):
        yield f"With the stored images and the window in force it could not be calibrated: {problem}."

    by_scope: dict[Scope, list[Score]] = {}
    for score in scores.load(connection, Selection(model, first, last)):
        if score.mmc_plus is not None and scope in (WHOLE_SITE, score.scope):
            by_scope.setdefault(score.scope, []).append(score)
    yield ""
    yield "From then on, this would count as normal:" if by_scope else "Those days have no scores to compare."
    for covered, days in by_scope.items():
        values = [score.mmc_plus or 0 for score in days]
        drifting = sum(score.drift_active for score in days)
        yield (
            f"  {covered.title}: MMC+ {min(values):.1f} to {max(values):.1f}, "
            f"in drift on {drifting} of {len(days)} scored days"
        )
        if covered in (calibration := in_force(history, covered, date.max)).scopes:
            reference = calibrations.reference_images(connection, calibration).of_scope(covered)
            comparable = _without(period, read_differently(stored_as, calibration.settings.method.outputs))
            yield from _differences(days, calibration.scope(covered), reference, comparable.of_scope(covered))
    held = standards.in_force(connection, history, current, config.models[model].operating_points)
    comparable = _without(period, read_differently(stored_as, config.models[model].declared_outputs))
    yield from compare_performance(held.get(scope, {}), comparable, config.models[model])
    if broken := _broken_days(connection, Selection(model, first, last)):
        yield f"The model was stuck or not answering on {broken} of these days. Choose a period without them."
    for own_scope, own in all_in_force(history, date.max).items() if scope.is_whole_site else ():
        if not own_scope.is_whole_site:
            yield f"It also replaces {_named(own)}, which {own_scope} has to itself."
    yield from _consequences(connection, model, scope, effective)


def preview_restore(connection: Connection, model: str, calibration_id: int, effective: date | None) -> Iterator[str]:
    history = calibrations.require(connection, model)
    earlier = calibrations.by_id(history, calibration_id)
    yield f"{model}, {earlier.made_for.name or 'whole site'}: {_named(earlier)} is put back"
    yield f"in place of {_named(in_force(history, earlier.made_for, date.max))}."
    yield from _consequences(connection, model, earlier.made_for, effective)


def _without(images: Images, findings: Collection[str]) -> Images:
    return replace(images, predictions={name: own for name, own in images.predictions.items() if name not in findings})


def _differences(days: list[Score], scope: ScopeCalibration, reference: Images, period: Images) -> Iterator[str]:
    """The components that moved on any of these days, each as it is in the reference in force and in the new one."""
    peaks: dict[str, float] = {}
    for score in days:
        for entry in score.components:
            peaks[entry.component] = max(peaks.get(entry.component, 0), entry.score or 0)
    moved = [usual.component for usual in scope.components if peaks.get(usual.component.name, 0) >= MOVED_SCORE]
    for component in sorted(moved, key=lambda component: -peaks[component.name])[:MOST_NAMED]:
        words = ", ".join(map(str, differences(component, reference, period))) or "differs"
        yield f"    {component.name}: {words} (z up to {peaks[component.name]:.0f})"
    for difference in version_differences(reference, period):
        yield f"    {difference}"


def _broken_days(connection: Connection, period: Selection) -> int:
    days = evaluations.load(connection, period)
    broken = (RESULTS_MISSING.name, RESULTS_STUCK.name)
    return sum(
        any(s.key.alert in broken and s.state is SignalState.RAISED for s in day.signals.values()) for day in days
    )


def _consequences(connection: Connection, model: str, scope: Scope, effective: date | None) -> Iterator[str]:
    latest = evaluations.of_day(connection, model, scores.last_day(connection, model))
    if latest is None:
        return
    closing = [alert for key, alert in latest.open_alerts.items() if scope in (WHOLE_SITE, key.scope)]
    for alert in worst_first(closing):
        if alert.key.alert in DRIFT_ALERTS:
            yield f"The drift open in {alert.key.scope} since {alert.opened} closes, unless the new scores reopen it."
        elif alert.key.alert == PERFORMANCE_DROPPED.name:
            yield f"{alert.key.alert} stays open for {alert.key.subject} while the model fails its standard."
    if others := sorted({alert.key.alert for alert in closing} - {*DRIFT_ALERTS, PERFORMANCE_DROPPED.name}):
        yield f"These alerts close too, unless the new reference also raises them: {', '.join(others)}."
    if effective and effective <= latest.day:
        yield f"{effective} to {latest.day} get new scores. The old ones stay on record, and `--as-of` shows them."
        for event in trail.read(connection, model, ["drift_opened"]):
            if event.details["day"] >= str(effective) and scope in (
                WHOLE_SITE,
                Scope.named(event.details["point_of_care"]),
            ):
                yield f"  This crossing stays in the audit trail and in reports: {summary(event)}."


def _named(calibration: Calibration) -> str:
    return f"calibration {calibration.id} ({calibration.reference_from} to {calibration.reference_to})"
