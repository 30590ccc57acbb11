"""Scrapes of five models with twenty points of care each, while a pass runs."""

import time
from datetime import date
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pyarrow as pa

from benchmarks.speed.timing import show
from mmc_exporter.demo import hospital
from mmc_exporter.demo.hospital import SimulatedSite
from mmc_exporter.demo.mirror import write_parquet
from mmc_exporter.domain.days import DAY
from tests.services import Postgres
from tests.sites import Site

FIRST_DAY = date(2024, 1, 1)
MODELS, PLACES, REFERENCE_DAYS, NEW_DAYS = 5, 20, 59, 6


def run(postgres: Postgres, folder: Path) -> None:
    rows = pa.concat_tables(
        hospital.simulate(
            SimulatedSite(
                first_day=FIRST_DAY, days=REFERENCE_DAYS + NEW_DAYS, images_per_day=220, dimensions=16, seed=80
            )
        )
    )
    places = pa.array([f"Room {index % PLACES}" for index in range(len(rows))])
    rows = rows.set_column(rows.column_names.index("point_of_care"), "point_of_care", places)
    write_parquet([rows], folder / "rows.parquet")
    last = FIRST_DAY + (REFERENCE_DAYS - 1) * DAY
    # One draw gives the same series as twenty, sooner.
    model = {"source": {"file": "rows.parquet"}, "reference": {"from": FIRST_DAY, "to": last}, "draws": 1}
    site = Site(folder).configure(store=postgres.new_database(), models={f"m{n}": model for n in range(MODELS)})
    site.run("run", "--until", last)

    seconds = []
    with site.serve() as exporter:
        series = sum(not line.startswith("#") for line in exporter.get("/metrics").splitlines())
        while exporter.log.read_text().count("up to date") < MODELS:
            started = time.perf_counter()
            with urlopen(Request(f"{exporter.url}/metrics", headers={"Accept-Encoding": "gzip"})) as response:
                response.read()
            seconds.append(time.perf_counter() - started)
            time.sleep(0.05)
        median, tail, worst = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
        show(
            f"{len(seconds)} scrapes of {series:,} series",
            f"median {median:.0f} ms, 99th percentile {tail:.0f} ms, worst {worst:.0f} ms",
        )
        show("serve between passes", f"{exporter.value('process_resident_memory_bytes') / 2**20:.0f} MB")
