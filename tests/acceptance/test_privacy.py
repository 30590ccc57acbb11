"""A marker planted as a name, an id, a path, a password, a key and a report shows up nowhere that it must not."""

import csv
import re
import tempfile
from contextlib import suppress
from html import unescape
from pathlib import Path
from urllib.error import HTTPError

import pytest

from mmc_exporter.inputs.tables import formats
from mmc_exporter.store import images, schema
from tests.endpoint import thumbnail_endpoint, with_files
from tests.services import execute, load_rows, wait_for
from tests.small import SmallSite, day, make_rows

NAME, ID, PASSWORD, KEY = "zqxname", "zqxid", "zqxpassword", "zqxkey"
WORD = "zqxreport"
REPORT = f"FINDINGS: The lungs of Mr {WORD} are clear,\nand there is no pleural effusion."
WHO = ("--by", "IT", "--reason", "test")
COMMANDS = [
    ("check",),
    ("run",),
    *(("export", what) for what in ("scores", "components", "performance", "openmetrics")),
    ("explain",),
    ("explain", "--json"),
    ("calibrate", "--from", day(2), "--to", day(71), *WHO),
    ("audit", "note", "--by", "IT", "--text", "seen"),
    ("audit", "log", "--json"),
    ("audit", "log"),
    ("audit", "verify", "--day", day(72)),
    ("report", "--output", "report.html"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, owner = tmp_path_factory.mktemp("privacy"), postgres.new_database()
    rows = [row | {"image_id": f"{ID}{row['image_id']}", "patient_name": NAME} for row in make_rows(73, per_day=6)]
    rows = with_files(rows, folder / "pacs", PatientName=NAME, PatientID=ID)
    rows = [row | {"report_text": REPORT, "label_effusion": row["label_effusion"] or None} for row in rows]
    rows[-1] |= {"point_of_care": NAME, "exam_code": NAME, "image_path": f"../{ID}"}
    rows[-2] |= {"image_path": f"{ID}/absent.dcm"}
    (folder / "pacs" / rows[-3]["image_path"]).write_text(NAME * 100)
    load_rows(owner, [*rows, rows[0]])
    execute(owner, f"CREATE ROLE site SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    execute(owner, "CREATE VIEW casting AS SELECT image_id, acquired_at, patient_name::int AS kvp FROM mmc_images")
    execute(owner, "CREATE VIEW garbled AS SELECT image_id, acquired_at, patient_name AS kvp FROM mmc_images")
    execute(
        owner, "CREATE VIEW miscast AS SELECT image_id, acquired_at, pred_effusion, report_text::int FROM mmc_images"
    )
    url = owner.replace(f"{postgres.user}:{postgres.password}", f"site:{PASSWORD}")
    with thumbnail_endpoint() as endpoint:
        files = {"root": "pacs", "encoder": f"{endpoint.url}?token={KEY}", "api_key": KEY}
        site = SmallSite(folder, [], url, source={"url": url, "table": "mmc_images"}, images=files, draws=2)
        site.edit("m", reports={})
        site.url, site.endpoint = owner, endpoint
        yield site


def test_no_command_page_or_metric_shows_the_marker(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    site.endpoint.refusing = True
    shown = [site.run("run", "--log.level", "debug", status=1).stderr]
    site.endpoint.refusing = False
    shown += [site.command(*command, "--log.level", "debug") for command in COMMANDS]
    shown.append((site.folder / "report.html").read_text())
    with site.serve("--log.level", "debug") as exporter:
        exporter.wait_for_log("up to date")
        wait_for(lambda: exporter.value("mmc_plus", scope="overall") is not None)
        shown += [exporter.get("/metrics"), home := exporter.get("/")]
        for link in set(re.findall(r'href="(?!#|data:|https?:)([^"]*)"', home)):
            shown.append(exporter.get("/" + unescape(link).removeprefix("./")))
        with pytest.raises(HTTPError) as refusal:
            exporter.get(f"/{ID}?{NAME}")
        shown.append(refusal.value.read().decode())
    shown.append(exporter.log.read_text())
    assert [text[:200] for text in shown if "zqx" in text.lower()] == []

    assert ID in site.command("export", "images")
    labels = site.command("export", "labels")
    assert (ID in labels, ",0,report" in labels, WORD in labels) == (True, True, False)
    assert WORD not in str([execute(site.url, f"SELECT * FROM {table}") for table in schema.metadata.tables])
    views = execute(site.url, "SELECT viewname FROM pg_views WHERE viewname LIKE 'history%'")
    assert "zqx" not in str([execute(site.url, f"SELECT * FROM {view}") for (view,) in views])
    assert not execute(site.url, f"SELECT 1 FROM files WHERE header LIKE '%{NAME}%'")
    assert execute(site.url, f"SELECT count(*) FROM images WHERE content LIKE '%{NAME}%'") == [(1,)]


@pytest.mark.parametrize(
    ("typed", "mistyped"),
    [
        (PASSWORD, PASSWORD + "2"),
        ("table: mmc_images", "table: casting"),
        ("table: mmc_images", "table: garbled"),
        ("table: mmc_images", "table: miscast"),
        ("postgresql://", "postgresql:/"),
        ("api_key: ", "api_key: ["),
        ("api_key:", "apikey:"),
    ],
)
def test_no_failure_shows_the_marker(site, typed, mistyped, monkeypatch):
    monkeypatch.chdir(site.folder)
    original = site.config_file.read_text()
    site.config_file.write_text(original.replace(typed, mistyped))
    try:
        shown = [site.command(command, "--log.level", "debug", status=1) for command in ("check", "run")]
    finally:
        site.config_file.write_text(original)
    assert "zqx" not in " ".join([*shown, site.command("audit", "log", "--json")])


def test_an_unforeseen_error_is_named_without_its_text(tmp_path, monkeypatch):
    def fail(*_):
        raise KeyError(ID)

    monkeypatch.setattr("mmc_exporter.store.images.save", fail)
    shown = SmallSite(tmp_path, make_rows(3)).command("run", "--log.level", "debug", status=1)
    assert "unexpected KeyError" in shown
    assert ID not in shown


@pytest.fixture
def csv_site(tmp_path):
    """Its rows end in CRLF and its reports' lines in LF, as a spreadsheet saves them."""
    rows = [row | {"report_text": f"{REPORT} {row['image_id']}"} for row in make_rows(3)]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return SmallSite(tmp_path, [], source={"file": "rows.csv"}, reports={})


def test_no_temporary_file_holds_a_report(csv_site, monkeypatch):
    folder, written, tables = csv_site.folder / "temporary", [], []

    def looking(work):
        def wrapper(*arguments):
            result = work(*arguments)
            for handle in Path("/proc/self/fd").iterdir():  # a file without a name is found only here
                with suppress(OSError):
                    if handle.readlink().is_relative_to(folder):
                        written.append(handle.read_bytes())
            if work is load_csv:
                tables.append(str(arguments[0].sql("FROM cells").fetchall()))  # DuckDB may write these to disk
            return result

        return wrapper

    folder.mkdir()
    load_csv = formats._load_csv
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr("mmc_exporter.pipeline.ingest.spool.IN_MEMORY_BYTES", 1)
    monkeypatch.setattr(formats, "_load_csv", looking(load_csv))
    monkeypatch.setattr(images, "save", looking(images.save))
    csv_site.catch_up(today=3)

    assert b"Emergency" in written[-1]
    assert "Emergency" in tables[0]
    assert WORD not in str([*written, *tables, *(file.read_bytes() for file in csv_site.folder.glob("mmc.db*"))])


@pytest.mark.parametrize(
    ("sound", "broken"),
    [
        (b'"FINDINGS', b'"FIND"INGS'),
        (b'"FINDINGS', b"FINDINGS, first"),
        (b"lungs", b"l\xfcngs"),
        (b'.0.1"\r', b'.0.1",x,y\r'),
    ],
)
def test_no_broken_file_shows_a_report(csv_site, sound, broken):
    file = csv_site.folder / "rows.csv"
    file.write_bytes(file.read_bytes().replace(sound, broken))
    shown = [csv_site.command(command, "--log.level", "debug", status=1) for command in ("check", "run")]
    assert all("rows.csv" in text for text in shown)
    assert WORD not in " ".join([*shown, csv_site.command("audit", "log", "--json")])
