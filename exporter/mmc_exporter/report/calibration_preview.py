"""What a new calibration would stop the monitor from seeing. It is shown before any is made."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.calibration import ScopeCalibration, volume_problem
from mmc_exporter.domain.images import Images
from mmc_exporter.explain.differences import comparable, shifts, version_shifts
from mmc_exporter.explain.ranking import MOVED_SCORE
from mmc_exporter.report.event_text import summary
from mmc_exporter.store import calibrations, images, references, scores, trail, windows
from mmc_exporter.store.calibrations import Calibration, in_force
from mmc_exporter.store.scores import Score, Selection

MOST_NAMED = 5


def absorbed(
    connection: Connection, model: str, first: date, last: date, point_of_care: str, effective: date | None
) -> Iterator[str]:
    """How the days of a new reference differ from the reference in force, from what is stored."""
    point_of_care = images.stored_spelling(connection, model, point_of_care)
    history = calibrations.require(connection, model)
    current = in_force(history, point_of_care, date.max)
    period = comparable(windows.load(connection, model, first, last)).of_scope(images.scope_code(point_of_care))
    place = point_of_care or "whole site"
    yield f"{model}, {place}: a new reference of {first} to {last} ({len(period):,} stored images)"
    yield f"in place of {_named(current)}."
    length = current.settings.method.window_days
    if problem := volume_problem(period.days, first.toordinal(), last.toordinal(), length):
        yield f"With the stored images and the window in force it could not be calibrated: {problem}."

    by_scope: dict[str, list[Score]] = {}
    for score in scores.load(connection, Selection(model, first, last, point_of_care or None)):
        if score.mmc_plus is not None:
            by_scope.setdefault(score.point_of_care, []).append(score)
    yield ""
    yield "From then on, this would count as normal:" if by_scope else "Those days have no scores to compare."
    for name, days in by_scope.items():
        values = [score.mmc_plus or 0 for score in days]
        drifting = sum(score.drift_active for score in days)
        yield (
            f"  {name or 'Whole site'}: MMC+ {min(values):.1f} to {max(values):.1f}, "
            f"in drift on {drifting} of {len(days)} scored days"
        )
        if name in (calibration := in_force(history, name, date.max)).scopes:
            code = images.scope_code(name)
            reference = references.load(connection, calibration.origin_id, embeddings=False).images.of_scope(code)
            yield from _changes(days, calibration.scope(name), reference, period.of_scope(code))
        if broken := sum(
            bool(s.checks.stuck or (s.checks.results_missing and s.checks.results_missing.high)) for s in days
        ):
            yield f"    The model was stuck or not answering on {broken} of these days. Choose a period without them."
    for name in sorted({calibration.point_of_care for calibration in history} - {""}) if not point_of_care else ():
        if (own := in_force(history, name, date.max)).point_of_care:
            yield f"It also replaces {_named(own)}, which {name} has to itself."
    yield from _consequences(connection, model, point_of_care, effective)


def _changes(days: list[Score], scope: ScopeCalibration, reference: Images, period: Images) -> Iterator[str]:
    """The components that moved on any of these days, each as it is in the reference in force and in the new one."""
    peaks: dict[str, float] = {}
    for score in days:
        for entry in score.components:
            peaks[entry.component] = max(peaks.get(entry.component, 0), entry.score or 0)
    moved = [norm.component for norm in scope.norms if peaks.get(norm.component.name, 0) >= MOVED_SCORE]
    for component in sorted(moved, key=lambda component: -peaks[component.name])[:MOST_NAMED]:
        words = ", ".join(map(str, shifts(component, reference, period))) or "differs"
        yield f"    {component.name}: {words} (z up to {peaks[component.name]:.0f})"
    for shift in version_shifts(reference, period):
        yield f"    {shift}"


def restored(connection: Connection, model: str, calibration_id: int, effective: date | None) -> Iterator[str]:
    history = calibrations.require(connection, model)
    earlier = calibrations.by_id(history, calibration_id)
    yield f"{model}, {earlier.point_of_care or 'whole site'}: {_named(earlier)} is put back"
    yield f"in place of {_named(in_force(history, earlier.point_of_care, date.max))}."
    yield from _consequences(connection, model, earlier.point_of_care, effective)


def _consequences(connection: Connection, model: str, point_of_care: str, effective: date | None) -> Iterator[str]:
    latest = scores.last_day(connection, model)
    if latest is None:
        return
    for score in scores.load(connection, Selection(model, latest, latest, point_of_care or None), detail=False):
        if score.drift_active:
            place = score.point_of_care or "the whole site"
            yield f"The drift open in {place} since {score.drift_since} closes, unless the new scores reopen it."
    if effective and effective <= latest:
        yield f"{effective} to {latest} get new scores. The old ones stay on record, and `--as-of` shows them."
        for event in trail.read(connection, model, ["drift_opened"]):
            if event.details["day"] >= str(effective) and point_of_care in ("", event.details["point_of_care"]):
                yield f"  This crossing stays in the audit trail and in reports: {summary(event)}."


def _named(calibration: Calibration) -> str:
    return f"calibration {calibration.id} ({calibration.reference_from} to {calibration.reference_to})"
