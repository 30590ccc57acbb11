"""Metadata fields from a DICOM header, as real devices write them."""

from collections.abc import Mapping
from contextlib import suppress

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.valuerep import BYTES_VR, DA

from mmc_exporter.domain.columns import name_key
from mmc_exporter.domain.fields import FieldKind
from mmc_exporter.domain.values import parse_field

Header = dict[str, str | float]

_KEYWORDS = {name_key(keyword): keyword for keyword in keyword_dict if keyword}
_NEVER_KEPT = {"PN", "SQ", *BYTES_VR}

# Where a field's own element is absent or 0: other elements that hold it, and the factor to the field's unit.
_STAND_INS: dict[str, list[tuple[str, float]]] = {
    "pixel_spacing": [("ImagerPixelSpacing", 1)],
    "exposure_uas": [("ExposureInmAs", 1000), ("Exposure", 1000)],
    "xray_tube_current": [("XRayTubeCurrentInmA", 1), ("XRayTubeCurrentInuA", 0.001)],
}


def read_header(dataset: Dataset, fields: Mapping[str, FieldKind]) -> Header:
    """The typed values of `fields`. One that is absent or cannot be read has no key."""
    values = {name: _field(dataset, name, kind) for name, kind in fields.items()}
    return {name: value for name, value in values.items() if value is not None}


def _field(dataset: Dataset, name: str, kind: FieldKind) -> str | float | None:
    value = _element(dataset, _KEYWORDS.get(name_key(name)), name, kind)
    if value is not None:
        return value
    for keyword, factor in _STAND_INS.get(name, []):
        if isinstance(number := _element(dataset, keyword, name, "number"), float):
            return parse_field(name, kind, number * factor)
    return _age_from_dates(dataset, kind) if name == "patient_age" else None


def _element(dataset: Dataset, keyword: str | None, name: str, kind: FieldKind) -> str | float | None:
    # pydicom converts a value when it is first used, and a malformed one can raise almost anything.
    with suppress(Exception):
        if keyword and keyword in dataset and dataset[keyword].VR not in _NEVER_KEPT:
            return parse_field(name, kind, dataset[keyword].value)
    return None


def _age_from_dates(dataset: Dataset, kind: FieldKind) -> str | float | None:
    """Whole years, as PatientAge would give. A fraction would also give the birth date away."""
    with suppress(Exception):
        born, seen = DA(dataset.PatientBirthDate), DA(dataset.StudyDate)
        # Registration systems write 1900-01-01, or an earlier day, for "unknown".
        if born.year > 1900:
            before_birthday = (seen.month, seen.day) < (born.month, born.day)
            return parse_field("patient_age", kind, seen.year - born.year - before_birthday)
    return None
