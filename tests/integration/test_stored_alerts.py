"""Alerts from the source's rows to the store, the export, the metrics and the report."""

import json
import sqlite3
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mmc_exporter.detectors.mmc_plus.detector import MMCPlus
from mmc_exporter.detectors.stuck import Stuck
from mmc_exporter.pipeline.scoring import stages
from tests.services import execute
from tests.small import ZONE, SmallSite, day, during, make_rows

ALL = {"scope": "overall"}


def without_outputs(rows):
    """A site that is quick to score, since it needs no transport."""
    return [{name: value for name, value in row.items() if "effusion" not in name} for row in rows]


def open_in_metrics(site):
    [family] = [f for f in text_string_to_metric_families(site.metrics()) if f.name == "mmc_alert_open"] or [None]
    return {(s.labels["alert"], s.labels.get("point_of_care", "")) for s in family.samples} if family else set()


def test_replayed_history_gets_its_episodes_and_a_fault_that_comes_and_goes_is_one_warning(tmp_path, store_url):
    rows = during(during(make_rows(105), range(105), model_version="1"), [75, 78, 84, 100], model_version="2")
    site = SmallSite(tmp_path, during(rows, range(80, 83), pred_effusion=0.5), store_url, draws=2).catch_up()
    assert [line for line in site.command("export", "alerts").splitlines() if "Component" not in line] == [
        "model,point_of_care,alert,subject,severity,opened,closed,closed_because",
        f"m,,MMCModelVersionChanged,2,warning,{day(75)},{day(91)},recovered",
        f"m,,MMCResultsStuck,,critical,{day(81)},{day(83)},recovered",
        f"m,,MMCModelVersionChanged,2,warning,{day(100)},,",
    ]
    assert site.metric("mmc_model_version_info", model_version="1") == 1
    assert site.metric("mmc_model_version_changed") == 1  # a site's installed rule reads this, and does not flap
    assert open_in_metrics(site) == {("MMCModelVersionChanged", "")}
    assert [event.kind for event in site.events("alert_opened", "alert_closed")].count("alert_opened") == len(
        site.alerts()
    )
    if store_url != "mmc.db":
        listed = "SELECT alert, opened, closed FROM history_alerts ORDER BY opened, point_of_care, alert"
        assert execute(store_url, listed) == [(a, day(o), c and day(c)) for a, _, _, o, c, _ in site.alerts()]


def test_a_page_that_late_results_undo_stays_in_the_trail_the_report_and_as_of(tmp_path, store_url):
    rows = make_rows(80, per_day=30)
    site = SmallSite(tmp_path, during(rows, range(77, 80), pred_effusion=None), store_url, draws=1).catch_up()
    paged, then = site.alerts("MMCResultsMissing"), datetime.now(UTC)
    assert paged == [("MMCResultsMissing", "", "", 78, None, "")]
    site.write(rows)
    assert site.catch_up().alerts("MMCResultsMissing") == []
    assert site.metric("mmc_results_missing") == 0
    assert site.alerts("MMCResultsMissing", as_of=then) == paged
    assert f"alert_revised: what was recorded of MMCResultsMissing for the whole site on {day(78)}" in site.command(
        "audit", "log"
    )
    site.command("report", "--output", tmp_path / "report.html")
    assert "MMCResultsMissing" in (tmp_path / "report.html").read_text().partition("Alerts that were withdrawn")[2]


def test_a_page_stays_open_while_no_image_says_otherwise(tmp_path):
    rows = during(make_rows(80), range(72, 80), pred_effusion=None) + make_rows(1, start=125)
    site = SmallSite(tmp_path, rows, draws=1).catch_up(125)  # the last images are today's, and make yesterday due
    assert site.metric("mmc_window_images", **ALL) == 0
    assert site.metric("mmc_results_missing") == 1
    assert site.metric("mmc_results_missing_ratio") is None
    assert site.metric("mmc_verdict", verdict="needs_action") == 1
    assert {(alert, place) for alert, place, _, _, closed, _ in site.alerts() if not closed} == open_in_metrics(site)


def test_rooms_that_close_open_or_thin_out_have_their_alerts_and_a_recalibration_ends_them(tmp_path):
    rows = without_outputs(make_rows(150))
    renamed = [row | {"point_of_care": "Ward 2"} if row["point_of_care"] == "Ward" else row for row in rows]
    site = SmallSite(tmp_path, rows[: 75 * 14] + renamed[75 * 14 :], draws=1).catch_up()
    assert [alert for alert in site.alerts() if alert[1]] == [
        ("MMCPointOfCareUncalibrated", "Ward 2", "", 76, None, ""),
        ("MMCPointOfCareSilent", "Ward", "", 81, None, ""),
    ]
    said = site.command("calibrate", "--from", day(80), "--to", day(149), "--by", "Dr Lee", "--reason", "renamed")
    assert "MMCPointOfCareSilent, MMCPointOfCareUncalibrated" in said
    assert {alert[4:] for alert in site.alerts()} == {(149, "recalibrated")}
    assert not open_in_metrics(site)


def test_a_small_room_that_stops_sending_images_does_not_warn_for_ever(tmp_path):
    rows = during(without_outputs(make_rows(115)), [72], point_of_care="Tent")
    assert SmallSite(tmp_path, rows, draws=1).catch_up().alerts("MMCPointOfCareUncalibrated") == [
        ("MMCPointOfCareUncalibrated", "Tent", "", 72, 108, "recovered")  # day 72 leaves the window on day 102
    ]


def test_rows_without_an_id_warn_while_the_reference_is_collected_and_until_a_week_after_the_repair(tmp_path):
    rows = without_outputs(make_rows(80))
    site = SmallSite(tmp_path, [row | {"image_id": None} if n % 20 == 0 else row for n, row in enumerate(rows)])
    assert open_in_metrics(site.catch_up(40).catch_up(66)) == {("MMCSourceRowsDropped", "")}
    site.write(rows)
    assert site.catch_up(67).catch_up(80).alerts() == [("MMCSourceRowsDropped", "", "", 39, 72, "recovered")]


def test_dropped_rows_are_not_blamed_on_a_day_before_the_read_that_found_them(tmp_path):
    site = SmallSite(tmp_path, without_outputs(make_rows(90)), draws=1).catch_up(75)
    site.write(during(site.rows, range(85, 90), image_id=None) + without_outputs(make_rows(1, start=90)))
    assert site.catch_up().alerts("MMCSourceRowsDropped") == [("MMCSourceRowsDropped", "", "", 90, None, "")]


def test_drift_that_ends_by_an_edited_threshold_is_not_called_recovered(tmp_path):
    rows = without_outputs(make_rows(72) + make_rows(25, start=72, shifted=True))
    site = SmallSite(tmp_path, rows, draws=1, threshold=3).catch_up().edit("m", threshold=500).catch_up()
    assert [alert[4:] for alert in site.alerts("MMCDriftDetected")] == [(96, "threshold_changed")]


def test_accuracy_that_the_reference_has_no_labels_to_judge_is_not_called_fine(tmp_path):
    site = SmallSite(tmp_path, during(make_rows(90), range(70), label_effusion=None), draws=1).catch_up()
    said = site.command("explain", "--day", day(89))
    assert said.startswith("m: not watched. It cannot be said whether the model is as accurate as it was, because")


@pytest.mark.parametrize(("stop", "days"), [(70, 75), (74, 106)])
def test_labels_that_stop_leave_accuracy_unwatched_since_that_day(tmp_path, stop, days):
    site = SmallSite(tmp_path, during(make_rows(days), range(stop, days), label_effusion=None), draws=1).catch_up()
    [explained] = json.loads(site.command("explain", "--json", "--day", day(days - 1)))
    assert (explained["verdict"]["level"], explained["verdict"]["since"]) == ("not watched", str(day(stop)))


def test_one_finding_whose_labels_stop_is_named_as_not_watched(tmp_path):
    rows = [
        row | {"pred_mass": row["pred_effusion"] / 2, "label_mass": row["label_effusion"]} for row in make_rows(106)
    ]
    site = SmallSite(tmp_path, during(rows, range(74, 106), label_mass=None), draws=1).catch_up()
    [explained] = json.loads(site.command("explain", "--json", "--day", day(105)))
    assert "as accurate as it was for mass" in explained["verdict"]["reason"]
    assert (explained["verdict"]["level"], explained["verdict"]["since"]) == ("not watched", str(day(74)))


def test_a_code_that_the_model_has_always_given_often_is_no_storm(tmp_path):
    rows = [row | {"pred_effusion": -999} if n % 5 == 0 else row for n, row in enumerate(make_rows(75))]
    assert SmallSite(tmp_path, rows, draws=1).catch_up().alerts("MMCResultsMissing") == []


def test_error_codes_from_one_server_in_eight_are_one_page(tmp_path):
    rows = make_rows(120)
    rows = [row | {"pred_effusion": -999} if 72 <= n // 14 < 110 and n % 8 == 0 else row for n, row in enumerate(rows)]
    [(*_, opened, closed, _)] = SmallSite(tmp_path, rows, draws=1).catch_up().alerts("MMCResultsMissing")
    assert opened < 100 and 110 < closed < 120


def test_a_point_of_care_called_whole_site_does_not_break_the_audit(tmp_path):
    site = SmallSite(tmp_path, during(without_outputs(make_rows(71)), range(71), point_of_care="whole site"), draws=1)
    assert "intact" in site.catch_up().command("audit", "verify")


def test_old_alerts_are_not_exported_while_the_first_scoring_passes_through_them(tmp_path, monkeypatch):
    site = SmallSite(tmp_path, during(without_outputs(make_rows(130)), range(75, 95), exam_code="NEW"), draws=1)
    site.catch_up(40)
    seen, commit = [], stages.commit

    def watched(*arguments):
        revised = commit(*arguments)
        seen.append((bool(site.alerts("MMCComponentDrifted")), open_in_metrics(site)))
        return revised

    monkeypatch.setattr(stages, "commit", watched)
    site.catch_up()
    assert seen == [(False, set())] + [(True, set())] * 3


def test_a_site_whose_answers_were_never_seen_is_not_called_fine_anywhere(tmp_path):
    for rows, level in ((without_outputs(make_rows(72)), "not watched"), (make_rows(72), "fine")):
        site = SmallSite(tmp_path / level, rows, draws=1).catch_up()
        [explained] = json.loads(site.command("explain", "--json", "--day", day(71)))
        assert explained["verdict"]["level"] == level
        next_morning = datetime.combine(day(72), datetime.min.time(), ZONE)
        assert f'mmc_verdict{{model="m",verdict="{level.replace(" ", "_")}"}} 1.0' in site.metrics(next_morning)
        site.command("report", "--to", day(71), "--output", tmp_path / "report.html")
        assert f"</svg>{level.capitalize()}</span>" in (tmp_path / "report.html").read_text()
    assert site.command("explain").startswith(f"m: not watched. Nothing after {day(71)} has been checked.")


@pytest.mark.parametrize("detector", [Stuck, MMCPlus])
def test_a_detector_that_fails_loses_nothing_and_the_next_pass_makes_up_for_it(tmp_path, monkeypatch, detector):
    rows = during(make_rows(72) + make_rows(20, start=72, shifted=True), range(84, 92), pred_effusion=0.99)
    site = SmallSite(tmp_path / "failing", rows, draws=1).catch_up(89)
    rows[78 * 14]["patient_age"] = 20  # so that days which have alerts are evaluated again
    site.write(rows)
    before = {alert[:4] for alert in site.alerts() if alert[4] is None}
    assert {"MMCDriftDetected", "MMCResultsStuck"} <= {alert[0] for alert in before}
    with monkeypatch.context() as patch:
        patch.setattr(detector, "step", lambda *_: 1 / 0)
        site.catch_up()
    assert before <= {alert[:4] for alert in site.alerts() if alert[4] is None}
    assert site.metric("mmc_drift_active", **ALL) == site.metric("mmc_results_stuck") == 1
    assert site.metric("mmc_alert_open", alert="MMCDetectorFailed", subject=detector.name) == 1
    assert site.table()[-1]["status"] == ("failed" if detector is MMCPlus else "scored")
    assert "intact" in site.command("audit", "verify", "--day", day(85))

    sound = SmallSite(tmp_path / "sound", rows, draws=1).catch_up()
    assert site.catch_up().alerts() == sound.alerts()
    assert site.scores() == pytest.approx(sound.scores(), abs=0.01)


def test_an_edited_alert_is_found_by_the_audit(tmp_path):
    site = SmallSite(tmp_path, during(without_outputs(make_rows(80)), range(72, 80), exam_code="NEW")).catch_up()
    assert site.alerts("MMCComponentDrifted")
    with sqlite3.connect(tmp_path / "mmc.db") as database:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute("UPDATE evaluations SET alerts = '[]'")
        database.executescript("DROP TRIGGER evaluations_no_update; UPDATE evaluations SET alerts = '[]'")
    assert f"alerts of m, {day(79)}, revision 1 was edited" in site.command("audit", "verify", status=1)
