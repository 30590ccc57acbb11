import json
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from mmc_exporter.store.encoding import row_digest
from tests.scored import back_up, restore
from tests.services import execute
from tests.small import SmallSite, day, make_rows

ROWS = make_rows(75, dimensions=3)
DAY = day(72)
SITE_SCORE = f"day = '{DAY}' AND point_of_care = ''"
PLACE = f"scores of m, whole site, {DAY}, revision"


@pytest.fixture(scope="module")
def scored(tmp_path_factory, postgres):
    site = SmallSite(tmp_path_factory.mktemp("audit"), ROWS, draws=2).catch_up()
    url = postgres.new_database()
    SmallSite(tmp_path_factory.mktemp("audit"), ROWS, url, draws=2).catch_up()
    back_up(postgres, url, site.folder / "store.dump")
    return site.folder


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, scored, tmp_path, postgres):
    """A store restored from its backup, with the triggers off, as its owner could."""
    if request.param == "postgresql":
        url = restore(postgres, scored / "store.dump")
        execute(url, "DROP FUNCTION refuse_change CASCADE")
        return SmallSite(tmp_path, ROWS, url, draws=2)
    with closing(sqlite3.connect(scored / "mmc.db")) as original:
        original.execute("VACUUM INTO ?", [str(tmp_path / "mmc.db")])
    with closing(sqlite3.connect(tmp_path / "mmc.db")) as copy:
        for (name,) in copy.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            copy.execute(f"DROP TRIGGER {name}")
    return SmallSite(tmp_path, ROWS, draws=2)


def tamper(site, *statements):
    with site.store.write() as connection:
        for statement in statements:
            connection.execute(text(statement))


def copy_of(table, where, change):
    return (
        f"CREATE TEMP TABLE forged AS SELECT * FROM {table} WHERE {where}",
        f"UPDATE forged SET {change}",
        f"INSERT INTO {table} SELECT * FROM forged",
    )


def test_a_restored_backup_verifies_recomputes_and_carries_on(site):
    shown = site.command("audit", "verify", "--day", DAY)
    assert "The record is intact" in shown
    stored = site.scores()[72]
    assert f"m, whole site, {DAY}: stored {stored:.4f}, recomputed {f'{stored:.4f}'[:-2]}" in shown
    site.write(ROWS + make_rows(1, start=75, dimensions=3))
    assert max(site.catch_up().scores()) == 75


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        (["UPDATE events SET actor = 'someone else' WHERE id = 2"], "event 2 was edited"),
        (["DELETE FROM events WHERE id = 1"], "event 1 was removed"),
        (copy_of("events", "id = 1", "id = (SELECT max(id) + 1 FROM events)"), "was edited or inserted"),
        ([f"UPDATE scores SET mmc_plus = mmc_plus - 1e-9 WHERE {SITE_SCORE}"], f"{PLACE} 1 was edited"),
        ([f"UPDATE scores SET components = '[]' WHERE {SITE_SCORE}"], f"{PLACE} 1 was edited"),
        ([f"DELETE FROM scores WHERE {SITE_SCORE}"], f"{PLACE} 1 was removed"),
        (copy_of("scores", SITE_SCORE, "revision = 2"), f"{PLACE} 2 has no sound event: it was inserted"),
        (["UPDATE calibrations SET reason = 'routine'"], "calibration 1 was edited"),
        (["DELETE FROM reference_parts WHERE part = 2"], "the reference of calibration 1 was edited"),
        ([f"UPDATE images SET content = '{{}}' WHERE day = '{DAY}'"], "14 of the window's stored images were edited"),
        ([f"DELETE FROM images WHERE day = '{DAY}'"], "not those that the score was computed from"),
    ],
)
def test_verify_names_the_place_that_was_tampered_with(site, statements, fault):
    tamper(site, *statements)
    assert fault in site.command("audit", "verify", "--day", DAY, status=1)


def test_an_event_rewritten_with_a_fitting_hash_breaks_the_next_link(site):
    first = site.events()[0]
    forged = vars(first) | {"details": "{}", "hash": None}
    tamper(site, f"UPDATE events SET details = '{{}}', hash = '{row_digest(forged)}' WHERE id = 1")
    assert "event 2 does not follow event 1" in site.command("audit", "verify", status=1)


def test_a_cut_off_tail_shows_against_the_exported_head(site):
    site.command("audit", "note", "--by", "Dr Lee", "--text", "reviewed, kept in use")
    assert site.command("audit", "log").endswith("note: Dr Lee: reviewed, kept in use\n")
    last = json.loads(site.command("audit", "log", "--json").splitlines()[-1])
    assert site.metric("mmc_audit_head_info", hash=last["hash"]) == 1
    site.command("audit", "verify", "--head", last["hash"])
    tamper(site, f"DELETE FROM events WHERE id = {last['id']}")
    assert "cut off" in site.command("audit", "verify", "--head", last["hash"], status=1)


def test_a_config_change_is_recorded_once(site):
    before = len(site.catch_up().events("config"))
    site.edit("m", threshold=12).catch_up().catch_up()
    (change,) = site.events("config")[before:]
    assert change.details["models"]["m"]["threshold"] == 12
    assert "throw-away-password" not in site.command("audit", "log", "--json")
