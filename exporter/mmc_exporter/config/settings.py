"""The settings of `mmc.yml`. No message here quotes a value, since any value might be a misplaced secret."""

import hashlib
import re
from dataclasses import replace
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from apscheduler.triggers.base import BaseTrigger
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from mmc_exporter.config.cron import cron_trigger
from mmc_exporter.config.database_url import DatabaseUrl
from mmc_exporter.config.outputs import OutputConfig
from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.config.section import AbsolutePath, Section, absolute, by_finding, folder_of
from mmc_exporter.config.targets import checked_targets
from mmc_exporter.config.yaml_file import YamlFile
from mmc_exporter.domain.columns import (
    FIXED_COLUMNS,
    LABEL_PREFIX,
    POINT_OF_CARE,
    PREDICTION_PREFIX,
    REPORT_COLUMNS,
    name_key,
    normal_name,
)
from mmc_exporter.domain.fields import STANDARD_FIELDS, Fields, field_named, kinds_of
from mmc_exporter.domain.outputs import Output

_COMPONENT_NAMES = ("missing_fields", "predictions", "appearance")


def _database_url(value: Any, info: ValidationInfo) -> DatabaseUrl:
    if isinstance(value, dict | list):
        raise ValueError("expected one URL")
    return value if isinstance(value, DatabaseUrl) else DatabaseUrl(value, folder_of(info))


def _day(value: Any) -> date:
    if isinstance(value, date):
        return value
    try:
        day = date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("expected a real day, written as YYYY-MM-DD") from None
    if not 1900 < day.year < 3000:
        raise ValueError("the year is out of range")
    return day


def _model_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise ValueError("a model's name has up to 100 letters, digits, spaces and the signs _ . -")
    return name


Url = Annotated[DatabaseUrl, PlainValidator(_database_url), PlainSerializer(str, when_used="json")]
Day = Annotated[date, BeforeValidator(_day)]


class SourceConfig(Section):
    place = "source"

    url: Url | None = None
    table: str | None = Field(None, min_length=1)
    query: str | None = Field(None, min_length=1, repr=False)
    file: AbsolutePath | None = None
    timeout_seconds: float = Field(300, gt=0, le=86400)

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        given = {key for key in ("url", "table", "query", "file") if getattr(self, key) is not None}
        if given not in ({"url", "table"}, {"url", "query"}, {"file"}):
            raise ValueError("give url and table, or url and query, or file alone")
        if self.url is not None and self.url.is_sqlite:
            raise ValueError("url must start with postgresql://. For a CSV or Parquet file, give file alone")
        return self

    @field_serializer("query", when_used="json-unless-none")
    def _digest(self, query: str) -> str:
        """Show a query as its digest: it can hold a password (dblink) or patients' ids (an exclusion list)."""
        return f"sha256:{hashlib.sha256(query.encode()).hexdigest()[:16]}"


class Period(Section):
    """A range of site days, both ends included."""

    place = "reference"

    first: Day = Field(alias="from")
    last: Day = Field(alias="to")

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.first > self.last:
            raise ValueError("`from` is after `to`")
        return self


class ImagesConfig(Section):
    place = "images"

    root: AbsolutePath
    encoder: str = Field(default="facebook/dinov2-small", min_length=1, repr=False)
    api_key: SecretStr | None = None

    @field_validator("encoder")
    @classmethod
    def _resolve_encoder(cls, encoder: str, info: ValidationInfo) -> str:
        if encoder.lower() == "none":
            return "none"
        if "://" in encoder:
            if not re.match(r"https?://[^/]", encoder) or "@" in encoder:
                raise ValueError("an endpoint is an http(s) URL without a login. Give its key as api_key")
            return encoder
        if encoder.startswith(("./", "../", "/", "~")) or (folder_of(info) / encoder).is_dir():
            return str(absolute(Path(encoder), info))
        return encoder

    @field_serializer("encoder", when_used="json")
    def _without_token(self, encoder: str) -> str:
        return urlsplit(encoder)._replace(query="", fragment="").geturl() if "://" in encoder else encoder


class ModelConfig(Section):
    place = "a model"

    source: SourceConfig
    reference: Period
    threshold: float = Field(10.0, gt=0)
    window_days: int = Field(30, ge=1, le=366)
    draws: int = Field(20, ge=1, le=1000)
    seed: int = Field(0, ge=0, lt=2**31)
    result_delay_hours: float = Field(0.0, ge=0, le=24 * 90)
    lookback_days: int = Field(45, ge=0, le=3660)
    label_lookback_days: int = Field(180, ge=0, le=3660)
    outputs: dict[str, OutputConfig] = Field({})
    operating_points: dict[str, float] = Field({})
    targets: dict[str, dict[str, float]] = Field({})
    fields: dict[str, Literal["category", "number", "ignore"]] = Field({})
    images: ImagesConfig | None = None
    reports: ReportsConfig | None = None
    sketch_threshold: float | None = Field(None, ge=-1, le=1)

    @property
    def watched_fields(self) -> Fields:
        """The standard fields, with the additions and removals of `fields`."""
        kinds = {**kinds_of(STANDARD_FIELDS), **self.fields}
        return {name: field_named(name, kind) for name, kind in kinds.items() if kind != "ignore"}

    @property
    def declared_outputs(self) -> dict[str, Output]:
        """What a calibration depends on of `outputs`. An entry that says only `type: score` changes nothing."""
        outputs = (entry.output(finding) for finding, entry in self.outputs.items())
        return {output.finding: output for output in outputs if output != Output(finding=output.finding)}

    def output(self, finding: str) -> Output:
        """A finding's output as it is declared, or else a score, with its operating point."""
        declared = self.outputs.get(finding, OutputConfig()).output(finding)
        return replace(declared, configured_operating_point=self.operating_points.get(finding))

    _name_findings = field_validator("outputs", "operating_points", "targets")(by_finding)

    @field_validator("operating_points")
    @classmethod
    def _fit_their_outputs(cls, points: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        for finding, entry in info.data.get("outputs", {}).items():
            if finding in points:
                entry.check_operating_point(finding, points[finding])
        return points

    @field_validator("targets")
    @classmethod
    def _suit_their_outputs(cls, targets: dict[str, Any], info: ValidationInfo) -> dict[str, dict[str, float]]:
        if "outputs" not in info.data:
            return targets
        outputs = {finding: info.data["outputs"].get(finding, OutputConfig()).output(finding) for finding in targets}
        return {finding: checked_targets(outputs[finding], own) for finding, own in targets.items()}

    @field_validator("fields")
    @classmethod
    def _normalise_field_names(cls, fields: dict[str, str]) -> dict[str, str]:
        standard = {key: field.name for field in STANDARD_FIELDS.values() for key in field.column_keys}
        reserved = {name_key(name) for name in (*FIXED_COLUMNS, *REPORT_COLUMNS, *_COMPONENT_NAMES)}
        named: dict[str, str] = {}
        for spelling, kind in fields.items():
            name = standard.get(name_key(spelling)) or normal_name(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", spelling))
            if not name or name_key(name) in reserved or name.startswith((PREDICTION_PREFIX, LABEL_PREFIX)):
                raise ValueError(f'the name "{name}" is reserved. Give the column another name in the view')
            if name_key(name) in map(name_key, named):
                raise ValueError(f"{name} is given twice, in two spellings")
            if name == POINT_OF_CARE and kind == "number":
                raise ValueError(f"{name} can only be a category")
            if kind == "ignore" and name not in STANDARD_FIELDS:
                nearest = get_close_matches(name, STANDARD_FIELDS, 1, 0)[0]
                raise ValueError(f"{name} is not a standard field, so it is never read. Did you mean {nearest}?")
            named[name] = kind
        return named


class Config(Section):
    place = "the top level"

    timezone: ZoneInfo
    store: Url = Field("mmc.db", validate_default=True)
    schedule: str = "0 7 * * *"
    models: dict[Annotated[str, AfterValidator(_model_name)], ModelConfig] = Field(min_length=1)
    dask_scheduler: str | None = None
    keep_images_days: int | None = Field(None, ge=1)

    def trigger(self) -> BaseTrigger:
        return cron_trigger(self.schedule, self.timezone)

    def describe(self) -> dict[str, Any]:
        """Every setting as JSON values, without secrets."""
        return self.model_dump(mode="json", by_alias=True)

    @field_validator("timezone", mode="before")
    @classmethod
    def _find_zone(cls, value: Any) -> ZoneInfo:
        if isinstance(value, ZoneInfo):
            return value
        zones = {name.lower(): name for name in available_timezones()}
        typed = str(value).strip().lower().replace(" ", "_")
        if typed not in zones:
            nearest = get_close_matches(typed, zones, 1)
            example = zones[nearest[0]] if nearest else "America/New_York"
            raise ValueError(f"expected the IANA name of a time zone, such as {example}")
        return ZoneInfo(zones[typed])

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, schedule: str) -> str:
        cron_trigger(schedule, ZoneInfo("UTC"))
        return schedule

    @field_validator("keep_images_days")
    @classmethod
    def _covers_rescoring(cls, days: int | None, info: ValidationInfo) -> int | None:
        for name, model in info.data.get("models", {}).items():
            needed = model.lookback_days + model.window_days
            if days is not None and days < needed:
                raise ValueError(f"must be at least {needed}, the lookback_days plus window_days of {name}")
        return days


def load_config(path: Path) -> Config:
    return YamlFile(path, "--config.file").load(Config)
