"""Lets a released version live through an eventful season on PostgreSQL, and archives its store with what it said.

    python -m tests.stores.make PATH_TO_THE_RELEASED_COMMAND FORMAT

Run it once for each release that has a new store format. The data is simulated.
"""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests import sites
from tests.services import Postgres
from tests.small import SmallSite, day, during, make_rows

EXPORTS = ("scores", "components", "images", "performance")


def season():
    """A new version, a stuck day and a late shift in one room, at a site whose smallest room has no calibration."""
    shifted = [
        row for row in make_rows(25, 12, start=100, shifted=True, dimensions=3) if row["point_of_care"] == "Ward"
    ]
    rest = [row for row in make_rows(125, 12, dimensions=3) if row["image_id"] not in {r["image_id"] for r in shifted}]
    tent = [row | {"point_of_care": "Tent"} for row in make_rows(8, 2, start=72, seed=1, dimensions=3)]
    rows = during([row | {"model_version": "1"} for row in rest + shifted + tent], [74, 76], model_version="2")
    return during(rows, range(80, 83), pred_effusion=0.5)


def live(site):
    """Returns the moments between the passes, with what `export scores` said at each."""
    rows, moments = season(), {}

    def remember(name):
        moments[name] = datetime.now(UTC).isoformat()
        (site.folder / f"scores-{name}.csv").write_text(site.run("export", "scores").stdout)

    site.write(during(rows, range(86, 90), pred_effusion=None))
    site.run("run", "--until", day(89))
    remember("results-missing")
    site.write(rows)
    site.run("run", "--until", day(120))
    remember("ward-in-drift")
    site.run(
        "calibrate",
        "--point-of-care",
        "Ward",
        "--from",
        day(60),
        "--to",
        day(124),
        "--by",
        "Dr Lee",
        "--reason",
        "new ward",
    )
    site.edit(keep_images_days=75).run("run")
    return moments


def main(command, store_format):
    sites.COMMAND, postgres = Path(command), Postgres()
    postgres.start()
    with tempfile.TemporaryDirectory() as folder:
        url = postgres.new_database()
        site = SmallSite(Path(folder), [], "${MMC_TEST_STORE}", draws=2, threshold=6)
        site.environment["MMC_TEST_STORE"] = url
        (site.folder / "moments.json").write_text(json.dumps(live(site)))
        for what in EXPORTS:
            (site.folder / f"{what}.csv").write_text(site.run("export", what).stdout)
        with site.serve() as exporter:
            exporter.wait_for_log("up to date")
            (site.folder / "metrics.txt").write_text(exporter.get("/metrics"))
        dump = subprocess.check_output([postgres.programs / "pg_dump", "--no-owner", url], text=True)
        # Only the newest releases of psql know these two commands.
        (site.folder / "store.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump))
        postgres.remove()
        with tarfile.open(Path(__file__).with_name(f"{store_format}-postgresql.tar.xz"), "w:xz") as archive:
            for path in sorted(set(site.folder.iterdir()) - set(site.folder.glob("*.log"))):
                archive.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
