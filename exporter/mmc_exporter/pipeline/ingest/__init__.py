"""The first stage of a pass: bring the store's rows up to date with the source."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date

from mmc_exporter.domain.days import DAY, last_ended_day, window_start
from mmc_exporter.inputs.tables import Source, open_source
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.ingest.enrich import ImageFiles
from mmc_exporter.pipeline.ingest.guard import Reread
from mmc_exporter.pipeline.ingest.spool import Spool
from mmc_exporter.pipeline.job import Job
from mmc_exporter.progress import progress
from mmc_exporter.store import calibrations, images, models
from mmc_exporter.store.calibrations import Settings
from mmc_exporter.store.images import Changes
from mmc_exporter.store.models import ModelState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reach:
    """What a command asks of a pass beyond the usual."""

    since: date | None = None
    until: date | None = None
    accept_deletions: bool = False


@dataclass(frozen=True)
class Ingested:
    due: date | None  # the latest due day
    behind: bool  # a later day has ended, but the source holds nothing of it yet
    changes: Changes = field(default_factory=Changes)
    deleted: int = 0
    kept: int = 0  # stored rows that are older than the source's oldest, or newer than its newest
    encoder_id: int | None = None
    read_differently: bool = False  # than under the latest calibration's settings


def ingest(job: Job, reach: Reach, comparable_with: Settings | None) -> Ingested:
    """Reread the recent days and read the new ones. Nothing is stored until the whole read is judged sound."""
    with job.store.read() as connection:
        state = models.load(connection, job.name)
        history = calibrations.load(connection, job.name)
    ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
    ended = min(ended, reach.until or ended)

    with open_source(job.name, job.model, job.config.timezone) as source, closing(Spool()) as spool:
        newest = source.newest_day(job.now)
        behind = newest is None or newest < ended
        # What was due stays due, so that a mirror which loses its newest days is caught out.
        due = max(filter(None, (newest and min(newest, ended), state.stored_through)), default=None)
        if due is None:
            return Ingested(None, behind)
        last = min(due, reach.until or due)
        usual_first = _usual_first_day(job, state, last, calibrated=bool(history))
        first = min(filter(None, (usual_first, reach.since, state.reread_from)))
        first = max(first, state.pruned_before or first)
        source.embedding_length = comparable_with.embedding_length if comparable_with else None
        _read(job, source, spool, first, last)

        reread = Reread(job, state, first, last, usual_first)
        deleted, kept = reread.absent_rows(source, spool, newest, reach.accept_deletions)
        files = ImageFiles(job, comparable_with)
        if "image_path" in source.layout.used:
            files.read(spool)

        vanished: dict[str, int] = {}
        differently = False
        if history:
            now, then = configured(job.config, job.name, files.encoder_id), history[-1].settings
            differently = not now.reads_like(then)
            dropped = {name for row in reread.stored.values() for name in row.fields} - now.method.fields.keys()
            if state.reread_from or not now.embeds_like(then):
                dropped.add("embedding")  # the stored ones may be of another kind
            if not reach.accept_deletions:
                vanished = reread.vanished_columns(((records, files.complete(records)) for records in spool), dropped)
        if differently:
            # If no calibration comes of this read, the next pass reads these days again with the old settings.
            with job.store.write() as connection:
                models.update(connection, job.name, reread_from=first)

        changes = _store(job, spool, files, reread, vanished)
        problems = dict(+source.problems) | {f"vanished_{column}": count for column, count in vanished.items()}
        if duplicates := spool.rows - len(spool.times):
            problems["duplicate_image_id"] = duplicates
        with job.store.write() as connection:
            images.remove(connection, job.name, deleted)
            models.update(connection, job.name, stored_through=due, problems=problems, source_rows=spool.rows)
            if not differently and last == due:
                models.update(connection, job.name, reread_from=None)
    if problems:
        log.warning("%s: problem rows: %s", job.name, ", ".join(f"{n:,} {kind}" for kind, n in problems.items()))
    return Ingested(due, behind, changes, len(deleted), kept, files.encoder_id, differently)


def _usual_first_day(job: Job, state: ModelState, last: date, calibrated: bool) -> date:
    model = job.model
    if calibrated:
        return min(state.scored_through or model.reference.last, last) - model.lookback_days * DAY
    # Until the reference is frozen every setting may still change, so all of it is read each time.
    return min(model.reference.first, window_start(last, model.window_days))


def _read(job: Job, source: Source, spool: Spool, first: date, last: date) -> None:
    reached = first
    chunks = source.read(first, last)
    with progress(f"{job.name}: reading", (last - first).days + 1) as advance, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while records := coming.result():
            coming = reader.submit(next, chunks, None)  # the source works while this chunk is put aside
            spool.add(records)
            day = max(record.day for record in records)
            advance((day - reached).days)
            reached = day
    source.raise_if_mostly_unreadable()


def _store(job: Job, spool: Spool, files: ImageFiles, reread: Reread, vanished: Mapping[str, int]) -> Changes:
    changes = Changes()
    with progress(f"{job.name}: storing", len(spool.times)) as advance:
        for records in spool:
            embedded = files.complete(records)
            reread.keep_values((records, embedded), vanished)
            with job.store.write() as connection:
                changes += images.save(connection, job.name, records, embedded)
            advance(len(records))
    return changes
