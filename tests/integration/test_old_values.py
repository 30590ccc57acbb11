"""What the upgrade makes of values that release 0.1.0 stored. `tests/stores/make_values.py` made these stores."""

import csv
import io
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import make_url

from mmc_exporter.pipeline.catch_up import catch_up
from mmc_exporter.report.exports import write_csv
from mmc_exporter.store import Store, StoreError, calibrations, rewriting
from tests.services import execute
from tests.small import SmallSite, day
from tests.stores.make_values import ARCHIVES, STORED_DAYS, STRAY, children, merged, write_source

LAST = day(STORED_DAYS - 1)
AGES = {row["patient_age"] for row in children(STORED_DAYS)} - {None}
on_sqlite = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path, monkeypatch):
    site = SmallSite(tmp_path, [])
    shutil.unpack_archive(ARCHIVES / f"{request.param}.tar.xz", tmp_path)
    site.url = None
    if request.param == "postgresql":
        site.url, programs = request.getfixturevalue("database_url"), request.getfixturevalue("postgres").programs
        restore = [programs / "psql", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "store.sql", site.url]
        subprocess.run(restore, check=True, capture_output=True)
        execute(site.url, "ANALYZE")
    monkeypatch.setenv("MMC_TEST_STORE", site.url or "mmc.db")
    return site


def query(site, statement):
    """SQL on the store as it is, which does not migrate it."""
    if site.url:
        return execute(site.url, statement)
    with closing(sqlite3.connect(site.folder / "mmc.db", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def exported(site, what, model):
    out = io.StringIO()
    with Store.open(site.config.store).read() as connection:
        write_csv(connection, what, [model], None, out)
    return list(csv.DictReader(out.getvalue().splitlines()))


def bytes_on_disk(site):
    if not site.url:
        return b"".join(path.read_bytes() for path in site.folder.glob("mmc.db*"))
    query(site, "CHECKPOINT")
    files = "SELECT 'base/' || oid || '/' || pg_ls_dir('base/' || oid) FROM pg_database WHERE datname = %s"
    read = f"SELECT pg_read_binary_file(path) FROM ({files}) AS files (path)"
    return b"".join(content for (content,) in execute(site.url, read, [make_url(site.url).database]))


def exact_ages_in(content):
    """As text, as in a row, or as a float of a reference. One that is a whole number of months gives nothing away."""
    exact = {age for age in AGES if abs(12 * age - round(12 * age)) > 1e-6} | {100 / 365.25}
    found = set(map(float, re.findall(rb'"patient_age":([0-9.]+)[,}]', content)))
    for offset in range(8):
        floats = np.frombuffer(content, "<f8", (len(content) - offset) // 8, offset)
        found.update(floats[(floats > 1e-3) & (floats < 6)].tolist())
    return exact & found


def test_no_exact_age_and_no_stray_name_in_a_reference_is_left_and_no_event_changes(site):
    events = query(site, "SELECT * FROM events ORDER BY id")
    assert len(exact_ages_in(bytes_on_disk(site))) > 600
    verdict = site.command("audit", "verify", "--head", events[-1][-1])

    assert exact_ages_in(bytes_on_disk(site)) == set()
    if site.url:
        statistics = query(site, "SELECT histogram_bounds::text, most_common_vals::text FROM pg_stats")
        assert not [age for age in AGES if len(str(age)) > 8 and str(age) in str(statistics)]
    assert query(site, "SELECT * FROM events ORDER BY id")[: len(events)] == events
    assert {json.loads(header)["patient_age"] for (header,) in query(site, "SELECT header FROM files")} == {0.25}
    with site.store.read() as connection:
        for calibration in calibrations.load(connection, "children"):
            reference = calibrations.reference_images(connection, calibration)
            assert set(reference.numbers["patient_age"]) == {*(months / 12 for months in range(24)), 2, 3, 4}
            assert list(reference.spellings["point_of_care"].values()) == ["Ward"]
            for own in calibration.scopes.values():
                assert all(limit == round(limit) for limit in own.component("patient_age").limits)

    assert "intact" in verdict
    assert f"children: the scores of {day(29)} to {LAST} from before the upgrade can no longer be recomputed" in verdict
    assert "numbered" not in verdict
    assert re.search(r"ages were rounded in 1,\d+ image rows and 3 headers", site.command("audit", "log"))
    assert f"scores of {day(40)} from before the upgrade can no longer" in site.command(
        "audit", "verify", "--day", day(40), "--model", "children"
    )
    for table in ("calibrations", "reference_parts"):
        with pytest.raises(StoreError, match="append-only"), site.store.write() as connection:
            connection.exec_driver_sql(f"UPDATE {table} SET {'part = 9' if table != 'calibrations' else 'id = 9'}")


@on_sqlite
def test_the_next_pass_finds_no_row_changed_and_no_drift_and_its_days_can_be_recomputed(site):
    write_source(site, "children", children(STORED_DAYS + 5))
    outcome = catch_up(site.config, "children")
    # The old release reread only `lookback_days`, and so never stored the late labels of the first 39 days.
    assert "50 new images, 0 changed, 390 with new labels, 0 deleted" in outcome.summary
    ages = [row for row in exported(site, "components", "children") if row["component"] == "patient_age"]
    assert max(float(row["score"]) for row in ages) < 4
    assert not [row for row in exported(site, "alerts", "children") if "Drift" in row["alert"]]
    assert "recomputed " in site.command("audit", "verify", "--day", day(STORED_DAYS + 4), "--model", "children")


EDITS = {
    "UPDATE images SET content = replace(content, 'XR1', 'XR2') WHERE model = 'children' AND day = '2024-02-01'": (
        "stored images"
    ),
    "UPDATE calibrations SET reason = 'other' WHERE id = 1": "calibration 1 was edited",
    "UPDATE reference_parts SET content = CAST(content || 'x' AS BLOB) WHERE part = 1": "reference of calibration 1",
}


@on_sqlite
@pytest.mark.parametrize("edit", EDITS, ids=EDITS.values())
@pytest.mark.parametrize("when", ["before", "after"])
def test_tampering_before_or_after_the_upgrade_is_still_found(site, edit, when):
    if when == "after":
        site.command("audit", "log")
    for table in ("calibrations", "reference_parts"):
        query(site, f"DROP TRIGGER {table}_no_update")
    query(site, edit)
    on_day = ("--day", "2024-02-10") if when == "before" else ()
    assert EDITS[edit] in site.command("audit", "verify", "--model", "children", *on_day, status=1)


@on_sqlite
def test_a_rounded_row_that_is_removed_is_found_and_one_that_is_pruned_is_no_fault(site):
    site.edit(keep_images_days=80)
    assert catch_up(site.config, "children").error is None
    assert query(site, "SELECT min(day) FROM images WHERE model = 'children'") == [(str(day(4)),)]
    assert "intact" in site.command("audit", "verify")
    assert STRAY.encode().lower() not in bytes_on_disk(site).lower()
    query(site, "DELETE FROM images WHERE image_id = '1.2.0.50.5' AND model = 'children'")
    assert f"images of children, {day(50)} were edited" in site.command("audit", "verify", status=1)


def test_whole_ages_are_untouched_and_rooms_0_and_1_and_sex_f_score_as_the_old_release_did(site):
    kept = (
        "SELECT * FROM images WHERE model = 'numbered' ORDER BY id",
        "SELECT * FROM calibrations WHERE model = 'numbered'",
    )
    before = [query(site, statement) for statement in kept]
    assert "recomputed " in site.command("audit", "verify", "--day", LAST, "--model", "numbered")
    before[0] = [(*row, None, None) for row in before[0]]  # the new columns source_labels and result_seconds
    assert [query(site, statement) for statement in kept] == before
    assert "numbered" not in [event.model for event in site.events("rewritten")]

    assert "60 new images, 0 changed" in catch_up(site.config, "numbered").summary
    old = csv.DictReader((site.folder / "scores.csv").read_text().splitlines())
    now, then = (
        {(row["day"], row["point_of_care"]): float(row["mmc_plus"]) for row in rows}
        for rows in (exported(site, "scores", "numbered"), old)
    )
    assert now == pytest.approx(then, abs=1e-9)
    assert {place for _, place in now} == {"", "0", "1"}
    assert not [row for row in exported(site, "alerts", "numbered") if "Version" in row["alert"]]


@on_sqlite
def test_rooms_0_and_f_that_were_one_become_two_without_a_false_drift(site):
    assert {row["point_of_care"] for row in exported(site, "scores", "merged")} == {"", "0"}
    assert "can no longer be recomputed" in site.command("audit", "verify", "--day", LAST, "--model", "merged")
    write_source(site, "merged", merged(STORED_DAYS + 5))
    assert "0 changed" in catch_up(site.config, "merged").summary
    latest = [row for row in exported(site, "scores", "merged") if row["day"] == str(day(STORED_DAYS + 4))]
    assert {row["point_of_care"]: row["images"] for row in latest} == {"": "420", "0": "210", "F": "210"}
    assert all(abs(float(row["mmc_plus"] or 0)) < 3 for row in latest)
    assert not [row for row in exported(site, "alerts", "merged") if "Drift" in row["alert"]]
    assert "intact" in site.command("audit", "verify")


def test_a_migration_that_is_cut_short_rounds_nothing(site, monkeypatch):
    before = query(site, "SELECT content, digest FROM images ORDER BY id")
    with monkeypatch.context() as patch:
        patch.setattr(rewriting, "_latest_write", lambda *_: 1 / 0)
        site.command("audit", "log", status=1)
    assert query(site, "SELECT content, digest FROM images ORDER BY id") == before
    assert query(site, "SELECT version_num FROM store_format") == [("0001",)]
