"""A store of each released format opens whole. Each archive has a simulated site's store, source and exports."""

import csv
import json
import re
import shutil
import subprocess
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mmc_exporter.store import Store, upgrade
from tests.services import execute
from tests.small import SmallSite, day
from tests.stores.make import EXPORTS

ROOT = Path(__file__).parents[2]
ARCHIVES = sorted(path.name.removesuffix(".tar.xz") for path in (ROOT / "tests/stores").glob("*.tar.xz"))
ON_POSTGRESQL = "0001-postgresql"


@pytest.fixture
def unpack(tmp_path, request, monkeypatch):
    def unpack(archive):
        site = SmallSite(tmp_path, [])
        shutil.unpack_archive(ROOT / f"tests/stores/{archive}.tar.xz", tmp_path)
        if (tmp_path / "store.sql").exists():
            site.url, psql = (
                request.getfixturevalue("database_url"),
                request.getfixturevalue("postgres").programs / "psql",
            )
            restore = [psql, "--set=ON_ERROR_STOP=1", "--file", tmp_path / "store.sql", site.url]
            subprocess.run(restore, check=True, capture_output=True)
            monkeypatch.setenv("MMC_TEST_STORE", site.url)
        return site

    return unpack


def archived(site, name):
    with (site.folder / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def drift_openings(scores):
    """The point of care and the first day of each run of days in drift, by the old release's own `drift_active`."""
    by_scope = sorted(scores, key=lambda row: (row["point_of_care"], row["day"]))
    runs = groupby(by_scope, lambda row: (row["point_of_care"], row["drift_active"], row["calibration_id"]))
    return {(place, next(rows)["day"]) for (place, active, _), rows in runs if active == "1"}


def drift_alerts(site, as_of=None):
    drifts = [row for row in site.table("alerts", None, as_of) if row["alert"].endswith(("DriftDetected", "CareDrift"))]
    return {(row["point_of_care"], row["opened"]) for row in drifts}


def test_each_released_format_has_an_archive_of_each_kind_of_store():
    formats = re.findall(r"store format (\d+)", (ROOT / "CHANGELOG.md").read_text().partition("\n## 0.")[2])
    assert sorted(name for number in formats for name in (number, f"{number}-postgresql")) == ARCHIVES


@pytest.mark.parametrize("archive", ARCHIVES)
def test_an_old_store_gets_its_alerts_at_once_and_a_pass_leaves_its_history_as_it_was(unpack, archive):
    site = unpack(archive)
    assert "intact" in site.command("audit", "verify")
    alerts = site.alerts()
    assert drift_alerts(site) == drift_openings(archived(site, "scores")) != set()
    site.catch_up()
    for what in EXPORTS:
        then = archived(site, what)
        # Later releases add columns at the end, and new measures to the latest day.
        now = [dict(islice(row.items(), len(then[0]))) for row in site.table(what, None)] if then else []
        assert [row for row in now if row.get("measure") != "concordance"] == then
    assert site.alerts() == alerts
    assert "recomputed" in site.command("audit", "verify", "--day", archived(site, "scores")[-1]["day"])


def test_old_history_has_the_alerts_that_the_same_rows_give_today_also_where_they_are_pruned(unpack, tmp_path):
    site = unpack(ON_POSTGRESQL)
    site.command("export", "alerts")
    assert execute(site.url, "SELECT min(day) FROM images") == [(day(49),)]
    today = SmallSite(tmp_path / "today", [], draws=2, threshold=6)
    shutil.copy(site.folder / "rows.parquet", today.folder)
    today.catch_up(121).command(
        "calibrate",
        "--point-of-care",
        "Ward",
        "--from",
        day(60),
        "--to",
        day(124),
        "--by",
        "Dr Lee",
        "--reason",
        "ward",
    )
    assert site.alerts() == today.alerts()
    assert len({alert[0] for alert in site.alerts()}) >= 6
    assert site.alerts("MMCModelVersionChanged") == [("MMCModelVersionChanged", "", "2", 74, 83, "recovered")]
    assert site.alerts("MMCPointOfCareDrift")[0][4:] == (124, "recalibrated")


def test_as_of_gives_what_the_old_release_knew_then(unpack):
    site = unpack(ON_POSTGRESQL)
    site.command("run")
    moments = json.loads((site.folder / "moments.json").read_text())
    for name, text in moments.items():
        then = datetime.fromisoformat(text)
        assert site.table("scores", None, then) == archived(site, f"scores-{name}")
        assert drift_alerts(site, then) == drift_openings(archived(site, f"scores-{name}"))
    [paged] = site.alerts("MMCResultsMissing", datetime.fromisoformat(moments["results-missing"]))
    assert paged[3:5] == (87, None)
    assert not site.alerts("MMCResultsMissing")
    site.command("report", "--output", site.folder / "report.html")
    assert "MMCResultsMissing" in (site.folder / "report.html").read_text().partition("Alerts that were withdrawn")[2]
    assert "have no result from the model" in site.command("explain", "--as-of", moments["results-missing"])


def test_every_series_of_the_old_release_keeps_its_value_but_for_a_warning_that_no_longer_flaps(unpack):
    def series(text):
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        fleeting = ("process_", "mmc_audit_", "mmc_last_success", "mmc_run_duration", "mmc_exporter_build")
        return {(s.name, *sorted(s.labels.items())): s.value for s in samples if not s.name.startswith(fleeting)}

    site = unpack(ON_POSTGRESQL)
    site.command("export", "alerts")
    old = series((site.folder / "metrics.txt").read_text())
    # This warning was raised a few days before, and has yet to see its week of clear signals.
    held = (("component", "view_position"), ("group", "metadata"), ("model", "m"), ("scope", "overall"))
    before = series(site.metrics())
    for now, after_a_pass in ((before, ()), (series(site.catch_up().metrics()), ("mmc_performance_dropped",))):
        assert {name for name, *_ in now.keys() - old.keys()} == {
            *after_a_pass,
            "mmc_alert_open",
            "mmc_verdict",
            "mmc_performance_start_timestamp_seconds",
            "mmc_performance_end_timestamp_seconds",
            "mmc_performance_images",
            "mmc_utc_offset_seconds",
        }
        changed = {key: (value, now.get(key)) for key, value in old.items() if now.get(key) != value}
        assert changed == {("mmc_component_drifted", *held): (0, 1)}


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_migration_that_is_cut_short_leaves_the_old_store_as_it_was(unpack, archive, monkeypatch):
    site = unpack(archive)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(upgrade.trail, "append", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        Store.open(site.config.store)
    with site.store.read() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM store_format").scalar() == "0001"
        assert connection.exec_driver_sql("SELECT count(*) FROM baselines").scalar()
    assert "intact" in site.command("audit", "verify")
