"""The built-in pages. All are at `/`: the query chooses the model, the point of care and the day."""

from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.explanation import find_day
from mmc_exporter.explain.notices import LEVELS, Notice
from mmc_exporter.report.rendering import render
from mmc_exporter.serve.pages import health, views
from mmc_exporter.serve.pages.views import View
from mmc_exporter.serve.server import Request, Response
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import Store, StoreError, models, scores
from mmc_exporter.store.status import ModelStatus
from mmc_exporter.store.trail import Head

KEPT_VIEWS = 24
WORKING_REFRESH_SECONDS, IDLE_REFRESH_SECONDS = 5, 300


@dataclass(frozen=True)
class Panel:
    """One model's part of a page."""

    name: str
    view: View | None
    notices: list[Notice]  # about the monitor, not the model
    latest: date | None = None
    done: float | None = None  # of the first scoring

    @property
    def worst(self) -> Notice:
        return min([*([self.view.worst] if self.view else []), *self.notices], key=lambda n: LEVELS.index(n.level))


class Pages:
    def __init__(self) -> None:
        self._views: OrderedDict[tuple, View] = OrderedDict()
        # One thread makes every view. The allocator keeps memory for each thread that has loaded a window.
        self._maker = ThreadPoolExecutor(1, "pages")

    def respond(self, request: Request, snapshot: Snapshot, config: Config) -> Response:
        if request.path != "/":
            return Response(404, "text/plain; charset=utf-8", b"The pages are at /, and the scores at /metrics.\n")
        name, place, typed = (request.query.get(key, "") for key in ("model", "point_of_care", "day"))
        chosen = [model for model in snapshot.models if name in ("", model.name)]
        if not chosen:
            return _page(404, "message.html", message="There is no such model.")
        try:
            day = date.fromisoformat(typed) if typed else None
        except ValueError:
            return _page(400, "message.html", message="That is not a day. Write it as YYYY-MM-DD.")
        if len(chosen) > 1:
            place, day = "", None
        try:
            panels = [self._panel(model, snapshot, config, place, day) for model in chosen]
        except ExporterError as error:
            return _page(503 if isinstance(error, StoreError) else 404, "message.html", message=str(error))
        working = any(notice.kind in ("working", "store_down") for panel in panels for notice in panel.notices)
        return _page(
            200,
            "model.html" if len(panels) == 1 else "models.html",
            panels=sorted(panels, key=lambda panel: LEVELS.index(panel.worst.level)),
            notices=[] if snapshot.config_ok else [health.OLD_CONFIG],
            several=len(snapshot.models) > 1,
            day=day,
            refresh=None if day else WORKING_REFRESH_SECONDS if working else IDLE_REFRESH_SECONDS,
        )

    def _panel(self, model: ModelStatus, snapshot: Snapshot, config: Config, place: str, day: date | None) -> Panel:
        notices = list(health.problems(model, datetime.now(UTC)))
        if snapshot.store_up is None:
            return Panel(model.name, None, [*notices, health.progress(model, model.state, None)[0]])
        try:
            if snapshot.store_up:
                return self._stored_panel(model, snapshot, Store(config.store), place, day, notices)
        except StoreError:
            pass  # it went down since the snapshot, and the watcher will log why
        if model.latest is None:
            return Panel(model.name, None, [health.STORE_DOWN, *notices])
        if day not in (None, model.latest.day):
            raise StoreError(f"The monitor's database does not answer, so only {model.latest.day} can be shown.")
        view = views.without_store(model.latest, place)
        return Panel(model.name, view, [health.STORE_DOWN, *notices], model.latest.day)

    def _stored_panel(
        self, model: ModelStatus, snapshot: Snapshot, store: Store, place: str, day: date | None, notices: list[Notice]
    ) -> Panel:
        latest, done = model.latest.day if model.latest else None, None
        if latest is None:
            with store.read() as connection:
                latest, state = scores.last_day(connection, model.name), models.load(connection, model.name)
            if not model.state.error:
                doing, done = health.progress(model, state, latest)
                notices = [doing, *notices]
            if latest is None:
                return Panel(model.name, None, notices)
        key = snapshot.head, model.name, place, day or latest, latest
        view = self._views.get(key) or self._maker.submit(self._make, store, *key).result()
        return Panel(model.name, view, notices, latest, done)

    def _make(self, store: Store, head: Head, model: str, place: str, day: date, latest: date) -> View:
        key = head, model, place, day, latest
        if key not in self._views:
            with store.read() as connection:
                self._views[key] = views.from_store(connection, find_day(connection, model, day), place, latest)
            if len(self._views) > KEPT_VIEWS:
                self._views.popitem(last=False)
        return self._views[key]


def _page(status: int, template: str, refresh: int | None = None, **values: Any) -> Response:
    html = render(template, address=views.address, one_day=DAY, refresh=refresh, **values)
    return Response(status, "text/html; charset=utf-8", html.encode())
