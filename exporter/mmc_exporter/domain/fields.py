"""The metadata fields that MMC+ watches (table 2 of Merkow et al.), and all that is known of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from mmc_exporter.domain.ages import PATIENT_AGE, parse_age, parse_age_group
from mmc_exporter.domain.columns import POINT_OF_CARE, name_key
from mmc_exporter.domain.values import (
    DecimalMark,
    parse_category,
    parse_measurement,
    parse_number,
    parse_urgency,
)

FieldKind = Literal["category", "number"]


@dataclass(frozen=True, kw_only=True)
class Field:
    """One metadata column: how it is found, parsed and worded."""

    name: str
    kind: FieldKind
    title: str  # what a reader calls it
    whom_to_ask: str  # the first step when it has changed
    # `check` suggests a column with one of these names. None is safe to assume: `exposure` is usually in mAs.
    similar_names: tuple[str, ...] = ()
    dicom_keyword: str | None = None  # only where it is not the name in CamelCase
    # Other DICOM elements that hold it when its own is absent or 0, each with the factor to this field's unit.
    dicom_fallbacks: tuple[tuple[str, float], ...] = ()
    as_category: Callable[[object], str | None] = parse_category
    as_number: Callable[[object, DecimalMark | None], float | None] = parse_number
    yes_or_no: bool = False  # so `false`, `f`, `no` and `0` are one value
    most_values: int = 10_000  # a category with more is free text or an identifier
    describes_cohort: bool = False  # the report's table of patients has its shares

    @property
    def column_keys(self) -> set[str]:
        """The `name_key` of every column name that means this field."""
        return {name_key(self.name), name_key(self.dicom_keyword or self.name)}

    def parse(self, raw: object, decimal: DecimalMark | None = None) -> str | float | None:
        """The typed value. It is None if missing, and raises ValueError if it cannot be read."""
        return self.as_category(raw) if self.kind == "category" else self.as_number(raw, decimal)


Fields = Mapping[str, Field]  # by name

_IMAGING_TEAM = "Ask the imaging team whether a scanner was added, serviced or set up anew"
_DEPARTMENT = "Ask the department whether its patients or its way of working changed"

_STANDARD = (
    Field(
        name=POINT_OF_CARE,
        kind="category",
        title="Where images are taken",
        whom_to_ask="Ask radiology operations whether a unit opened, closed or was renamed",
        similar_names=("poc", "location", "department", "ward", "patient_class"),
        most_values=500,
        describes_cohort=True,
    ),
    Field(name="modality", kind="category", title="Modality", whom_to_ask=_IMAGING_TEAM),
    Field(name="manufacturer", kind="category", title="Scanner maker", whom_to_ask=_IMAGING_TEAM),
    Field(
        name="manufacturer_model_name",
        kind="category",
        title="Scanner model",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("model_name", "scanner"),
        describes_cohort=True,
    ),
    Field(
        name="patient_sex",
        kind="category",
        title="Patient sex",
        whom_to_ask=_DEPARTMENT,
        similar_names=("sex", "gender", "patient_gender"),
        describes_cohort=True,
    ),
    Field(
        name="view_position",
        kind="category",
        title="View position",
        whom_to_ask=_DEPARTMENT,
        similar_names=("view", "projection"),
        describes_cohort=True,
    ),
    Field(name="photometric_interpretation", kind="category", title="Grey scale direction", whom_to_ask=_IMAGING_TEAM),
    Field(name="bits_stored", kind="category", title="Bit depth", whom_to_ask=_IMAGING_TEAM),
    Field(
        name="is_stat",
        kind="category",
        title="Urgent (STAT) orders",
        whom_to_ask=_DEPARTMENT,
        similar_names=("stat", "priority"),
        as_category=parse_urgency,
        yes_or_no=True,
        describes_cohort=True,
    ),
    Field(
        name="exam_code",
        kind="category",
        title="Exam code",
        whom_to_ask="Ask the RIS team whether exam codes changed",
        similar_names=("procedure_code",),
    ),
    Field(name="kvp", kind="number", title="Tube voltage", whom_to_ask=_IMAGING_TEAM, as_number=parse_measurement),
    Field(
        name="xray_tube_current",
        kind="number",
        title="Tube current",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("tube_current",),
        dicom_fallbacks=(("XRayTubeCurrentInmA", 1), ("XRayTubeCurrentInuA", 0.001)),
        as_number=parse_measurement,
    ),
    Field(
        name="exposure_uas",
        kind="number",
        title="Exposure",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("exposure",),
        dicom_keyword="ExposureInuAs",
        dicom_fallbacks=(("ExposureInmAs", 1000), ("Exposure", 1000)),
        as_number=parse_measurement,
    ),
    Field(
        name="rows",
        kind="number",
        title="Image height",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("height",),
        as_number=parse_measurement,
    ),
    Field(
        name="columns",
        kind="number",
        title="Image width",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("cols", "width"),
        as_number=parse_measurement,
    ),
    Field(
        name="pixel_spacing",
        kind="number",
        title="Pixel spacing",
        whom_to_ask=_IMAGING_TEAM,
        similar_names=("spacing", "imager_pixel_spacing"),
        dicom_fallbacks=(("ImagerPixelSpacing", 1),),
        as_number=parse_measurement,
    ),
    Field(
        name=PATIENT_AGE,
        kind="number",
        title="Patient age",
        whom_to_ask=_DEPARTMENT,
        similar_names=("age",),
        as_category=parse_age_group,
        as_number=parse_age,
    ),
)
STANDARD_FIELDS: Fields = {field.name: field for field in _STANDARD}


def field_named(name: str, kind: FieldKind | None = None) -> Field:
    """A standard field, or one of the site's own. `kind` overrides how it is compared."""
    field = STANDARD_FIELDS.get(name) or Field(
        name=name,
        kind="category",
        title=name.replace("_", " ").capitalize(),
        whom_to_ask=f"Ask whoever records {name} what changed",
    )
    return replace(field, kind=kind or field.kind)


def kinds_of(fields: Fields) -> dict[str, FieldKind]:
    """Each field's kind by its name, which is what a calibration freezes."""
    return {name: field.kind for name, field in fields.items()}
