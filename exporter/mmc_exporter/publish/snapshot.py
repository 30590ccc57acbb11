"""What `serve` knows. It is refreshed in the background, so a scrape never waits for the store."""

import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mmc_exporter.analysis.status import ModelStatus, model_status
from mmc_exporter.config import Config
from mmc_exporter.errors import describe
from mmc_exporter.pipeline.outcome import Outcome
from mmc_exporter.store import Store, models, trail
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.trail import Head

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5
HUNG_AFTER_SECONDS = 20


@dataclass(frozen=True)
class Snapshot:
    models: tuple[ModelStatus, ...]
    head: Head
    store_up: bool | None  # None until it has been asked
    config_ok: bool = True


class Watcher:
    """Follows the store. It reloads only when the trail's head or a model's state has moved."""

    def __init__(self, config: Config) -> None:
        self.config, self.config_ok = config, True
        self.looked = threading.Event()
        self._stored: Mapping[str, ModelStatus] = {}
        self._seen: tuple[Config, Head, list[ModelState]] | None = None
        self._outcomes: dict[str, Outcome] = {}
        self._store_up: bool | None = None
        self._asked_at: float | None = None
        self._wake = threading.Event()
        threading.Thread(target=self._follow, name="snapshot", daemon=True).start()

    def report(self, model: str, outcome: Outcome) -> None:
        """Tell of a pass. Its failure must show even if the store would not record it."""
        if outcome.error:
            self._outcomes[model] = outcome
        else:
            self._outcomes.pop(model, None)
        self._wake.set()

    def reconfigure(self, config: Config) -> None:
        self.config, self.config_ok = config, True
        self._wake.set()

    def snapshot(self) -> Snapshot:
        config, asked_at, seen = self.config, self._asked_at, self._seen
        hung = asked_at is not None and time.monotonic() - asked_at > HUNG_AFTER_SECONDS
        statuses = tuple(self._status(config, name) for name in config.models)
        return Snapshot(statuses, seen[1] if seen else Head(), False if hung else self._store_up, self.config_ok)

    def _status(self, config: Config, name: str) -> ModelStatus:
        status = self._stored.get(name) or ModelStatus(name, config.models[name], config.timezone, ModelState(), None)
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
        store = Store.create(config.store)
        with store.read() as connection:
            seen = config, trail.head(connection), [models.load(connection, name) for name in config.models]
            if seen != self._seen:
                self._stored = {name: model_status(connection, config, name) for name in config.models}
                self._seen = seen
