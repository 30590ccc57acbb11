"""The metadata fields that MMC+ watches (table 2 of Merkow et al.)."""

from typing import Literal

FieldKind = Literal["category", "number"]

POINT_OF_CARE = "point_of_care"

STANDARD_FIELDS: dict[str, FieldKind] = {
    POINT_OF_CARE: "category",
    "modality": "category",
    "manufacturer": "category",
    "manufacturer_model_name": "category",
    "patient_sex": "category",
    "view_position": "category",
    "photometric_interpretation": "category",
    "bits_stored": "category",
    "is_stat": "category",
    "exam_code": "category",
    "kvp": "number",
    "xray_tube_current": "number",
    "exposure_uas": "number",
    "rows": "number",
    "columns": "number",
    "pixel_spacing": "number",
    "patient_age": "number",
}

# A value or count that stands for fewer images than this could single a patient out, so it is never shown.
MIN_SHOWN_IMAGES = 11
