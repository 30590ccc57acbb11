"""What `serve` knows. It is refreshed in the background, so a scrape never waits for the store."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from mmc_exporter.config import Config, DatabaseUrl
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.errors import describe
from mmc_exporter.explain.verdict import verdict_on
from mmc_exporter.pipeline.outcome import PassOutcome
from mmc_exporter.store import Store, models, trail
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.status import ModelStatus, model_status
from mmc_exporter.store.trail import Head

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5
HUNG_AFTER_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    models: tuple[ModelStatus, ...]
    head: Head
    store_up: bool | None  # None until it has been asked
    config_ok: bool = True
    results_text: bytes = b""  # the models' results as metrics, rendered once and not for each scrape

    def verdict(self, model: ModelStatus, now: datetime) -> Verdict:
        if not self.store_up and model.evaluation is None:
            reason = "The monitor has not been able to read its database, so nothing is known."
            return Verdict(level=VerdictLevel.NOT_WATCHED, reason=reason, alert="MMCStoreDown")
        failing = model.state.error is not None or self.store_up is False
        return verdict_on(model.evaluation, model.last_ended_day(now), failing=failing)


@dataclass(frozen=True)
class _Read:
    config: Config | None = None
    head: Head = field(default_factory=Head)
    statuses: Mapping[str, ModelStatus] = field(default_factory=dict)
    results_text: bytes = b""


class Watcher:
    """Follows the store. It reloads only when the trail's head or a model's state has moved."""

    def __init__(self, config: Config, render: Callable[[Iterable[ModelStatus]], bytes]) -> None:
        self.config, self.config_ok, self._render = config, True, render
        self.looked = threading.Event()
        self._read = _Read()
        self._seen: set[DatabaseUrl] = set()
        self._outcomes: dict[str, PassOutcome] = {}
        self._store_up: bool | None = None
        self._asked_at: float | None = None
        self._wake = threading.Event()
        threading.Thread(target=self._follow, name="snapshot", daemon=True).start()

    def report(self, model: str, outcome: PassOutcome) -> None:
        """Tell of a pass. Its failure must show even if the store would not record it."""
        if outcome.error:
            self._outcomes[model] = outcome
        else:
            self._outcomes.pop(model, None)
        self._wake.set()

    def reconfigure(self, config: Config) -> None:
        self.config, self.config_ok = config, True
        self._wake.set()

    def has_seen(self, store: DatabaseUrl) -> bool:
        """Whether this store has held anything since `serve` started. If so, no pass may make it anew."""
        return store in self._seen

    def snapshot(self) -> Snapshot:
        config, asked_at, read = self.config, self._asked_at, self._read
        hung = asked_at is not None and time.monotonic() - asked_at > HUNG_AFTER_SECONDS
        statuses = tuple(self._status(config, name, read) for name in config.models)
        return Snapshot(
            models=statuses,
            head=read.head,
            store_up=False if hung else self._store_up,
            config_ok=self.config_ok,
            results_text=read.results_text,
        )

    def _status(self, config: Config, name: str, read: _Read) -> ModelStatus:
        status = read.statuses.get(name) or ModelStatus(
            name=name, config=config.models[name], zone=config.timezone, state=ModelState()
        )
        state, outcome = status.state, self._outcomes.get(name)
        if outcome is None or (state.last_run_at and state.last_run_at >= outcome.finished_at):
            return status
        source_up = state.source_up if outcome.source_up is None else outcome.source_up
        return replace(
            status, state=replace(state, last_run_at=outcome.finished_at, error=outcome.error, source_up=source_up)
        )

    def _follow(self) -> None:
        while True:
            self._wake.clear()
            self._asked_at = time.monotonic()
            try:
                self._refresh(self.config)
                self._store_up = True
            except Exception as error:
                if self._store_up is not False:
                    log.error("%s", describe(error))
                self._store_up = False
            self._asked_at = None
            self.looked.set()
            self._wake.wait(REFRESH_SECONDS)

    def _refresh(self, config: Config) -> None:
        old = self._read
        # Until the first pass makes it, there is no store. One that was there and has gone is down.
        store = Store.reopen(config.store) if self.has_seen(config.store) else Store.open_if_there(config.store)
        if store is None:
            self._read = _Read()
            return
        with store.read() as connection:
            head = trail.head(connection)
            if head.events:
                self._seen.add(config.store)
            states = [models.load(connection, name) for name in config.models]
            if (config, head, states) == (old.config, old.head, [status.state for status in old.statuses.values()]):
                return
            statuses = {name: model_status(connection, config, name) for name in config.models}
        before, now = ([s.latest or s for s in found.values()] for found in (old.statuses, statuses))
        text = old.results_text if before == now else self._render(statuses.values())
        self._read = _Read(config, head, statuses, text)
