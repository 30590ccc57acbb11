"""The first pass after the upgrade mends a store of release 0.1.0 whose reference holds an error code."""

import csv
import shutil
from datetime import UTC, datetime

import pytest

from mmc_exporter.pipeline import refitting
from mmc_exporter.store import calibrations
from tests.small import SmallSite, day
from tests.stores.refit.make import ARCHIVE, LAST_DAY, SETTINGS, live, season

FIRST_RESCORED = 83  # earlier windows have pruned images


def unpacked(folder):
    site = SmallSite(folder, [])
    shutil.unpack_archive(ARCHIVE, folder)
    return site


def history(site):
    with site.store.read() as connection:
        return [(c.id, c.made_by, c.origin_id, c.effective_from) for c in calibrations.load(connection, "m")]


def used(site):
    return {index: int(row["calibration_id"]) for index, row in zip(site.scores(), site.table(), strict=True)}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    site = unpacked(tmp_path_factory.mktemp("refit"))
    site.verified_before = site.command("audit", "verify", "--day", day(LAST_DAY))
    site.alerts_before, site.before = site.alerts(), datetime.now(UTC)
    return site.catch_up()


def test_each_calibration_on_that_reference_is_refitted_in_its_place_and_the_clean_one_is_kept(upgraded):
    assert history(upgraded) == [
        (1, "configuration", 1, day(29)),
        (4, "upgrade", 1, day(29)),
        (2, "Dr Lee", 2, day(100)),
        (3, "Dr Lee", 1, day(110)),
        (5, "upgrade", 1, day(110)),
    ]
    ids = used(upgraded)
    assert [ids[index] for index in (FIRST_RESCORED - 1, FIRST_RESCORED, 99, 100, 109, 110)] == [1, 4, 4, 2, 2, 5]
    log = upgraded.command("audit", "log")
    assert "calibration 4, which refits calibration 1," in log
    assert "checked: 1, 2, 3; refitted: 1, 3" in log


def test_the_new_scores_are_those_of_a_site_that_began_with_this_release(upgraded, tmp_path):
    today = SmallSite(tmp_path, season(), **SETTINGS)
    live(today.command)
    ours, theirs = upgraded.scores(), today.scores()
    days = range(FIRST_RESCORED, LAST_DAY + 1)
    assert [ours[index] for index in days] == pytest.approx([theirs[index] for index in days], abs=1e-3)
    assert float(upgraded.table()[-1]["predictions"]) > 10


def test_old_scores_stay_as_revisions_and_every_day_can_be_verified(upgraded):
    with (upgraded.folder / "scores.csv").open() as file:
        old = list(csv.DictReader(file))
    assert float(old[-1]["predictions"]) < 1
    assert upgraded.table(as_of=upgraded.before) == old
    assert upgraded.alerts(as_of=upgraded.before) == upgraded.alerts_before
    assert "recomputed" in upgraded.verified_before
    for index in (105, LAST_DAY):
        assert "recomputed" in upgraded.command("audit", "verify", "--day", day(index))


def test_a_refit_closes_no_alert_and_is_shown_as_no_persons_decision(upgraded):
    assert upgraded.alerts("MMCModelVersionChanged")[0][3:] == (75, 100, "recalibrated")
    assert {closed for *_, closed, why in upgraded.alerts() if why == "recalibrated"} == {100}
    upgraded.command("report", "--output", upgraded.folder / "report.html")
    report = (upgraded.folder / "report.html").read_text()
    assert "Dr Lee recalibrated" in report
    assert "upgrade recalibrated" not in report
    assert "by upgrade" not in report


def test_it_happens_once_also_if_the_first_try_is_killed(tmp_path, upgraded, monkeypatch):
    site = unpacked(tmp_path)
    append = refitting.trail.append

    def killed_at_the_end(connection, kind, *arguments, **options):
        if kind == "refitted":
            raise KeyboardInterrupt
        return append(connection, kind, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(refitting.trail, "append", killed_at_the_end)
        site.catch_up()
    assert len(history(site)) == 3
    site.command("calibrate", "--restore", 1, "--by", "Dr Lee", "--reason", "again")
    assert history(site.catch_up()) == [*history(upgraded), (6, "Dr Lee", 1, day(LAST_DAY))]
    assert site.scores() == upgraded.scores()
    assert len(site.events("refitted")) == 1
