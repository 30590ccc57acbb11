"""Lets release 0.1.0 score a site whose reference holds an error code, and archives its SQLite store.

    python -m tests.stores.refit.make PATH_TO_THE_RELEASED_COMMAND

The data is simulated.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from tests import sites
from tests.small import SmallSite, day, during, make_rows

ARCHIVE = Path(__file__).with_name("0001.tar.xz")
SETTINGS = {"draws": 2, "threshold": 5, "fields": {"point_of_care": "ignore"}}
LAST_DAY = 129


def season():
    """One -999 on day 3. From day 75 the model has a new version and answers differently."""
    rows = [row | {"model_version": "1"} for row in make_rows(75, 9) + make_rows(55, 9, start=75, shifted=True)]
    rows[30]["pred_effusion"] = -999
    return during(rows, range(75, LAST_DAY + 1), model_version="2")


def live(command):
    """A second calibration, on a clean reference, is in force from day 100. The first is put back on day 110."""
    decision = ("--by", "Dr Lee", "--reason", "a trial")
    command("run")
    command("calibrate", "--from", day(30), "--to", day(99), "--effective", day(100), *decision)
    command("calibrate", "--restore", 1, "--effective", day(110), *decision)


def main(command):
    sites.COMMAND = Path(command)
    with tempfile.TemporaryDirectory() as folder:
        site = SmallSite(Path(folder), season(), **SETTINGS)
        live(site.run)
        site.edit(keep_images_days=75).run("run")
        (site.folder / "scores.csv").write_text(site.run("export", "scores").stdout)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in ("mmc.db", "mmc.yml", "rows.parquet", "scores.csv"):
                archive.add(site.folder / name, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
