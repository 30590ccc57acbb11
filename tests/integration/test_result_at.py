"""`result_at` and the positive rate, from a source to alerts, metrics and `check`."""

from datetime import datetime, timedelta

from mmc_exporter.store import calibrations
from tests.small import SmallSite, during, make_rows

SLOW_FROM = 78


def timed(rows, minutes):
    """The rows with results that took `minutes(row)`."""
    return [
        row | {"result_at": str(datetime.fromisoformat(row["acquired_at"]) + timedelta(minutes=minutes(row)))}
        for row in rows
    ]


def slow_on_the_ward(row):
    return 180 if row["point_of_care"] == "Ward" and int(row["image_id"].split(".")[3]) >= SLOW_FROM else 4


def test_a_running_site_gains_the_column_and_then_reprocesses_and_loses_it(tmp_path):
    rows = make_rows(82)
    site = SmallSite(tmp_path, rows, draws=2).catch_up(82)
    scores = site.table(scope=None)
    assert "No result_at column" in site.command("check")

    site.write(timed(rows, slow_on_the_ward))
    site.catch_up(82)
    assert site.table(scope=None) == scores
    assert site.alerts() == [("MMCResultsSlow", "Ward", "", SLOW_FROM + 1, None, "")]
    assert site.metric("mmc_result_time_median_seconds", point_of_care="Emergency") == 240
    assert site.metric("mmc_result_time_p90_seconds", point_of_care="Ward") == 3 * 3600
    assert site.metric("mmc_result_time_reference_median_seconds", point_of_care="Ward") == 240
    assert "usually half within 4 minutes" in site.command("explain", "--point-of-care", "Ward")

    judged = len(site.events("evaluated"))
    for later in (timed(rows, lambda _: 3000), rows):
        site.write(later)
        site.catch_up(82)
    assert len(site.events("evaluated")) == judged


def test_the_reference_keeps_its_times_and_a_second_row_of_an_image_is_no_slow_result(tmp_path):
    rows = timed(make_rows(80), lambda _: 4)
    again = [row | {"pred_effusion": 0.9999} for row in timed(rows[-42::3], lambda _: 600)]
    site = SmallSite(tmp_path, rows + again, draws=2, operating_points={"effusion": 0.3}).catch_up(80)
    assert site.metric("mmc_result_time_p90_seconds", scope="overall") == 240
    with site.store.read() as connection:
        frozen = calibrations.reference_images(connection, calibrations.load(connection, "m")[0])
    assert frozen.result_seconds[1] == 240
    yes = [row["pred_effusion"] >= 0.3 for row in rows[: 70 * 14]]
    assert site.metric("mmc_positive_reference_ratio", scope="overall", finding="effusion") == sum(yes) / len(yes)


def test_check_shows_the_times_and_why_there_are_none(tmp_path):
    rows = timed(make_rows(85), slow_on_the_ward)
    site = SmallSite(tmp_path, during(during(rows, [3], result_at="2023-12-01 10:00"), [4], result_at="pending"))
    text = site.command("check")
    assert "in the reference: half within 4 minutes and nine in ten within 4 minutes" in text
    assert "in the last week: half within 4 minutes and nine in ten within 3 hours" in text
    assert "14 unreadable_result_at" in text
    assert "Check the time zones" in text

    site.write([row | {"acquired_at": row["acquired_at"][:10]} for row in rows])
    assert "It needs a time of day in both" in site.command("check")
    site.write([row | {"result_at": "done"} for row in rows])
    assert "1,190 unreadable_result_at" in site.command("check")
