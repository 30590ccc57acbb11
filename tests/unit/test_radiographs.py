from datetime import date

import numpy as np
import pydicom
import pytest

from mmc_exporter.demo.radiographs import IMAGE_REFERENCE_DAYS, write_radiographs


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The rows, and each one's dataset, or None where its pixels cannot be read."""
    folder = tmp_path_factory.mktemp("radiographs")
    rows = write_radiographs(folder, date(2026, 3, 1), seed=0).to_pylist()

    def read(row):
        try:
            dataset = pydicom.dcmread(folder / row["image_path"])
            return dataset if dataset.pixel_array.shape == (128, 128) else None
        except (FileNotFoundError, ValueError):
            return None

    return rows, [read(row) for row in rows]


def test_six_rows_a_day_point_at_files_whose_headers_hold_the_fields(study):
    rows, datasets = study
    assert list(rows[0]) == ["image_id", "acquired_at", "point_of_care", "image_path", "pred_pleural_effusion"]
    assert len({row["image_id"] for row in rows}) == 6 * 85
    assert [rows[i]["acquired_at"].date() for i in (0, -1)] == [date(2025, 12, 7), date(2026, 3, 1)]
    reference = datasets[: 6 * IMAGE_REFERENCE_DAYS]
    assert all(dataset.SOPInstanceUID == row["image_id"] for dataset, row in zip(reference, rows, strict=False))
    assert {(dataset.ViewPosition, dataset.BitsStored) for dataset in reference} == {("AP", 12), ("PA", 12)}


def test_three_recent_files_are_broken(study):
    _, datasets = study
    assert sum(dataset is None for dataset in datasets) == sum(dataset is None for dataset in datasets[-6 * 14 :]) == 3


def test_only_the_new_detector_of_the_last_two_weeks_sends_inverted_or_noisy_images(study):
    def spoiled(dataset):
        pixels = dataset.pixel_array / 4095
        return pixels[0, 0] > 0.5 or np.abs(np.diff(pixels)).mean() > 0.05

    _, datasets = study
    assert not any(map(spoiled, datasets[: -6 * 14]))
    recent = [dataset for dataset in datasets[-6 * 14 :] if dataset is not None]
    assert all(spoiled(dataset) == (dataset.Manufacturer == "Dunmarrow") for dataset in recent)
    assert np.mean([spoiled(dataset) for dataset in recent]) > 0.7
