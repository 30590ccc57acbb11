"""`calibrate`: the only way that a frozen calibration is ever replaced (section 3.6 of Merkow et al.)."""

from dataclasses import dataclass, replace
from datetime import date

from mmc_exporter.pipeline.freezing import freeze
from mmc_exporter.pipeline.ingest import Reach, ingest
from mmc_exporter.pipeline.job import Job
from mmc_exporter.pipeline.scoring import score_through
from mmc_exporter.records.days import DAY, window_start
from mmc_exporter.store import calibrations, images, models
from mmc_exporter.store.calibrations import Calibration


@dataclass(frozen=True)
class Decision:
    """Who wants a new calibration, why, and from when. Without a day, it is the latest due one."""

    by: str
    reason: str
    effective: date | None


def recalibrate(job: Job, first: date, last: date, point_of_care: str, decision: Decision) -> Calibration:
    """Freeze a new reference, for every scope or for one point of care, and score the days that it covers."""
    history = _history(job)
    latest = history[-1]
    edited = job.edited_settings(latest)
    if point_of_care and edited:
        raise job.error(f"{' and '.join(edited)} changed, so the whole site needs a calibration first.")
    with job.store.write() as connection:
        state = models.load(connection, job.name)
        next_day = (state.scored_through or last) + DAY
        since = min(first, window_start(min(decision.effective or next_day, next_day - DAY), job.model.window_days))
        if since < (state.pruned_before or since):
            raise job.error(f"this needs the images since {since}, and those before {state.pruned_before} are pruned.")
        # The rows are about to be read with today's settings. If no calibration comes of it, a pass reads them back.
        models.update(connection, job.name, reread_from=min(since, state.reread_from or since))

    found = ingest(job, Reach(since=since), latest.settings if point_of_care else None)
    if found.due is None or last > found.due:
        raise job.error(f"the reference must end on a day that is due, and the latest is {found.due}.")
    settings = latest.settings if point_of_care else replace(job.settings, encoder_id=found.encoder_id)
    rereads = not settings.reads_like(latest.settings)
    if rereads and found.kept:
        raise job.error(
            f"the source no longer has {found.kept:,} of the images since {since}, so they cannot be read with the "
            "new settings. Choose a later reference."
        )
    # While edited settings stopped the model, days went unscored, and only the new calibration can score them.
    latest_start = min(found.due, next_day) if edited or rereads else None
    effective = decision.effective or latest_start or found.due
    if latest_start and effective > next_day:
        raise job.error(f"the settings changed, so the new calibration must take effect by {next_day}.")

    with job.store.read() as connection:
        name = images.stored_spelling(connection, job.name, point_of_care)
    draft = Calibration(job.name, name, first, last, effective, decision.by, decision.reason, settings, {})
    calibration = freeze(job, _not_before_first_score(draft, history))
    with job.store.write() as connection:
        models.update(connection, job.name, reread_from=None)
    score_through(job, found.due)
    return calibration


def restore(job: Job, calibration_id: int, decision: Decision) -> Calibration:
    """Put an earlier calibration back, as a new one with the same reference and figures."""
    history = _history(job)
    earlier = calibrations.by_id(history, calibration_id)
    if edited := job.edited_settings(earlier):
        raise job.error(
            f"calibration {calibration_id} was made with other {' and '.join(edited)}. Put that back first."
        )
    with job.store.read() as connection:
        scored = models.load(connection, job.name).scored_through or earlier.reference_to
    since = window_start(min(decision.effective or scored, scored), job.model.window_days)
    due = ingest(job, Reach(since=since), earlier.settings).due or scored
    again = replace(
        earlier,
        effective_from=decision.effective or due,
        made_by=decision.by,
        reason=decision.reason,
        settings=replace(earlier.settings, configured_reference=job.settings.configured_reference),
    )
    with job.store.write() as connection:
        calibration = calibrations.add(connection, _not_before_first_score(again, history), None)
    score_through(job, due)
    return calibration


def _history(job: Job) -> list[Calibration]:
    with job.store.read() as connection:
        return calibrations.require(connection, job.name)


def _not_before_first_score(calibration: Calibration, history: list[Calibration]) -> Calibration:
    return replace(calibration, effective_from=max(calibration.effective_from, history[0].effective_from))
