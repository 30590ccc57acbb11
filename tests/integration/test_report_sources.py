"""Reading reports from files and mirrors: whole, only when asked for, and never by way of a disk."""

import csv
import tempfile
from datetime import date
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmc_exporter.config import ModelConfig
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables import open_source
from tests.services import execute, load_rows

DAY = date(2024, 1, 1)
TEXTS = [
    'FINDINGS:\n\n1. No effusion; heart normal; lungs clear; bones intact; 2" tube.\nIMPRESSION:\tNormal, stable.',
    "Heart normal; lungs clear; no effusion; no mass; no nodule | signed | final | checked | sent",
    None,
    "Épanchement pleural.\n" * 20_000 + "End.",
]
ROWS = [
    {"image_id": str(n), "Report Text": text, "acquired_at": f"{DAY} 0{n}:00", "pred_x": 0.5}
    for n, text in enumerate(TEXTS)
]


def opened(source, **settings):
    return open_source("m", ModelConfig(source=source, reference={"from": DAY, "to": DAY}, **settings), ZoneInfo("UTC"))


def reports_of(source):
    with opened(source, reports={}) as found:
        assert [list(batch.columns) for batch in found.read(DAY, DAY)] == [["pred_x"]]
        [batch] = found.read_labels(DAY, DAY, own=True, reports=True)
    return list(batch.columns["report_text"])


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2)], ids=["all", "unquoted"])
@pytest.mark.parametrize(
    ("delimiter", "ending", "inside"), [(",", "\r\n", "\n"), (";", "\r\n", "\r\n"), ("\t", "\n", "\n")]
)
def test_a_csv_file_gives_each_report_whole_and_is_not_copied_to_disk(
    tmp_path, monkeypatch, rows, delimiter, ending, inside
):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        file.write(f"An export{ending}")
        writer = csv.DictWriter(file, ROWS[0], delimiter=delimiter, lineterminator=ending)
        writer.writeheader()
        writer.writerows(
            row | {"Report Text": (row["Report Text"] or "").replace("\n", inside)} for row in ROWS[rows][::-1]
        )
    assert reports_of({"file": tmp_path / "rows.csv"}) == TEXTS[rows]


@pytest.mark.parametrize("form", [str, str.encode, str.splitlines])
def test_a_parquet_file_gives_each_report_whole(tmp_path, form):
    rows = [row | {"Report Text": row["Report Text"] and form(row["Report Text"])} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    assert reports_of({"file": tmp_path / "rows.parquet"}) == TEXTS


def test_a_mirror_is_asked_for_reports_only_by_the_read_of_them(database_url):
    load_rows(database_url, ROWS)
    assert reports_of({"url": database_url, "table": "mmc_images"}) == TEXTS

    failing = 'SELECT image_id, acquired_at, pred_x AS label_x, "Report Text"::int AS report_text FROM mmc_images'
    execute(database_url, f"CREATE VIEW failing AS {failing}")
    with opened({"url": database_url, "table": "failing"}) as source:
        assert sum(map(len, source.read(DAY, DAY))) == len(ROWS)
        assert sum(map(len, source.read_labels(DAY, DAY, own=True, reports=False))) == len(ROWS)


def test_reports_whose_lines_have_become_rows_are_refused_and_a_footer_is_not(tmp_path):
    path, header = tmp_path / "rows.csv", "image_id,acquired_at,report_text,pred_x\n"
    rows = [f"{n},{DAY} 08:00,FINDINGS:\nLarge left effusion.,0.5\n" for n in range(20)]
    path.write_text(header + "".join(rows))
    with pytest.raises(ExporterError, match="row 2 of the data: it seems to be a further line of a report"):
        reports_of({"file": path})
    path.write_text(header + "".join(row.replace(":\n", ": ") for row in rows) + "20 rows were exported\n")
    assert reports_of({"file": path}) == ["FINDINGS: Large left effusion."] * 20
