"""The stages of ingest, in order."""

import logging
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

from sqlalchemy import Connection

from mmc_exporter.domain.columns import ACQUIRED_AT, EMBEDDING
from mmc_exporter.domain.days import DAY, days_between, last_ended_day, window_start
from mmc_exporter.domain.feed import USUAL_DAYS
from mmc_exporter.inputs.tables import open_source
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.ingest import overruling
from mmc_exporter.pipeline.ingest.comparison import Comparison
from mmc_exporter.pipeline.ingest.enrich import Enricher
from mmc_exporter.pipeline.ingest.guard import Guard, Ruling
from mmc_exporter.pipeline.ingest.label_read import LabelRead
from mmc_exporter.pipeline.ingest.late_labels import store_late_labels
from mmc_exporter.pipeline.ingest.read import read_batches, without_duplicates
from mmc_exporter.pipeline.ingest.spool import Spool
from mmc_exporter.pipeline.ingest.stored_fields import convert_stored_fields
from mmc_exporter.pipeline.ingest.stored_outputs import convert_stored_outputs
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
    needs_source: bool = False  # the time zone or the encoder differs, and stored rows cannot be converted to it


@dataclass(frozen=True, kw_only=True)
class _Days:
    """Which days a pass covers."""

    needed_from: date  # its first day
    first: date  # the first that is read. It is later if a person has made the days before it final
    usual_first: date  # that of a pass without options
    last: date


def ingest(job: Job, options: PassOptions, comparable_with: FrozenSettings | None) -> Ingested:
    """Reread the recent days and read the new ones. No row is stored until the whole read is judged sound."""
    convert_stored_outputs(job)
    with job.store.read() as connection:
        state = models.load(connection, job.name)
        history = calibrations.load(connection, job.name)
        known = state.stored_through or date.max
        volume = images.daily_counts(connection, job.name, window_start(known, USUAL_DAYS), known)
        settings_known = state.stale_rows_from is None and (bool(history) or _is_unedited(connection, job, state))
    if options.accept_changes and options.since and state.final_through:
        state = replace(state, final_through=min(state.final_through, options.since - DAY))
    ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
    ended = min(ended, options.until or ended)

    with open_source(job.name, job.model, job.config.timezone) as source, closing(Spool()) as spool:
        end = source.end(job.now, volume)
        behind = end is None or end < ended
        # What was due stays due, so that a mirror which loses its newest days is caught out.
        due = max(filter(None, (end and min(end, ended), state.stored_through)), default=None)
        if due is None:
            return Ingested(due=None, behind=behind)
        days = _days(job, state, options, due, calibrated=bool(history))
        source.embedding_length = comparable_with.embedding_length if comparable_with else None

        labels = LabelRead(job, source, state, days_between(days.first, days.last), due)
        labels.read()
        enricher, guard = Enricher(job, comparable_with), Guard(job, state, days.first, days.last, days.usual_first)
        source_rows = 0
        for batch in read_batches(source, days.first, days.last, f"{job.name}: reading"):
            source_rows += len(batch)
            enriched = labels.with_report_labels(enricher.enrich(without_duplicates(batch)), guard.comparison.stored)
            guard.comparison.add(enriched)
            spool.add(enriched)

        now = configured(job.config, job.name, enricher.encoder_id)
        then = history[-1].settings if history else now
        differently = not now.reads_like(then)
        edited = {ACQUIRED_AT: now.timezone != then.timezone, EMBEDDING: not now.embeds_like(then)}
        reconfigured = {name for name, differs in edited.items() if differs or not settings_known}
        ruling = guard.rule(source, end, reconfigured, options.accept_changes)
        if ruling.objection and options.keep_stored:
            overruling.keep_stored(job, options, ruling.objection)
            return ingest(job, replace(options, keep_stored=False), comparable_with)
        if ruling.objection and not options.accept_changes:
            raise overruling.refusal(job, options, ruling.objection)
        enricher.raise_if_unsound()
        if ruling.accepted:
            overruling.record_acceptance(job, options, ruling)
        if differently:
            # If no calibration comes of this read, the next pass reads these days again with the old settings.
            with job.store.write() as connection:
                models.update(connection, job.name, stale_rows_from=days.needed_from)

        counts = _write(job, spool, guard.comparison, ruling, due)
        if options.since or options.needed_from or not settings_known:
            convert_stored_fields(job, days.needed_from, days.last)
        late = labels.late_labels()
        relabelled, kept_labels = store_late_labels(
            job, source, state, options, read=late, days=labels.late_days, due=due
        )
        counts += RowCounts(relabelled=relabelled)
        duplicates = Counter(duplicate_image_id=source_rows - len(spool.times))
        problems = dict(source.problems + ruling.problems + duplicates + kept_labels + labels.finish())
        with job.store.write() as connection:
            images.remove(connection, job.name, ruling.deleted)
            models.update(
                connection,
                job.name,
                stored_through=due,
                problems=problems,
                source_rows=source_rows,
                final_through=state.final_through,
            )
            if not differently and days.last == due:
                models.update(connection, job.name, stale_rows_from=None)
            if ruling.accepted or reconfigured or state.changes_counted_from is None:
                models.update(connection, job.name, changes_counted_from=datetime.now(UTC))
            final = sum(images.daily_counts(connection, job.name, days.needed_from, days.first - DAY).values())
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
        needs_source=any(edited.values()),
    )


def _is_unedited(connection: Connection, job: Job, state: ModelState) -> bool:
    """Whether the last sound pass had today's config. Until there is a calibration, only the trail can say."""
    config = trail.latest(connection, "config", job.name)
    return bool(config and state.last_success_at and config.recorded_at < state.last_success_at)


def _days(job: Job, state: ModelState, options: PassOptions, due: date, calibrated: bool) -> _Days:
    last = min(due, options.until or due)
    usual_first = _usual_first_day(job, state, last, calibrated)
    needed_from = min(filter(None, (usual_first, options.since, options.needed_from, state.stale_rows_from)))
    needed_from = max(needed_from, state.pruned_before or needed_from)
    first = max(needed_from, state.final_through + DAY if state.final_through else needed_from)
    return _Days(needed_from=needed_from, first=first, usual_first=usual_first, last=last)


def _usual_first_day(job: Job, state: ModelState, last: date, calibrated: bool) -> date:
    model = job.model
    if calibrated:
        return min(state.scored_through or model.reference.last, last) - model.lookback_days * DAY
    # Until the reference is frozen every setting may still change, so all of it is read each time.
    return min(model.reference.first, window_start(last, model.window_days))


def _write(job: Job, spool: Spool, comparison: Comparison, ruling: Ruling, due: date) -> RowCounts:
    counts, known = RowCounts(), comparison.stored | comparison.elsewhere
    with progress(f"{job.name}: storing", len(spool.times)) as advance:
        for batch in spool:
            with job.store.write() as connection:
                changed = comparison.to_store(batch, ruling.kept_values)
                counts += images.save(connection, job.name, changed, known, due)
            advance(len(batch))
    return counts
