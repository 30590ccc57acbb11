"""After an upgrade, refitting each calibration of release 0.1.0 that today's method would have made otherwise.

A refit has the same stored reference, scope and effective day. So it is no decision: it closes no alert.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.first_release import fits_differently, reads_differently
from mmc_exporter.detectors.reference import Reference, recalibrated
from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import bands, calibrations, models, trail, windows
from mmc_exporter.store.calibrations import UPGRADE_ACTOR, Calibration, in_force

log = logging.getLogger(__name__)

DAYS_PER_READ = 32


def refit_old_calibrations(job: Job) -> None:
    """Do it once for each model. All is stored in one transaction, so a kill costs only time."""
    with job.store.read() as connection:
        history = calibrations.load(connection, job.name)
        old = [calibration for calibration in history if calibration.settings.usual_values is None]
        if not old or trail.latest(connection, "refitted", job.name):
            return
        outdated = [calibration for calibration in old if _is_outdated(connection, calibration, history)]

    refits = []
    by_origin: dict[int, Reference] = {}
    for calibration in outdated:
        log.info("%s: refitting calibration %d on its stored reference", job.name, calibration.id)
        if calibration.origin_id not in by_origin:
            with job.store.read() as connection:
                reference = calibrations.reference_of(connection, calibration, embeddings=True)
            refitted = recalibrated(reference, job.workers.runner(f"{job.name}: refitting"))
            by_origin[calibration.origin_id] = replace(refitted, images=refitted.images.take(slice(0)).compacted())
        refits.append(_refit(calibration, by_origin[calibration.origin_id]))

    with job.store.write() as connection:
        pruned_before = models.load(connection, job.name).pruned_before or date.min
        added = [calibrations.add(connection, refit, None) for refit in refits]
        for refit in added:
            if refit.reference_from >= pruned_before:
                # Bands without a digest are fitted anew. A pruned reference keeps its own, for their late labels.
                bands.add(connection, refit, "", bands.latest(connection, refit)[1])
        details = {"checked": [c.id for c in old], "refitted": [refit.decision_id for refit in added]}
        trail.append(connection, "refitted", job.name, details, actor=UPGRADE_ACTOR)


def _refit(calibration: Calibration, reference: Reference) -> Calibration:
    return replace(
        calibration,
        made_by=UPGRADE_ACTOR,
        reason=f"calibration {calibration.id} refitted on the same reference, since the method has been mended",
        settings=replace(calibration.settings, usual_values=reference.usual_values, refit_of=calibration.id),
        scopes=reference.scopes,
    )


def _is_outdated(connection: Connection, calibration: Calibration, history: Sequence[Calibration]) -> bool:
    """Whether its components now fit otherwise, or the images that it scored now read otherwise."""
    reference = calibrations.reference_of(connection, calibration, embeddings=False)
    if fits_differently(reference):
        return True
    state = models.load(connection, calibration.model)
    first, last = calibration.effective_from, state.scored_through or state.stored_through or date.min
    days = [first + offset * DAY for offset in range((last - first).days + 1)]
    days = [day for day in days if in_force(history, calibration.made_for, day) is calibration]
    if not days:
        return False
    start = max(window_start(days[0], reference.method.window_days), state.pruned_before or date.min)
    while start <= days[-1]:
        end = min(start + (DAYS_PER_READ - 1) * DAY, days[-1])
        if reads_differently(reference, windows.load(connection, calibration.model, start, end).images):
            return True
        start = end + DAY
    return False
