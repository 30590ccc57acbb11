"""The four stages of ingest, in order."""

import logging
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

from sqlalchemy import Connection

from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING
from mmc_exporter.domain.days import DAY, last_ended_day, window_start
from mmc_exporter.domain.feed import USUAL_DAYS
from mmc_exporter.inputs.tables import open_source
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.ingest.comparison import Comparison
from mmc_exporter.pipeline.ingest.enrich import Enricher
from mmc_exporter.pipeline.ingest.field_kinds import convert_stored_fields
from mmc_exporter.pipeline.ingest.guard import Guard, Ruling
from mmc_exporter.pipeline.ingest.read import read_batches, without_duplicates
from mmc_exporter.pipeline.ingest.spool import Spool
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.progress import progress
from mmc_exporter.store import calibrations, images, models, trail
from mmc_exporter.store.calibrations import FrozenSettings
from mmc_exporter.store.images import RowCounts
from mmc_exporter.store.models import ModelState

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Ingested:
    due: date | None  # the latest due day
    behind: bool  # a later day has ended, but the source holds nothing of it yet
    counts: RowCounts = field(default_factory=RowCounts)
    deleted: int = 0
    kept: int = 0  # stored rows that the source no longer gives
    encoder_id: int | None = None
    read_differently: bool = False  # than under the latest calibration's settings
    reconfigured: Collection[str] = ()  # the columns that differ by that, and that only a reread can give


def ingest(job: Job, options: PassOptions, comparable_with: FrozenSettings | None) -> Ingested:
    """Reread the recent days and read the new ones. No row is stored until the whole read is judged sound."""
    with job.store.read() as connection:
        state = models.load(connection, job.name)
        history = calibrations.load(connection, job.name)
        known = state.stored_through or date.max
        volume = images.daily_counts(connection, job.name, window_start(known, USUAL_DAYS), known)
        config = trail.latest(connection, "config", job.name)
    ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
    ended = min(ended, options.until or ended)
    reopened = options.accept_changes and options.since and options.since <= (state.final_through or date.min)
    if reopened and options.since:
        state = replace(state, final_through=options.since - DAY)

    with open_source(job.name, job.model, job.config.timezone) as source, closing(Spool()) as spool:
        end = source.end(job.now, volume)
        behind = end is None or end < ended
        # What was due stays due, so that a mirror which loses its newest days is caught out.
        due = max(filter(None, (end and min(end, ended), state.stored_through)), default=None)
        if due is None:
            return Ingested(due=None, behind=behind)
        last = min(due, options.until or due)
        usual_first = _usual_first_day(job, state, last, calibrated=bool(history))
        wanted = min(filter(None, (usual_first, options.since, options.needed_from, state.stale_rows_from)))
        wanted = max(wanted, state.pruned_before or wanted)
        first = max(wanted, state.final_through + DAY if state.final_through else wanted)
        source.embedding_length = comparable_with.embedding_length if comparable_with else None

        enricher, guard = Enricher(job, comparable_with), Guard(job, state, first, last, usual_first)
        source_rows = 0
        for batch in read_batches(source, first, last, f"{job.name}: reading"):
            source_rows += len(batch)
            enriched = enricher.enrich(without_duplicates(batch))
            guard.comparison.add(enriched)
            spool.add(enriched)

        now = configured(job.config, job.name, enricher.encoder_id)
        then = history[-1].settings if history else now
        differently = not now.reads_like(then)
        # While the reference is being collected, no calibration says which settings the stored rows were read with.
        edited = not history and not (config and state.last_success_at and config.recorded_at < state.last_success_at)
        reconfigured = _reconfigured(now, then, unknown=edited or state.stale_rows_from is not None)
        ruling = guard.rule(source, reconfigured, options.accept_changes)
        if ruling.objection and options.keep_stored:
            _keep_stored(job, options, ruling.objection)
            return ingest(job, replace(options, keep_stored=False), comparable_with)
        if ruling.objection and not options.accept_changes:
            raise job.error(_refusal(job.name, ruling.objection, options.since or options.needed_from))
        enricher.raise_if_unsound()
        with job.store.write() as connection:
            if ruling.lost:
                _record_acceptance(connection, job, options, ruling)
            if reopened:
                models.update(connection, job.name, final_through=state.final_through)
            if differently:
                # If no calibration comes of this read, the next pass reads these days again with the old settings.
                models.update(connection, job.name, stale_rows_from=wanted)

        counts = _write(job, spool, guard.comparison, ruling)
        if reconfigured or options.since or options.needed_from:
            convert_stored_fields(job, wanted, last)
        problems = dict(+source.problems) | {f"vanished_{name}": len(ids) for name, ids in ruling.kept_values.items()}
        problems |= +Counter(
            duplicate_image_id=source_rows - len(spool.times), vanished_rows=ruling.kept_rows - ruling.purged_rows
        )
        with job.store.write() as connection:
            images.remove(connection, job.name, list(ruling.deleted))
            models.update(connection, job.name, stored_through=due, problems=problems, source_rows=source_rows)
            if not differently and last == due:
                models.update(connection, job.name, stale_rows_from=None)
            if ruling.lost or reconfigured or state.changes_counted_from is None:
                models.update(connection, job.name, changes_counted_from=datetime.now(UTC))
            final = sum(images.daily_counts(connection, job.name, wanted, first - DAY).values())
    if problems:
        log.warning("%s: problem rows: %s", job.name, ", ".join(f"{n:,} {kind}" for kind, n in problems.items()))
    return Ingested(
        due=due,
        behind=behind,
        counts=counts,
        deleted=len(ruling.deleted),
        kept=ruling.kept_rows + final,
        encoder_id=enricher.encoder_id,
        read_differently=differently,
        reconfigured=_reconfigured(now, then, unknown=False),
    )


def _reconfigured(now: FrozenSettings, then: FrozenSettings, unknown: bool) -> set[str]:
    """The columns that the settings `now` read otherwise. Any may be, if those of the stored rows are `unknown`."""
    changed = {ACQUIRED_AT: now.timezone != then.timezone, EMBEDDING: not now.embeds_like(then)}
    return {name for name, differs in changed.items() if differs or unknown}


def _refusal(model: str, objection: str, since: date | None) -> str:
    run = f"mmc-exporter run --model {model}{f' --since {since}' if since else ''}"
    return (
        f"{objection}, so nothing was changed. If that is a fault, repair the source. If the source is right, run "
        f"`{run} --accept-changes` (or --accept-deletions). To keep the stored images as they are and read only later "
        f"days, run `{run} --keep-stored`."
    )


def _keep_stored(job: Job, options: PassOptions, objection: str) -> None:
    with job.store.write() as connection:
        through = images.last_day(connection, job.name)
        models.update(connection, job.name, final_through=through, old_ids_through=through)
        options.record(connection, job.name, "--keep-stored", f"{objection}; the images through {through} are final")


def _record_acceptance(connection: Connection, job: Job, options: PassOptions, ruling: Ruling) -> None:
    lost = f"{ruling.lost['images']:,} images are deleted, and {ruling.lost['values']:,} values replaced or removed"
    options.record(connection, job.name, "--accept-changes", "; ".join(filter(None, (ruling.objection, lost))))
    if ruling.ids_restarted:
        models.update(connection, job.name, old_ids_through=images.last_day(connection, job.name))


def _usual_first_day(job: Job, state: ModelState, last: date, calibrated: bool) -> date:
    model = job.model
    if calibrated:
        return min(state.scored_through or model.reference.last, last) - model.lookback_days * DAY
    # Until the reference is frozen every setting may still change, so all of it is read each time.
    return min(model.reference.first, window_start(last, model.window_days))


def _write(job: Job, spool: Spool, comparison: Comparison, ruling: Ruling) -> RowCounts:
    counts, known = RowCounts(), comparison.stored | comparison.elsewhere
    with progress(f"{job.name}: storing", len(spool.times)) as advance:
        for batch in spool:
            with job.store.write() as connection:
                counts += images.save(connection, job.name, comparison.to_store(batch, ruling.kept_values), known)
            advance(len(batch))
    return counts
