"""The names of a source's columns, and when two spellings are one name."""

import re

IMAGE_ID = "image_id"
ACQUIRED_AT = "acquired_at"
MODEL_VERSION = "model_version"
EMBEDDING = "embedding"
IMAGE_PATH = "image_path"
FIXED_COLUMNS = (IMAGE_ID, ACQUIRED_AT, MODEL_VERSION, EMBEDDING, IMAGE_PATH)

PREDICTION_PREFIX = "pred_"
LABEL_PREFIX = "label_"

_DICOM_KEYWORDS = {"exposureinuas": "exposureuas"}


def normal_name(spelling: str) -> str:
    """`Pleural Thickening` as `pleural_thickening`."""
    return re.sub(r"[\W_]+", "_", spelling.lower()).strip("_")


def name_key(spelling: str) -> str:
    """What `PatientSex`, `patientsex` and `patient_sex` share."""
    key = normal_name(spelling).replace("_", "")
    return _DICOM_KEYWORDS.get(key, key)
