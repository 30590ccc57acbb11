"""Reading the paper's 93,117 images into the store, beside a bare COPY."""

import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import psycopg

from benchmarks.speed.timing import MODEL, mirrored, show, stages, timed
from mmc_exporter.demo.hospital import demo_site
from tests.services import Postgres, execute


def run(postgres: Postgres, folder: Path) -> None:
    simulated = replace(demo_site("paper", date(2021, 7, 1)), seed=77)
    # A reference that is not over yet, so that the pass stores everything and scores nothing.
    site = mirrored(postgres, folder, simulated).edit(
        MODEL, reference={"from": simulated.first_day, "to": "2999-01-01"}
    )
    for _ in range(3):
        copy = bare_copy(site.mirror, postgres.new_database())
        cost = timed(site.edit(store=postgres.new_database()), "run")
        seconds = stages(site)["ingest"]
        show("Ingest", f"{seconds:.1f} s, {seconds / copy:.2f} times a bare COPY's {copy:.1f} s; the command, {cost}")


def bare_copy(mirror: str, target: str) -> float:
    """Seconds to copy the rows out of the mirror and into a table without indexes, in binary."""
    shape = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attnum > 0 AND attrelid = "
    columns = execute(mirror, shape + "'mmc_images'::regclass ORDER BY attnum")
    execute(target, f"CREATE TABLE copied ({', '.join(f'{name} {kind}' for name, kind in columns)})")
    started = time.perf_counter()
    with (
        psycopg.connect(mirror) as source,
        psycopg.connect(target) as sink,
        source.cursor().copy("COPY mmc_images TO STDOUT (FORMAT binary)") as out,
        sink.cursor().copy("COPY copied FROM STDIN (FORMAT binary)") as back,
    ):
        for block in out:
            back.write(block)
    return time.perf_counter() - started
