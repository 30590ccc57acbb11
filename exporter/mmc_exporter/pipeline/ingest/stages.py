"""The four stages of ingest, in order."""

import logging
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date

from mmc_exporter.domain.columns import EMBEDDING
from mmc_exporter.domain.days import DAY, last_ended_day, window_start
from mmc_exporter.inputs.tables import open_source
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.ingest.enrich import Enricher
from mmc_exporter.pipeline.ingest.guard import Guard
from mmc_exporter.pipeline.ingest.read import read_batches, without_duplicates
from mmc_exporter.pipeline.ingest.spool import Spool
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.progress import progress
from mmc_exporter.store import calibrations, images, models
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
    kept: int = 0  # stored rows that are older than the source's oldest, or newer than its newest
    encoder_id: int | None = None
    read_differently: bool = False  # than under the latest calibration's settings


def ingest(job: Job, options: PassOptions, comparable_with: FrozenSettings | None) -> Ingested:
    """Reread the recent days and read the new ones. No row is stored until the whole read is judged sound."""
    with job.store.read() as connection:
        state = models.load(connection, job.name)
        history = calibrations.load(connection, job.name)
    ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
    ended = min(ended, options.until or ended)

    with open_source(job.name, job.model, job.config.timezone) as source, closing(Spool()) as spool:
        newest = source.newest_day(job.now)
        behind = newest is None or newest < ended
        # What was due stays due, so that a mirror which loses its newest days is caught out.
        due = max(filter(None, (newest and min(newest, ended), state.stored_through)), default=None)
        if due is None:
            return Ingested(due=None, behind=behind)
        last = min(due, options.until or due)
        usual_first = _usual_first_day(job, state, last, calibrated=bool(history))
        first = min(filter(None, (usual_first, options.since, state.stale_rows_from)))
        first = max(first, state.pruned_before or first)
        source.embedding_length = comparable_with.embedding_length if comparable_with else None

        enricher, guard = Enricher(job, comparable_with), Guard(job, state, first, last, usual_first)
        source_rows = 0
        for batch in read_batches(source, first, last, f"{job.name}: reading"):
            source_rows += len(batch)
            enriched = enricher.enrich(without_duplicates(batch))
            guard.watch(enriched)
            spool.add(enriched)

        deleted, kept = guard.absent_rows(source, spool.times, newest, options.accept_deletions)
        enricher.raise_if_unsound()
        vanished: dict[str, int] = {}
        differently = False
        if history:
            now, then = configured(job.config, job.name, enricher.encoder_id), history[-1].settings
            differently = not now.reads_like(then)
            dropped = guard.stored_fields() - now.method.fields.keys()
            if state.stale_rows_from or not now.embeds_like(then):
                dropped.add(EMBEDDING)  # the stored ones may be of another kind
            if not options.accept_deletions:
                vanished = guard.vanished_columns(dropped)
        if differently:
            # If no calibration comes of this read, the next pass reads these days again with the old settings.
            with job.store.write() as connection:
                models.update(connection, job.name, stale_rows_from=first)

        counts = _write(job, spool, guard, vanished)
        problems = dict(+source.problems) | {f"vanished_{column}": count for column, count in vanished.items()}
        if duplicates := source_rows - len(spool.times):
            problems["duplicate_image_id"] = duplicates
        with job.store.write() as connection:
            images.remove(connection, job.name, deleted)
            models.update(connection, job.name, stored_through=due, problems=problems, source_rows=source_rows)
            if not differently and last == due:
                models.update(connection, job.name, stale_rows_from=None)
    if problems:
        log.warning("%s: problem rows: %s", job.name, ", ".join(f"{n:,} {kind}" for kind, n in problems.items()))
    return Ingested(
        due=due,
        behind=behind,
        counts=counts,
        deleted=len(deleted),
        kept=kept,
        encoder_id=enricher.encoder_id,
        read_differently=differently,
    )


def _usual_first_day(job: Job, state: ModelState, last: date, calibrated: bool) -> date:
    model = job.model
    if calibrated:
        return min(state.scored_through or model.reference.last, last) - model.lookback_days * DAY
    # Until the reference is frozen every setting may still change, so all of it is read each time.
    return min(model.reference.first, window_start(last, model.window_days))


def _write(job: Job, spool: Spool, guard: Guard, vanished: dict[str, int]) -> RowCounts:
    counts = RowCounts()
    with progress(f"{job.name}: storing", len(spool.times)) as advance:
        for batch in spool:
            with job.store.write() as connection:
                counts += images.save(connection, job.name, guard.with_stored_values(batch, vanished), guard.stored)
            advance(len(batch))
    return counts
