"""`explain`, the pages and the report on a small site with awkward names, rare values and no labels."""

import csv
import html
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from mmc_exporter.pipeline.catch_up import catch_up
from mmc_exporter.serve.pages import Pages, health
from mmc_exporter.serve.server import HttpRequest
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import Store, models, retention, trail
from mmc_exporter.store.status import model_status
from tests.browser import browser_page, overflows
from tests.sites import Site

pytestmark = pytest.mark.usefixtures("few_significance_tests")

ODD, WARD = '<b>"x"\\=1+1', "放射線科"
FIRST, SHIFT, UPDATE, LAST = date(2024, 1, 1), date(2024, 3, 25), date(2024, 4, 20), date(2024, 6, 9)
SECRETS = re.compile(r"1\.2\.840|Mrs Rare|Dr Rare|beta-rare")


def rows():
    """From SHIFT on, ODD takes nearly all its images AP, and they get higher outputs."""
    random = np.random.default_rng(0)
    for offset in range((LAST - FIRST).days + 1):
        day = FIRST + timedelta(offset)
        for index, place in enumerate([ODD, WARD] * 8):
            bedside = random.random() < (0.95 if place == ODD and day >= SHIFT else 0.1)
            rare = index == 0 and offset % 20 == 0
            yield {
                "image_id": f"1.2.840.{offset}.{index}",
                "acquired_at": f"{day} 12:{index:02}",
                "point_of_care": "Dr Rare" if rare else place,
                "view_position": "Mrs Rare" if rare else "AP" if bedside else "PA",
                "patient_sex": random.choice(["F", "M"]),
                "pred_edema": round(0.2 * random.random() + 0.1 * bedside, 4),
                "model_version": "beta-rare" if rare else "<i>2</i>" if day >= UPDATE else "1",
            }


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    model = {"source": {"file": "rows.csv"}, "reference": {"from": FIRST, "to": date(2024, 3, 10)}, "draws": 3}
    site = Site(tmp_path_factory.mktemp("explained")).configure(models={"edema": model | {"threshold": 4}})
    with (site.folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, next(rows()))
        writer.writeheader()
        writer.writerows(rows())
    site.command("run")
    return site


@pytest.fixture
def site(scored, tmp_path):
    return Site(shutil.copytree(scored.folder, tmp_path / "site"))


def text_of(page):
    without_code = re.sub(r"<style>.*?</style>|</?span[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", without_code)).split())


def snapshot_of(site):
    with Store.create(site.config.store).read() as connection:
        statuses = tuple(model_status(connection, site.config, name) for name in site.config.models)
        return Snapshot(models=statuses, head=trail.head(connection), store_up=True)


def get(site, snapshot=None, status=200, pages=None, **query):
    response = (pages or Pages()).respond(HttpRequest("/", query, {}), snapshot or snapshot_of(site), site.config)
    assert response.status == status
    return response.body.decode()


def report(site, *arguments):
    site.command("report", "--output", site.folder / "report.html", *arguments)
    return (site.folder / "report.html").read_text(encoding="utf-8")


def explained(site, *arguments):
    return json.loads(site.command("explain", "--json", *arguments))[0]


def change_state(site, **changes):
    with Store.create(site.config.store).write() as connection:
        models.update(connection, "edema", **changes)


def test_explain_names_the_field_the_place_and_the_day(scored):
    found = explained(scored)
    assert [component["component"] for component in found["components"] if component["moved"]] == [
        "view_position",
        "predictions",
    ]
    assert (found["origin"]["kind"], found["origin"]["points_of_care"]) == ("within", [ODD])
    assert abs((date.fromisoformat(found["onset"]["day"]) - SHIFT).days) <= 1
    assert sum(component["contribution"] for component in found["components"]) == pytest.approx(found["mmc_plus"])
    assert "model version <i>2</i> (new) 0%" in found["components"][1]["change"]
    assert not SECRETS.search(json.dumps(found))


def test_a_steady_point_of_care_has_nothing_to_explain(scored):
    text = scored.command("explain", "--point-of-care", WARD, "--day", "2024-04-15")
    assert text.startswith("edema: needs action. Drift across the whole site")  # the verdict is the model's
    assert f"\n\nedema, {WARD}, 2024-04-15\nNo drift." in text
    assert "Nothing stands out." in text
    assert "\nWhat to do" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "--day", "2023-01-01"], "Choose a day from 2024-01-30 to 2024-06-09."),
        (["explain", "--point-of-care", "Dr Rare"], f"It has {ODD} and {WARD}."),
        (["report", "--as-of", "2024-01-01"], "had no scores yet at that time"),
        (["report", "--to", "2023-01-01"], "has scores only from 2024-01-30 to 2024-06-09"),
    ],
)
def test_what_cannot_be_answered_says_what_can(scored, arguments, message):
    error = scored.run(*arguments, status=1).stderr
    assert message in error
    assert not SECRETS.search(error)


def test_after_pruning_the_ranking_and_the_day_remain(site):
    with Store.create(site.config.store).write() as connection:
        retention.prune(connection, "edema", date(2024, 5, 10))
    found = explained(site, "--day", "2024-04-30")
    assert (found["components"][0]["component"], found["components"][0]["shifts"]) == ("view_position", [])
    assert "before 2024-05-10 are pruned" in found["unavailable"]
    assert found["origin"]["points_of_care"] == [ODD]
    assert found["onset"]["basis"] == "scores"
    assert abs((date.fromisoformat(found["onset"]["day"]) - SHIFT).days) <= 3
    assert "Images before 2024-05-10 are pruned" in text_of(report(site))
    assert "The period's images are pruned" in text_of(report(site, "--to", "2024-04-30"))


def test_a_backdated_calibration_is_previewed_marked_and_hides_no_alarm(site):
    before, since = datetime.now(UTC).isoformat(), explained(site)["drift_since"]
    decision = ("--by", "Dr <Lee>", "--reason", "new ward", "--effective", "2024-03-20")
    preview = site.command("calibrate", "--from", "2024-03-26", "--to", "2024-06-05", *decision)
    assert re.search(r"view_position: AP (9|1\d)% → (over )?5\d%", preview)
    assert "model version <i>2</i> (new) 0% → " in preview
    assert not SECRETS.search(preview)
    site.command("audit", "note", "--by", "Committee", "--text", "reviewed, <kept> in use")

    assert explained(site)["drift_since"] is None
    assert explained(site, "--as-of", before)["drift_since"] == since
    mark = "R 2024-03-20: recalibrated on 2024-03-26 to 2024-06-05 by Dr <Lee>: new ward"
    assert mark in text_of(get(site))
    now, then = text_of(report(site)), text_of(report(site, "--as-of", before))
    assert mark in now
    assert "Committee: reviewed, <kept> in use" in now
    assert re.search(rf"{since} Whole site Drift began [^A-Z]* Superseded: .*? calibration 2", now)
    assert not re.search("Superseded|Lee|Committee:", then)


def test_the_report_says_what_it_leaves_out_and_holds_nothing_private(scored):
    page = report(scored)
    text = text_of(page)
    assert "The period has no labels" in text
    assert "Accuracy by sex and age" not in text
    assert f"Point of care: {ODD}" in text
    assert "Point of care: other under 1% under 1%" in text
    assert "V 2024-04-20: the model's version changed to <i>2</i>" in text
    assert snapshot_of(scored).head.hash in text
    assert not SECRETS.search(page)
    assert not re.search(r'<b>"|<i>|<script', page)


def test_the_report_says_when_the_record_was_altered(site):
    with closing(sqlite3.connect(site.folder / "mmc.db")) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.execute("UPDATE scores SET mmc_plus = 0 WHERE day = '2024-05-01' AND point_of_care = ''")
    text = text_of(report(site, "--from", "2024-06-01"))
    assert "cannot be relied on: scores of edema, whole site, 2024-05-01" in text
    assert "is intact" not in text


def test_a_version_on_a_few_images_is_marked_but_not_named(site):
    with (site.folder / "rows.csv").open("a", encoding="utf-8") as file:
        file.write(f"1.2.840.999,2024-06-10 12:00,{WARD},PA,F,0.1,Dr Rare's build\r\n")
    assert catch_up(site.config, "edema").error is None
    page = get(site)
    assert "V 2024-06-10: the model's version changed to other" in text_of(page)
    assert not SECRETS.search(page)


def test_a_reader_clicks_through_the_pages_without_scripts_or_other_requests(site):
    with site.serve() as server, browser_page(width=375) as page:
        page.goto(server.url)
        assert "In drift since" in page.inner_text(".details")
        assert not overflows(page)
        page.get_by_role("link", name=ODD).first.click()
        assert page.inner_text("h1") == f"edema · {ODD}"
        page.select_option("select", WARD)
        page.fill("input[type=date]", "2024-04-15")
        page.get_by_role("button", name="Show").click()
        page.get_by_label("The day before").click()
        assert page.inner_text("h1") == f"edema · {WARD}"
        assert "how things stood on 2024-04-14" in page.inner_text("main")
        assert not SECRETS.search(page.content())
        assert not re.search(r'(href|action|src)="(/|http)', page.content())
    assert page.errors == []
    assert [url.partition("?")[0] for url in page.requests] == [f"{server.url}/"] * 4


def test_the_first_pass_shows_its_progress_and_refreshes(site):
    change_state(site, scored_through=None, stored_through=date(2024, 10, 19))
    page = get(site)
    assert "it has reached 2024-06-09, and will go on to 2024-10-19" in text_of(page)
    assert '<progress value="0.5">' in page
    assert '<meta http-equiv="refresh" content="5">' in page
    assert "In drift since" in text_of(page)


def test_a_model_that_is_collecting_stands_beside_one_that_is_scored(site):
    young = {"source": {"file": "rows.csv"}, "reference": {"from": date(2024, 6, 1), "to": date(2999, 1, 1)}}
    site.edit(models={"young": young, "edema": young})
    assert "Reading the images from the source" in text_of(get(site, model="young"))
    assert catch_up(site.config, "young").error is None
    text = text_of(get(site))
    assert re.search(r"edema Needs action Drift.* young Not watched .*still being collected.*In drift since", text)
    assert re.match(r"young: not watched. .*\n\n\nedema: needs action", site.command("explain"), re.DOTALL)
    young, edema = json.loads(site.command("explain", "--json"))
    assert (young.keys(), young["model"], young["mmc_plus"]) == (edema.keys(), "young", None)


def test_a_failed_pass_and_stale_scores_are_said_first(site):
    (site.folder / "rows.csv").unlink()
    assert catch_up(site.config, "edema").error
    said = r"Nothing after 2024-06-09 has been checked.*cannot reach .*Technical cause.*rows\.csv.*In drift"
    assert re.search(said, text_of(get(site)))


def test_fresh_scores_are_not_called_stale(scored):
    snapshot = snapshot_of(scored)
    status = snapshot.models[0]
    yesterday = datetime.now(status.zone).date() - timedelta(1)
    fresh = replace(status, latest=replace(status.latest, day=yesterday))
    assert list(health.problems(fresh, datetime.now(UTC), store_up=True)) == []
    assert [banner.label for banner in health.problems(status, datetime.now(UTC), store_up=True)] == ["Out of date"]


@pytest.mark.parametrize("noticed", [True, False])
def test_with_the_store_down_the_last_known_state_is_shown(site, noticed):
    snapshot = replace(snapshot_of(site), store_up=not noticed)
    (site.folder / "mmc.db").write_text("not a database" * 100)
    text = text_of(get(site, snapshot))
    assert re.search(rf"database does not answer.*In drift since.*View position.*{re.escape(ODD)}", text)
    assert "only 2024-06-09 can be shown" in get(site, snapshot, status=503, day="2024-05-01")


def test_a_page_is_kept_until_the_trail_moves(site):
    pages, snapshot = Pages(), snapshot_of(site)
    first = get(site, snapshot, pages=pages)
    (site.folder / "mmc.db").write_text("not a database" * 100)
    assert get(site, snapshot, pages=pages) == first
    assert "does not answer" in get(site, replace(snapshot, head=trail.Head(1, "moved")), pages=pages)


@pytest.mark.parametrize(
    ("query", "status"),
    [({"day": "soon"}, 400), ({"day": "0001-01-01"}, 404), ({"model": "<x>"}, 404), ({"point_of_care": "<x>"}, 404)],
)
def test_a_wrong_address_gets_a_way_back(scored, query, status):
    page = get(scored, status=status, **query)
    assert "Back to the latest scores" in page
    assert "<x>" not in page


def test_the_pages_load_no_heavy_library(scored):
    program = """
import sys, pathlib
from mmc_exporter.config import load_config
from mmc_exporter.serve import metrics, pages, server, snapshot
config = load_config(pathlib.Path("mmc.yml"))
watcher = snapshot.Watcher(config, metrics.results_text)
watcher.looked.wait()
assert b"It began" in pages.Pages().respond(server.HttpRequest("/", {}, {}), watcher.snapshot(), config).body
print(sorted({"numba", "scipy", "matplotlib", "pyarrow", "torch"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=scored.folder, text=True) == "[]\n"
