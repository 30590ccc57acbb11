"""The names of a source's columns, and when two spellings are one name."""

import re

IMAGE_ID = "image_id"
ACQUIRED_AT = "acquired_at"
RESULT_AT = "result_at"  # in a batch, it holds the seconds since `acquired_at`
MODEL_VERSION = "model_version"
EMBEDDING = "embedding"
IMAGE_PATH = "image_path"
FIXED_COLUMNS = (IMAGE_ID, ACQUIRED_AT, RESULT_AT, MODEL_VERSION, EMBEDDING, IMAGE_PATH)

REPORT_TEXT = "report_text"  # only the reread of labels fetches it, and no other batch ever holds it
REPORT_LABELS = "report_labels"  # no source has this: it is what the labeller made of the text, by finding
REPORT_COLUMNS = (REPORT_TEXT, REPORT_LABELS)

POINT_OF_CARE = "point_of_care"  # a field like any other, which also names the scopes

PREDICTION_PREFIX = "pred_"
LABEL_PREFIX = "label_"


def normal_name(spelling: str) -> str:
    """A name in lower case with underscores: `Pleural Thickening` becomes `pleural_thickening`."""
    return re.sub(r"[\W_]+", "_", spelling.lower()).strip("_")


def name_key(spelling: str) -> str:
    """The key that all spellings of a name share, such as `PatientSex`, `patientsex` and `patient_sex`."""
    return normal_name(spelling).replace("_", "")


def is_field(column: str) -> bool:
    """Whether a column that is used holds a metadata field."""
    return column not in FIXED_COLUMNS + REPORT_COLUMNS and not column.startswith((PREDICTION_PREFIX, LABEL_PREFIX))
