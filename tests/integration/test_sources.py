"""What must hold for a mirror, a CSV file and a Parquet file alike, and then what is particular to each."""

import csv
import gzip
import json
import os
import re
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from mmc_exporter.config import DatabaseUrl, ModelConfig, SourceConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.errors import ExporterError, SourceDownError
from mmc_exporter.inputs.tables import connection, open_source
from mmc_exporter.inputs.tables import source as source_module
from mmc_exporter.inputs.tables.mirror import MirrorTable
from mmc_exporter.store import Store
from tests.services import execute, free_port, load_csv, wait_for

ZONE = ZoneInfo("America/New_York")
ALWAYS = (date.min, date.max)
DAY = date(2020, 3, 10)
MANUAL = (Path(__file__).parents[2] / "docs" / "mirror.md").read_text()
ONE_ROW = "SELECT 'a' AS image_id, DATE '2020-03-10' AS acquired_at"


def opened(**source):
    return open_source("cxr", ModelConfig(source=source, reference={"from": DAY, "to": DAY}), ZONE)


def rows_of(batch):
    """A batch row by row, which is easier to compare."""
    columns = {
        "image_id": batch.image_ids,
        "acquired_at": batch.acquired_at,
        "day": batch.days,
        "fields": batch.fields_by_row(),
        "predictions": batch.findings_by_row("pred_"),
        "labels": batch.findings_by_row("label_"),
        **{name: batch.column(name) for name in ("model_version", "embedding", "image_path")},
    }
    return [SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def read(days=ALWAYS, **settings):
    with opened(**settings) as source:
        records = [record for chunk in source.read(*days) for record in rows_of(chunk)]
        source.raise_if_mostly_unreadable()
        return records, dict(source.problems)


@contextmanager
def refused(message, kind=ExporterError):
    with pytest.raises(ExporterError, match=rf"^models\.cxr\.source: .*{message}") as caught:
        yield
    assert caught.type is kind
    assert "MARKER" not in "".join(traceback.format_exception(caught.value, limit=0))


@pytest.fixture(scope="module")
def url(new_database):
    return new_database()


@pytest.fixture(params=["mirror", "csv", "parquet"])
def holding(request, tmp_path):
    """Makes a source of text columns, with ids and times unless they are given."""

    def holding(**columns):
        count = len(next(iter(columns.values())))
        columns = {"image_id": [f"{n:06}" for n in range(count)], "acquired_at": ["2020-03-10"] * count, **columns}
        path = tmp_path / "rows"
        if request.param == "parquet":
            pq.write_table(pa.table(columns), path)
            return {"file": path}
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        if request.param == "csv":
            return {"file": path}
        url = request.getfixturevalue("url")
        execute(url, "DROP TABLE IF EXISTS held")
        load_csv(url, "held", path, dict.fromkeys(columns, "text"))
        return {"url": url, "table": "held"}

    return holding


def test_values_as_hospitals_hold_them(holding):
    places = ['"A" \\ <b>', "=1+1", "Приёмное, 2", "N/A"]
    records, problems = read(
        **holding(
            point_of_care=places,
            PixelSpacing=["0.15\\0.15", "['0.15', '0.15']", " 0.15", "*"],
            PATIENT_AGE=["042Y", "018M", "97", "None"],
            kvp=[None, "NULL", "NaN", " "],
            pred_mass=["-3.5", "yes", "inf", None],
            label_mass=["1", "0.0", "-1", None],
            embedding=["[1, 2]", "{3,4}", "[1, 2, 3]", "[1, NaN]"],
            patient_name=["MARKER"] * 4,
        )
    )
    assert [record.image_id for record in records] == ["000000", "000001", "000002", "000003"]
    assert [record.fields for record in records] == [
        *(
            {"point_of_care": place, "pixel_spacing": 0.15, "patient_age": age}
            for place, age in zip(places, (42, 1.5, 90), strict=False)
        ),
        {},
    ]
    assert [record.predictions for record in records] == [{"mass": -3.5}, {"mass": 1}, {}, {}]
    assert [record.labels for record in records] == [{"mass": 1}, {"mass": 0}, {}, {}]
    assert [r.embedding if r.embedding is None else list(r.embedding) for r in records] == [[1, 2], [3, 4], None, None]
    assert problems == dict.fromkeys(
        ["unreadable_pred_mass", "uncertain_label_mass", "unreadable_embedding", "wrong_length_embedding"], 1
    )


def test_uncertain_labels_placeholder_ages_and_printed_vectors(holding):
    records, problems = read(
        **holding(
            label_mass=["-1"] * 11 + ["1"],
            patient_age=["999", "414", *["40.51368925"] * 10],
            pred_mass=["[0.25]"] * 12,
            embedding=[str(np.arange(40) / 4)] * 12,
        )
    )
    assert problems == {"uncertain_label_mass": 11, "unreadable_patient_age": 2}
    assert [record.labels for record in records] == [{}] * 11 + [{"mass": 1}]
    assert [record.fields for record in records] == [{}] * 2 + [{"patient_age": 40}] * 10
    assert (records[0].predictions, records[0].embedding.tolist()) == ({"mass": 0.25}, [n / 4 for n in range(40)])


@pytest.mark.parametrize("kind", ["parquet", "real[]", "jsonb"])
def test_an_output_in_an_array_type_must_hold_one_number(kind, url, tmp_path):
    def source(scores):
        if kind != "parquet":
            array = f"ARRAY{json.dumps(scores)}::real[]"
            return {"url": url, "query": f"{ONE_ROW}, {array if kind == 'real[]' else f'to_jsonb({array})'} AS pred_x"}
        pq.write_table(pa.table({"image_id": ["a"], "acquired_at": [DAY], "pred_x": [scores]}), tmp_path / "rows")
        return {"file": tmp_path / "rows"}

    for scores in ([0.25], [[0.25]]):
        assert read(**source(scores))[0][0].predictions == {"x": 0.25}
    for scores in ([0.75, 0.25], [None, 0.25], [[0.75, 0.25]]):
        with refused("positive class"):
            read(**source(scores))


def test_each_image_falls_on_its_site_day_once(holding, monkeypatch):
    monkeypatch.setattr(source_module, "CHUNK_ROWS", 1)
    days = {
        "2020-03-08 02:30:00": date(2020, 3, 8),  # the skipped hour
        "20200310": DAY,
        "2020-03-11T03:59:59Z": DAY,
        "2020-03-10 23:00:00-11:00": date(2020, 3, 11),
        "2020-11-01 01:30:00": date(2020, 11, 1),  # the repeated hour
    }
    with opened(**holding(acquired_at=list(days))) as source:
        chunks = list(source.read(*ALWAYS))
        assert [record.day for chunk in chunks for record in rows_of(chunk)] == list(days.values())
        assert [len({record.day for record in rows_of(chunk)}) for chunk in chunks] == [1] * 4
        assert [record.image_id for chunk in source.read(DAY, DAY) for record in rows_of(chunk)] == ["000001", "000002"]
        assert list(source.read(date(2020, 4, 1), date(2020, 10, 1))) == []
        assert source.oldest_day() == date(2020, 3, 8)
        assert source.newest_day(datetime(2020, 11, 1, 5, tzinfo=UTC)) == date(2020, 3, 11)
        assert source.newest_day(datetime(2020, 1, 1, tzinfo=UTC)) is None


def test_rows_without_an_id_or_a_time_are_left_out_and_counted(holding):
    ids = ["a", "a", "b", "c", None, "1.23457E+11", "d", "e", "f", "g", "h"]
    times = [*["20200310"] * 6, None, "soon", "1900-01-01", "20200310 99:00", f"{date.today().year + 2}-01-01"]
    records, problems = read((DAY, DAY), **holding(image_id=ids, acquired_at=times))
    assert [record.image_id for record in records] == ["a", "a", "b", "c"]
    assert problems == {"no_image_id": 2, "no_time": 4, "future_time": 1}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"kvp": ["MARKER", "MARKER", "120"]}, "column kvp: 2 of 3 values cannot be read"),
        ({"pred_mass": ["[0.9, 0.1]", "[0.2 0.8]"]}, "pred_mass: 2 of 2 .* one column for each finding"),
        ({"embedding": [str(np.zeros(1024))]}, "embedding: 1 of 1 .* cut short"),
        ({"patient_age": ["14797"]}, "patient_age: 1 of 1 .* name the unit"),
        ({"image_id": [None, None, "MARKER"]}, "most rows have no usable image_id"),
        ({"acquired_at": ["MARKER", None, "20200310"]}, "column acquired_at: most rows have no usable time"),
        ({"point_of_care": [f"MARKER {n}" for n in range(501)]}, "point_of_care has more than 500 different values"),
        ({"embedding": [str([0] * 8193)]}, "more than 8,192 numbers"),
        ({"patient_sex": ["F"], "PatientSex": ["M"]}, "two columns for patient_sex"),
        ({f"pred_{n}": ["0"] for n in range(201)}, "more than 200 findings"),
    ],
)
def test_a_column_that_cannot_be_used_is_named_and_not_quoted(holding, columns, message):
    with refused(message):
        read(**holding(**columns))


def test_a_source_with_no_readable_time_does_not_pass_for_empty(holding):
    with refused("no usable time"), opened(**holding(acquired_at=["43900"])) as source:
        source.newest_day(datetime.now(UTC))


def test_an_empty_source_has_no_days(holding):
    with opened(**holding(image_id=[])) as source:
        assert (source.oldest_day(), source.newest_day(datetime.now(UTC))) == (None, None)
        assert list(source.read(*ALWAYS)) == []


def test_vectors_unlike_the_stored_ones_stop_the_pass(holding):
    with opened(**holding(embedding=["[1, 2]"])) as source:
        source.embedding_length = 3
        [[record]] = map(rows_of, source.read(DAY, DAY))
        assert record.embedding is None
        with refused("do not have the 3 numbers"):
            source.raise_if_mostly_unreadable()


def test_near_misses_are_named_and_not_used(holding):
    columns = {name: ["1"] for name in ("PointOfCare", "gender", "view_postion", "PatientName", "Pred Lung Mass")}
    with opened(**holding(**columns)) as source:
        assert source.layout.used["point_of_care"] == "PointOfCare"
        assert source.layout.ignored == ["gender", "view_postion", "PatientName"]
        assert source.layout.near == {"gender": "patient_sex", "view_postion": "view_position"}
        assert (source.layout.outputs, source.layout.labelled) == ([Output(finding="lung_mass")], [])


def test_the_nih_stream_is_the_same_from_a_mirror_and_a_file(shared_data, url):
    path, days = shared_data / "nih-stream.csv.gz", (date(2020, 6, 1), date(2020, 6, 30))
    load_csv(url, "nih", path, {"pixel_spacing": "numeric", "pred_mass": "real"})
    records, problems = read(days, file=path)
    assert (len(records), problems) == (1677, {})
    assert read(days, url=url, table="public.NIH")[0] == records


CLEAN = "image_id,acquired_at,rows,pred_mass\n007,2020-03-04,2048,1.234\n008,2020-03-25,2500,0.5\n"
LONG = b"image_id,acquired_at\n" + b"a,20200310\n" * 30_000


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n008", "\n\ufeff" + CLEAN.partition("\n")[0] + "\r\n008") + "\r\n",
        "Chest films\n\n" + CLEAN.replace(",", "\t") + "\n\t\t\t\n",
        "Chest films,,,\n,,,\n" + CLEAN.upper(),
        "Image ID;Acquired At;Rows;pred_mass;\n007;04.03.2020;2.048;1,234;\n008;25.03.2020;2.500;0,5;\n",
        'image_id,acquired_at,rows,pred_mass\n007,3/4/2020,"2,048",1.234\n008,3/25/2020,"2,500",0.5',
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_result(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "it's [1].csv.gz").write_bytes(gzip.compress(text.encode()))
    records, problems = read(file=tmp_path / "it's [1].csv.gz")
    assert (records, problems) == read(file=tmp_path / "clean.csv")
    assert (records[0].image_id, records[0].fields, records[0].predictions) == ("007", {"rows": 2048}, {"mass": 1.234})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"MARKER,2020-03-10\n", "has no column image_id"),
        (b"image_id,study_date\nMARKER,20200310\n", r"has no column acquired_at \(found: study_date\)"),
        (b"image_id,acquired_at\nMARKER,03/04/2020\n", "row 1 of the data.*March or April"),
        (b"image_id;acquired_at;kvp\nMARKER;20200310;1,234\n", "column kvp .*decimals or for thousands"),
        (b"image_id;acquired_at;kvp;rows\na;20200310;0,5;2.048\nb;20200310;0.5;2\n", "column rows .*thousands"),
        (b"image_id,acquired_at,kvp\na,20200310,1\nMARKER,20200310,1,5\n", "row 2 of the data.*more cells"),
        (b'image_id,acquired_at\n"MARKER,20200310\nb,20200310\n', "quote"),
        pytest.param(LONG + b'"MARKER,20200310\nb,20200310\n', "quote is never closed", id="a late quote"),
        pytest.param(LONG + b"MARKER,20200310,1\r\nb,20200310\r\n", "more cells", id="a late cell"),
        (b"image_id,acquired_at\na,20200310\nacquired_at,image_id\r\n20200310,MARKER\r\n", "row 2 .* second header"),
        (b"image_id,acquired_at\nMARKER\xe9,20200310\n", "not UTF-8"),
        (b"PAR1 MARKER", "cannot be read as CSV or Parquet"),
    ],
)
def test_a_file_in_doubt_gets_a_message_with_the_cause(tmp_path, content, message):
    (tmp_path / "rows.csv").write_bytes(content)
    with refused(message):
        read(file=tmp_path / "rows.csv")


def test_a_missing_or_half_copied_file_is_never_read_as_a_short_one(tmp_path):
    path = tmp_path / "rows.csv.gz"
    with refused("No such file", SourceDownError):
        read(file=path)
    whole = gzip.compress(("image_id,acquired_at\n" + "".join(f"{n},20200310\n" for n in range(5000))).encode())
    path.write_bytes(whole[: len(whole) // 2])
    with refused("complete"):
        read(file=path)


def test_parquets_own_types_are_read(tmp_path):
    columns = {
        "image_id": [1, 2, 3],
        "acquired_at": pa.array([datetime(2020, 3, 11, 3, tzinfo=UTC)] * 3, pa.timestamp("ns", "UTC")),
        "pixel_spacing": pa.array([[0.143, 0.2]] * 3, pa.list_(pa.float32())),
        "is_stat": [True] * 3,
        "patient_age": pa.array([timedelta(14797)] * 3, pa.duration("ns")),
        "embedding": pa.array([[1, 2], None, [3, None]], pa.list_(pa.float32())),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    (first, second, third), problems = read(file=tmp_path / "rows.parquet")
    assert (first.image_id, first.day) == ("1", DAY)
    assert first.fields == {"is_stat": "true", "pixel_spacing": 0.143, "patient_age": 40}
    assert (first.embedding.tolist(), second.embedding, third.embedding) == ([1, 2], None, None)
    assert problems == {"unreadable_embedding": 1}


def test_a_mirrors_own_types_are_read(url):
    execute(url, "CREATE TYPE sex AS ENUM ('F', 'M'); CREATE DOMAIN volts AS numeric")
    [record], _ = read(
        url=url,
        query=f"""{ONE_ROW}, 'F'::sex AS patient_sex, 120.50::volts AS kvp, '{{0.143,0.2}}'::real[] AS pixel_spacing,
            true AS is_stat, 'PA'::char(8) AS view_position, '"CR"'::jsonb AS modality, '{{A,B}}'::text[] AS exam_code,
            interval '42 years 6 mons 3 hours' AS patient_age, false AS pred_mass, true AS label_mass""",
    )
    assert record.fields == {
        "patient_sex": "F",
        "is_stat": "true",
        "view_position": "PA",
        "modality": "CR",
        "exam_code": "A\\B",
        "kvp": 120.5,
        "pixel_spacing": 0.143,
        "patient_age": 42,
    }
    assert (record.predictions, record.labels) == ({"mass": 0}, {"mass": 1})


@pytest.mark.parametrize(
    "vector", ["'{1,-2}'::real[]", "'{1,-2}'::float8[]", "'{1,-2}'::numeric[]", "'{{1,-2}}'::int[]", "'[1,-2]'::jsonb"]
)
def test_a_mirrors_vector_types_are_read(url, vector):
    [record], _ = read(url=url, query=f"{ONE_ROW}, {vector} AS embedding")
    assert (record.embedding.tolist(), record.embedding.dtype) == ([1, -2], np.float32)


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "date", "text", "varchar"])
def test_an_index_serves_each_range_and_days_end_at_site_midnight(url, kind):
    table = f"timed_{kind}"
    execute(
        url,
        f"""SET TimeZone = 'America/New_York';
        CREATE TABLE {table} AS SELECT t::text AS image_id, t::{kind} AS acquired_at
        FROM generate_series(timestamptz '2019-01-01', '2020-12-31', '1 hour') AS t;
        INSERT INTO {table} VALUES ('untimed', NULL);
        CREATE INDEX ON {table} (acquired_at); ANALYZE {table}""",
    )
    short_day = date(2020, 3, 8)
    statement = MirrorTable(SourceConfig(url=url, table=table), {}, ZONE).select("*", short_day, short_day)
    plan = str(execute(url, f"EXPLAIN {statement}"))
    assert "Index" in plan
    assert "Seq Scan" not in plan
    with opened(url=url, table=table) as source:
        [records] = source.read(short_day, short_day)
        assert (len(records), source.problems) == (23, {"no_time": 1})
        assert (source.oldest_day(), source.newest_day(datetime(2020, 3, 11, 3, tzinfo=UTC))) == (date(2019, 1, 1), DAY)


def test_a_query_keeps_its_casts_percent_signs_strings_and_comments(url):
    query = f"""SELECT *, ':from; -- 100%s' AS exam_code FROM ({ONE_ROW}) AS t -- it's :to
        WHERE acquired_at::timestamp > :from::timestamp AND acquired_at < :to AND image_id LIKE 'a%'; /* end */"""
    [record], _ = read((DAY, DAY), url=url, query=query)
    assert record.fields == {"exam_code": ":from; -- 100%s"}


def test_the_manuals_view_role_and_query_work(database_url, postgres):
    execute(
        database_url,
        """CREATE TABLE study AS SELECT 1 AS study_id, timestamp '2020-03-10 14:30' AS started_at, 'ICU' AS department,
            'F' AS patient_sex, '042Y' AS patient_age, 'CHEST' AS body_part,
            '1.2' AS study_iuid, '20200310' AS study_date, '143000.000' AS study_time;
        CREATE TABLE image AS SELECT 1 AS study_id, '1.2.3' AS sop_instance_uid, 'AP' AS view_position, 90 AS kvp;
        CREATE TABLE result AS SELECT '1.2.3' AS sop_instance_uid, 0.25 AS pneumothorax;
        CREATE TABLE report (study_id int, pneumothorax boolean)""",
    )
    execute(database_url, re.search(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1])
    execute(database_url, "ALTER ROLE mmc_reader PASSWORD 'a b@c'")
    reader = database_url.replace(f"{postgres.user}:{postgres.password}", "mmc_reader:a%20b%40c")
    [record], _ = read(url=reader, table="mmc_images")
    assert (record.predictions, len(record.fields)) == ({"pneumothorax": 0.25}, 5)
    with refused("permission denied"):
        read(url=reader, table="study")
    execute(database_url, "DROP OWNED BY mmc_reader; DROP ROLE mmc_reader")

    query = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])["source"]["query"]
    with opened(url=database_url, query=query) as source:
        [[study]] = map(rows_of, source.read(DAY, DAY))
        assert study.acquired_at == record.acquired_at
        assert source.oldest_day() == source.newest_day(datetime.now(UTC)) == DAY


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "absent"}, 'has no table or view "absent"'),
        ({"query": "SELECT 1 AS image_id, 2 AS study_date"}, r"no column acquired_at \(found: study_date\)"),
        ({"query": f"{ONE_ROW}, voltage"}, "no such column at voltage"),
        ({"query": f"{ONE_ROW}; DROP TABLE t"}, "several statements"),
        ({"query": f"{ONE_ROW}, nextval('counter') AS kvp"}, "tries to write"),
        ({"query": f"{ONE_ROW}, ('MARKER' || random())::int AS kvp"}, "SQLSTATE 22P02"),
        ({"query": "SELECT generate_series(0, 100000) AS image_id, now() AS acquired_at"}, "more than 100,000 rows"),
    ],
)
def test_a_wrong_view_or_query_gets_one_message(url, settings, message):
    execute(url, "CREATE SEQUENCE IF NOT EXISTS counter")
    with refused(message):
        read(url=url, **settings)


def test_an_unreachable_mirror_is_down(url, postgres):
    with refused("password was refused", SourceDownError):
        read(url=url.replace(postgres.password, "MARKER"), table="t")
    with refused("no such database", SourceDownError):
        read(url=f"{url}_absent", table="t")
    with refused("not accepting connections", SourceDownError):
        read(url=f"postgresql://reader:MARKER@127.0.0.1:{free_port()}/pacs", table="t")
    with refused("did not finish it in 0.3 s", SourceDownError):
        read(url=url, query=f"{ONE_ROW} FROM pg_sleep(30)", timeout_seconds=0.3)


def test_a_byte_that_is_not_utf8_in_a_sql_ascii_database_costs_no_row(postgres):
    execute(postgres.url(), "CREATE DATABASE any_bytes ENCODING 'SQL_ASCII' TEMPLATE template0")
    url = postgres.url("any_bytes")
    execute(
        f"{url}?client_encoding=utf8",
        r"""CREATE TABLE "röntgen" (image_id text, acquired_at text, point_of_care varchar, kvp text, "pred_ödem" real);
        INSERT INTO "röntgen" VALUES ('a', '20200310', 'Süd', '120', 0.5);
        INSERT INTO "röntgen"
            VALUES ('b', '20200310', convert_from('S\374d', 'SQL_ASCII'), convert_from('\265', 'SQL_ASCII'));
        INSERT INTO "röntgen" VALUES ('c', convert_from('20200310 \374', 'SQL_ASCII'))""",
    )
    with opened(url=url, table="röntgen") as source:
        assert source.oldest_day() == source.newest_day(datetime.now(UTC)) == DAY
    (first, second), problems = read(url=url, table="röntgen")
    assert (first.fields, first.predictions) == ({"point_of_care": "Süd", "kvp": 120}, {"ödem": 0.5})
    assert (second.fields, problems) == ({"point_of_care": "S\ufffdd"}, {"unreadable_kvp": 1, "no_time": 1})


def test_of_several_hosts_the_first_that_answers_is_the_mirror_or_the_store(database_url, postgres):
    down, up = f"127.0.0.1:{free_port()}", f"127.0.0.1:{postgres.port}"
    for hosts in (f"{down},{up}", f"{up},{down}"):
        url = database_url.replace(up, hosts)
        assert str(DatabaseUrl(url)) == url.replace(postgres.password, "***")
        assert len(read(url=f"{url}?target_session_attrs=primary", query=ONE_ROW)[0]) == 1
        with Store.create(DatabaseUrl(url)).read() as store:
            assert store.exec_driver_sql("SELECT count(*) FROM events").scalar() == 0
    with refused("target_session_attrs", SourceDownError):
        read(url=f"{url}?target_session_attrs=standby", query=ONE_ROW)
    with refused(rf"reader:\*\*\*@{down},{down}/pacs: it is not accepting", SourceDownError):
        read(url=f"postgresql://reader:MARKER,1@{down},{down}/pacs", table="t")


def test_a_url_with_several_hosts_is_split_as_libpq_splits_it():
    url = DatabaseUrl("postgres://u:a%40b@[::1]:5433,h2,%2Frun%2Fpg:6432/db?sslmode=require").url
    assert (url.password, url.host, url.database) == ("a@b", None, "db")
    assert url.query == {"host": "::1,h2,/run/pg", "port": "5433,5432,6432", "sslmode": "require"}
    for wrong in ("u:p@MARKER,x:1@h/db", "u:MARKER,x/db", "u@h1:5432,/db", "u:p@MARKER:1,x/y@h/db"):
        with pytest.raises(ValueError) as refusal:
            DatabaseUrl(f"postgresql://{wrong}")
        assert "MARKER" not in str(refusal.value)


def test_a_frozen_server_times_out(url):
    sleepers = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(read, url=url, query=f"{ONE_ROW} FROM pg_sleep(30)", timeout_seconds=1.5)
        [(backend,)] = wait_for(lambda: execute(url, sleepers))
        os.kill(backend, signal.SIGSTOP)
        try:
            with refused("did not finish", SourceDownError):
                reading.result(timeout=20)
        finally:
            os.kill(backend, signal.SIGCONT)


def test_a_read_that_a_standby_cancels_is_tried_again(url, monkeypatch):
    execute(
        url,
        """CREATE TABLE conflicts AS SELECT 2 AS remaining;
        CREATE FUNCTION replay() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            IF (SELECT remaining FROM conflicts) > 0 THEN RAISE SQLSTATE '40001'; END IF; RETURN 120; END $$""",
    )
    query = f"{ONE_ROW}, replay() AS kvp"
    monkeypatch.setattr(connection, "RETRY_PAUSES_SECONDS", (0, 0))
    with refused("kept cancelling", SourceDownError):
        read(url=url, query=query)
    clock = SimpleNamespace(sleep=lambda _: execute(url, "UPDATE conflicts SET remaining = remaining - 1"))
    monkeypatch.setattr(connection, "time", clock)
    assert read(url=url, query=query)[0][0].fields == {"kvp": 120}


def test_no_read_is_open_while_a_chunk_is_in_use(url):
    sessions = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'mmc-exporter' AND datname = current_database()"
    with opened(url=url, query=ONE_ROW) as source:
        chunks = source.read(DAY, DAY)
        assert len(next(chunks)) == 1
        assert wait_for(lambda: not execute(url, sessions), 5)


@pytest.mark.full
def test_a_file_larger_than_the_memory_limit_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("mmc_exporter.inputs.tables.file.MEMORY_LIMIT", "150MB")
    vectors = np.random.default_rng(0).random((50_000, 1024), dtype=np.float32)
    columns = {
        "image_id": np.arange(len(vectors)),
        "acquired_at": np.datetime64(DAY) + np.arange(len(vectors)) % 100,
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 1024),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet", use_dictionary=False)
    records, _ = read(file=tmp_path / "rows.parquet")
    assert len(records) == len(vectors)
    assert all(np.array_equal(record.embedding, vectors[int(record.image_id)]) for record in records)
