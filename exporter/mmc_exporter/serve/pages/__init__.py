"""The built-in pages. All are at `/`: the query chooses the model, the point of care and the day."""

from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from importlib.resources import files
from typing import Any

from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.notices import Notice, open_notices
from mmc_exporter.explain.verdict import is_stale
from mmc_exporter.report.rendering import templates_of
from mmc_exporter.serve.pages import health, views
from mmc_exporter.serve.pages.health import Banner
from mmc_exporter.serve.pages.views import View, Wanted
from mmc_exporter.serve.server import HttpRequest, HttpResponse
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import Store, StoreError, models, scores
from mmc_exporter.store.reviews import Import
from mmc_exporter.store.status import ModelStatus
from mmc_exporter.store.trail import Head

KEPT_VIEWS = 24
MODELS_IN_DETAIL = 3  # under the list, so that it takes no longer to make for 20 models
WORKING_REFRESH_SECONDS, IDLE_REFRESH_SECONDS = 5, 300
_HTML = "text/html; charset=utf-8"

_templates = templates_of(__name__)
_templates.globals |= {"address": views.address, "runbook": views.runbook_address, "one_day": DAY}


@dataclass(frozen=True, kw_only=True)
class Panel:
    """One model's part of a page."""

    model: ModelStatus
    verdict: Verdict  # of the present, whichever day is shown
    problems: list[Banner]  # of the monitor, not the model
    progress: Banner | None = None
    latest: date | None = None  # the latest scored day
    view: View | None = None
    reviews_while_collecting: Sequence[Import] = ()

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def current(self) -> bool:
        """Whether the latest scored day may stand for the present."""
        return not (self.problems or self.progress)

    @property
    def alerts_while_collecting(self) -> list[Notice]:
        evaluation = self.model.evaluation
        return open_notices(evaluation, WHOLE_SITE) if evaluation else []


class Pages:
    def __init__(self) -> None:
        self._views: OrderedDict[tuple[Head, Wanted], View] = OrderedDict()
        # One thread makes every view. The allocator keeps memory for each thread that has loaded a window.
        self._maker = ThreadPoolExecutor(1, "pages")

    def respond(self, request: HttpRequest, snapshot: Snapshot, config: Config) -> HttpResponse:
        if request.path != "/":
            return HttpResponse(404, "text/plain; charset=utf-8", b"The pages are at /, and the scores at /metrics.\n")
        if request.query.get("page") == "runbooks":
            return HttpResponse(200, _HTML, files(__name__).joinpath("runbooks.html").read_bytes())
        name, place, typed = (request.query.get(key, "") for key in ("model", "point_of_care", "day"))
        chosen = [model for model in snapshot.models if name in ("", model.name)]
        if not chosen:
            return _page(404, "message.html", message="There is no such model.")
        try:
            # The form sends the day that was then the latest. A reader who kept it wants to follow each new day.
            day = date.fromisoformat(typed) if typed not in ("", request.query.get("latest")) else None
        except ValueError:
            return _page(400, "message.html", message="That is not a day. Write it as YYYY-MM-DD.")
        scope, day = (Scope.named(place), day) if len(chosen) == 1 else (WHOLE_SITE, None)
        try:
            try:
                panels = self._panels(chosen, snapshot, config, scope, day)
            except StoreError:
                # It went down since the snapshot, and the watcher will log why.
                panels = self._panels(chosen, replace(snapshot, store_up=False), config, scope, day)
        except StoreError as error:
            return _page(503, "message.html", WORKING_REFRESH_SECONDS, message=str(error), banners=[health.STORE_DOWN])
        except ExporterError as error:
            return _page(404, "message.html", message=str(error))
        kinds = {banner.kind for panel in panels for banner in (*panel.problems, panel.progress) if banner}
        # In the list, each model's own line says that it is out of date.
        problems = [one for panel in panels for one in panel.problems if len(panels) == 1 or one.kind != "stale"]
        return _page(
            200,
            "model.html" if len(panels) == 1 else "models.html",
            WORKING_REFRESH_SECONDS if kinds & {"working", "store_down"} else IDLE_REFRESH_SECONDS,
            panels=panels,
            banners=[*health.merged(problems), *([] if snapshot.config_ok else [health.OLD_CONFIG])],
            several=len(snapshot.models) > 1,
            day=day,
        )

    def _panels(
        self, chosen: list[ModelStatus], snapshot: Snapshot, config: Config, scope: Scope, day: date | None
    ) -> list[Panel]:
        """The worst first. Only the first few that have scores get a view."""
        now = datetime.now(UTC)
        panels = [_panel(model, snapshot, config, now) for model in chosen]
        panels.sort(key=lambda panel: (list(VerdictLevel).index(panel.verdict.level), panel.verdict.since or date.max))
        scored = [(place, panel, panel.latest) for place, panel in enumerate(panels) if panel.latest]
        for place, panel, latest in scored[:MODELS_IN_DETAIL]:
            due = panel.model.last_ended_day(now)
            stopped = panel.model.latest is not None and is_stale(latest, due)
            wanted = Wanted(panel.name, scope, day or latest, latest, overdue=due if stopped else None)
            panels[place] = replace(panel, view=self._view(panel.model, snapshot, config, wanted))
        return panels

    def _view(self, model: ModelStatus, snapshot: Snapshot, config: Config, wanted: Wanted) -> View:
        if snapshot.store_up:
            key = snapshot.head, wanted
            return self._views.get(key) or self._maker.submit(self._make, config, *key).result()
        if model.latest is None or wanted.day != wanted.latest:
            raise StoreError(f"Until the database is back, only {wanted.latest} can be shown.")
        return views.without_store(model.latest, wanted.scope, model.config)

    def _make(self, config: Config, head: Head, wanted: Wanted) -> View:
        if (head, wanted) not in self._views:
            with Store(config.store).read() as connection:
                self._views[head, wanted] = views.from_store(connection, config, wanted)
            if len(self._views) > KEPT_VIEWS:
                self._views.popitem(last=False)
        return self._views[head, wanted]


def _panel(model: ModelStatus, snapshot: Snapshot, config: Config, now: datetime) -> Panel:
    problems = list(health.problems(model, now, store_up=snapshot.store_up is not False))
    latest, state, progress = model.latest.day if model.latest else None, model.state, None
    reviews: list[Import] = []
    if latest is None and snapshot.store_up is not False:
        if snapshot.store_up and snapshot.head.events:
            with Store(config.store).read() as connection:
                latest, state = scores.last_day(connection, model.name), models.load(connection, model.name)
                reviews = views.latest_reviews(connection, model.name, WHOLE_SITE, None)
        progress = None if model.state.error else health.progress(model, state, latest, now)
    return Panel(
        model=model,
        verdict=snapshot.verdict(model, now),
        problems=problems,
        progress=progress,
        latest=latest,
        reviews_while_collecting=reviews,
    )


def _page(status: int, template: str, refresh: int | None = None, **values: Any) -> HttpResponse:
    html = _templates.get_template(template).render({"refresh": refresh, "banners": []} | values)
    return HttpResponse(status, _HTML, html.encode())
