"""A hospital with one small model in each state that a verdict must tell apart. Its days end today."""

from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmc_exporter.domain.days import DAY
from tests.services import load_rows
from tests.small import FIRST_DAY, ZONE, SmallSite, during, make_rows

YESTERDAY = datetime.now(ZONE).date() - DAY
DAYS, REFERENCE_DAYS, ICU_CHANGES = 100, 62, 68
ICU = "ICU_Level_4_North_Tower_Cardiothoracic_Intensive_Care_Portable_02"  # 65 characters


def ago(days):
    return YESTERDAY - days * DAY


def _one_room(days=DAYS, per_day=8):
    return [row | {"point_of_care": None} for row in make_rows(days, per_day)]


def _without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def _icu_fails():
    """The ICU is a tenth of the site. It turns to bedside films, on which the model does no better than a coin."""
    random = np.random.default_rng(0)
    guessed = make_rows(DAYS - ICU_CHANGES, 7, start=ICU_CHANGES, seed=1)
    for row in guessed:
        row.update(view_position="AP", pred_effusion=row["pred_effusion"] ** 0.5, label_effusion=random.integers(2))
    icu = [row | {"point_of_care": ICU} for row in make_rows(ICU_CHANGES, 7, seed=1) + guessed]
    return [row | {"point_of_care": "Ward"} for row in make_rows(DAYS, 63)] + icu


def _ending(rows, last):
    """The rows, moved so that the last is on this day, and the day of the first."""
    shift = last - date.fromisoformat(max(row["acquired_at"] for row in rows)[:10])
    moved = [row | {"acquired_at": str(datetime.fromisoformat(row["acquired_at"]) + shift)} for row in rows]
    return moved, FIRST_DAY + shift


def troubled_site(folder, store_url, mirror_url):
    """The model `fine` reads PostgreSQL at `mirror_url`, and the others read files."""
    stories = {  # the rows, how many days ago they stopped, and the reference's last day if it is not the usual one
        "fine": (_one_room(), 0, None),
        "icu": (_icu_fails(), 0, None),
        "stopped-20": (_one_room(70), 20, None),
        "stopped-140": (_one_room(70), 140, None),
        "labels-stopped": (during(_one_room(), range(REFERENCE_DAYS, DAYS), label_effusion=None), 0, None),
        "fields-only": (_without(_one_room(70), "pred_effusion", "label_effusion"), 0, None),
        "collecting": (_one_room(35), 0, ago(-40)),
        "collecting-dead": (_one_room(35, 20), 50, ago(-10)),
        "collecting-thin": (_one_room(35, 2), 0, ago(-40)),
        "collecting-2062": (_one_room(35), 0, date(2062, 1, 1)),
    }
    site, models = SmallSite(folder, []), {}
    for name, (story, stopped, last) in stories.items():
        rows, first = _ending(story, ago(stopped))
        if name == "fine":
            load_rows(mirror_url, rows)
            source = {"url": mirror_url, "table": "mmc_images"}
        else:
            pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")
            source = {"file": f"{name}.parquet"}
        reference = {"from": first, "to": last or first + (REFERENCE_DAYS - 1) * DAY}
        models[name] = {"source": source, "reference": reference, "draws": 3}
    return site.configure(store=store_url, models=models)
