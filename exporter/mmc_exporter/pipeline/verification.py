"""Recomputing a day's scores from the stored rows, as `audit verify --day` does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import DayConditions
from mmc_exporter.detectors.mmc_plus.detector import MMCPlus
from mmc_exporter.detectors.mmc_plus.distances import Runner
from mmc_exporter.detectors.mmc_plus.first_release import as_first_released
from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.days import window_start
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import calibrations, models, rewritten, scores, trail, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score

TOLERANCE = 0.05  # of MMC+, between the fast solver and POT


@dataclass(frozen=True)
class Recomputed:
    stored: Score
    mmc_plus: float | None = None
    fault: str | None = None


def recompute(connection: Connection, model: str, day: date, run: Runner) -> Iterator[Recomputed]:
    """Each scope's MMC+ on this day again, from the rows as they were when it was scored, on POT's exact solver.

    A score whose values a migration has rewritten only has its images checked.
    """
    history = calibrations.load(connection, model)
    pruned_before = models.load(connection, model).pruned_before or date.min
    outdated = rewritten.outdated_scopes(connection, model, day)
    for score in list(scores.load(connection, Selection(model, day, day))):
        calibration = calibrations.by_id(history, score.calibration_id)
        if window_start(day, calibration.settings.method.window_days) < pruned_before:
            raise ExporterError(f"{model}: {day} cannot be recomputed, since images before {pruned_before} are pruned.")
        if score.scope in outdated:
            yield Recomputed(score, fault=_edited_images(connection, score, calibration))
        elif score.status != "failed":
            yield _recompute(connection, score, calibration, lambda tasks: run([replace(t, exact=True) for t in tasks]))


def _edited_images(connection: Connection, score: Score, calibration: Calibration) -> str | None:
    """The fault, if a row of the whole site's window no longer has the digest that it was stored with."""
    if not score.scope.is_whole_site:
        return None
    first = window_start(score.day, calibration.settings.method.window_days)
    edited = windows.count_edited(connection, score.model, first, score.day, score.computed_at)
    return f"{edited} of the window's stored images were edited" if edited else None


def _reference_then(connection: Connection, score: Score, calibration: Calibration) -> Reference:
    """The reference as it was read for this score. Before the upgrade, error codes counted as values."""
    upgraded = trail.latest(connection, "refitted", score.model)
    if calibration.settings.usual_values is None and not (upgraded and upgraded.recorded_at < score.computed_at):
        settings = replace(calibration.settings, usual_values={})
        calibration = replace(calibration, settings=settings, scopes=as_first_released(calibration.scopes))
    return calibrations.reference_of(connection, calibration, embeddings=True)


def _recompute(connection: Connection, score: Score, calibration: Calibration, run: Runner) -> Recomputed:
    model, scope, day, settings = score.model, score.scope, score.day, calibration.settings
    first = window_start(day, settings.method.window_days)
    if fault := _edited_images(connection, score, calibration):
        return Recomputed(score, fault=fault)
    stored = windows.load(connection, model, first, day, score.computed_at)
    if stored.window_digest(scope, day, settings.method.window_days) != score.inputs_digest:
        return Recomputed(score, fault="the stored images are not those that the score was computed from")

    images = stored.with_embeddings(connection, model, settings.embedding_length or 0).images
    monitor = Monitor(_reference_then(connection, score, calibration), [MMCPlus])
    plan = DayPlan(date=day, scopes=[scope], conditions=DayConditions(threshold=score.threshold))
    [evaluation] = monitor.evaluate(images, [plan], None, run).days
    if cause := evaluation.failures.get(MMCPlus.name):
        raise ExporterError(f"{model}: {day} cannot be recomputed: {cause}")
    again = evaluation.measurements[MMCPlus.name][scope]
    pairs = [(getattr(score, name), getattr(again, name)) for name in ("mmc_plus", "lower", "upper", "outlook")]
    agree = all(a == b if a is None or b is None else abs(a - b) <= TOLERANCE for a, b in pairs)
    return Recomputed(score, again.mmc_plus, None if agree else "the stored score differs from the recomputed one")
