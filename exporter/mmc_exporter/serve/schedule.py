"""Running passes on time, each in a child process, so that `serve` stays small and outlives a crash."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from apscheduler.schedulers.background import BackgroundScheduler

from mmc_exporter import logs
from mmc_exporter.config import Config, DatabaseUrl
from mmc_exporter.errors import describe
from mmc_exporter.pipeline.outcome import PassOutcome

log = logging.getLogger(__name__)

FIRST_RETRY = timedelta(seconds=30)  # doubled after each failure
LONGEST_RETRY = timedelta(hours=1)  # also how often a mirror that is behind gets another look
CLOCK_CHECK_SECONDS = 10


class Schedule:
    """Runs a pass over every model at start and on the config's schedule, one model at a time."""

    def __init__(
        self,
        config: Config,
        report: Callable[[str, PassOutcome], None],
        before_pass: Callable[[], None],
        has_seen: Callable[[DatabaseUrl], bool],
    ) -> None:
        self._report, self._before_pass, self._has_seen = report, before_pass, has_seen
        self._changed = threading.Condition()
        self._waiting: dict[str, None] = {}
        self._failures: dict[str, int] = {}
        self._child: BaseProcess | None = None
        self._stopping = False
        # A machine that was asleep at the hour still runs its pass, once.
        self._timer = BackgroundScheduler(job_defaults={"misfire_grace_time": None, "coalesce": True}, timezone=UTC)
        self._timer.start()
        self.reconfigure(config)
        self._worker = threading.Thread(target=self._work, name="passes", daemon=True)
        self._worker.start()

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._timer.add_job(self._enqueue, config.trigger(), list(config.models), id="schedule", replace_existing=True)
        self._enqueue(*config.models)

    def stop(self) -> None:
        """Stop the schedule, and kill any running pass. A pass is safe to kill at any moment, so none is waited for."""
        with self._changed:
            self._stopping = True
            if self._child:
                _kill(self._child)
            self._changed.notify()
        self._worker.join(5)
        self._timer.shutdown(wait=False)

    def _enqueue(self, *models: str) -> None:
        with self._changed:
            self._waiting |= dict.fromkeys(models)
            self._changed.notify()

    def _work(self) -> None:
        offset = time.time() - time.monotonic()
        while True:
            before, offset = offset, time.time() - time.monotonic()
            if before - offset > LONGEST_RETRY.total_seconds():
                # The clock was set back, and the timer would wait for a time that it planned by the wrong one.
                self.reconfigure(self._config)
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting or self._stopping, CLOCK_CHECK_SECONDS):
                    continue
                if self._stopping:
                    return
                model = next(iter(self._waiting))
                del self._waiting[model]
            if model not in self._config.models:
                continue
            try:
                self._before_pass()
                outcome = self._run(model)
            except Exception as error:
                outcome = PassOutcome(error=describe(error))
            if not self._stopping:
                outcome.log(model)
                self._report(model, outcome)
                self._plan_retry(model, outcome)

    def _run(self, model: str) -> PassOutcome:
        context = multiprocessing.get_context("spawn")
        receiver, sender = context.Pipe(duplex=False)
        config = self._config
        may_create = not self._has_seen(config.store)
        child = context.Process(target=_pass, args=(config, model, may_create, logs.current(), sender))
        with self._changed, sender:
            if self._stopping:
                return PassOutcome()
            child.start()
            self._child = child
        outcome = None
        with receiver, suppress(EOFError):
            outcome = receiver.recv()
        with self._changed:
            _kill(child)
            self._child = None
        child.join()
        return outcome or PassOutcome(
            error=f"the pass died with status {child.exitcode}. If that is -9, give it more memory."
        )

    def _plan_retry(self, model: str, outcome: PassOutcome) -> None:
        failures = self._failures[model] = self._failures.get(model, 0) + 1 if outcome.error else 0
        if failures or outcome.behind:
            wait = min(FIRST_RETRY * 2 ** min(failures - 1, 10), LONGEST_RETRY) if failures else LONGEST_RETRY
            when = datetime.now(UTC) + wait
            self._timer.add_job(
                self._enqueue, "date", [model], id=f"retry {model}", run_date=when, replace_existing=True
            )


def _kill(child: BaseProcess) -> None:
    """End a pass, with any decoders that it started."""
    if child.pid:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()


def _pass(config: Config, model: str, may_create: bool, log_settings: logs.LogSettings, sender: Connection) -> None:
    os.setpgid(0, 0)
    os.nice(5)  # scrapes come first
    threading.Thread(target=_die_with_parent, daemon=True).start()
    logs.configure(log_settings)
    from mmc_exporter.pipeline.catch_up import catch_up

    sender.send(catch_up(config, model, may_create=may_create))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
