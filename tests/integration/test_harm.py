"""MMCPerformanceDropped through whole passes: late labels, targets and recalibration."""

import re
from datetime import datetime

import pytest

from mmc_exporter.explain.verdict import verdict_on
from mmc_exporter.store.status import model_status
from tests.small import ZONE, SmallSite, day, make_rows

DROPPED = "MMCPerformanceDropped"
POINTS = {"effusion": 0.3}
ONSET = 75


def rows_of(days, *, onset=ONSET, labelled_through=None):
    """A model whose answers fall to a third, at a site without points of care."""
    rows = []
    for row in make_rows(days):
        date = row["acquired_at"][:10]
        row = {name: row[name] for name in ("image_id", "acquired_at", "pred_effusion", "label_effusion")}
        row["pred_effusion"] /= 3 if date >= str(day(onset)) else 1
        if labelled_through is not None and date > str(day(labelled_through)):
            row["label_effusion"] = None
        rows.append(row)
    return rows


def site_of(folder, rows, **settings):
    return SmallSite(folder, rows, draws=2, threshold=1000, **{"operating_points": POINTS, **settings})


def verdict(site):
    with site.store.read() as connection:
        return verdict_on(model_status(connection, site.config, "m").evaluation)


def test_a_recalibration_keeps_the_page_and_a_target_ends_it(tmp_path):
    site = site_of(tmp_path, rows_of(140)).catch_up()
    [(_, _, finding, opened, closed, _)] = site.alerts(DROPPED)
    assert (finding, closed) == ("effusion", None)
    assert ONSET <= opened < ONSET + 7
    labels = {"scope": "overall", "finding": "effusion", "measure": "sensitivity"}
    assert site.metric("mmc_performance_dropped_value", **labels) < 0.2
    assert site.metric("mmc_performance_dropped_standard", **labels) == pytest.approx(0.91, abs=0.05)
    first = site.metric("mmc_performance_dropped_first_timestamp_seconds", **labels)
    assert abs((datetime.fromtimestamp(first, ZONE).date() - day(ONSET)).days) <= 2

    # Backdated to before the page, so that only the inherited standard can raise it again.
    period = ("--from", day(ONSET), "--to", day(139), "--effective", day(ONSET))
    told = site.command("calibrate", *period, "--by", "Ann", "--reason", "an update")
    assert re.search(r"effusion: sensitivity 0\.[89]\d → 0\.0", told)
    assert "`targets: {effusion: {sensitivity: 0.0" in told
    assert [alert[3:] for alert in site.alerts(DROPPED)] == [(opened, None, "")]

    site.edit("m", targets={"effusion": {"sensitivity": 0.01}})
    assert [alert[3:] for alert in site.catch_up().alerts(DROPPED)] == [(opened, 139, "threshold_changed")]


def test_a_page_that_a_lower_operating_point_ends_is_no_recovery(tmp_path):
    site = site_of(tmp_path, rows_of(85)).catch_up()
    site.edit("m", operating_points={"effusion": 0})
    site.write(rows_of(95))
    assert [alert[5] for alert in site.catch_up().alerts(DROPPED)] == ["threshold_changed"]


def test_a_target_pages_a_model_that_was_never_good_enough(tmp_path):
    site = site_of(tmp_path, rows_of(75, onset=0), targets={"Effusion": {"Sensitivity": 0.8}}).catch_up()
    assert "against 0.80 as the target" in site.command("explain")


def test_labels_that_come_50_days_late_are_watched_and_page_when_they_show_a_fall(tmp_path):
    site = site_of(tmp_path, rows_of(121, labelled_through=71)).catch_up()
    assert verdict(site).level == "not watched"  # so far, they may as well have stopped

    site.write([*site.rows[: 72 * 14], site.rows[72 * 14] | {"label_effusion": 0}, *site.rows[72 * 14 + 1 :]])
    assert verdict(site.catch_up()).level == "not watched"  # one stray label shows nothing

    site.write(rows_of(123, labelled_through=73))
    found = verdict(site.catch_up())
    assert found.level != "not watched"
    assert any(f"known only up to {day(73)}" in gap.text for gap in found.gaps)

    site.write(rows_of(160, labelled_through=75, onset=76))
    assert verdict(site.catch_up()).level == "not watched"  # two more days' labels, in five weeks without a pass

    site.write(rows_of(161, labelled_through=85, onset=76))
    assert (verdict(site.catch_up()).alert, len(site.alerts(DROPPED))) == (DROPPED, 1)
    assert f"to {day(85)}, against" in site.command("explain")

    site.write([row | {"label_effusion": row["label_effusion"] and 0} for row in site.rows])
    assert verdict(site.catch_up(accept_changes=True)).alert == DROPPED  # no positive is left to show a recovery


def test_a_recalibration_ends_the_page_of_rescaled_scores_whose_operating_point_followed_them(tmp_path):
    site = site_of(tmp_path, rows_of(ONSET), operating_points={"effusion": 0.6}).catch_up()
    site.edit("m", operating_points={"effusion": 0.2})
    site.write(rows_of(136))
    assert "in the reference at today's operating point" in site.catch_up().command("explain")
    site.command("calibrate", "--from", day(ONSET), "--to", day(135), "--by", "Ann", "--reason", "a new scale")
    assert [alert[4:] for alert in site.alerts(DROPPED)] == [(135, "recalibrated")]
