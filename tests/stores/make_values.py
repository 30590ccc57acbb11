"""Lets release 0.1.0 store values that the upgrade must rewrite, and archives that store on each kind of database.

    python -m tests.stores.make_values PATH_TO_THE_RELEASED_COMMAND

The data is simulated.
"""

import csv
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests import sites
from tests.dicom_files import write_dicom
from tests.services import Postgres
from tests.small import REFERENCE_DAYS, day, make_rows

ARCHIVES = Path(__file__).with_name("values")
STORED_DAYS = 85
STRAY = "Jane Marker"


def children(days):
    """A children's hospital with exact ages. Three come from DICOM headers, and one room is a patient's name."""
    rows = make_rows(days, 10)
    ages = np.random.default_rng(1).integers(1, 5 * 365, len(rows)) / 365.25
    for row, age in zip(rows, ages.round(8).tolist(), strict=True):
        row |= {"patient_age": age, "point_of_care": "Ward", "image_path": None}
    for row in rows[500:503]:
        row |= {"patient_age": None, "image_path": f"{row['image_id']}.dcm"}
    rows[7]["point_of_care"] = STRAY
    return rows


def numbered(days):
    """Whole ages, and values that had the code of yes or no. Two yes-or-no fields change their spelling midway."""
    rows = make_rows(days, 12)
    for index, row in enumerate(rows):
        yes, no = ("true", "false") if index < 12 * 40 else ("1", "0")
        row |= {
            "point_of_care": "1" if index % 2 else "0",
            "patient_sex": "F" if row["exam_code"] == "XR1" else "M",
            "model_version": "1",
            "is_stat": yes if row["label_effusion"] else no,
            "portable": yes if row["view_position"] == "AP" else no,
        }
    return rows


def merged(days):
    """Rooms 0 and F, whose patients differ, and which were taken for one room."""
    rooms = {"0": make_rows(days, 7), "F": make_rows(days, 7, seed=1, shifted=True)}
    return [row | {"point_of_care": room} for room, rows in rooms.items() for row in rows]


MODELS = {"children": children, "numbered": numbered, "merged": merged}


def write_source(site, model, rows):
    with (site.folder / f"{model}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def live(site):
    common = {"reference": {"from": day(0), "to": day(REFERENCE_DAYS - 1)}, "draws": 2}
    models = {name: {"source": {"file": f"{name}.csv"}, **common} for name in MODELS}
    models["children"]["images"] = {"root": ".", "encoder": "none"}
    models["numbered"]["fields"] = {"portable": "category"}
    site.configure(store="${MMC_TEST_STORE}", models=models)
    for name, rows in MODELS.items():
        write_source(site, name, rows(STORED_DAYS))
    rows = children(STORED_DAYS)
    for path in filter(None, (row["image_path"] for row in rows)):
        write_dicom(site.folder / path, np.eye(64, dtype=np.uint8), PatientAge="100D")
    write_source(site, "children", [row | {"label_effusion": None} for row in rows])
    site.run("run")
    write_source(site, "children", rows)  # late labels, so that rows have two revisions
    site.run("run")
    site.run("calibrate", "--model", "children", "--restore", 1, "--by", "Dr Lee", "--reason", "put back")
    # What the release goes on to say of later days is what the upgraded store must say too.
    yield
    write_source(site, "numbered", numbered(STORED_DAYS + 5))
    site.run("run", "--model", "numbered")
    (site.folder / "scores.csv").write_text(site.run("export", "scores", "--model", "numbered").stdout)


def main(command):
    sites.COMMAND, postgres = Path(command), Postgres()
    postgres.start()
    ARCHIVES.mkdir(exist_ok=True)
    for kind, url in {"sqlite": "mmc.db", "postgresql": postgres.new_database()}.items():
        with tempfile.TemporaryDirectory() as folder:
            site = sites.Site(Path(folder), {"MMC_TEST_STORE": url})
            for _ in live(site):
                if kind == "sqlite":
                    name, content = "mmc.db", (site.folder / "mmc.db").read_bytes()
                else:
                    dump = subprocess.check_output([postgres.programs / "pg_dump", "--no-owner", url])
                    # Only the newest releases of psql know these two commands.
                    name, content = "store.sql", re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)
            (site.folder / name).write_bytes(content)
            with tarfile.open(ARCHIVES / f"{kind}.tar.xz", "w:xz") as archive:
                for path in sorted(set(site.folder.iterdir()) - set(site.folder.glob("*.lock"))):
                    archive.add(path, path.name)
    postgres.remove()


if __name__ == "__main__":
    main(*sys.argv[1:])
