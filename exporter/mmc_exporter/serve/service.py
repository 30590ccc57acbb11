"""`serve`: the HTTP endpoints, the schedule, and the signals that steer them."""

import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest

from mmc_exporter.config import Config
from mmc_exporter.errors import describe
from mmc_exporter.serve.metrics import health_text, results_text
from mmc_exporter.serve.pages import Pages
from mmc_exporter.serve.schedule import Schedule
from mmc_exporter.serve.server import HttpRequest, HttpResponse, start_server
from mmc_exporter.serve.snapshot import Watcher

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"


class Service:
    def __init__(self, load_config: Callable[[], Config]) -> None:
        self._load_config = load_config
        self._watcher = Watcher(load_config(), results_text)
        self._pages = Pages()
        self._signals: SimpleQueue[int] = SimpleQueue()

    def run(self, address: str, web_config: Path | None, before_pass: Callable[[], None] = lambda: None) -> None:
        """Serve until SIGTERM or SIGINT. SIGHUP rereads both config files."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        # So that the first scrape after a restart has the scores, unless the store is slow.
        self._watcher.looked.wait(2)
        server = start_server(address, self._respond, web_config)
        log.info("serving on %s", server.url)
        schedule = Schedule(self._watcher.config, self._watcher.report, before_pass, self._watcher.has_seen)
        try:
            while self._next_signal() == signal.SIGHUP:
                try:
                    config = self._load_config()
                    server.reload()
                except Exception as error:
                    log.error("the reload failed, so the old configuration stays: %s", describe(error))
                    self._watcher.config_ok = False
                else:
                    self._watcher.reconfigure(config)
                    schedule.reconfigure(config)
                    log.info("reloaded the configuration")
        finally:
            schedule.stop()
            server.close()
        log.info("stopped")

    def reload(self) -> None:
        self._signals.put(signal.SIGHUP)

    def _next_signal(self) -> int:
        # A signal that lands on another thread wakes no one, and its handler runs only when this thread does.
        while True:
            with suppress(Empty):
                return self._signals.get(timeout=0.2)

    def _respond(self, request: HttpRequest) -> HttpResponse:
        snapshot = self._watcher.snapshot()
        if request.path == "/metrics":
            text = snapshot.results_text + health_text(snapshot, datetime.now(UTC)) + generate_latest(PROCESS_COLLECTOR)
            return HttpResponse(200, CONTENT_TYPE_PLAIN_0_0_4, text)
        if request.path == "/-/healthy":
            return HttpResponse(200, _TEXT, b"Healthy.\n")
        if request.path == "/-/ready":
            # Ready also while the store is down: taken out of service, it could not be scraped to say so.
            ready = snapshot.store_up is not None
            return HttpResponse(200, _TEXT, b"Ready.\n") if ready else HttpResponse(503, _TEXT, b"Reading the store.\n")
        return self._pages.respond(request, snapshot, self._watcher.config)
