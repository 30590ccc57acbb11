"""Which of a source's columns are used, and as what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

from mmc_exporter.domain.columns import (
    ACQUIRED_AT,
    EMBEDDING,
    FIXED_COLUMNS,
    IMAGE_ID,
    IMAGE_PATH,
    LABEL_PREFIX,
    PREDICTION_PREFIX,
    REPORT_TEXT,
    RESULT_AT,
    name_key,
    normal_name,
)
from mmc_exporter.domain.fields import STANDARD_FIELDS, Field, Fields
from mmc_exporter.domain.outputs import Output
from mmc_exporter.errors import ExporterError

MAX_FINDINGS = 200
REQUIRED_COLUMNS = (IMAGE_ID, ACQUIRED_AT)

# Likely, but not safe to assume: `study_id` need not be unique, for example.
_SIMILAR_NAMES = {
    IMAGE_ID: "id uid sopinstanceuid sopiuid studyinstanceuid studyiuid studyid accession accessionnumber imageindex",
    ACQUIRED_AT: "date time datetime timestamp studydate studydatetime acquisitiondate acquisitiondatetime examdate",
    RESULT_AT: "resulttime resultdatetime resultedat answeredat processedat inferencetime aicompletedat",
    IMAGE_PATH: "path filepath filename",
    EMBEDDING: "features vector",
    REPORT_TEXT: "report radiologyreport reportbody",
}
_MEANINGS = {key: name for name, keys in _SIMILAR_NAMES.items() for key in keys.split()} | {
    name_key(similar): field.name for field in STANDARD_FIELDS.values() for similar in field.similar_names
}
_NEAR_PREDICTION = re.compile(r"(?:prediction|predicted|prob|probability|score)_(.+)|(.+)_(?:pred|prob|score)")


@dataclass(frozen=True, kw_only=True)
class Layout:
    used: dict[str, str]  # our name, and the source's spelling of it
    ignored: list[str]  # in the source's spelling
    near: dict[str, str]  # an ignored column, and the name that it probably means
    fields: list[Field]
    outputs: list[Output]  # those with a column of answers
    labelled: list[Output]  # those with a column of labels
    report_column: str | None  # the source's spelling of report_text, whether or not the model reads it

    def declaring(self, declared: Mapping[str, Output]) -> Self:
        """The layout with these outputs in place of the scores that their columns were taken for."""
        outputs, labelled = ([declared.get(o.finding, o) for o in own] for own in (self.outputs, self.labelled))
        return replace(self, outputs=outputs, labelled=labelled)


def match_columns(
    columns: Sequence[str], fields: Fields, subject: str, requires: Sequence[str] = REQUIRED_COLUMNS
) -> Layout:
    """Match a source's columns to our names, and raise if a required one is missing.

    `subject` is what to call the source in a message, such as `view "mmc_images"`.
    """
    wanted = {name_key(name): name for name in (*FIXED_COLUMNS, REPORT_TEXT)}
    wanted |= {key: field.name for field in fields.values() for key in field.column_keys}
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
    for required in requires:
        if required not in used:
            # Only near matches are shown: in a file without a header, the "columns" are a patient's values.
            found = ", ".join(column for column, name in near.items() if name == required)
            hint = f" (found: {found})" if found else ""
            raise ExporterError(f"{subject} has no column {required}{hint}. Add it, or give a column that name.")
    report_column = used.pop(REPORT_TEXT, None)
    outputs, labelled = (
        [Output(finding=name.removeprefix(prefix)) for name in sorted(used) if name.startswith(prefix)]
        for prefix in (PREDICTION_PREFIX, LABEL_PREFIX)
    )
    if REPORT_TEXT in requires and not labelled:
        raise ExporterError(f"{subject} has no column of labels. Name each as {LABEL_PREFIX}<finding>.")
    if max(len(outputs), len(labelled)) > MAX_FINDINGS:
        raise ExporterError(f"{subject} has columns for more than {MAX_FINDINGS} findings. Leave some out.")
    present = [field for name, field in fields.items() if name in used]
    return Layout(
        used=used,
        ignored=ignored,
        near=near,
        fields=present,
        outputs=outputs,
        labelled=labelled,
        report_column=report_column,
    )


def _finding_column(column: str) -> str | None:
    name = normal_name(column)
    return name if name.startswith((PREDICTION_PREFIX, LABEL_PREFIX)) else None


def _probable_name(column: str, absent: dict[str, str]) -> str | None:
    key = name_key(column)
    if _MEANINGS.get(key) in absent.values():
        return _MEANINGS[key]
    if any(key in field.column_keys for field in STANDARD_FIELDS.values()):  # ignored on purpose
        return None
    if match := _NEAR_PREDICTION.fullmatch(normal_name(column)):
        return PREDICTION_PREFIX + (match[1] or match[2])
    # patient_name is close to patient_age, and is the last column to recommend.
    close = None if key == "patientname" else get_close_matches(key, absent, 1, 0.82)
    return absent[close[0]] if close else None
