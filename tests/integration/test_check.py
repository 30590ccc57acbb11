import re
from datetime import date

from tests.small import SmallSite, day, make_rows


def test_check_names_columns_gaps_and_lateness_and_stores_nothing(tmp_path):
    rows = make_rows(100)
    for index, row in enumerate(rows):
        row |= {"pointofcar": row.pop("point_of_care"), "PatientSex": "F" if index % 4 else None, "patient_name": "X"}
        row["pred_effusion"] = row["pred_effusion"] if index < 98 * 14 else None
        row["label_effusion"] = row["label_effusion"] if index < 90 * 14 and index % 2 else None
    site = SmallSite(tmp_path, rows)
    shown = site.command("check")
    assert re.search(r"patient_sex \(as PatientSex\) +25.0% missing", shown)
    assert "Column pointofcar is ignored, but looks like point_of_care" in shown
    assert "never read: patient_name" in shown
    assert "Results: on 100% of images; up to 2 days late" in shown
    assert "result_delay_hours: 48" in shown
    assert "Labels: on 50% of images; up to 10 days late" in shown
    assert "Whole site: 980 images, and lately 14.0 a day; can be calibrated." in shown
    assert not (tmp_path / "mmc.db").exists()


def test_the_settings_that_check_suggests_to_a_small_site_work(tmp_path):
    site = SmallSite(tmp_path, make_rows(300, per_day=3))
    shown = site.command("check", status=1)
    window, first, last = re.search(r"`window_days: (\d+)`, `reference: \{from: (\S+), to: (\S+)\}`", shown).groups()
    site.edit("m", window_days=int(window), reference={"from": first, "to": last})
    site.command("check")
    assert site.catch_up().metric("mmc_window_scored", scope="overall") == 1


def test_check_tells_a_new_site_when_it_can_be_calibrated(tmp_path):
    start = (date.today() - day(0)).days - 20
    site = SmallSite(tmp_path, make_rows(19, start=start), reference={"from": day(start), "to": day(start + 89)})
    assert f"can be calibrated once {day(start + 89)} is due" in site.command("check")
