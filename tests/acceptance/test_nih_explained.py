"""`explain` and the report on the NIH stream, against figures counted from the file itself."""

import csv
import gzip
import json
import re
from datetime import date

import pytest
from sklearn.metrics import roc_auc_score

from tests.browser import browser_page, overflows


@pytest.fixture(scope="module")
def site(nih_site):
    return nih_site()


@pytest.fixture(scope="module")
def rows(shared_data):
    with gzip.open(shared_data / "nih-stream.csv.gz", "rt") as file:
        return list(csv.DictReader(file))


def between(rows, first, last):
    return [row for row in rows if first <= row["acquired_at"][:10] <= last]


def test_explain_finds_the_view_position_its_shares_and_its_day(site, rows):
    (found,) = json.loads(site.run("explain", "--day", "2020-06-30", "--json").stdout)
    before, now = (
        sum(row["view_position"] == "AP" for row in part) / len(part)
        for part in (between(rows, "2019-10-01", "2019-12-31"), between(rows, "2020-06-01", "2020-06-30"))
    )
    assert found["components"][0]["component"] == "view_position"
    assert abs((date.fromisoformat(found["onset"]["day"]) - date(2020, 3, 10)).days) <= 3
    assert "Emergency" in found["origin"]["points_of_care"]
    assert f"1. view_position: AP {before:.0%} → {now:.0%}" in site.run("explain", "--day", "2020-06-30").stdout


def test_the_report_opens_offline_prints_and_agrees_with_the_file(site, rows):
    path = site.folder / "spring.html"
    site.run("report", "--output", path, "--from", "2020-02-01", "--to", "2020-05-31")
    with browser_page() as page:
        page.context.set_offline(True)
        page.goto(path.as_uri())
        text = page.inner_text("main")
        subgroups = page.locator("table", has_text="Sex F")
        column = subgroups.locator("thead th").all_inner_texts().index("Sex F")
        shown = subgroups.locator("tr", has_text="Effusion").locator("th, td").all_inner_texts()[column]
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins
        assert not overflows(page)
        assert not page.evaluate("[...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)")
        assert 5 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 12
    assert (page.requests, page.errors) == ([path.as_uri()], [])

    period = between(rows, "2020-02-01", "2020-05-31")
    women = [row for row in period if row["patient_sex"] == "F"]
    auroc = roc_auc_score([int(r["label_effusion"]) for r in women], [float(r["pred_effusion"]) for r in women])
    assert f"{auroc:.2f} ±" in shown
    counted = [int(n.replace(",", "")) for n in re.search(r"Images\s+about ([\d,]+)\s+about ([\d,]+)", text).groups()]
    assert counted == pytest.approx([len(between(rows, "2019-10-01", "2019-12-31")), len(period)], abs=10)
    for part in ("Summary", "Points of care", "MMD p-value", "Days in the normal range", "Drift began", "is intact"):
        assert part in text
    content = path.read_text()
    assert not any(row["image_id"] in content for row in period[::10])
