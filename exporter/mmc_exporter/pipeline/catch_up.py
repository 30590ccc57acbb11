"""One pass over one model: ingest, calibrate, score. It is idempotent, and resumes wherever it was killed."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, date, datetime
from typing import Any

from mmc_exporter import __version__
from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY, last_ended_day, window_start
from mmc_exporter.errors import ExporterError, SourceDownError, describe
from mmc_exporter.pipeline.clock import check_clock
from mmc_exporter.pipeline.freezing import freeze_first, require_volume
from mmc_exporter.pipeline.frozen_settings import raise_if_edited
from mmc_exporter.pipeline.ingest.stages import Ingested, ingest
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.pipeline.outcome import PassOutcome
from mmc_exporter.pipeline.refitting import refit_old_calibrations
from mmc_exporter.pipeline.scoring.stages import score_through
from mmc_exporter.pipeline.workers import open_workers
from mmc_exporter.store import Store, StoreError, calibrations, models, retention, trail, windows

log = logging.getLogger(__name__)


@contextmanager
def open_job(
    config: Config, store: Store, name: str, now: datetime | None = None, options: PassOptions | None = None
) -> Iterator[Job]:
    """Wait until no other process works on the model, check the clock, and record any change of configuration."""
    with store.working_on(name), open_workers(config.dask_scheduler) as workers:
        job = Job(name=name, config=config, store=store, workers=workers, now=now or datetime.now(UTC))
        job = replace(job, clock_jumped=check_clock(job, options or PassOptions()))
        described = config.describe()
        described["models"] = {name: described["models"][name]}
        with store.write() as connection:
            recorded = trail.latest(connection, "config", name)
            if recorded is None or recorded.details != described:
                trail.append(connection, "config", name, described)
        yield job


def catch_up(
    config: Config,
    name: str,
    options: PassOptions | None = None,
    now: datetime | None = None,
    *,
    may_create: bool = True,
) -> PassOutcome:
    """Run a pass and record how it went. A failure is returned, not raised, so that other models still run."""
    try:
        store = Store.create(config.store) if may_create else Store.reopen(config.store)
        with open_job(config, store, name, now, options) as job:
            return _Pass(job, options or PassOptions()).run()
    except Exception as error:
        return PassOutcome(error=describe(error), source_up=False if isinstance(error, SourceDownError) else None)


def catch_up_all(config: Config, options: PassOptions | None = None) -> bool:
    """A pass over each model. Returns whether every one succeeded."""
    Store.create(config.store)  # a store that is down is one message, not one for each model
    succeeded = True
    for name in config.models:
        outcome = catch_up(config, name, options)
        outcome.log(name)
        succeeded &= outcome.error is None
    return succeeded


class _Pass:
    def __init__(self, job: Job, options: PassOptions) -> None:
        self.job, self.options = job, options
        self.durations: dict[str, float] = {}
        self.details: dict[str, Any] = {"software_version": __version__}
        self.source_up: bool | None = None
        self.summary, self.behind = "", False

    def run(self) -> PassOutcome:
        job, error = self.job, None
        try:
            self._stages()
        except Exception as failure:
            error = describe(failure)
            if isinstance(failure, SourceDownError):
                self.source_up = False
        outcome = PassOutcome(error=error, source_up=self.source_up, behind=self.behind, summary=self.summary)
        state = {"last_run_at": outcome.finished_at, "error": error, "source_up": self.source_up}
        if not error:
            state |= {"last_success_at": outcome.finished_at}
        try:
            with job.store.write() as connection:
                models.update(connection, job.name, durations=self.durations, **state)
                trail.append(connection, "pass", job.name, self.details | {"error": error})
        except StoreError:
            if not error:
                raise
        return outcome

    def _stages(self) -> None:
        job = self.job
        with job.store.read() as connection:
            history = calibrations.load(connection, job.name)
        if history:
            raise_if_edited(job.config, history)
            refit_old_calibrations(job)

        with self._timed("ingest"):
            self.source_up = True
            found = ingest(job, self.options, history[-1].settings if history else None)
        self.behind = found.behind
        self.details |= {"through": found.due, **asdict(found.counts), "deleted": found.deleted}
        if not history:
            if found.due is None or found.due < job.model.reference.last:
                self._keep_collecting(found)
                return
            with self._timed("calibrate"):
                try:
                    freeze_first(job, found.encoder_id)
                except ExporterError:
                    self._keep_collecting(found)  # its alert says which reference would work
                    raise

        assert found.due is not None
        with self._timed("score"):
            self.details["days_scored"] = days = score_through(job, found.due).days
        with job.store.write() as connection:
            state = models.load(connection, job.name)
            models.update(connection, job.name, collected_images=None)
            if job.config.keep_images_days and not job.clock_jumped:
                before = found.due - job.config.keep_images_days * DAY
                if before > (state.pruned_before or date.min):
                    retention.prune(connection, job.name, before)
        counts = found.counts
        self.summary = (
            f"up to date through {found.due}: {counts.added:,} new images, {counts.changed:,} changed, "
            f"{counts.relabelled:,} with new labels, {found.deleted:,} deleted; {days:,} days scored"
        )

    def _keep_collecting(self, found: Ingested) -> None:
        job, period = self.job, self.job.model.reference
        ended = last_ended_day(job.now, job.config.timezone, job.model.result_delay_hours)
        ended = min(ended, self.options.until or ended)
        with job.store.write() as connection:
            last = found.due or ended
            window = windows.load(connection, job.name, window_start(last, job.model.window_days), last)
            models.update(connection, job.name, collected_images=len(window.images))
            if ended >= period.last and (found.due or date.min) < period.first:
                # The reference is over and holds nothing, which no waiting will mend.
                require_volume(job, window.images.take(slice(0)), period.first, period.last)
        if found.due:
            score_through(job, found.due, ended)
        self.summary = f"collecting the reference: it will be calibrated once {period.last} is due"

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        log.debug("%s: %s starts", self.job.name, stage)
        started = time.monotonic()
        yield
        self.durations[stage] = time.monotonic() - started
        log.debug("%s: %s took %.1f s", self.job.name, stage, self.durations[stage])
