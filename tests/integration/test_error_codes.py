"""Error codes through whole passes: what is stored, counted, said and raised."""

import re

import pytest

from mmc_exporter.store import calibrations, windows
from tests.small import SmallSite, day, during, make_rows

SETTINGS = {"draws": 2, "fields": {"point_of_care": "ignore"}}


def with_codes(rows):
    """An error code in every 25th output, and a placeholder in every 30th exposure."""
    return [
        row
        | {"exposure_uas": 2000 + index * 37 % 1000 if index % 30 else 99999999}
        | ({} if index % 25 else {"pred_effusion": -999})
        for index, row in enumerate(rows)
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Quiet until day 79, drifting until day 99, and then with nothing but error codes for answers."""
    rows = with_codes(make_rows(80, 10) + make_rows(25, 10, start=80, shifted=True))
    rows = during(rows, range(100, 105), pred_effusion=-1)
    return SmallSite(tmp_path_factory.mktemp("codes"), rows, threshold=5, **SETTINGS).catch_up()


def test_a_few_codes_open_nothing_and_hide_nothing_and_a_storm_is_a_model_that_has_stopped(site):
    assert min(opened for _, _, _, opened, *_ in site.alerts()) >= 80
    assert site.alerts("MMCDriftDetected")[0][4] is None
    [(*_, opened, closed, _)] = site.alerts("MMCResultsMissing")
    assert (opened in (100, 101, 102), closed) == (True, None)
    assert not site.alerts("MMCResultsStuck")


def test_they_are_counted_and_the_store_keeps_them(site):
    # The window has the rows 750 to 1049, of which the last 50 are the storm.
    assert site.metric("mmc_error_code_images", column="pred_effusion") == 10 + 50
    assert site.metric("mmc_error_code_images", column="exposure_uas") == 10
    with site.store.read() as connection:
        assert windows.load(connection, "m", day(0), day(0)).images.predictions["effusion"].min() == -999
        [calibration] = calibrations.load(connection, "m")
        assert calibrations.reference_images(connection, calibration).coded["pred_effusion"].sum() == 28
    assert "recomputed" in site.command("audit", "verify", "--day", day(104))


def test_they_reach_no_mean_and_no_auroc(site, tmp_path):
    [means] = re.findall(r"mean output for effusion (\S+) → (\S+)", site.command("explain"))[:1]
    assert 0.2 < float(means[0]) < float(means[1].rstrip(",.")) < 0.9
    blank = [row | {"pred_effusion": None} if row["pred_effusion"] < 0 else row for row in site.rows]
    without = SmallSite(tmp_path, blank, **SETTINGS).catch_up(until=day(75))

    def measures(each):
        return [(row["value"], row["band_lower"]) for row in each.table("performance") if row["day"] == str(day(75))]

    assert measures(site) == measures(without) != []


def test_check_names_the_columns_the_codes_and_their_counts(tmp_path):
    rows = [row | {"pred_size": 2 + index % 29} for index, row in enumerate(with_codes(make_rows(75, 10)))]
    rows[7]["pred_effusion"] = 48213907  # it might be a patient's number
    text = SmallSite(tmp_path, rows, outputs={"size": {"range": [0, 20]}, "mass": {}}, **SETTINGS).command("check")
    assert "in pred_effusion, which are left out: 31 images (-999 on 30, others on 1)." in text
    assert "in exposure_uas, which are left out: 25 images (99999999 on 25)." in text
    assert "pred_size is no probability, so it is scaled by its declared range: 0 to 20." in text
    assert "pred_size is outside its declared range on 34% of images" in text
    assert "mass is listed under `outputs`, but there is no column pred_mass" in text
    assert "48213907" not in text


def test_an_edited_range_stops_the_model_until_it_is_recalibrated(site):
    site.edit("m", outputs={"effusion": {"type": "score", "range": [0, 2]}})
    error = site.attempt().error
    site.edit("m", outputs={})
    assert "outputs changed since calibration 1" in error


def test_a_drift_stays_open_when_its_finding_turns_to_codes_and_the_other_is_steady(tmp_path):
    steady, shifted = make_rows(125, 10), make_rows(125, 10, shifted=True)
    rows = [
        row | {"pred_mass": (other["pred_effusion"] if index < 950 else -1) if index >= 700 else own["pred_effusion"]}
        for index, (row, other, own) in enumerate(zip(steady, shifted, make_rows(125, 10, seed=1), strict=True))
    ]
    site = SmallSite(tmp_path, rows, threshold=5, **SETTINGS).catch_up()
    assert site.scores()[94] > 5 > 2 > site.scores()[124]
    assert [closed for *_, closed, _ in site.alerts("MMCDriftDetected")] == [None]
