"""Metadata fields from a DICOM header, as real devices write them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.valuerep import BYTES_VR, DA

from mmc_exporter.domain.ages import IN_MONTHS_UNDER, PATIENT_AGE
from mmc_exporter.domain.columns import name_key
from mmc_exporter.domain.fields import Field, Fields

Header = dict[str, str | float]

_KEYWORDS = {name_key(keyword): keyword for keyword in keyword_dict if keyword}
_NEVER_KEPT = {"PN", "SQ", *BYTES_VR}


def read_header(dataset: Dataset, fields: Fields) -> Header:
    """The typed values of `fields`. One that is absent or cannot be read has no key."""
    values = {name: _value(dataset, field) for name, field in fields.items()}
    return {name: value for name, value in values.items() if value is not None}


def _value(dataset: Dataset, field: Field) -> str | float | None:
    value = _element(dataset, field.dicom_keyword or _KEYWORDS.get(name_key(field.name)), field.parse)
    if value is not None:
        return value
    for keyword, factor in field.dicom_fallbacks:
        if isinstance(number := _element(dataset, keyword, replace(field, kind="number").parse), float):
            return field.parse(number * factor)
    return _age_from_dates(dataset, field) if field.name == PATIENT_AGE else None


def _element(
    dataset: Dataset, keyword: str | None, parse: Callable[[object], str | float | None]
) -> str | float | None:
    # pydicom converts a value when it is first used, and a malformed one can raise almost anything.
    with suppress(Exception):
        if keyword and keyword in dataset and dataset[keyword].VR not in _NEVER_KEPT:
            return parse(dataset[keyword].value)
    return None


def _age_from_dates(dataset: Dataset, field: Field) -> str | float | None:
    """The patient's age from the birth and study dates, rounded as any other."""
    with suppress(Exception):
        born, seen = DA(dataset.PatientBirthDate), DA(dataset.StudyDate)
        # Registration systems write 1900-01-01, or an earlier day, for "unknown".
        if born.year > 1900:
            months = 12 * (seen.year - born.year) + seen.month - born.month - (seen.day < born.day)
            return field.parse(months // 12 if months >= 12 * IN_MONTHS_UNDER else months / 12)
    return None
