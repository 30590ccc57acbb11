"""A store of each released format opens whole. Each archive has a simulated site's store, source and exports."""

import csv
import shutil
from pathlib import Path

import pytest

from mmc_exporter.store import schema
from tests.small import SmallSite

ARCHIVES = sorted((Path(__file__).parents[1] / "stores").glob("*.tar.xz"))


def test_the_current_format_has_an_archive():
    assert ARCHIVES[-1].name == f"{schema.FORMAT}.tar.xz"


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_an_old_store_verifies_and_a_pass_leaves_its_history_as_it_was(archive, tmp_path):
    site = SmallSite(tmp_path, [])
    shutil.unpack_archive(archive, tmp_path)
    site.catch_up()
    for what in ("scores", "components", "images", "performance"):
        with (tmp_path / f"{what}.csv").open() as file:
            old = list(csv.DictReader(file))
        assert [{name: row[name] for name in old[0]} for row in site.table(what, None)] == old
    assert "recomputed" in site.command("audit", "verify", "--day", old[-1]["day"])
