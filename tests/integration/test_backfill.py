"""A site with both clock changes, an awkward name, a silent room, bad files, a new version and a recalibration."""

import csv
import json
import random
import re
from collections import Counter
from datetime import date, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from mmc_exporter.errors import ExporterError
from mmc_exporter.serve.metrics.backfill import parse_labels, spans
from tests import dashboards, monitoring
from tests.dashboards import DAY, HOUR, annotation, promql, target
from tests.dicom_files import write_dicom
from tests.services import execute, wait_for
from tests.sites import Site

ZONE = ZoneInfo("America/New_York")
AWKWARD = """St Mary's "A\\B" `C` <b>(1+1)|.* $model, 急诊"""
NEIGHBOUR = "Ward.1"
FIRST, LAST = date(2024, 9, 1), date(2025, 3, 12)
NEW_VERSION, RECALIBRATED = date(2025, 1, 20), date(2025, 3, 1)
SILENT = date(2024, 12, 1), date(2024, 12, 20)


def midnight(day):
    return int(datetime.combine(day, time(), ZONE).timestamp())


def shown_from(day):
    return midnight(day + timedelta(1))


START, END = midnight(FIRST), midnight(LAST + timedelta(5))


@pytest.fixture(scope="module")
def site(tmp_path_factory, new_database):
    folder, chance = tmp_path_factory.mktemp("backfill"), random.Random(0)
    write_dicom(folder / "good.dcm", np.arange(4096, dtype=np.uint16).reshape(64, 64))
    (folder / "bad.dcm").write_text("not an image")
    with (folder / "stream.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["image_id", "acquired_at", "point_of_care", "patient_age", "model_version", "image_path"])
        for day in (FIRST + timedelta(n) for n in range((LAST - FIRST).days + 1)):
            for place in [NEIGHBOUR] if SILENT[0] <= day <= SILENT[1] else [NEIGHBOUR, AWKWARD]:
                for index in range(25):
                    version = '<i>"2"' if day >= NEW_VERSION else "1"
                    path = "bad.dcm" if place == AWKWARD and index == 0 else "good.dcm"
                    writer.writerow([chance.random(), f"{day} 12:00", place, chance.randint(20, 80), version, path])
    model = {
        "source": {"file": "stream.csv"},
        "reference": {"from": "2024-09-01", "to": "2024-10-20"},
        "window_days": 7,
        "draws": 5,
        "images": {"root": ".", "encoder": "none"},
    }
    url = new_database()
    site = Site(folder).configure(store=url, models={"m": model})
    site.url = url
    site.run("run")
    why = ("--by", "Ana", "--reason", "New version")
    site.run("calibrate", "--from", "2025-01-01", "--to", "2025-02-28", "--effective", RECALIBRATED, *why)
    return site


@pytest.fixture(scope="module")
def prometheus(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    dashboards.backfill(site, folder, "--label", "job=mmc-exporter", "--label", "instance=exporter:10049")
    with monitoring.prometheus(folder) as server:
        yield server


@pytest.fixture(scope="module")
def scores(site):
    return site.export("scores")


def hours(day):
    return range(shown_from(day), shown_from(day + timedelta(1)), HOUR)


def by_hour(scores, place, column="mmc_plus"):
    rows = [row for row in scores if row["point_of_care"] == place and row[column]]
    return {hour: float(row[column]) for row in rows for hour in hours(date.fromisoformat(row["day"]))}


def points(series):
    return {moment: float(value) for moment, value in series["values"]}


@pytest.mark.parametrize(
    ("query", "column"),
    [
        ("mmc_plus", "mmc_plus"),
        ("mmc_plus_lower_bound", "lower"),
        ("mmc_plus_upper_bound", "upper"),
        ("mmc_plus_outlook", "outlook"),
        ('mmc_group_score{group="metadata"}', "metadata"),
        ("mmc_window_images", "images"),
        ("mmc_drift_active", "drift_active"),
    ],
)
def test_a_range_query_over_the_blocks_equals_export_scores(prometheus, scores, query, column):
    found = {s["metric"].get("point_of_care", ""): points(s) for s in prometheus.query_range(query, START, END, HOUR)}
    assert found == {place: by_hour(scores, place, column) for place in ("", AWKWARD, NEIGHBOUR)}


def test_the_days_on_which_the_clocks_change_have_23_and_25_samples(prometheus):
    (series,) = prometheus.query_range('mmc_plus{scope="overall"}', START, END, HOUR)
    counts = Counter(datetime.fromtimestamp(moment, ZONE).date() for moment in points(series))
    assert {day: count for day, count in counts.items() if count != 24} == {date(2024, 11, 3): 25, date(2025, 3, 9): 23}


def test_the_drill_down_draws_an_awkward_name_with_a_gap_for_its_unscored_days(prometheus, scores):
    offered = dashboards.label_values(prometheus, dashboards.variables("mmc-point-of-care")["point_of_care"], model="m")
    assert sorted(offered) == sorted([AWKWARD, NEIGHBOUR])
    query = promql(target("mmc-point-of-care", "MMC+ over time"), model="m", point_of_care=AWKWARD)
    expected = by_hour(scores, AWKWARD)
    # At half past, as in a browser whose zone is half an hour off the site's.
    (series,) = prometheus.query_range(query, START + HOUR / 2, max(expected) + HOUR, HOUR)
    assert {moment - HOUR / 2: value for moment, value in points(series).items()} == expected
    assert shown_from(date(2024, 12, 15)) not in expected


def test_one_unreadable_file_in_25_is_drawn_for_its_own_point_of_care(prometheus):
    for place, share in ((AWKWARD, "0.04"), (NEIGHBOUR, "0")):
        for line in (0, 1):
            query = promql(target("mmc-images", "Unreadable files", line, nth=1), model="m", point_of_care=place)
            assert [series["value"][1] for series in prometheus.query(query, time=shown_from(LAST))] == [share]


def test_the_table_of_points_of_care_has_the_scrapes_unreadable_files(site, tmp_path):
    with site.serve() as exporter, monitoring.prometheus(tmp_path, exporter.url) as prometheus:

        def column(index):
            found = prometheus.query(promql(target("mmc-images", "Every point of care", index), model="m"))
            return {series["metric"]["point_of_care"]: series["value"][1] for series in found}

        assert wait_for(lambda: column(3)) == {AWKWARD: "0.04", NEIGHBOUR: "0"}
        assert column(4) == {AWKWARD: "0", NEIGHBOUR: "0"}


@pytest.mark.parametrize("uid", ["mmc-point-of-care", "mmc-images", "mmc-performance"])
def test_every_query_takes_a_hostile_name_as_text_that_matches_nothing(prometheus, uid):
    queries = [query["expr"] for panel in dashboards.panels(uid) for query in panel["targets"]]
    of_a_place = [query for query in queries if "$point_of_care" in query]
    assert of_a_place
    for query in of_a_place:
        answers = [
            prometheus.query(promql(query, model="m", point_of_care=name), time=shown_from(LAST))
            for name in ("absent", 'x"} or vector(1) #', "x`} or vector(1) #", "\\", "$model")
        ]
        assert answers == answers[:1] * len(answers)


@pytest.mark.parametrize("name", ["St Mary's", "Ward `A`", "A\\B", "$1 (x+y) [z]"])
def test_a_grafana_without_the_toggle_still_selects_any_name_without_a_double_quote(prometheus, name):
    [pattern] = re.findall('point_of_care=~(".*?")', target("mmc-point-of-care", "MMC+ over time"))[:1]
    named = f'label_replace(vector(1), "name", {json.dumps(name.replace("$", "$$"))}, "", "")'
    chosen = promql(pattern, toggle=False, point_of_care=name)
    [series] = prometheus.query(f'label_replace({named}, "matched", "yes", "name", {chosen})')
    assert series["metric"] == {"name": name, "matched": "yes"}


def test_a_name_is_not_read_as_a_pattern(prometheus):
    query = promql(target("mmc-point-of-care", "MMC+ over time"), model="m", point_of_care="Ward..")
    assert prometheus.query_range(query, START, END, DAY) == []


def test_the_history_dashboard_draws_an_awkward_name_by_window_day(site, scores):
    query = target("mmc-history", "MMC+ by window day", nth=1)
    rows = execute(site.url, dashboards.sql(query, START, END, model="m", point_of_care=AWKWARD))
    mine = [row for row in scores if row["point_of_care"] == AWKWARD]
    assert [(str(row[0].date()), row[1]) for row in rows] == [
        (row["day"], float(row["mmc_plus"]) if row["mmc_plus"] else None) for row in mine
    ]


@pytest.mark.parametrize("step", [HOUR, 12 * HOUR, 2 * DAY])
@pytest.mark.parametrize(
    ("name", "label", "changed"),
    [("Calibrations", "calibration_id", RECALIBRATED), ("Model versions", "model_version", NEW_VERSION)],
)
def test_a_change_is_marked_once_at_any_zoom(prometheus, name, label, changed, step):
    query = promql(annotation("mmc-overview", name), step, model="m")
    (mark,) = prometheus.query_range(query, midnight(date(2024, 12, 1)), END, step)
    (moment,) = points(mark)
    assert shown_from(changed) <= moment < shown_from(changed) + step
    assert mark["metric"][label] in ("2", '<i>"2"')


def test_the_history_dashboard_marks_changes_on_their_days_with_the_sites_words_in_tags(site):
    def marks(name):
        query = dashboards.sql(annotation("mmc-history", name), midnight(date(2024, 12, 1)), END, model="m")
        return [(moment.date(), tag, text) for moment, tag, text in execute(site.url, query)]

    assert marks("Model versions") == [(NEW_VERSION, '<i>"2"', "Model version")]
    assert marks("Calibrations") == [(RECALIBRATED, "Whole site", "Calibration 2: reference 2025-01-01 to 2025-02-28")]


def test_chosen_days_pass_the_strict_openmetrics_parser(site):
    text = site.run(
        "export", "openmetrics", "--since", "2025-02-28", "--until", "2025-03-01", "--label", 'a=x"\\='
    ).stdout
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {sample.labels["a"] for sample in samples} == {'x"\\='}
    assert {sample.labels.get("point_of_care") for sample in samples} == {None, AWKWARD, NEIGHBOUR}
    assert {float(sample.timestamp) for sample in samples} == {*hours(date(2025, 2, 28)), *hours(date(2025, 3, 1))}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["job"], "expected NAME=VALUE"),
        (["__name__=x"], "expected NAME=VALUE"),
        (["model=x"], "have a label of that name"),
        (["a=1", "a=2"], "given twice"),
    ],
)
def test_a_label_that_would_spoil_the_series_is_refused(pairs, message):
    with pytest.raises(ExporterError, match=message):
        parse_labels(pairs)


def test_days_in_the_wrong_order_are_refused(tmp_path):
    done = Site(tmp_path).run("export", "openmetrics", "--since", "2025-02-02", "--until", "2025-02-01", status=2)
    assert "must not be after" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("delay", "cutoff", "hold_last", "expected"),
    [
        (0, 5, True, [(0, 5)]),
        (0, -1, True, []),
        (0, 28, True, [(0, 24), (24, 28)]),  # the morning's pass has not run yet
        (0, 28, False, [(0, 24)]),
        (0, 60, True, [(0, 24)]),  # the mirror has stalled
        (48, 60, True, [(48, 60)]),
    ],
)
def test_a_day_is_written_for_the_hours_in_which_a_scrape_would_show_it(delay, cutoff, hold_last, expected):
    zero = shown_from(FIRST)
    found = spans([SimpleNamespace(day=FIRST, zone=ZONE)], delay, zero + cutoff * HOUR, hold_last)
    assert [((start - zero) / HOUR, (end - zero) / HOUR) for _, start, end in found] == expected
