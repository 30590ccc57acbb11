"""Sites that take minutes to score. Each is scored once by the installed command, backed up, and restored for each use.

MMC_TEST_CACHE names a folder that keeps the backups from one test run to the next.
"""

import os
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from tests.services import load_csv
from tests.sites import Site

NIH_BEFORE_THE_SHIFT = "2020-03-09"
# `make test-full` scores it at the default settings, which takes four times as long.
NIH_SETTINGS = {} if os.environ.get("MMC_TEST_FULL") else {"draws": 4}


@pytest.fixture(scope="session")
def backups(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    folder = Path(os.environ.get("MMC_TEST_CACHE") or shared / "backups")
    folder.mkdir(exist_ok=True)
    return folder


def back_up(postgres, url, path):
    partial = path.with_suffix(".partial")
    subprocess.run([postgres.programs / "pg_dump", "--format=custom", "--file", partial, url], check=True)
    partial.rename(path)


def restore(postgres, path):
    url = postgres.new_database()
    subprocess.run([postgres.programs / "pg_restore", "--single-transaction", "--dbname", url, path], check=True)
    return url


def _nih_site(folder, url):
    model = {"source": {"url": url, "table": "mmc_images"}, "reference": {"from": "2019-10-01", "to": "2019-12-31"}}
    site = Site(folder).configure(store=url, models={"chest-xray": model | NIH_SETTINGS})
    site.url = url
    return site


@pytest.fixture(scope="session")
def nih_site(postgres, shared_data, backups, tmp_path_factory):
    """Makes a copy of the NIH stream's site, scored to its end or only up to the shift.

    Its mirror (the table mmc_images) and its store share the database at `site.url`.
    """
    before, after = backups / "nih-before.dump", backups / "nih-after.dump"
    with FileLock(backups / "nih.lock"):
        if not after.exists():
            site = _nih_site(tmp_path_factory.mktemp("nih"), postgres.new_database())
            load_csv(site.url, "mmc_images", shared_data / "nih-stream.csv.gz")
            site.run("run", "--until", NIH_BEFORE_THE_SHIFT)
            back_up(postgres, site.url, before)
            site.run("run")
            back_up(postgres, site.url, after)

    def copy(before_the_shift=False):
        return _nih_site(tmp_path_factory.mktemp("nih"), restore(postgres, before if before_the_shift else after))

    return copy


@pytest.fixture(scope="session")
def demo_site(postgres, backups):
    """Makes a copy of the demo with all its models, in the database at `site.url`. The copies share one folder."""
    folder, backup = backups / "demo", backups / "demo.dump"
    with FileLock(backups / "demo.lock"):
        if not backup.exists():
            url = postgres.new_database()
            Site(backups).run("demo", "--url", url, "--folder", folder, "--no-serve")
            back_up(postgres, url, backup)

    def copy():
        url = restore(postgres, backup)
        site = Site(folder, {"MMC_DEMO_URL": url})
        site.url = url
        return site

    return copy
