"""Real radiographs as DICOM files, through the real encoder, to /metrics."""

import csv
from datetime import date, timedelta

import numpy as np
import pytest
from PIL import Image

from tests.dicom_files import write_dicom
from tests.services import load_rows
from tests.sites import Site

FIRST = date(2024, 1, 1)


@pytest.mark.full
def test_another_hospitals_images_are_rejected_and_page_within_two_weeks(shared_data, database_url, tmp_path):
    random = np.random.default_rng(0)
    nih = list(random.permutation(sorted((shared_data / "nih-images").iterdir())))
    hannover = list(random.permutation(sorted((shared_data / "hannover-images").iterdir())))[:80]
    rows = []
    for files, start, days in ((nih[:450], 0, 60), (nih[450:], 60, 30), (hannover, 90, 14)):
        for index, file in enumerate(files):
            write_dicom(tmp_path / "pacs" / f"{file.stem}.dcm", np.asarray(Image.open(file).convert("L")))
            acquired_at = f"{FIRST + timedelta(start + index * days // len(files))} 12:00"
            rows.append({"image_id": file.stem, "acquired_at": acquired_at, "image_path": f"{file.stem}.dcm"})
    load_rows(database_url, rows)
    model = {
        "source": {"url": database_url, "table": "mmc_images"},
        "reference": {"from": FIRST, "to": FIRST + timedelta(59)},
        "images": {"root": "pacs"},
        # Only the pixels may tell: the files' sizes alone would give the other hospital away.
        "fields": {"rows": "ignore", "columns": "ignore"},
    }
    site = Site(tmp_path).configure(store=database_url, models={"pixels": model})
    site.run("run")

    scores = [float(row["mmc_plus"]) for row in site.export("scores")]
    print("MMC+ before the change: at most", max(scores[:-14]), "and after it:", np.round(scores[-14:], 1))
    assert len(scores) == 75
    assert max(scores[:-14]) < 3
    assert max(scores[-14:]) >= 10

    verdicts = list(csv.DictReader(site.run("export", "images").stdout.splitlines()))
    own, foreign = (
        np.mean([row["verdict"] == "rejected" for row in part]) for part in (verdicts[450:621], verdicts[621:])
    )
    print("Rejected:", own, "of the hospital's own, and", foreign, "of the other's")
    assert own < 0.06
    assert foreign > 0.3
    with site.serve() as exporter:
        assert exporter.value("mmc_drift_active") == 1
        assert exporter.value("mmc_group_score", group="appearance") >= 10
        assert exporter.value("mmc_sketch_rejections_high") == 1
        assert exporter.value("mmc_sketch_images_total") == len(rows)
        assert exporter.value("mmc_images_unreadable_total") == 0
