"""The built-in pages. All are at `/`: the query chooses the model, the point of care and the day."""

from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.notices import Notice
from mmc_exporter.explain.verdict import verdict_on
from mmc_exporter.report.rendering import templates_of
from mmc_exporter.serve.pages import health, views
from mmc_exporter.serve.pages.views import View
from mmc_exporter.serve.server import HttpRequest, HttpResponse
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import Store, StoreError, models, scores
from mmc_exporter.store.status import ModelStatus, require_day
from mmc_exporter.store.trail import Head

KEPT_VIEWS = 24
WORKING_REFRESH_SECONDS, IDLE_REFRESH_SECONDS = 5, 300


_templates = templates_of(__name__)


@dataclass(frozen=True, kw_only=True)
class Panel:
    """One model's part of a page."""

    name: str
    verdict: Verdict
    notices: list[Notice]  # about the monitor, not the model
    view: View | None = None
    latest: date | None = None
    done: float | None = None  # of the first scoring


class Pages:
    def __init__(self) -> None:
        self._views: OrderedDict[tuple, View] = OrderedDict()
        # One thread makes every view. The allocator keeps memory for each thread that has loaded a window.
        self._maker = ThreadPoolExecutor(1, "pages")

    def respond(self, request: HttpRequest, snapshot: Snapshot, config: Config) -> HttpResponse:
        if request.path != "/":
            return HttpResponse(404, "text/plain; charset=utf-8", b"The pages are at /, and the scores at /metrics.\n")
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
            panels = [self._panel(model, snapshot, config, Scope.named(place), day) for model in chosen]
        except ExporterError as error:
            return _page(503 if isinstance(error, StoreError) else 404, "message.html", message=str(error))
        working = any(notice.kind in ("working", "store_down") for panel in panels for notice in panel.notices)
        return _page(
            200,
            "model.html" if len(panels) == 1 else "models.html",
            panels=sorted(panels, key=lambda panel: list(VerdictLevel).index(panel.verdict.level)),
            notices=[] if snapshot.config_ok else [health.OLD_CONFIG],
            several=len(snapshot.models) > 1,
            day=day,
            refresh=None if day else WORKING_REFRESH_SECONDS if working else IDLE_REFRESH_SECONDS,
        )

    def _panel(self, model: ModelStatus, snapshot: Snapshot, config: Config, scope: Scope, day: date | None) -> Panel:
        now = datetime.now(UTC)
        panel = Panel(name=model.name, verdict=snapshot.verdict(model, now), notices=list(health.problems(model, now)))
        if snapshot.store_up is None or (snapshot.store_up and not snapshot.head.events):
            doing = [] if model.state.error else [health.progress(model, model.state, None)[0]]
            return replace(panel, notices=[*doing, *panel.notices])
        try:
            if snapshot.store_up:
                return self._from_store(panel, model, snapshot.head, Store(config.store), scope, day)
        except StoreError:
            # It went down since the snapshot, and the watcher will log why.
            panel = replace(panel, verdict=replace(snapshot, store_up=False).verdict(model, now))
        panel = replace(panel, notices=[health.STORE_DOWN, *panel.notices])
        if model.latest is None:
            return panel
        if day not in (None, model.latest.day):
            raise StoreError(f"The monitor's database does not answer, so only {model.latest.day} can be shown.")
        return replace(panel, view=views.without_store(model.latest, scope), latest=model.latest.day)

    def _from_store(
        self, panel: Panel, model: ModelStatus, head: Head, store: Store, scope: Scope, day: date | None
    ) -> Panel:
        latest = model.latest.day if model.latest else None
        if latest is None:
            with store.read() as connection:
                latest, state = scores.last_day(connection, model.name), models.load(connection, model.name)
            if not model.state.error:
                doing, done = health.progress(model, state, latest)
                panel = replace(panel, notices=[doing, *panel.notices], done=done)
            if latest is None:
                return panel
        key = head, model.name, scope, day or latest, latest
        view = self._views.get(key) or self._maker.submit(self._make, store, *key).result()
        if view.status.day < latest:
            panel = replace(panel, verdict=verdict_on(view.status.evaluation))
        elif model.latest is None:  # the first scoring has got this far
            panel = replace(panel, verdict=verdict_on(view.status.evaluation, model.last_ended_day(datetime.now(UTC))))
        return replace(panel, view=view, latest=latest)

    def _make(self, store: Store, head: Head, model: str, scope: Scope, day: date, latest: date) -> View:
        key = head, model, scope, day, latest
        if key not in self._views:
            with store.read() as connection:
                self._views[key] = views.from_store(connection, require_day(connection, model, day), scope, latest)
            if len(self._views) > KEPT_VIEWS:
                self._views.popitem(last=False)
        return self._views[key]


def _page(status: int, template: str, refresh: int | None = None, **values: Any) -> HttpResponse:
    html = _templates.get_template(template).render(address=views.address, one_day=DAY, refresh=refresh, **values)
    return HttpResponse(status, "text/html; charset=utf-8", html.encode())
