"""The first stage of a pass: bring the store's rows up to date with the source."""

import logging
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date

from mmc_exporter.pipeline import damage
from mmc_exporter.pipeline.image_files import ImageFiles
from mmc_exporter.pipeline.job import Job
from mmc_exporter.pipeline.spool import Spool
from mmc_exporter.progress import progress
from mmc_exporter.records.days import DAY, last_ended_day, window_start
from mmc_exporter.sources import Source, open_source
from mmc_exporter.store import images, models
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
    kept: int = 0  # stored rows that are older than the source's oldest
    encoder_id: int | None = None


def ingest(job: Job, reach: Reach, calibrated: Settings | None) -> Ingested:
    """Reread the recent days and read the new ones. `calibrated` is what the rows must stay comparable with."""
    with job.store.read() as connection:
        state = models.load(connection, job.name)
    ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
    ended = min(ended, reach.until or ended)

    with open_source(job.name, job.model, job.config.timezone) as source, closing(Spool()) as spool:
        newest = source.newest_day(job.now)
        # What was due stays due, so that a mirror which loses its newest days is caught out.
        due = max(filter(None, (newest and min(newest, ended), state.stored_through)), default=None)
        behind = due is None or due < ended
        if due is None:
            return Ingested(None, behind)
        last = min(due, reach.until or due)
        first = _first_day(job, state, reach, last, calibrated is not None)
        source.embedding_length = calibrated.embedding_length if calibrated else None
        _read(job, source, spool, first, last)

        with job.store.read() as connection:
            stored = images.current_rows(connection, job.name, first, last)
        deleted, kept = damage.absent_rows(source, spool, stored, first)
        if len(deleted) > damage.MAX_DELETED_SHARE * len(stored) and not reach.accept_deletions:
            raise job.error(
                f"the source lacks {len(deleted):,} of the {len(stored):,} images stored for {first} to {last}, so "
                "nothing was changed. Repair the mirror or, if they were deleted on purpose, "
                "use `mmc-exporter run --accept-deletions`."
            )

        files = ImageFiles(job, calibrated)
        if "image_path" in source.layout.used:
            files.read(spool)
        vanished = {}
        if stored and calibrated and not reach.accept_deletions and not state.reread_from:
            vanished = damage.vanished_columns(((records, files.complete(records)) for records in spool), stored)
        changes = Changes()
        with progress(f"{job.name}: storing", len(spool.times)) as advance:
            for records in spool:
                embedded = files.complete(records)
                damage.keep_stored_values((records, embedded), stored, vanished)
                with job.store.write() as connection:
                    changes += images.save(connection, job.name, records, embedded)
                advance(len(records))

        problems = dict(+source.problems) | {f"vanished_{column}": count for column, count in vanished.items()}
        if duplicates := spool.rows - len(spool.times):
            problems["duplicate_image_id"] = duplicates
        with job.store.write() as connection:
            images.remove(connection, job.name, deleted)
            models.update(connection, job.name, stored_through=due, problems=problems, source_rows=spool.rows)
    if problems:
        log.warning("%s: problem rows: %s", job.name, ", ".join(f"{n:,} {kind}" for kind, n in problems.items()))
    return Ingested(due, behind, changes, len(deleted), kept, files.encoder_id)


def _first_day(job: Job, state: ModelState, reach: Reach, last: date, calibrated: bool) -> date:
    model = job.model
    if calibrated or state.scored_through:
        first = min(state.scored_through or model.reference.last, last) - model.lookback_days * DAY
    else:
        # Until the reference is frozen every setting may still change, so all of it is read each time.
        first = min(model.reference.first, window_start(last, model.window_days))
    first = min(filter(None, (first, reach.since, state.reread_from)))
    return max(first, state.pruned_before or first)


def _read(job: Job, source: Source, spool: Spool, first: date, last: date) -> None:
    reached = first
    with progress(f"{job.name}: reading", (last - first).days + 1) as advance:
        for records in source.read(first, last):
            spool.add(records)
            day = max(record.day for record in records)
            advance((day - reached).days)
            reached = day
    source.raise_if_mostly_unreadable()
