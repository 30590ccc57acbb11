"""`serve` as a real process, also when things around it break."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.services import Postgres, execute, load_rows, wait_for
from tests.small import SmallSite, make_rows

OVERALL = {"scope": "overall"}
ROWS = make_rows(75) + make_rows(20, start=75, shifted=True)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return SmallSite(tmp_path_factory.mktemp("undisturbed"), ROWS).catch_up().scores()


@pytest.fixture(scope="module")
def server():
    """A PostgreSQL server that no other test minds losing."""
    server = Postgres()
    server.start()
    yield server
    server.remove()


def assert_sound(site, undisturbed):
    assert site.scores() == pytest.approx(undisturbed, abs=0.01)
    site.command("audit", "verify")


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def test_serve_answers_during_its_first_pass_and_stops_cleanly(tmp_path, undisturbed):
    site = SmallSite(tmp_path, ROWS)
    with site.serve("--log.level", "debug") as exporter:
        assert (exporter.get("/-/healthy"), exporter.get("/-/ready")) == ("Healthy.\n", "Ready.\n")
        assert exporter.value("mmc_store_up") == 1
        assert exporter.value("mmc_plus", **OVERALL) is None
        exporter.wait_for_log("calibrate starts")
        started = children(exporter.process)
        assert exporter.stop() == 0
    wait_for(lambda: not any(Path(f"/proc/{pid}/fd/1").exists() for pid in started), 10)
    assert "error" not in exporter.log.read_text().lower()
    assert_sound(site.catch_up(), undisturbed)


def test_a_reload_applies_a_good_config_and_survives_a_bad_one(tmp_path):
    site = SmallSite(tmp_path, ROWS).catch_up()
    with site.serve() as exporter:
        assert exporter.value("mmc_plus_threshold") == 10
        site.edit("m", threshold=11)
        exporter.process.send_signal(signal.SIGHUP)
        wait_for(lambda: exporter.value("mmc_plus_threshold") == 11, 60)
        site.edit("m", treshold=12)
        exporter.process.send_signal(signal.SIGHUP)
        exporter.wait_for_log("Did you mean threshold?")
        assert exporter.value("mmc_config_last_reload_successful") == 0
        assert exporter.value("mmc_plus_threshold") == 11
        mapped = Path(f"/proc/{exporter.process.pid}/maps").read_text()
        assert not [library for library in ("llvmlite", "torch", "duckdb") if library in mapped]


def test_two_exporters_and_a_run_share_one_store(tmp_path, store_url, undisturbed):
    site = SmallSite(tmp_path, ROWS, store_url)
    run = site.start("run", stderr=subprocess.PIPE)
    with site.serve() as one, site.serve() as other:
        for exporter in (one, other):
            exporter.wait_for_log("up to date")
            assert wait_for(lambda e=exporter: e.value("mmc_plus", **OVERALL)) == pytest.approx(undisturbed[94])
        assert run.wait() == 0, run.communicate()
    assert len(site.events("calibration")) == 1
    assert {row["revision"] for row in site.table(scope=None)} == {"1"}
    assert_sound(site, undisturbed)


def test_the_last_results_are_served_while_the_database_is_down_or_refuses_writes(tmp_path, server, undisturbed):
    url = server.new_database()
    load_rows(url, ROWS)
    site = SmallSite(tmp_path, ROWS, url, source={"url": url, "table": "mmc_images"}).catch_up(90)
    alter = f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = "
    execute(server.url(), alter + "on")
    with site.serve() as exporter:
        wait_for(lambda: exporter.value("mmc_last_run_success") == 0, 60)
        assert "read-only" in exporter.log.read_text()
        server.stop("immediate")
        wait_for(lambda: exporter.value("mmc_store_up") == 0)
        assert exporter.value("mmc_plus", **OVERALL) == pytest.approx(undisturbed[89])
        assert exporter.value("mmc_drift_active", **OVERALL) == 1
        server.start()
        execute(server.url(), alter + "off")
        wait_for(lambda: exporter.value("mmc_last_run_success") == 1, 120)  # by the retry, with no one's help
        assert exporter.value("mmc_store_up") == 1
    assert_sound(site, undisturbed)


@pytest.mark.parametrize("fault", ["hangs", "cancels", "restarts"])
def test_a_failing_mirror_shows_in_the_metrics_and_harms_nothing(tmp_path, server, undisturbed, fault):
    url = server.new_database()
    load_rows(url, ROWS)
    source = {"url": url, "table": "mmc_images", "timeout_seconds": 1 if fault == "hangs" else 60}
    site = SmallSite(tmp_path, ROWS, source=source).catch_up(90)
    waiting = "FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    locker = subprocess.Popen([server.programs / "psql", url], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print("BEGIN; LOCK mmc_images;", file=locker.stdin, flush=True)
    wait_for(lambda: execute(url, "SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock'"))

    failed = site.start("run", stderr=subprocess.PIPE)
    if fault != "hangs":
        wait_for(lambda: execute(url, f"SELECT 1 {waiting}"), 60)
    if fault == "cancels":
        execute(url, f"SELECT pg_cancel_backend(pid) {waiting}")
    if fault == "restarts":
        server.stop("immediate")
    (line,) = failed.communicate(timeout=90)[1].splitlines()
    locker.communicate()
    server.start()
    assert "models.m.source" in line
    assert (site.metric("mmc_source_up"), site.metric("mmc_last_run_success")) == (0, 0)
    assert site.metric("mmc_plus", **OVERALL) == pytest.approx(undisturbed[89])
    assert_sound(site.catch_up(), undisturbed)
    assert site.metric("mmc_source_up") == 1


@pytest.mark.full
def test_a_store_that_hangs_shows_as_down_while_scrapes_go_on(tmp_path, server, undisturbed):
    site = SmallSite(tmp_path, ROWS, server.new_database()).catch_up(90)
    postmaster = int((server.data / "postmaster.pid").read_text().split()[0])
    with site.serve() as exporter:
        os.kill(postmaster, signal.SIGSTOP)
        try:
            wait_for(lambda: (exporter.value("mmc_store_up"), exporter.value("mmc_last_run_success")) == (0, 0), 90)
            assert exporter.value("mmc_drift_active", **OVERALL) == 1
        finally:
            os.kill(postmaster, signal.SIGCONT)
        wait_for(lambda: exporter.value("mmc_last_run_success") == 1, 120)
    assert_sound(site, undisturbed)


@pytest.mark.full
def test_the_schedule_picks_up_a_new_day(tmp_path):
    site = SmallSite(tmp_path, ROWS[:-14]).edit(schedule="* * * * *")
    with site.serve() as exporter:
        exporter.wait_for_log("up to date")
        site.write(ROWS)
        exporter.wait_for_log("14 new images, 0 changed")
