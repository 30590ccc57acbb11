"""The NIH ChestX-ray14 stream, from PostgreSQL to Prometheus. The ranges come from a literal implementation on POT."""

import subprocess
from datetime import date, timedelta

import pytest

from tests.monitoring import prometheus
from tests.services import execute, wait_for


@pytest.fixture(scope="module")
def site(nih_site):
    return nih_site()


@pytest.fixture(scope="module")
def scores(site):
    by_scope = {}
    for row in site.export("scores"):
        by_scope.setdefault(row["point_of_care"], {})[row["day"]] = row
    return by_scope


def test_the_whole_site_is_calm_then_warns_then_drifts_for_good(scores):
    days = scores[""]
    assert (min(days), max(days), len(days)) == ("2019-10-30", "2020-10-31", 368)
    assert all(abs(float(row["mmc_plus"])) <= 2 for day, row in days.items() if day <= "2020-03-09")
    assert "2020-03-12" <= next(day for day, row in days.items() if float(row["outlook"]) >= 10) <= "2020-03-17"
    crossing = next(day for day, row in days.items() if float(row["mmc_plus"]) >= 10)
    assert "2020-03-21" <= crossing <= "2020-04-02"
    assert all(row["drift_active"] == str(int(day >= crossing)) for day, row in days.items())


def test_the_last_day_of_june_reads_as_the_literal_method_does(site, scores):
    whole, emergency = scores[""]["2020-06-30"], scores["Emergency"]["2020-06-30"]
    assert (whole["images"], emergency["images"]) == ("1677", "713")
    assert 17 <= float(whole["mmc_plus"]) <= 29
    assert float(whole["lower"]) < float(whole["mmc_plus"]) < float(whole["upper"])
    assert 9.5 <= float(emergency["mmc_plus"]) <= 15
    rows = (row for row in site.export("components") if (row["day"], row["point_of_care"]) == ("2020-06-30", ""))
    z = {row["component"]: float(row["score"]) for row in rows}
    assert max(z, key=z.get) == "view_position"
    assert abs(z["patient_sex"]) <= 3
    assert abs(z["patient_age"]) <= 3


def test_the_other_rooms_stay_calm_and_the_closed_one_is_unscored(scores):
    for room in ("Intensive Care", "Outpatient", "Operating Room"):
        assert max(float(row["mmc_plus"]) for row in scores[room].values() if row["mmc_plus"]) < 4
    unscored = [day for day, row in scores["Operating Room"].items() if not row["mmc_plus"]]
    assert unscored == [str(date(2020, 3, 29) + timedelta(offset)) for offset in range(69)]
    assert unscored[-1] == "2020-06-05"


def test_prometheus_scrapes_the_score_and_a_second_pass_changes_nothing(site, scores, tmp_path):
    def counts():
        tables = ("images", "scores", "calibrations", "performance")
        return [execute(site.url, f"SELECT count(*) FROM {table}") for table in tables]

    before = counts()
    with site.serve() as exporter, prometheus(tmp_path, exporter.url) as server:
        (series,) = wait_for(lambda: server.query('mmc_plus{model="chest-xray", scope="overall"}'), 60)
        assert series["value"][1] == scores[""]["2020-10-31"]["mmc_plus"]
        lint = subprocess.run(
            ["promtool", "check", "metrics"], input=exporter.get("/metrics"), capture_output=True, text=True
        )
        assert (lint.returncode, lint.stdout, lint.stderr) == (0, "", "")
        exporter.wait_for_log("0 new images, 0 changed")
    assert counts() == before


@pytest.mark.full
def test_recalibrating_on_the_summer_ends_the_drift_while_serve_runs(nih_site):
    site = nih_site()
    before = site.export("scores")
    with site.serve() as exporter:
        assert exporter.value("mmc_drift_active", scope="overall") == 1
        period = ("--from", "2020-06-01", "--to", "2020-08-31", "--effective", "2020-09-01")
        site.run("calibrate", *period, "--by", "Committee", "--reason", "audited")
        wait_for(lambda: exporter.value("mmc_drift_active", scope="overall") == 0)
        assert exporter.value("mmc_drift_active", point_of_care="Emergency") == 0
    after = site.export("scores")
    assert [row for row in after if row["day"] < "2020-09-01"] == [row for row in before if row["day"] < "2020-09-01"]
    autumn = [float(row["mmc_plus"]) for row in after if row["day"] >= "2020-09-01" and not row["point_of_care"]]
    print(f"MMC+ after the recalibration: {min(autumn):.2f} to {max(autumn):.2f}")
    assert len(autumn) == 61
    assert max(autumn) < 3
    print(site.run("audit", "verify", "--day", "2020-10-31").stdout)
