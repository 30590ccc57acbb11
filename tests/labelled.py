"""A tiny site with reports or late labels, whose passes take a fraction of a second."""

import csv
import io
from datetime import date

import pytest
from sqlalchemy import func, select

from mmc_exporter.report.label_export import write_labels
from mmc_exporter.store import models, schema
from tests.small import FIRST_DAY, SmallSite, day, make_rows

DAYS, PER_DAY = 70, 10
REFERENCE = range(45)
READ_IN_FULL = range(64, DAYS)
BOTH_STORES = pytest.mark.parametrize(
    "store_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.full)], indirect=True
)


def index_of(row):
    return (date.fromisoformat(row["acquired_at"][:10]) - FIRST_DAY).days


def labelled_rows(days=DAYS):
    kept = ("image_id", "acquired_at", "patient_age", "pred_effusion", "label_effusion")
    return [{name: row[name] for name in kept} for row in make_rows(days, PER_DAY)]


def truths(rows, origin, days=range(1000)):
    """What `LabelledSite.labels` should give for these days."""
    return {row["image_id"]: (str(row["label_effusion"]), origin) for row in rows if index_of(row) in days}


def as_reports(rows):
    """The rows with a report of their own in place of each label."""
    return [
        {name: value for name, value in row.items() if name != "label_effusion"}
        | {"report_text": f"Study {row['image_id']}.\n{'Small' if row['label_effusion'] else 'No'} pleural effusion."}
        for row in rows
    ]


class LabelledSite(SmallSite):
    def __init__(self, folder, rows, store="mmc.db", **settings):
        short = {"reference": {"from": day(0), "to": day(REFERENCE[-1])}, "window_days": 15, "lookback_days": 5}
        super().__init__(folder, rows, store, **short | {"draws": 1} | settings)

    def after(self, rows, **options):
        """Replace the source's rows, and run a pass."""
        self.write(rows)
        return self.catch_up(**options)

    def labels(self, as_of=None):
        """Each image's label of effusion and its origin, by id."""
        out = io.StringIO()
        with self.store.read() as connection:
            write_labels(connection, ["m"], as_of, out)
        rows = csv.DictReader(out.getvalue().splitlines())
        return {row["image_id"]: (row["label"], row["origin"]) for row in rows if row["finding"] == "effusion"}

    @property
    def state(self):
        with self.store.read() as connection:
            return models.load(connection, "m")

    def sizes(self):
        """The number of rows in each table but the trail, which records every pass."""
        tables = [table for table in schema.metadata.sorted_tables if table is not schema.events]
        with self.store.read() as connection:
            return {table.name: connection.scalar(select(func.count()).select_from(table)) for table in tables}
