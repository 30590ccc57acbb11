"""Small drawn chest radiographs as DICOM files, for the demo's second model."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import UID, DigitalXRayImageStorageForPresentation
from scipy.ndimage import gaussian_filter
from scipy.special import expit

IMAGE_DAYS = 85
IMAGE_REFERENCE_DAYS = 60
NEW_DETECTOR_DAYS = 14

_IMAGES_PER_DAY = 6
_SIDE = 128
_BITS = 12
# The first image of these days, counted back from the last.
_TRUNCATED_DAYS, _MISSING_DAYS = (2, 9), (5,)


def write_radiographs(folder: Path, last_day: date, seed: int, days: int = IMAGE_DAYS) -> pa.Table:
    """Write the files under `folder`, and return the source's rows. The other fields are in the files' headers.

    In the last days a new detector takes most images, and sends each either inverted or noisy.
    """
    rows = []
    for day in range(days):
        days_back = IMAGE_DAYS - 1 - day  # negative once the demo has outlived its first run
        (folder / f"{day:03}").mkdir(parents=True, exist_ok=True)
        for number in range(_IMAGES_PER_DAY):
            random = np.random.default_rng([seed, day, number])
            acquired_at = datetime.combine(
                last_day - timedelta(days - 1 - day), time(7 + 2 * number, random.integers(60))
            )
            bedside, effusion = random.random() < 0.35, random.random() < 0.25
            new_detector = random.random() < 0.85 and days_back < NEW_DETECTOR_DAYS
            pixels = _draw_chest(random, bedside, effusion)
            if new_detector:
                pixels = 1 - pixels if random.random() < 0.5 else pixels * random.normal(1, 0.25, pixels.shape)
            image_id, path = f"2.999.{seed}.{day}.9.{number}", f"{day:03}/{number}.dcm"
            dataset = _header(random, image_id, acquired_at, bedside, new_detector)
            stored = (pixels.clip(0, 1) * (2**_BITS - 1)).astype(np.uint16)
            dataset.set_pixel_data(stored, "MONOCHROME2", _BITS, generate_instance_uid=False)
            file = folder / path
            dataset.save_as(file, enforce_file_format=True)
            if number == 0 and days_back in _TRUNCATED_DAYS:
                file.write_bytes(file.read_bytes()[: stored.nbytes // 2])
            if number == 0 and days_back in _MISSING_DAYS:
                file.unlink()
            belief = random.normal(0, 1.3) + (0 if new_detector else 2.4 * effusion - 2.2)
            rows.append(
                {
                    "image_id": image_id,
                    "acquired_at": acquired_at,
                    "point_of_care": "Respiratory Clinic",
                    "image_path": path,
                    "pred_pleural_effusion": round(float(expit(belief)), 4),
                }
            )
    return pa.Table.from_pylist(rows)


def _draw_chest(random: np.random.Generator, bedside: bool, effusion: bool) -> NDArray[np.float64]:
    """Draw one chest radiograph, with brightness from 0 (air) to about 1 (bone)."""
    down, across = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j] * random.uniform(0.9, 1.1)
    tilt = random.normal(0, 0.06 if bedside else 0.02)
    x = (across + tilt * down + random.normal(0, 0.03)) * random.uniform(0.92, 1.08)
    y = down - tilt * across + random.normal(0, 0.04)

    def oval(x0: float, y0: float, width: float, height: float) -> NDArray[np.float64]:
        return expit(18 * (1 - np.hypot((x - x0) / width, (y - y0) / height)))

    body = np.maximum.reduce([oval(0, 0.35, 0.9, 1.5) * expit(25 * (y + 0.8)), oval(0, -0.55, 1.15, 0.28)])
    body = np.maximum(body, oval(0, -0.9, 0.25, 0.4))
    breath = random.normal(0.35 if bedside else 0.5, 0.06)
    fluid_side = random.choice([-1, 1]) if effusion else 0
    lungs = np.zeros_like(x)
    for side in (-1, 1):
        dome = breath + 0.04 * side + 1.3 * (x - 0.35 * side) ** 2
        floor = breath - random.uniform(0.15, 0.4) - 0.3 * x**2 if side == fluid_side else dome
        lungs += oval(0.38 * side, 0.15, 0.33, 0.85) * expit(30 * (floor - y))
    lungs *= 1 - oval(0.1, breath - 0.18, random.normal(0.36 if bedside else 0.3, 0.03), 0.28)
    vessels = gaussian_filter(random.standard_normal(x.shape), 1.5) * np.exp(-2 * np.hypot(np.abs(x) - 0.2, y))
    arch = y - 0.9 * (np.abs(x) - 0.3) ** 2
    ribs = expit(6 * np.sin(random.uniform(33, 40) * arch + random.uniform(0, 6)) - 2) * oval(0, 0.05, 0.78, 0.8)
    collarbones = np.exp(-(((y + 0.52 + 0.2 * np.abs(x)) / 0.03) ** 2)) * expit(30 * (0.7 - np.abs(x)))
    spine = np.exp(-((x / 0.09) ** 4)) * (1 + 0.2 * np.sin(55 * y))
    tissue = body * (0.55 + 0.12 * y) + lungs * (0.4 * vessels - 0.38) + 0.09 * ribs + 0.13 * collarbones + 0.16 * spine
    return (0.04 + tissue).clip(0) ** random.uniform(0.85, 1.15) + random.normal(0, 0.006, x.shape)


def _header(
    random: np.random.Generator, image_id: str, acquired_at: datetime, bedside: bool, new_detector: bool
) -> Dataset:
    dataset = Dataset()
    dataset.SOPClassUID = DigitalXRayImageStorageForPresentation
    dataset.SOPInstanceUID = UID(image_id)
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = UID(f"{image_id}.1"), UID(f"{image_id}.2")
    dataset.StudyDate, dataset.StudyTime = f"{acquired_at:%Y%m%d}", f"{acquired_at:%H%M%S}"
    dataset.PatientName, dataset.PatientID = "Simulated^Patient", f"SIM{random.integers(10**7):07}"
    dataset.PatientSex = "FM"[random.integers(2)]
    dataset.PatientAge = f"{int(np.clip(random.normal(58, 16), 18, 99)):03}Y"
    dataset.Modality, dataset.BodyPartExamined = "DX", "CHEST"
    dataset.ViewPosition = "AP" if bedside else "PA"
    dataset.Manufacturer = "Dunmarrow" if new_detector else "Aldermoor"
    dataset.ManufacturerModelName = "Clarity DX" if new_detector else "Rover 2" if bedside else "Upright 500"
    dataset.KVP = (95 if bedside else 115) + 5 * round(random.normal())
    dataset.XRayTubeCurrent = 10 * round(random.normal(20 if bedside else 28, 3))
    dataset.ExposureInuAs = round(2200 * random.lognormal(0, 0.3))
    dataset.ImagerPixelSpacing = [3.3, 3.3] if new_detector else [2.8, 2.8]
    return dataset
