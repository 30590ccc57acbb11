"""A whole scrape of `serve` beside the golden one. To accept a change, run this with MMC_UPDATE_GOLDEN=1."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.services import wait_for
from tests.small import SmallSite, during, make_rows

GOLDEN = Path(__file__).parents[1] / "golden" / "metrics.txt"
# These depend on the machine or the moment, so only their presence is compared.
FLEETING = ("mmc_audit_head_info", "mmc_exporter_build_info", "mmc_last_success_timestamp", "mmc_run_duration")


def eventful_site(folder):
    """A site that has every family of metrics: drift, a new version and finding, an error code, labels and files."""
    rows = make_rows(72, 12, dimensions=3) + make_rows(14, 12, start=72, shifted=True, dimensions=3)
    rows = [row | {"point_of_care": "Ward", "model_version": "1", "image_path": "chest.png"} for row in rows]
    rows = during(rows, range(80, 86), model_version="2", pred_mass=0.1)
    rows = [row | {"result_at": row["acquired_at"][:-2] + "45", "report_text": "Normal."} for row in rows]
    rows[-1]["pred_mass"] = -999
    folder.mkdir()
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(folder / "chest.png")
    outputs = {"operating_points": {"effusion": 0.5}, "outputs": {"mass": {"range": [0, 1]}}}
    labels = {"reports": {}, "targets": {"effusion": {"auroc": 0.7}}}
    return SmallSite(folder, rows, draws=2, images={"root": ".", "encoder": "none"}, **outputs, **labels)


def without_what_is_fleeting(scrape):
    lines = [line for line in scrape.splitlines() if not re.match(r"(# \w+ )?process_", line)]
    masked = r'(?<=hash=")\w+|(?<=version=")[\w.]+|(?<= )\S+$'
    return "".join((re.sub(masked, "0", line) if line.startswith(FLEETING) else line) + "\n" for line in lines)


def parsed(text):
    """Each comment, and each series with its value, in order."""
    pairs = ((line, "0") if line[0] == "#" else line.rsplit(" ", 1) for line in text.splitlines())
    return {name: float(value) for name, value in pairs}


def test_a_scrape_is_the_golden_one_and_promtool_accepts_it(tmp_path):
    site = eventful_site(tmp_path / "site")
    with site.serve() as exporter:
        exporter.wait_for_log("up to date")
        wait_for(lambda: exporter.value("mmc_last_run_success") and exporter.value("mmc_plus", scope="overall"))
        scrape = exporter.get("/metrics")
    if os.environ.get("MMC_UPDATE_GOLDEN"):
        GOLDEN.write_text(without_what_is_fleeting(scrape))

    found, golden = parsed(without_what_is_fleeting(scrape)), parsed(GOLDEN.read_text())
    assert list(found) == list(golden)
    # The solver's tolerance, and a processor's rounding, can move a large score in its third decimal.
    assert found == pytest.approx(golden, abs=0.01, rel=0)
    done = subprocess.run(["promtool", "check", "metrics"], input=scrape, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
