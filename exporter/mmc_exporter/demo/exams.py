"""The causal model of one exam: point of care → patient, view, scanner, dose → findings → outputs and embedding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit, logit

from mmc_exporter.demo.incidents import POINTS_OF_CARE, Kind

Floats = NDArray[np.float64]

# Prevalence in a patient of average health, its rise with sickness (in logits), how clearly the finding shows (d'),
# and how much a viral pneumonia resembles it.
_FINDINGS = {
    "atelectasis": (0.22, 0.7, 1.15, 0.3),
    "cardiomegaly": (0.16, 0.4, 1.55, 0.0),
    "edema": (0.10, 0.9, 1.40, 0.9),
    "lung_opacity": (0.25, 0.8, 1.10, 1.2),
    "pleural_effusion": (0.20, 0.8, 1.55, 0.0),
    "pleural_other": (0.06, 0.2, 1.30, 0.0),
    "pneumonia": (0.09, 0.7, 1.15, 1.3),
    "pneumothorax": (0.06, 0.4, 1.40, 0.0),
    "support_devices": (0.25, 1.2, 1.45, 0.2),
}
FINDINGS = tuple(_FINDINGS)
_PREVALENCE, _RISE, _CLARITY, _VIRAL_LOOK = np.array(list(_FINDINGS.values())).T

# By point of care.
_SICKNESS = np.array([-0.1, 1.3, -0.9, 0.3])
_AGE = np.array([55.0, 64.0, 57.0, 60.0])
_BEDSIDE = np.array([0.25, 0.95, 0.04, 0.8])
_STAT = np.array([0.8, 0.5, 0.04, 0.6])
_FIRST_MOBILE = np.array([0.7, 0.4, 0.5, 0.15])
_FIRST_FIXED = np.array([0.8, 0.5, 0.3, 0.5])

# Two fixed rooms, two mobile units, and the one that `new_scanner` installs. The makers are invented.
_MAKER = ("Aldermoor", "Brennick", "Aldermoor", "Corvane", "Dunmarrow")
_SCANNER = ("Upright 500", "DR-7", "Rover 2", "Mobile X1", "Clarity DX")
_BITS = np.array([14, 12, 14, 12, 14])
_SPACING = np.array([0.139, 0.148, 0.139, 0.160, 0.100])
_PIXELS = np.array([3000, 2850, 2800, 2500, 4200])
_NEW_SCANNER = 4
_EXAM_CODES = ("XR CHEST 1V", "XR CHEST 2V", "XR CHEST PORTABLE", "IMG1201", "IMG1202", "IMG1210")

UNIFORM_DRAWS = 24 + len(FINDINGS)
NORMAL_DRAWS = 14 + 2 * len(FINDINGS)
TRAITS = len(_SCANNER) + 15 + len(FINDINGS)


def examine(
    room: NDArray[np.int64],
    level: Mapping[Kind, Floats],
    winter: Floats,
    days_left: NDArray[np.int64],
    uniforms: Floats,
    normals: Floats,
) -> tuple[dict[str, Any], Floats]:
    """The source's columns for n exams, and the (n, TRAITS) traits that an encoder would see in their images.

    Every exam uses its draws in the same order whatever happens to it, so an incident changes only what it causes.
    """
    uniform, normal = iter(uniforms.T), iter(normals.T)

    def chance(probability: Floats | float) -> NDArray[np.bool_]:
        return next(uniform) < probability

    def per_finding(draws: Any) -> Floats:
        return np.column_stack([next(draws) for _ in FINDINGS])

    pandemic = level["case_mix"]
    viral = chance(1 - 0.8**pandemic)
    age = np.clip(_AGE[room] + 15 * level["older_patients"] + winter + 15 * next(normal), 18, 99).round()
    male, build = chance(0.52), next(normal)
    sickness = _SICKNESS[room] + (age - 58) / 60 + 0.08 * winter + 0.8 * viral + 0.7 * next(normal)

    bedside = chance(expit(logit(_BEDSIDE[room]) + 1.4 * pandemic + 0.08 * winter))
    mobile = chance(0.8) & bedside
    scanner = 2 * mobile + ~chance(np.where(mobile, _FIRST_MOBILE[room], _FIRST_FIXED[room]))
    scanner[chance(level["new_scanner"])] = _NEW_SCANNER
    dose = 0.6 ** level["dose_change"]
    kvp = np.where(mobile, 95, 115) + 5 * np.round(1.2 * next(normal) + 0.5 * build)
    current = np.where(mobile, 200, 280) * np.exp(0.25 * next(normal)) * np.sqrt(dose)
    exposure = np.where(mobile, 2000, 2400) * np.exp(0.25 * build + 0.2 * next(normal)) * dose
    inverted, noisy = chance(level["flipped_photometric"]), chance(level["noisy_images"])
    exam_code = np.where(chance(0.85) & mobile, 2, chance(0.75) & ~bedside) + 3 * chance(level["renamed_exam_code"])

    risk = logit(_PREVALENCE) + _RISE * sickness[:, None]
    present = per_finding(uniform) < expit(risk)
    harm = 0.6 * viral + 0.35 * (scanner == _NEW_SCANNER) + 1.5 * inverted + 0.7 * noisy + 0.2 * level["dose_change"]
    signs = _CLARITY * (present - 0.5) * np.exp(-harm)[:, None] + per_finding(normal) + np.outer(viral, _VIRAL_LOOK)
    signs += 0.6 * (inverted + 0.5 * noisy)[:, None]

    # Risk plus the log likelihood ratio of the signs is Bayes' rule, so the outputs are calibrated until harm comes.
    belief = risk + _CLARITY * signs
    updated = chance(level["new_model_version"])
    belief = np.where(updated[:, None], 1.2 * belief + 1 + 0.6 * per_finding(normal), belief)
    outputs = np.where(chance(level["stuck_model"])[:, None], _PREVALENCE / 4, expit(belief)).round(4)
    unanswered = chance(0.01) | chance(level["no_results"])
    unlabelled = chance(0.2) | chance(np.exp(-days_left / 4))
    no_dose_report = chance(0.3) & (scanner == 3)

    columns = {
        "point_of_care": _category_column(POINTS_OF_CARE, room),
        "modality": pa.repeat("DX", len(room)),
        "manufacturer": _category_column(_MAKER, scanner),
        "manufacturer_model_name": _category_column(_SCANNER, scanner),
        "patient_sex": _category_column(("F", "M"), male, missing=chance(0.003)),
        "view_position": _category_column(("PA", "AP"), bedside, missing=chance(0.02)),
        "photometric_interpretation": _category_column(("MONOCHROME2", "MONOCHROME1"), inverted),
        "bits_stored": pa.array(_BITS[scanner], pa.int16()),
        "is_stat": pa.array(chance(_STAT[room])),
        "exam_code": _category_column(_EXAM_CODES, exam_code),
        "kvp": pa.array(kvp, mask=chance(level["dead_field"])),
        "xray_tube_current": _integer_column(10 * np.round(current / 10), no_dose_report),
        "exposure_uas": _integer_column(exposure, no_dose_report),
        "rows": _integer_column(_PIXELS[scanner] * (0.85 + 0.05 * next(normal))),
        "columns": _integer_column(_PIXELS[scanner] * (0.85 + 0.03 * build + 0.04 * next(normal))),
        "pixel_spacing": pa.array(_SPACING[scanner]),
        "patient_age": _integer_column(age),
        **{f"pred_{name}": pa.array(outputs[:, i], mask=unanswered) for i, name in enumerate(FINDINGS)},
        **{f"label_{name}": _integer_column(present[:, i], unlabelled) for i, name in enumerate(FINDINGS)},
        "model_version": _category_column(("1.4.2", "2.0.0"), updated, missing=unanswered),
    }
    traits = np.column_stack(
        [
            np.eye(len(_SCANNER))[scanner] * [1, 1, 1, 1, 2],
            *(2 * bedside, 0.8 * male, (age - 58) / 50, 0.5 * build, 0.4 * sickness),
            *(2 * viral, 6 * inverted, 3.5 * noisy, 0.5 * level["dose_change"]),
            *(0.35 * next(normal) for _ in range(6)),  # posture, breath and the like
            0.2 * signs,
        ]
    )
    return columns, traits


def _category_column(names: tuple[str, ...], index: NDArray, missing: NDArray[np.bool_] | None = None) -> pa.Array:
    return pa.array(names).take(pa.array(index.astype(np.int64), mask=missing))


def _integer_column(values: NDArray, missing: NDArray[np.bool_] | None = None) -> pa.Array:
    return pa.array(np.rint(values).astype(np.int32), mask=missing)
