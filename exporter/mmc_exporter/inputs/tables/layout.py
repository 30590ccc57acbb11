"""Which of a source's columns are used, and as what."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from mmc_exporter.domain.columns import (
    ACQUIRED_AT,
    FIXED_COLUMNS,
    IMAGE_ID,
    LABEL_PREFIX,
    PREDICTION_PREFIX,
    name_key,
    normal_name,
)
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.errors import ExporterError

MAX_FINDINGS = 200

# Likely, but not safe to assume: `exposure` is usually in mAs, and `study_id` need not be unique.
_OTHER_NAMES = {
    IMAGE_ID: "id uid sopinstanceuid sopiuid studyinstanceuid studyiuid studyid accession accessionnumber imageindex",
    ACQUIRED_AT: "date time datetime timestamp studydate studydatetime acquisitiondate acquisitiondatetime examdate",
    "point_of_care": "poc location department ward patientclass",
    "patient_sex": "sex gender patientgender",
    "patient_age": "age",
    "view_position": "view projection",
    "manufacturer_model_name": "modelname scanner",
    "exposure_uas": "exposure",
    "xray_tube_current": "tubecurrent",
    "pixel_spacing": "spacing imagerpixelspacing",
    "rows": "height",
    "columns": "cols width",
    "is_stat": "stat priority",
    "exam_code": "procedurecode",
    "image_path": "path filepath filename",
    "embedding": "features vector",
}
_MEANINGS = {key: name for name, keys in _OTHER_NAMES.items() for key in keys.split()}
_NEAR_PREDICTION = re.compile(r"(?:prediction|predicted|prob|probability|score)_(.+)|(.+)_(?:pred|prob|score)")


@dataclass(frozen=True)
class Layout:
    used: dict[str, str]  # our name, and the source's spelling of it
    ignored: list[str]  # in the source's spelling
    near: dict[str, str]  # an ignored column, and the name that it probably means
    findings: list[str]
    labelled: list[str]


def match_columns(columns: Sequence[str], fields: Iterable[str], subject: str) -> Layout:
    """`subject` is what to call the source in a message, such as `view "mmc_images"`."""
    wanted = {name_key(name): name for name in (*FIXED_COLUMNS, *fields)}
    used: dict[str, str] = {}
    ignored = []
    for column in columns:
        name = wanted.get(name_key(column)) or _finding_column(column)
        if name is None:
            ignored.append(column)
        elif name in used:
            raise ExporterError(f'{subject} has two columns for {name} ("{used[name]}" and "{column}"). Keep one.')
        else:
            used[name] = column
    absent = {key: name for key, name in wanted.items() if name not in used}
    near = {column: name for column in ignored if (name := _probable_name(column, absent))}
    for required in (IMAGE_ID, ACQUIRED_AT):
        if required not in used:
            # Only near matches are shown: in a file without a header, the "columns" are a patient's values.
            found = ", ".join(column for column, name in near.items() if name == required)
            hint = f" (found: {found})" if found else ""
            raise ExporterError(f"{subject} has no column {required}{hint}. Add it, or give a column that name.")
    findings, labelled = (
        sorted(name.removeprefix(prefix) for name in used if name.startswith(prefix))
        for prefix in (PREDICTION_PREFIX, LABEL_PREFIX)
    )
    if max(len(findings), len(labelled)) > MAX_FINDINGS:
        raise ExporterError(f"{subject} has columns for more than {MAX_FINDINGS} findings. Leave some out.")
    return Layout(used, ignored, near, findings, labelled)


def _finding_column(column: str) -> str | None:
    name = normal_name(column)
    return name if name.startswith((PREDICTION_PREFIX, LABEL_PREFIX)) else None


def _probable_name(column: str, absent: dict[str, str]) -> str | None:
    key = name_key(column)
    if _MEANINGS.get(key) in absent.values():
        return _MEANINGS[key]
    if key in map(name_key, STANDARD_FIELDS):  # ignored on purpose
        return None
    if match := _NEAR_PREDICTION.fullmatch(normal_name(column)):
        return PREDICTION_PREFIX + (match[1] or match[2])
    # patient_name is close to patient_age, and is the last column to recommend.
    close = None if key == "patientname" else get_close_matches(key, absent, 1, 0.82)
    return absent[close[0]] if close else None
