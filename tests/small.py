"""A small simulated site, whose passes take a second or two because they run in the test's own process."""

import csv
import io
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmc_exporter.pipeline.catch_up import catch_up
from mmc_exporter.pipeline.job import PassOptions
from mmc_exporter.report.exports import write_csv
from mmc_exporter.serve.metrics import health_text, results_text
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import Store, trail
from mmc_exporter.store.status import model_status
from tests.sites import Site, value_in

FIRST_DAY = date(2024, 1, 1)
REFERENCE_DAYS = 70
ZONE = ZoneInfo("America/New_York")


def day(index):
    return FIRST_DAY + timedelta(index)


def make_rows(days, per_day=14, *, start=0, seed=0, shifted=False, dimensions=0):
    """Rows for these days' indices. `shifted` ones are of other patients, on whom the model answers differently."""
    rows = []
    for index in range(start, start + days):
        random = np.random.default_rng([seed, index])
        for number in range(per_day):
            sick = random.random() < (0.7 if shifted else 0.25)
            row = {
                "image_id": f"1.2.{seed}.{index}.{number}",
                "acquired_at": f"{day(index)} {number * 23 // per_day:02}:{number % 60:02}:00",
                "point_of_care": "Emergency" if number % 2 else "Ward",
                "view_position": "AP" if random.random() < (0.8 if shifted else 0.2) else "PA",
                "exam_code": str(random.choice(["XR1", "XR2"])),
                "patient_age": int(random.normal(70 if shifted else 55, 10)),
                "pred_effusion": round(float(1 / (1 + np.exp(2 - 2.5 * sick - 2 * shifted - random.normal()))), 4),
                "label_effusion": int(sick),
            }
            if dimensions:
                row["embedding"] = (random.normal(size=dimensions) + 2 + 3 * shifted * np.eye(dimensions)[0]).tolist()
            rows.append(row)
    return rows


def during(rows, days, **values):
    """The rows, with these values on the days with these indices."""
    dates = {str(day(index)) for index in days}
    return [row | values if row["acquired_at"][:10] in dates else row for row in rows]


class SmallSite(Site):
    def __init__(self, folder, rows, store="mmc.db", **settings):
        super().__init__(folder)
        reference = {"from": day(0), "to": day(REFERENCE_DAYS - 1)}
        model = {"source": {"file": "rows.parquet"}, "reference": reference, "draws": 5} | settings
        self.configure(store=store, models={"m": model})
        self.write(rows)

    def write(self, rows):
        self.rows = rows
        names = dict.fromkeys(name for row in rows for name in row) or ["image_id", "acquired_at"]
        columns = {name: [row.get(name) for row in rows] or pa.array([], pa.string()) for name in names}
        pq.write_table(pa.table(columns), self.folder / "rows.parquet")

    def attempt(self, today=None, hour=7, **reach):
        """A pass at this hour of the day with that index, or now."""
        now = None if today is None else datetime.combine(day(today), datetime.min.time(), ZONE).replace(hour=hour)
        return catch_up(self.config, "m", PassOptions(**reach), now)

    def catch_up(self, today=None, **options):
        outcome = self.attempt(today, **options)
        assert outcome.error is None, outcome.error
        return self

    @property
    def store(self):
        return Store(self.config.store)

    def table(self, what="scores", scope="", as_of=None):
        """An export's rows for one scope, or for all if `scope` is None."""
        out = io.StringIO()
        with self.store.read() as connection:
            write_csv(connection, what, ["m"], as_of, out)
        out.seek(0)
        return [row for row in csv.DictReader(out) if scope in (None, row["point_of_care"])]

    def scores(self, scope=""):
        """MMC+ by day index, or None."""
        return {
            (date.fromisoformat(row["day"]) - FIRST_DAY).days: float(row["mmc_plus"]) if row["mmc_plus"] else None
            for row in self.table(scope=scope)
        }

    def alerts(self, name=None, as_of=None):
        """Episodes as (alert, point of care, subject, opened, closed, why), with days as indices."""

        def index(text):
            return (date.fromisoformat(text) - FIRST_DAY).days if text else None

        return [
            (r["alert"], r["point_of_care"], r["subject"], index(r["opened"]), index(r["closed"]), r["closed_because"])
            for r in self.table("alerts", None, as_of)
            if name in (None, r["alert"])
        ]

    def events(self, *kinds):
        with self.store.read() as connection:
            return list(trail.read(connection, kinds=kinds))

    def metrics(self, now=None):
        with self.store.read() as connection:
            status = model_status(connection, self.config, "m")
            snapshot = Snapshot(models=(status,), head=trail.head(connection), store_up=True)
            return (results_text([status]) + health_text(snapshot, now or datetime.now(ZONE))).decode()

    def metric(self, name, **labels):
        return value_in(self.metrics(), name, **labels)
