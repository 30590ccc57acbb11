from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import make_url

from mmc_exporter.demo.hospital import SimulatedSite, simulate
from mmc_exporter.demo.mirror import load_postgres, write_parquet
from mmc_exporter.errors import ExporterError
from tests.services import execute

ROWS = pa.concat_tables(
    simulate(SimulatedSite(first_day=date(2024, 1, 1), days=5, images_per_day=40, dimensions=8, seed=0))
)
CHUNKS = [ROWS[:70], ROWS[:0], ROWS[70:]]


def interrupted():
    yield ROWS[:10]
    raise KeyboardInterrupt


def test_a_parquet_file_holds_the_rows_and_outlives_an_interrupted_rewrite(tmp_path):
    path = tmp_path / "mirror.parquet"
    write_parquet(CHUNKS, path)
    with pytest.raises(KeyboardInterrupt):
        write_parquet(interrupted(), path)
    assert pq.read_table(path).to_pylist() == ROWS.to_pylist()


def test_a_table_holds_the_rows_with_natural_types_and_an_index(database_url):
    load_postgres(CHUNKS, make_url(database_url).set(drivername="postgresql+psycopg"), "Chest films")
    columns = ", ".join(f'"{name}"' for name in ROWS.column_names).replace('"embedding"', "embedding::float8[]")
    stored = execute(database_url, f'SELECT {columns} FROM "Chest films"')
    assert sorted(stored) == sorted(tuple(row.values()) for row in ROWS.to_pylist())
    types = 'SELECT pg_typeof(embedding)::text, pg_typeof(acquired_at)::text FROM "Chest films" LIMIT 1'
    assert execute(database_url, types) == [("real[]", "timestamp without time zone")]
    [(index,)] = execute(database_url, "SELECT indexdef FROM pg_indexes WHERE tablename = 'Chest films'")
    assert index.endswith("(acquired_at)")


def test_the_demos_own_table_is_replaced_whole_or_not_at_all(database_url):
    load_postgres(CHUNKS, make_url(database_url), "images")
    load_postgres([ROWS[:3]], make_url(database_url), "images")
    with pytest.raises(KeyboardInterrupt):
        load_postgres(interrupted(), make_url(database_url), "images")
    assert execute(database_url, "SELECT count(*) FROM images") == [(3,)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_table_or_view_that_the_demo_did_not_make_is_left_alone(database_url, kind):
    execute(database_url, f"CREATE {kind} images AS SELECT 'real' AS image_id")
    with pytest.raises(ExporterError, match="the demo did not make"):
        load_postgres(CHUNKS, make_url(database_url), "images")
    assert execute(database_url, "SELECT * FROM images") == [("real",)]


@pytest.mark.parametrize("password", ["wrong-marker", "wrong marker/%@"])
def test_a_wrong_password_is_one_message_that_does_not_show_it(database_url, password):
    with pytest.raises(ExporterError, match="password authentication failed") as failure:
        load_postgres(CHUNKS, make_url(database_url).set(password=password), "images")
    assert "marker" not in str(failure.value)
