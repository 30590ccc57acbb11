from datetime import UTC, datetime

import pytest

from tests.small import SmallSite, day, make_rows

WHO = ("--by", "Dr Lee", "--reason", "new protocol, audited")
NEW_NORMAL = ("--from", day(80), "--to", day(144))


@pytest.fixture
def site(tmp_path):
    return SmallSite(tmp_path, make_rows(80) + make_rows(70, start=80, shifted=True)).catch_up()


def test_a_dry_run_shows_what_would_be_absorbed_and_changes_nothing(site):
    events = site.events()
    shown = site.command("calibrate", *NEW_NORMAL, *WHO, "--dry-run")
    assert "view_position" in shown
    assert "The drift open in the whole site since" in shown
    assert site.events() == events


def test_a_recalibration_closes_drift_keeps_old_scores_and_can_be_undone(site):
    before = site.table()
    assert "Calibration 2 is in force from 2024-05-29" in site.command("calibrate", *NEW_NORMAL, *WHO)
    assert site.table()[:-1] == before[:-1]
    assert site.metric("mmc_plus", scope="overall") < 3
    assert site.metric("mmc_drift_active", scope="overall") == 0
    assert site.metric("mmc_calibration_info", calibration_id="2", reference_from=str(day(80))) == 1
    site.catch_up()  # the config's reference is now out of date, but unedited
    site.edit("m", reference={"from": day(80), "to": day(144)}).catch_up()

    site.command("calibrate", "--restore", 1, *WHO)
    assert site.catch_up().table()[-1]["mmc_plus"] == before[-1]["mmc_plus"]
    assert site.metric("mmc_drift_active", scope="overall") == 1
    log = site.command("audit", "log")
    assert "by Dr Lee: new protocol, audited" in log
    assert "calibration 3, which puts back calibration 1," in log
    assert "intact" in site.command("audit", "verify", "--day", day(149))


def test_a_backdated_calibration_never_erases_a_crossing(site):
    before, then, crossings = site.table(), datetime.now(UTC), site.events("drift_opened")
    assert "This crossing stays" in site.command("calibrate", *NEW_NORMAL, *WHO, "--effective", day(82))
    assert site.events("drift_opened")[: len(crossings)] == crossings
    assert site.table(as_of=then) == before
    assert site.table()[: 82 - 29] == before[: 82 - 29]
    assert {row["calibration_id"] for row in site.table()[82 - 29 :]} == {"2"}


def test_a_room_that_opened_later_gets_a_calibration_of_its_own(tmp_path):
    opened = [row | {"point_of_care": "Clinic"} for row in make_rows(65, 7, start=70, seed=1)]
    site = SmallSite(tmp_path, make_rows(135) + opened).catch_up()
    assert site.metric("mmc_scope_calibrated", point_of_care="Clinic") == 0
    assert "calibrate --point-of-care" in site.command("check")
    others = site.table(), site.table(scope="Ward")
    site.command("calibrate", "--point-of-care", "clinic", "--from", day(70), "--to", day(134), *WHO)
    assert abs(site.metric("mmc_plus", point_of_care="Clinic")) < 3
    assert (site.catch_up().table(), site.table(scope="Ward")) == others


def test_a_calibration_takes_up_edited_settings_and_the_days_that_waited(tmp_path):
    site = SmallSite(tmp_path, make_rows(90)).catch_up(80)
    before = site.table()
    site.edit("m", window_days=25, fields={"exam_code": "ignore"})
    assert site.attempt().error
    site.command("calibrate", "--from", day(0), "--to", day(69), *WHO)
    after = site.catch_up().table()
    assert after[: len(before)] == before
    assert [(row["images"], row["calibration_id"]) for row in after[len(before) :]] == [("350", "2")] * 10
    assert site.metric("mmc_component_score", scope="overall", component="exam_code") is None
    assert "intact" in site.command("audit", "verify", "--day", day(79))


def test_a_calibration_that_fails_leaves_the_scores_as_they_were(tmp_path):
    site = SmallSite(tmp_path, make_rows(90), lookback_days=5).catch_up()
    before, original = site.table(), site.config_file.read_text()
    site.edit("m", fields={"view_position": "ignore"})
    assert "needs 59" in site.command("calibrate", "--from", day(40), "--to", day(80), *WHO, status=1)
    assert "is due" in site.command("calibrate", "--from", day(40), "--to", day(120), *WHO, status=1)
    site.config_file.write_text(original)
    assert site.catch_up().table() == before


def test_calibrate_keeps_the_values_of_a_vanished_column_as_a_pass_does(site):
    before = site.table()
    site.write([row | {"pred_effusion": None} for row in site.rows])
    site.command("calibrate", *NEW_NORMAL, *WHO)
    assert site.catch_up().table()[:-1] == before[:-1]
    assert site.metric("mmc_group_score", scope="overall", group="predictions") is not None


def test_a_period_that_cannot_be_read_fails_the_command_and_not_later_passes(tmp_path):
    rows = [row | {"patient_age": str(row["patient_age"])} for row in make_rows(100, 6)]
    site = SmallSite(tmp_path, rows, lookback_days=5).catch_up()
    site.write([row | {"patient_age": "old"} for row in rows[: 80 * 6]] + rows[80 * 6 :])
    assert "patient_age" in site.command("calibrate", "--from", day(0), "--to", day(69), *WHO, status=1)
    site.catch_up()


def test_putting_back_a_calibration_with_other_fields_leaves_the_past_alone(tmp_path):
    site = SmallSite(tmp_path, make_rows(150, 6), lookback_days=5).catch_up()
    before, original = site.table(), site.config_file.read_text()
    site.edit("m", fields={"view_position": "ignore", "exam_code": "ignore"})
    assert "fields changed" in site.command("check", status=1)
    site.command("calibrate", "--from", day(20), "--to", day(89), *WHO)
    site.config_file.write_text(original)
    site.command("calibrate", "--restore", 1, *WHO)
    assert site.catch_up().table()[:-1] == before[:-1]
    assert site.table()[-1]["mmc_plus"] == before[-1]["mmc_plus"]


def test_a_rooms_calibration_cannot_be_put_back_under_another_window(tmp_path):
    site, period = SmallSite(tmp_path, make_rows(72)).catch_up(), ("--from", day(0), "--to", day(69), *WHO)
    site.command("calibrate", "--point-of-care", "Ward", *period)
    assert "which Ward has to itself" in site.edit("m", window_days=14).command("calibrate", *period)
    assert "whole site needs" in site.edit("m", window_days=30).command("calibrate", "--restore", 2, *WHO, status=1)
