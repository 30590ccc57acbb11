"""`review draw` and `review import`, through the commands."""

import csv
import io
import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mmc_exporter.store import retention, reviews
from tests.integration.test_explanations import get, text_of
from tests.small import SmallSite, day, make_rows

DAYS, POINT = 30, 0.4
ROWS = [
    row | {"pred_size": row["patient_age"] + 3, "pred_mass": row["pred_effusion"] / 2, "label_effusion": label}
    for index, row in enumerate(make_rows(DAYS, 10))
    for label in [row["label_effusion"] * (index % 7 > 0)]  # the labels miss one in seven
]
TRUTHS = {row["image_id"]: row["label_effusion"] for row in make_rows(DAYS, 10)}
SETTINGS = {"operating_points": {"effusion": POINT}, "outputs": {"size": {"type": "number", "unit": "mm"}}}


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    """A site that is still collecting its reference, which takes no time to score."""
    return SmallSite(tmp_path_factory.mktemp("review"), ROWS, **SETTINGS).catch_up(DAYS)


@pytest.fixture
def site(collected, tmp_path):
    shutil.copytree(collected.folder, tmp_path, dirs_exist_ok=True)
    return SmallSite(tmp_path, ROWS, **SETTINGS)


def draw(site, size, *options, finding="effusion"):
    lines = site.command("review", "draw", "--finding", finding, "--size", size, *options).splitlines()
    return list(csv.DictReader(line for line in lines if line.count(",") == 4 and " " not in line))


def submit(site, rows, *options, truths=TRUTHS, columns=("case", "image_id", "truth"), status=0):
    """What `review import` prints of a file with these rows, and their truths filled in."""
    out = io.StringIO()
    writer = csv.DictWriter(out, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(row | {"truth": truths[row["image_id"]]} for row in rows)
    (site.folder / "reads.csv").write_text(out.getvalue())
    return site.command("review", "import", site.folder / "reads.csv", "--by", "Dr <Lee>", *options, status=status)


def estimates(site, rows, *options, **how):
    return json.loads(next(line for line in submit(site, rows, "--json", *options, **how).splitlines() if "{" in line))


def test_a_worklist_is_blind_and_the_same_until_its_seed_changes(site):
    rows = draw(site, 50)
    assert list(rows[0]) == ["case", "image_id", "day", "finding", "truth"]
    assert len({row["image_id"] for row in rows}) == 50 and {row["truth"] for row in rows} == {""}
    assert [row["day"] for row in rows] != sorted(row["day"] for row in rows)
    submit(site, rows)
    assert draw(site, 50) == rows and len(site.events("review_drawn")) == 1
    assert {row["image_id"] for row in draw(site, 50, "--seed", 1)} != {row["image_id"] for row in rows}
    assert {row["day"] for row in draw(site, 50, "--from", day(3), "--to", day(4))} == {str(day(3)), str(day(4))}


def test_a_whole_period_that_is_read_gives_its_own_figures_on_either_store(tmp_path, store_url):
    site = SmallSite(tmp_path, ROWS, store_url, **SETTINGS).catch_up(DAYS)
    found = estimates(site, draw(site, 1000))
    sick, outputs = np.array(list(TRUTHS.values())) == 1, np.array([row["pred_effusion"] for row in ROWS])
    yes = outputs >= POINT
    right = (yes[sick].mean(), 1 - yes[~sick].mean(), sick[yes].mean(), roc_auc_score(sick, outputs))
    assert list(found) == ["sensitivity", "specificity", "ppv", "auroc"]
    for measure, value in zip(found.values(), right, strict=True):
        assert measure == pytest.approx({"value": value, "lower": value, "upper": value})
    assert "intact" in site.command("audit", "verify")


def test_a_finished_list_replaces_the_half_done_one_and_the_trail_keeps_both(site):
    rows = draw(site, 120)
    assert estimates(site, rows[:10])["sensitivity"] == {"value": None, "lower": None, "upper": None}
    half, whole = (estimates(site, part)["ppv"] for part in (rows[:40], rows))
    assert whole["upper"] - whole["lower"] < half["upper"] - half["lower"]
    with site.store.read() as connection:
        assert [found.result.reads for found in reviews.imports(connection, "m")] == [120]
    log = site.command("audit", "log")
    assert all(f"{reads} of 120 cases were read" in log for reads in (10, 40, 120)) and "by Dr <Lee>" in log
    assert "1.2.0." not in site.command("audit", "log", "--json")
    lower_half = submit(site, rows[60:])
    assert "60 of that import's reads are not in this file" in lower_half and "60 cases were passed over" in lower_half


def test_an_edited_truth_in_the_trail_is_found(site):
    submit(site, draw(site, 30))
    with closing(sqlite3.connect(site.folder / "mmc.db")) as database, database:
        database.execute("DROP TRIGGER events_no_update")
        database.execute(
            "UPDATE events SET details = replace(details, ',0.0,', ',1.0,') WHERE kind = 'review_imported'"
        )
    assert "was edited" in site.command("audit", "verify", status=1)


def test_labels_that_change_after_the_draw_and_pruning_leave_its_estimates_alone(site):
    rows = draw(site, 60)
    before = estimates(site, rows)
    site.write([row | {"label_effusion": TRUTHS[row["image_id"]]} for row in ROWS])
    site.catch_up(DAYS)
    assert estimates(site, rows) == before
    with site.store.write() as connection:
        retention.prune(connection, "m", day(20))
        kept = [case for case, _ in reviews.truths(connection, "m")]
    assert sorted(case.image_id for case in kept) == sorted(r["image_id"] for r in rows if r["day"] >= str(day(20)))
    assert estimates(site, rows) == before
    assert "are pruned" in site.command(
        "review", "draw", "--finding", "effusion", "--size", 9, "--from", day(0), status=1
    )


def test_the_next_draw_assumes_the_rates_that_a_review_found(site):
    submit(site, draw(site, 1000))
    draw(site, 50)
    rates = site.events("review_drawn")[-1].details["design"][0]["rates"]
    found = np.mean([row["label_effusion"] for row in ROWS if TRUTHS[row["image_id"]]])
    assert rates == pytest.approx({"sensitivity": (100 * 0.85 + 300 * found) / 400, "specificity": 0.9975}, abs=1e-4)


def test_a_file_of_ids_alone_finds_its_review_unless_two_findings_fit(site):
    rows, ids_alone = draw(site, 60), {"columns": ("truth", "image_id")}
    draw(site, 60, "--seed", 1)
    everything = draw(site, 1000)
    assert estimates(site, rows[::-1], **ids_alone) == estimates(site, rows)
    draw(site, 1000, finding="mass")
    assert "Choose one with --review" in submit(site, everything, status=1, **ids_alone)
    assert "of effusion" in submit(site, everything, "--review", everything[0]["case"][:8], **ids_alone)


def test_a_wrong_file_records_nothing(site):
    rows, others = draw(site, 30), draw(site, 30, "--seed", 1)
    assert "line 32 of the file: it is of review" in submit(site, rows + others, status=1)
    assert "has no review ZZZZZZZZ" in submit(site, [rows[0] | {"case": "ZZZZZZZZ-001"}], status=1)
    settings = {"source": {"file": "rows.parquet"}, "reference": {"from": day(0), "to": day(69)}}
    site.configure(models={"m": settings, "other": settings})
    assert "is of m, not of other" in submit(site, rows, "--model", "other", status=1)
    assert not site.events("review_imported")


def test_other_outputs_get_what_can_be_measured_of_them(site):
    ages = {row["image_id"]: row["patient_age"] for row in ROWS}
    assert "Bias                 3 mm" in submit(site, draw(site, 40, finding="pred_Size"), truths=ages)
    printed = submit(site, draw(site, 80, finding="mass"))
    assert "Sensitivity  unknown" in printed and "AUROC        0.9" in printed and "`operating_points`" in printed
    assert "Did you mean effusion?" in site.command("review", "draw", "--finding", "efusion", "--size", 9, status=1)


def test_export_labels_has_each_read_once(site):
    rows = draw(site, 30)
    submit(site, rows[:25], truths=dict.fromkeys(TRUTHS, 0))
    everything = draw(site, 1000)
    submit(site, [row for row in everything if row["day"] == str(day(0))])
    exported = csv.DictReader(io.StringIO(site.command("export", "labels")))
    found = sorted((row["image_id"], row["finding"], row["label"]) for row in exported if row["origin"] == "review")
    right = {row["image_id"]: 0 for row in rows[:25]} | {row["image_id"]: TRUTHS[row["image_id"]] for row in ROWS[:10]}
    assert found == sorted((image_id, "effusion", str(truth)) for image_id, truth in right.items())


@pytest.mark.parametrize("scored", [False, True])
def test_the_page_and_the_report_give_the_result_with_its_days_reads_and_reviewer(site, scored):
    if scored:
        (site.folder / "scored").mkdir()
        site = SmallSite(site.folder / "scored", make_rows(72), operating_points={"effusion": POINT}).catch_up(72)
    first, last = (day(60), day(70)) if scored else (day(10), day(19))
    rows = draw(site, 150, "--from", first, "--to", last, "--point-of-care", "ward" if scored else "")
    truths = {row["image_id"]: row["label_effusion"] for row in site.rows}
    value = estimates(site, rows[:60], truths=truths)["sensitivity"]["value"]

    def report(*options):
        site.command("report", "--output", site.folder / "report.html", *options)
        return (site.folder / "report.html").read_text()

    for html in (get(site), report()):
        assert "<Lee>" not in html and "1.2.0." not in html
        assert f"{first} to {last} Sensitivity Specificity PPV AUROC {value:.2f} " in text_of(html)
        assert re.search(r"60 of \d+ cases were read by Dr <Lee>", text_of(html))
    if scored:
        assert "Review Dr <Lee> read 60 cases for a review of effusion in Ward" in text_of(html)
        assert "were read" not in get(site, point_of_care="Emergency") + get(site, day=str(day(59)))
        assert "were read" not in report("--from", day(71))
