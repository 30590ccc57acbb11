"""`calibrate`: the only way that a frozen calibration is ever replaced (section 3.6 of Merkow et al.)."""

import logging
from dataclasses import dataclass, replace
from datetime import date

from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.pipeline.freezing import freeze
from mmc_exporter.pipeline.frozen_settings import configured, edited
from mmc_exporter.pipeline.ingest.stages import Ingested, ingest
from mmc_exporter.pipeline.ingest.stored_fields import fields_never_read
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.pipeline.refitting import refit_old_calibrations
from mmc_exporter.pipeline.scoring.stages import score_through
from mmc_exporter.store import calibrations, models, points_of_care
from mmc_exporter.store.calibrations import Calibration, FrozenSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Who wants a new calibration, why, and from when. Without `effective`, it starts on the latest due day."""

    by: str
    reason: str
    effective: date | None
    accept_changes: bool = False


def recalibrate(job: Job, first: date, last: date, scope: Scope, decision: Decision) -> Calibration:
    """Freeze a new reference, for every scope or for one point of care, and score the days that it covers."""
    history = _history(job, scope)
    shared = None if scope.is_whole_site else history[-1].settings
    found, due, effective = _ingest_for_calibration(job, history, decision, first, shared)
    if last > due:
        raise job.error(f"the reference must end on a day that is due, and the latest is {due}.")
    with job.store.read() as connection:
        scope = points_of_care.as_stored(connection, job.name, scope)
    settings = shared or configured(job.config, job.name, found.encoder_id)
    draft = Calibration(
        model=job.name,
        made_for=scope,
        reference_from=first,
        reference_to=last,
        effective_from=effective,
        made_by=decision.by,
        reason=decision.reason,
        settings=settings,
        scopes={},
    )
    added = {name for name in settings.method.fields if any(name not in c.settings.method.fields for c in history)}
    unread = fields_never_read(job, added, first, last, due) if added and found.kept else set()
    for name in sorted(unread):
        log.warning(
            "%s: %s is not watched yet, since the source no longer has the reference's rows to read it from. "
            "Calibrate again on days that were read with it.",
            *(job.name, name),
        )
    return _score_due_days(job, freeze(job, draft, without=unread), due)


def restore(job: Job, calibration_id: int, decision: Decision) -> Calibration:
    """Put an earlier calibration back, as a new one with the same reference and figures."""
    earlier = calibrations.as_refitted(_history(job, WHOLE_SITE), calibration_id)
    if names := " and ".join(edited(job.config, earlier)):
        raise job.error(f"calibration {calibration_id} was made with other {names}. Put that back first.")
    history = _history(job, earlier.made_for)
    if not earlier.made_for.is_whole_site and not earlier.settings.reads_like(history[-1].settings):
        raise job.error(f"calibration {calibration_id} has other embeddings than the whole site now has.")
    _, due, effective = _ingest_for_calibration(job, history, decision, date.max, earlier.settings)
    period = configured(job.config, job.name).configured_reference
    settings = replace(earlier.settings, configured_reference=period, refit_of=None)
    again = replace(earlier, effective_from=effective, made_by=decision.by, reason=decision.reason, settings=settings)
    with job.store.write() as connection:
        calibration = calibrations.add(connection, again, None)
    return _score_due_days(job, calibration, due)


def _history(job: Job, scope: Scope) -> list[Calibration]:
    refit_old_calibrations(job)
    with job.store.read() as connection:
        history = calibrations.require(connection, job.name)
    if not scope.is_whole_site and (names := " and ".join(edited(job.config, history[-1]))):
        raise job.error(f"{names} changed, so the whole site needs a calibration first.")
    return history


def _ingest_for_calibration(
    job: Job, history: list[Calibration], decision: Decision, first: date, comparable_with: FrozenSettings | None
) -> tuple[Ingested, date, date]:
    """Read every row that the new calibration needs. Also gives the latest due day, and the day it takes effect."""
    with job.store.read() as connection:
        state = models.load(connection, job.name)
    scored = state.scored_through or history[0].effective_from
    asked = decision.effective and max(decision.effective, history[0].effective_from)
    since = min(first, window_start(min(asked or scored, scored), job.model.window_days))
    if since < (state.pruned_before or since):
        raise job.error(f"this needs the images since {since}, and those before {state.pruned_before} are pruned.")

    options = PassOptions(
        needed_from=since, accept_changes=decision.accept_changes, by=decision.by, reason=decision.reason
    )
    found = ingest(job, options, comparable_with)
    due = found.due or scored
    if found.needs_source and found.kept:
        raise job.error(
            f"the source no longer has {found.kept:,} of the images since {since}, so they cannot be read with the "
            "new time zone or encoder. Choose a later reference."
        )
    if not (found.read_differently or edited(job.config, history[-1])):
        return found, due, asked or due
    # While edited settings stopped the model, days went unscored, and only the new calibration can score them.
    if asked and asked > scored + DAY:
        raise job.error(f"the settings changed, so the new calibration must take effect by {scored + DAY}.")
    return found, due, asked or min(due, scored + DAY)


def _score_due_days(job: Job, calibration: Calibration, due: date) -> Calibration:
    if earlier := [day for day in score_through(job, due).rescored if day < calibration.effective_from]:
        log.warning(
            "%s: the source's rows had changed, so %d earlier days (%s to %s) got new revisions, "
            "under the calibration that they had",
            *(job.name, len(earlier), earlier[0], earlier[-1]),
        )
    return calibration
