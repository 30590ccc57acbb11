"""What the report tells a committee, above all where the monitor was blind, and what a reader can work out from it."""

import html
import json
import re
import shutil
import zlib

import numpy as np
import pytest

from tests.browser import browser_page, overflows
from tests.small import SmallSite, day, during, make_rows

pytestmark = pytest.mark.usefixtures("few_significance_tests")

REASSURING = re.compile(r"keep working\? Yes|drift\? No|never clearly|none had clearly lower|\bFine\b")
LONG_ROOM = "Intensive_Care_Unit_North_Tower_Level_Seven_Cardiothoracic_Bay_12"
LONG_LINK = "https://intranet.example/minutes/" + "a1b2c3d4" * 40
LAST = 104


def text_of(page):
    without_code = re.sub(r"<style>.*?</style>|<svg.*?</svg>|</?span[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", without_code)).split())


def report(site, *arguments):
    site.command("report", "--output", site.folder / "report.html", *arguments)
    return (site.folder / "report.html").read_text()


def summary(site, *arguments):
    """All before the first chapter."""
    return text_of(report(site, *arguments).partition("<h2>Drift <small>")[0])


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def scored(folder, rows, last=LAST, **settings):
    return SmallSite(folder, rows, draws=2, **settings).catch_up(last + 1)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return scored(tmp_path_factory.mktemp("healthy"), without(make_rows(LAST + 1), "exam_code", "patient_age"))


@pytest.fixture(scope="module")
def failing_room(tmp_path_factory):
    """One image in ten is of a room in which, after the reference, the model only guesses."""
    rows, random = without(make_rows(LAST + 1, per_day=80), "exam_code", "patient_age"), np.random.default_rng(1)
    for number, row in enumerate(rows):
        if number % 10 == 0:
            row["point_of_care"] = LONG_ROOM
            if row["acquired_at"] >= str(day(72)):
                row |= {"view_position": "AP", "pred_effusion": round(0.1 + 0.8 * random.random(), 4)}
    return scored(tmp_path_factory.mktemp("room"), rows)


def copied(site, folder):
    twin = SmallSite(folder, site.rows, draws=2)
    shutil.copy(site.folder / "mmc.db", folder)
    return twin


def test_a_site_that_was_watched_throughout_is_said_to_have_worked(healthy):
    text = summary(healthy, "--to", day(LAST))
    assert f"m Fine None. No alert was open on {day(LAST)}." in text
    assert "drift? No drift was found in" in text
    assert "suffer? No clear fall in accuracy was found." in text
    assert "keep working? Yes. It gave answers" in text


def test_the_first_line_has_the_verdict_that_explain_gives(failing_room):
    verdict = json.loads(failing_room.command("explain", "--json", "--day", day(LAST)))[0]["verdict"]
    assert (verdict["level"], verdict["point_of_care"]) == ("needs action", LONG_ROOM)
    line = f"Model Action Why Since m Needs action {verdict['action']} {verdict['reason']} {verdict['since']}"
    assert line in summary(failing_room, "--to", day(LAST))


def test_a_room_that_fails_is_not_hidden_by_the_whole_site(failing_room):
    assert failing_room.scores()[LAST] < 10
    text = summary(failing_room, "--to", day(LAST))
    assert f"drift? Yes, in {LONG_ROOM} (since 2024-0" in text
    assert "materially worse for effusion (AUROC 0.4" in text and f"Its alert was open in {LONG_ROOM} since" in text
    assert f"keep working? No. Performance dropped in {LONG_ROOM}, since 2024-0" in text
    assert f"The drift score of {LONG_ROOM}" in text
    assert "No drift" not in text


def test_accuracy_is_given_by_point_of_care(failing_room):
    table = text_of(report(failing_room)).partition("Accuracy by point of care")[2]
    for room, flag in ((LONG_ROOM, "▼ "), ("Ward", "")):
        own = [r for r in failing_room.rows if r["point_of_care"] == room and r["acquired_at"] >= str(day(LAST - 29))]
        sick, well = (np.array([r["pred_effusion"] for r in own if r["label_effusion"] == n]) for n in (1, 0))
        assert f"{room} Effusion {flag}{(sick[:, None] > well).mean():.2f} of {day(LAST - 29)} to {day(LAST)}" in table


@pytest.mark.parametrize("days", [20, 140])
def test_a_feed_that_stopped_reassures_of_nothing(healthy, days):
    page = report(healthy, "--to", day(LAST + days))
    text = text_of(page)
    assert not REASSURING.search(text)
    for question in ("drift?", "suffer?", "keep working?"):
        assert f"{question} Unknown since {day(LAST + 1)}." in text
    assert f"The last image was on {day(LAST)}" in text
    assert "badge ok" not in page


def test_a_period_after_the_last_score_gets_a_short_report(healthy):
    assert f"Nothing after {day(LAST)} has been checked. {day(LAST + 1)}" in summary(healthy, "--from", day(200))


def test_labels_that_stopped_after_the_reference_show_no_accuracy(tmp_path):
    rows = during(without(make_rows(LAST + 1), "exam_code", "view_position"), range(70, LAST + 1), label_effusion=None)
    site = scored(tmp_path, rows)
    for last in (75, LAST):
        text = summary(site, "--to", day(last))
        assert f"suffer? Unknown since {day(70)}." in text
        assert f"The latest image with a label is of {day(69)}." in text
        assert "more? Unknown" in text
        assert "keep working? Whether its answers stayed right is unknown." in text
    assert re.search(r"not watched\?.* as accurate as it was.* since 2024-0", text)


def test_a_site_with_fields_only_says_that_no_answer_was_seen(tmp_path):
    site = scored(tmp_path, without(make_rows(76), "pred_effusion", "label_effusion", "exam_code"), last=75)
    text = summary(site, "--to", day(75))
    assert "keep working? Unknown. The monitor saw none of the model's answers" in text
    assert "drift? Unknown for the model's answers. No drift was found in exam details." in text
    assert not re.search(r"Yes|\bFine\b", text)


def test_a_past_periods_summary_leaves_out_what_came_later(failing_room, tmp_path):
    site = copied(failing_room, tmp_path)
    before = summary(site, "--to", day(95)).partition("mmc-exporter")[2]
    site.command("audit", "note", "--by", "Committee", "--text", "withdrawn from use")
    decision = ("--by", "Dr Lee", "--reason", "new ward", "--point-of-care", LONG_ROOM)
    site.command("calibrate", "--from", day(40), "--to", day(LAST), "--effective", day(100), *decision)
    assert summary(site, "--to", day(95)).partition("mmc-exporter")[2] == before
    assert re.search("After the period.*withdrawn from use", text_of((tmp_path / "report.html").read_text()))
    assert re.search("Dr Lee recalibrated.*withdrawn from use", summary(site))

    site.command("calibrate", "--from", day(40), "--to", day(LAST), "--effective", day(80), *decision)
    backdated = summary(site, "--to", day(95))
    assert "An alarm was raised on 2024-0" in backdated
    assert not re.search("Dr Lee|superseded|No drift|working\\? Yes", backdated)


def test_a_model_that_is_collecting_gets_a_short_report(tmp_path):
    site = SmallSite(tmp_path, make_rows(30)).catch_up(30)
    text = summary(site, "--to", day(29))
    assert "m Not watched" in text
    assert f"m has no scores yet. They need a calibration on its reference, {day(0)} to {day(69)}." in text
    assert "makes them" not in text


def test_the_short_report_has_the_alerts_and_what_would_work(tmp_path):
    site = SmallSite(tmp_path, make_rows(30), reference={"from": day(0), "to": "2062-03-10"}).catch_up(80)
    alerts = summary(site).partition("Summary · m")[2]
    assert f"its last image is of {day(29)}" in alerts
    assert re.search(r"ends too far ahead \(on 2062-03-10, and this would work: .*2024", alerts)


def test_a_model_whose_first_calibration_fails_gets_a_short_report_with_the_cause(tmp_path):
    site = SmallSite(tmp_path, make_rows(80, per_day=2))
    error = site.attempt(80).error
    text = summary(site)
    assert "m Not watched" in text
    assert error.partition("`")[0].strip() in text
    assert "this would work: window_days: 120" in text


def plotted(page, field, style):
    """The percentages that a line of a share chart passes through."""
    chart = page.partition(f"The shares of the values of {field}.")[2].partition('<div class="key">')[0]
    (zero, _), (top, percent) = (re.findall(r'y="([\d.]+)%" dy=".35em"[^>]*>(\d+)%', chart)[at] for at in (0, -1))
    outline = re.search(rf'<path class="{style}" d="([^"]*)"', chart)
    heights = map(float, re.findall(r" (-?[\d.]+)", outline[1] if outline else ""))
    return [round(int(percent) * (float(zero) - y) / (float(zero) - float(top))) for y in heights]


def test_a_scanner_whose_share_rises_beside_rare_ones_is_drawn_rising(tmp_path):
    rows = without(make_rows(126, per_day=10), "view_position", "exam_code", "patient_age", "point_of_care")
    for number, row in enumerate(rows):
        week, place = divmod(number, 70)
        # The main scanner has 52 of a week's 70 images, and later 60, when five others share the rest.
        spares, spare = (18, week % 5) if week < 13 else (10, place % 5)
        row["manufacturer_model_name"] = f"Spare {spare}" if place < spares else "Main"
    site = scored(tmp_path, rows, last=125)
    main = plotted(report(site, "--from", day(35)), "manufacturer_model_name", "main")
    assert (main[0], min(main), main[-1]) == (75, 75, 85)


@pytest.fixture(scope="module")
def rare_scanner(tmp_path_factory):
    """The last window has 4 images of a maker's second scanner, and 3 of a room that had more in the reference."""
    rows = without(make_rows(LAST + 1), "view_position", "exam_code", "patient_age")
    for number, row in enumerate(rows):
        late = number >= 14 * 72
        maker = "Acme" if number % 7 < (4 if late else 1) else "Borg"
        rare = number % 105 == 0 if late else number % 14 == 0
        row |= {"manufacturer": maker, "manufacturer_model_name": f"{maker} {1 + rare}"}
        if number % 140 == 5 or (not late and number % 14 == 5):
            row["point_of_care"] = "Annex"
    return scored(tmp_path_factory.mktemp("rare"), rows)


def test_a_makers_share_less_its_other_scanners_is_not_the_hidden_count(rare_scanner):
    assert sum(row["manufacturer_model_name"] == "Acme 2" for row in rare_scanner.rows[-420:]) == 4
    (found,) = json.loads(rare_scanner.command("explain", "--json"))
    now = {shift["name"]: shift["now"] for component in found["components"] for shift in component["shifts"]}
    assert now["Acme 2"] == {"percent": 3, "bound": "under"}
    difference = (now["Acme"]["percent"] - now["Acme 1"]["percent"]) * found["images"] / 100
    assert not 1 <= difference <= 10


def test_a_large_change_under_the_alarm_level_is_not_called_no_drift(rare_scanner):
    text = summary(rare_scanner, "--to", day(90))
    assert "But there were warnings of a large change in scanner maker and scanner model, since 2024-03" in text
    assert f"Annex had no drift score of its own since {day(29)}." in text
    assert not REASSURING.search(text)


def test_a_bound_is_shaded_and_is_no_point_of_a_line(rare_scanner):
    page = report(rare_scanner, "--from", day(75))
    assert plotted(page, "manufacturer_model_name", "third") == []
    assert set(plotted(page, "manufacturer_model_name", "range third")) == {0, 3}


def test_window_sizes_do_not_give_a_hidden_room_away(rare_scanner):
    def size(room, last=LAST):
        arguments = ("explain", "--point-of-care", room, "--day", day(last))
        images = json.loads(rare_scanner.command(*arguments, "--json"))[0]["images"]
        assert f"Window: {f'about {images}' if images else 'fewer than 11'} images" in rare_scanner.command(*arguments)
        return images

    assert sum(row["point_of_care"] == "Annex" for row in rare_scanner.rows[-420:]) == 3
    assert size("Annex") is None
    assert not 1 <= size("") - size("Ward") - size("Emergency") <= 10
    assert {size("Annex", last - 1) - size("Annex", last) for last in range(70, 75)} == {0, 20}


def printed_scale(pdf):
    """The points to a CSS pixel on the first page. A browser prints at 0.75, unless something is too wide."""
    streams = re.findall(rb"/FlateDecode\s*/Length \d+>> stream\n(.*?)\nendstream", pdf, re.DOTALL)
    first_page = next(content for content in map(zlib.decompress, streams) if b"\nBT\n" in content)
    scales = re.findall(rb"([\d.]+) 0 0 \S+ \S+ \S+ cm", first_page.partition(b" 30 Tf")[0])
    return float(scales[0]) * float(scales[-1])  # the page's, and that of the title, whose font is 30 px


def test_it_fits_a_phone_and_a_long_link_does_not_shrink_the_printed_pages(failing_room, tmp_path):
    site = copied(failing_room, tmp_path)
    site.command("audit", "note", "--by", "Committee", "--text", f"See {LONG_LINK}")
    report(site)
    with browser_page(width=375) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert not overflows(page)
        assert page.evaluate("document.querySelector('.overview').getBoundingClientRect().bottom") < 667
        assert printed_scale(page.pdf(format="A4")) == pytest.approx(0.75, abs=0.005)
    assert page.errors == []
