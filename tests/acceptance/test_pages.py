"""The pages in Chromium, for each state that a model can be in, at a desktop's width and a phone's.

MMC_SCREENSHOTS names a folder that gets a picture of each.
"""

import json
import os
import re
from pathlib import Path

import pytest

from mmc_exporter.domain.days import DAY
from mmc_exporter.pipeline.catch_up import catch_up
from tests.browser import browser_page, overflows, too_faint
from tests.services import Postgres, wait_for
from tests.troubled import DAYS, ICU, ICU_CHANGES, ago, troubled_site

DESKTOP, PHONE = 1200, 375
# Each model's verdict, and what its page must say.
STATES = {
    "fine": ("Fine", ["No drift"]),
    "icu": ("Needs action", [f"drift in {ICU}", rf"still right\?.*{ICU}: .*worse for effusion \(AUROC 0\.[45]\d"]),
    "stopped-20": ("Not watched", [f"Nothing after {ago(20)} has been checked", f"Last image {ago(20)}"]),
    "stopped-140": ("Not watched", [f"Nothing after {ago(140)} has been checked", f"Last image {ago(140)}"]),
    "labels-stopped": ("Not watched", [r"accura.*labels.*since \d{4}"]),
    "fields-only": ("Not watched", ["its answers"]),
    "collecting": ("Not watched", ["still being collected", "brought about 240 images"]),
    "collecting-dead": ("Not watched", [f"images stop at {ago(50)}", "Will not start.*feed of images has stopped"]),
    "collecting-thin": ("Not watched", ["Will not start.*too few images.*would work: window_days"]),
    "collecting-2062": ("Not watched", ["Will not start.*2062-01-01.*would work: window_days"]),
}


@pytest.fixture(scope="module")
def mirror():
    server = Postgres()
    server.start()
    yield server
    server.remove()


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres, mirror):
    site = troubled_site(tmp_path_factory.mktemp("troubled"), postgres.new_database(), mirror.new_database())
    with site.serve() as site.exporter:
        for name in STATES:
            wait_for(lambda name=name: site.exporter.value("mmc_last_run_success", model=name) == 1, 120)
        yield site


@pytest.fixture(scope="module")
def tab():
    with browser_page() as page:
        yield page


@pytest.fixture
def page(tab, site):
    tab.requests.clear()
    tab.errors.clear()
    yield tab
    assert tab.errors == []
    assert all(url.startswith(site.exporter.url) for url in tab.requests)


@pytest.fixture(scope="module")
def verdicts(site):
    """What `explain` says, without the backticks that a page turns into a typeface."""
    explained = json.loads(site.command("explain", "--json").replace("`", ""))
    return {found["model"]: found["verdict"] for found in explained}


def said(page, selector="main"):
    return " ".join(page.inner_text(selector).split())


def keep_picture(page, name):
    if folder := os.environ.get("MMC_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def look(page, address, name):
    """Open a page, and check that it fits and can be read at each width, in light and in dark."""
    assert page.goto(address).ok
    for width in (DESKTOP, PHONE):
        page.set_viewport_size({"width": width, "height": 800})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert not overflows(page)
            assert too_faint(page) == []
            keep_picture(page, f"{name}-{width}-{scheme}")
        assert page.locator(".badge").first.bounding_box()["y"] < 400


def assert_not_reassuring(page):
    assert not page.title().startswith("Fine")
    assert page.locator(":is(.verdict, .details, .banner, .models) .ok").count() == 0
    assert not any("No drift" in text for text in page.locator(".verdict, .details").all_inner_texts())


def assert_runbook(page, link, alert):
    link.click()
    assert page.locator("h2:target").inner_text() == alert


@pytest.mark.parametrize("name", STATES)
def test_a_models_page_opens_with_the_verdict_that_explain_gives(page, site, verdicts, name):
    label, patterns = STATES[name]
    look(page, f"{site.exporter.url}/?model={name}", name)
    assert page.title().startswith(f"{label}: {name}")
    assert said(page, ".verdict .lead") == f"{label} {verdicts[name]['reason']}"
    assert verdicts[name]["level"] == label.lower()
    assert all(gap["text"] in said(page, ".verdict") for gap in verdicts[name]["gaps"])
    assert [pattern for pattern in patterns if not re.search(pattern, said(page))] == []
    if name != "fine":
        assert_not_reassuring(page)
    if name == "collecting-dead":
        assert "days brought" not in said(page)


def test_the_list_has_a_line_for_each_model_and_the_worst_is_first(page, site, verdicts):
    look(page, site.exporter.url, "all")
    lines = [row.locator("th, .badge, .reason, .where, .since").all_inner_texts() for row in models_listed(page)]
    assert (lines[0][0], lines[-1][0]) == ("icu", "fine")
    assert sorted(lines) == sorted(
        [name, STATES[name][0], found["reason"], found["point_of_care"] or "Whole site", found["since"] or ""]
        for name, found in verdicts.items()
    )
    assert said(page, ".details h3") == f"The drift score of {ICU}"


def models_listed(page):
    return page.locator(".models tbody tr").all()


def test_the_report_gives_the_same_verdicts_and_prints_in_black_on_white(tab, site, verdicts):
    path = site.folder / "report.html"
    site.command("report", "--output", path)
    tab.emulate_media(color_scheme="dark")
    tab.goto(path.as_uri())
    for name, verdict in verdicts.items():
        line = tab.locator(".overview tr", has=tab.get_by_role("link", name=name, exact=True))
        assert STATES[name][0] in line.inner_text()
        assert verdict["reason"] in " ".join(line.inner_text().split())
    assert too_faint(tab) == []
    keep_picture(tab, "report-dark")
    tab.emulate_media(media="print")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert too_faint(tab) == []
    tab.emulate_media(media="screen")


def test_a_room_that_drifts_alone_has_its_cause_its_day_and_its_steps(page, site):
    found = json.loads(site.command("explain", "--model", "icu", "--json"))[0]
    (room,) = found["points_of_care"]
    assert found["mmc_plus"] < 10 <= room["mmc_plus"]
    assert room["onset"]["earliest"] <= str(ago(DAYS - 1 - ICU_CHANGES)) <= room["onset"]["latest"]
    page.goto(f"{site.exporter.url}/?model=icu")
    story = rf"{ICU}.*In drift since.*AP .*→.*began \w+ {room['onset']['day']}.*What to do.*calibrate --point-of-care"
    assert re.search(story, said(page, ".room"))
    assert re.search(story, " ".join(site.command("explain", "--model", "icu").split()))


def test_show_stays_on_the_screen_and_keeps_following_the_latest_day(page, site):
    look(page, f"{site.exporter.url}/?model=icu&point_of_care={ICU}", "room")
    show = page.get_by_role("button", name="Show")
    assert show.bounding_box()["x"] + show.bounding_box()["width"] <= PHONE
    page.select_option("select", "Ward")
    show.click()
    assert page.locator("meta[http-equiv=refresh]").get_attribute("content") == "300"
    assert_not_reassuring(page)

    # The address that Show made three days ago, on a screen that has been refreshing since.
    page.goto(page.url.replace(str(ago(0)), str(ago(3))))
    assert said(page, ".details h2") == f"Ward on {ago(0)}"


def test_a_past_day_that_was_fine_does_not_pass_for_the_present(page, site):
    page.goto(f"{site.exporter.url}/?model=stopped-20")
    page.fill("input[type=date]", str(ago(20) - DAY))
    page.get_by_role("button", name="Show").click()
    look(page, page.url, "past")
    assert said(page, ".verdict .lead").startswith("Now: Not watched")
    assert f"how things stood on {ago(21)}, when the verdict was “fine”" in said(page)
    assert page.locator("meta[http-equiv=refresh]").count() == 1
    assert_not_reassuring(page)


def test_a_runbook_opens_behind_a_proxys_prefix(page, site):
    outside, inside = f"{site.exporter.url}/tools/mmc/", f"{site.exporter.url}/"

    def forward(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace(outside, inside)))

    with page.route(f"{outside}**", forward):
        page.goto(f"{outside}?model=stopped-20")
        assert_runbook(page, page.locator(".banner .runbook"), "MMCScoresStale")
    assert all(url.startswith(outside) for url in page.requests)


def test_a_source_that_is_down_is_said_in_plain_words(page, site, mirror):
    mirror.stop()
    try:
        error = catch_up(site.config, "fine").error
        wait_for(lambda: site.exporter.value("mmc_source_up", model="fine") == 0)
        look(page, site.exporter.url, "source-down-all")
        assert "Models affected: fine" in said(page, ".banner")
        look(page, f"{site.exporter.url}/?model=fine", "source-down")
        (found,) = json.loads(site.command("explain", "--model", "fine", "--json"))
    finally:
        mirror.start()
    assert said(page, ".verdict .lead") == f"Not watched {found['verdict']['reason']}"
    assert_not_reassuring(page)
    assert said(page, ".banner").startswith("Source down The monitor cannot reach the database")
    assert "models.fine.source" not in said(page)
    page.get_by_text("Technical cause").click()
    assert " ".join(error.split()) in said(page, ".banner")
    assert mirror.password not in page.content()
    assert_runbook(page, page.locator(".banner .runbook"), "MMCSourceDown")

    assert catch_up(site.config, "fine").error is None
    wait_for(lambda: "<title>Fine" in site.exporter.get("/?model=fine"))


def test_with_the_store_down_nothing_is_green_and_the_last_known_trouble_stays(page, site, postgres):
    postgres.stop()
    try:
        wait_for(lambda: site.exporter.value("mmc_store_up") == 0)
        page.route("**", without_refresh)
        look(page, site.exporter.url, "store-down-all")
        assert page.locator(".banner").count() == 1
        assert len(models_listed(page)) == len(STATES)
        assert page.locator(".ok").count() == 0
        for name, label in (("fine", "Not watched"), ("collecting", "Not watched"), ("icu", "Needs action")):
            look(page, f"{site.exporter.url}/?model={name}", f"store-down-{name}")
            assert said(page, ".verdict .badge") == label
            assert said(page, ".banner").startswith("Store down The monitor's own database does not answer")
            assert page.locator(".ok").count() == 0
        assert ICU in said(page, ".room")
        assert_runbook(page, page.locator(".banner .runbook"), "MMCStoreDown")
    finally:
        page.unroute("**")
        postgres.start()
    wait_for(lambda: "<title>Fine" in site.exporter.get("/?model=fine"))


def without_refresh(route):
    """Such a page reloads every 5 seconds, which would cut into a test that is reading it."""
    route.fulfill(response=(response := route.fetch()), body=response.text().replace('http-equiv="refresh"', ""))
