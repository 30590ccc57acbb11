"""What the reread of labels and reports costs, at 250 images a day whose nine labels come 60 days late."""

import csv
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

from benchmarks.speed.timing import MODEL, show, timed
from mmc_exporter.domain.days import DAY
from tests.services import Postgres, execute, load_csv
from tests.sites import Site

FIRST_DAY = date(2024, 1, 1)
DAYS, IMAGES_PER_DAY, LATE_DAYS = 230, 250, 60
FINDINGS = "atelectasis cardiomegaly consolidation edema effusion lesion opacity pneumonia pneumothorax".split()  # noqa: SIM905
SENTENCES = (
    "The mediastinal contours are within normal limits.",
    "The visualised bones are intact.",
    "Compared with the study of {} days ago.",
    "A line ends {} mm above the cavoatrial junction.",
)


def run(postgres: Postgres, folder: Path) -> None:
    """MMC+ has one draw, and only the last 100 days are scored. Neither changes what the reread costs."""
    for kind in ("mirror", "file"):
        site, mirror = Site(folder / kind), postgres.new_database() if kind == "mirror" else None
        store = postgres.new_database() if mirror else "mmc.db"
        source = {"url": mirror, "table": "mmc_images"} if mirror else {"file": "rows.csv"}
        model = {
            "source": source,
            "reference": {"from": FIRST_DAY + 100 * DAY, "to": FIRST_DAY + 159 * DAY},
            "draws": 1,
        }
        site.configure(store=store, models={MODEL: model | {"operating_points": dict.fromkeys(FINDINGS, 0.5)}})
        _fill(site, mirror, DAYS, DAYS - LATE_DAYS)
        site.run("run", "--since", FIRST_DAY)
        show(f"{kind}, nothing new, without the reread", timed(site.edit(MODEL, label_lookback_days=0), "run"))
        show(f"{kind}, nothing new", timed(site.edit(MODEL, label_lookback_days=180), "run"))
        for what, days, labelled in (("alone", DAYS + 1, 0), ("with a day of late labels", DAYS + 2, 1)):
            _fill(site, mirror, days, DAYS - LATE_DAYS + labelled)
            before = _sizes(site, store)
            show(f"{kind}, a new day {what}", timed(site, "run"))
            show("  The store grew, in kB", dict((_sizes(site, store) - before).most_common()))
        before = _sizes(site, store)
        show(f"{kind}, reports switched on", timed(site.edit(MODEL, reports={}), "run"))
        show("  The store grew, in kB", dict((_sizes(site, store) - before).most_common()))
        show(f"{kind}, nothing new, with reports", timed(site, "run"))


def _fill(site: Site, mirror: str | None, days: int, labelled_days: int) -> None:
    """Give the source this many days, of which the first have labels. Every image has a report."""
    chance, path = random.Random(5), site.folder / "rows.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        findings = [prefix + finding for prefix in ("pred_", "label_") for finding in FINDINGS]
        writer.writerow(["image_id", "acquired_at", "point_of_care", "patient_age", "report_text", *findings])
        for number in range(days * IMAGES_PER_DAY):
            day, minute = divmod(number, IMAGES_PER_DAY)
            sick = [chance.random() < 0.1 for _ in FINDINGS]
            lines = [f"There is {'' if there else 'no '}{name}." for name, there in zip(FINDINGS, sick, strict=True)]
            lines += [sentence.format(chance.randrange(999)) for sentence in SENTENCES]
            writer.writerow(
                [
                    f"1.2.840.113619.2.55.3.604688119.{number}",
                    f"{FIRST_DAY + day * DAY} {minute // 12:02}:{minute % 12 * 5:02}",
                    f"Room {number % 4}",
                    chance.randint(20, 89),
                    "\n".join(lines),
                    *(round(chance.betavariate(*((5, 2) if there else (2, 6))), 4) for there in sick),
                    *(int(there) if day < labelled_days else None for there in sick),
                ]
            )
    if mirror:
        execute(mirror, "DROP TABLE IF EXISTS mmc_images")
        load_csv(mirror, "mmc_images", path)


def _sizes(site: Site, store: str) -> Counter[str]:
    """The kilobytes of each table, with its indexes."""
    if store != "mmc.db":
        return Counter(
            dict(execute(store, "SELECT relname, pg_total_relation_size(relid) / 1000 FROM pg_stat_user_tables"))
        )
    with closing(sqlite3.connect(site.folder / store)) as connection:
        query = "SELECT tbl_name, sum(pgsize) / 1000 FROM dbstat JOIN sqlite_schema USING (name) GROUP BY 1"
        return Counter(dict(connection.execute(query).fetchall()))
