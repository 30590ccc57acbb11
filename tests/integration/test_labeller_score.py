"""`labeller score`."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.chat_server import chat_server
from tests.services import load_rows
from tests.small import SmallSite, day, make_rows

YES, NO = "MARKER has a left pneumothorax.", "MARKER has no pneumothorax; the lungs, heart, and bones are normal."
HEDGED = "MARKER: a tiny pneumothorax cannot be excluded."
# Three found, one missed, two false alarms, four cleared and one empty. The last three rows cannot be scored.
CASES = [(YES, 1)] * 3 + [(NO, 1)] + [(YES, 0)] * 2 + [(NO, 0)] * 4 + [(HEDGED, 1), (YES, -1), (YES, ""), ("", 1)]
FIGURES = {
    "reports": 11,
    "empty": 1,
    "empty_positives": 1,
    "true_positives": 3,
    "false_positives": 2,
    "false_negatives": 1,
    "true_negatives": 4,
    "sensitivity": 3 / 4,
    "specificity": 4 / 6,
    "ppv": 3 / 5,
    "f1": 6 / 9,
}
PLAIN = "report_text,label_pneumothorax\n" + "".join(f'"{text}",{label}\n' for text, label in CASES)
SAVED = {
    "plain": PLAIN,
    "by a spreadsheet": "\ufeffOur audit;;\r\n;;\r\nLabel Pneumothorax;Report Text;Reader\r\n"
    + "".join(f'{ {1: "yes", 0: "no"}.get(label, label) };"{text}";A\r\n' for text, label in CASES).replace(
        " has", "\nhas"
    ),
    "joined": PLAIN.replace(f'"{HEDGED}', f'report_text,label_pneumothorax\r\n"{HEDGED}'),
}


def score(site, *arguments, status=0):
    printed = site.command("labeller", "score", *arguments, "--log.level", "debug", status=status)
    assert "MARKER" not in printed and not list(site.folder.glob("mmc.db*"))
    return printed


def saved(site, text):
    (site.folder / "own.csv").write_bytes(text.encode())
    return site.folder / "own.csv"


@pytest.fixture
def site(tmp_path):
    return SmallSite(tmp_path, [], reports={})


@pytest.mark.parametrize("form", SAVED)
def test_a_file_without_ids_or_dates_gives_the_figures_worked_out_by_hand(site, form):
    result = json.loads(score(site, saved(site, SAVED[form]), "--json"))
    assert result["findings"] == {"pneumothorax": FIGURES}
    assert (result["reports"], result["micro_f1"]) == (11, 6 / 9)


def test_parquet_is_scored_too_and_a_model_without_reports_tries_the_default_labeller(tmp_path):
    texts, labels = zip(*CASES[:11], strict=True)
    columns = {"report_text": texts, "label_pneumothorax": list(map(bool, labels)), "label_xyz": labels}
    pq.write_table(pa.table(columns), tmp_path / "own.parquet")
    lines = [" ".join(line.split()) for line in score(SmallSite(tmp_path, []), tmp_path / "own.parquet").splitlines()]
    assert "pneumothorax 11 1 3 2 1 4 0.750 0.667 0.600 0.667" in lines and "Micro F1: 0.667" in lines
    assert "does not know them: xyz" in lines[-1]


@pytest.mark.parametrize("kind", ["file", "mirror"])
def test_without_a_file_the_sources_rows_of_the_chosen_days_are_scored_once_each(site, kind, request):
    rows = [
        row | {"report_text": text, "label_pneumothorax": None if label == "" else label}
        for row, (text, label) in zip(make_rows(3, len(CASES)), CASES * 3, strict=True)
    ]
    site.write(rows + rows[:20])
    if kind == "mirror":
        load_rows(url := request.getfixturevalue("database_url"), site.rows)
        site.edit("m", source={"url": url, "table": "mmc_images"})
    assert json.loads(score(site, "--json"))["findings"]["pneumothorax"]["reports"] == 33
    assert json.loads(score(site, "--json", "--from", day(1), "--to", day(1)))["findings"]["pneumothorax"] == FIGURES


def test_an_endpoint_is_scored_on_every_kind_and_its_failures_are_no_labels(tmp_path):
    answers = {
        "MARKER 1": {"a": "present", "b": "present", "density": "B", "age": 100},
        "MARKER 2": {"a": "present", "b": "absent", "density": "B", "age": 111},
        "MARKER 3": {"a": "absent", "b": "absent", "density": None, "age": None},
        "MARKER 4": 400,
    }
    table = "report_text;label_a;label_b;label_density;label_age\n"
    table += "MARKER 1;1;0;b;103,5\nMARKER 2;1;0;A;110\nMARKER 3;1;MARKER;A;90\nMARKER 4;1;1;A;90\n"
    outputs = {"density": {"type": "class", "values": ["A", "B"]}, "age": {"type": "number", "unit": "months"}}
    with chat_server(lambda report: answers.get(report, answers["MARKER 3"])) as server:
        site = SmallSite(
            tmp_path, [], outputs=outputs, reports={"labeller": "endpoint", "url": server.url, "model": "m"}
        )
        printed = score(site, saved(site, table), status=1)
        lines = [" ".join(line.split()) for line in printed.splitlines()]
        assert {"density 3 1 0.500", "age (months) 3 1 2.250 -1.250", "Micro F1: 0.667"} <= set(lines)
        assert "b 2 0 0 1 0 1 - 0.500 0.000 0.000" in lines and "label_b: 1 values cannot be read" in printed
        assert (
            "1 reports could not be labelled, and are left out: reports.url: the endpoint answered HTTP 400" in printed
        )
        server.answer = lambda report: 401
        assert "no report could be labelled" in score(site, saved(site, table), status=1)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty. It needs a header row with report_text"),
        (f"{YES},1\n", "has no column report_text."),
        (f"Report,label_pneumothorax\n{YES},1\n", "has no column report_text (found: Report)"),
        (f"report_text,pneumothorax\n{YES},1\n", "has no column of labels"),
        (f"report_text,label_xyz\n{YES},1\n", "the labeller does not know xyz"),
        (f"report_text,label_pneumothorax\n{YES},\n", "nothing to score"),
        (f"report_text,label_pneumothorax\n{NO},0\n", "row 1 of the data: it has more cells than the header"),
        (f'report_text,label_pneumothorax\n"{YES},1\n', "its last quote is never closed"),
    ],
)
def test_a_file_that_cannot_be_scored_is_refused_with_the_cause(site, table, message):
    assert message in score(site, saved(site, table), status=1)


def test_a_source_that_cannot_be_scored_and_days_for_a_file_are_refused(site):
    assert "has no column report_text" in score(site, status=1)
    assert "All of FILE is scored" in score(site, saved(site, PLAIN), "--from", day(0), status=2)
    assert "has no `reports`" in score(site.edit("m", reports=None), status=1)
