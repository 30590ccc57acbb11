"""The `reports` section of a model: how labels are read from the radiologists' reports."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_serializer, field_validator, model_validator

from mmc_exporter.config.section import Section, by_finding
from mmc_exporter.domain.findings import KNOWN_FINDINGS, known_finding


class FindingConfig(Section):
    """What a site says about one of the model's findings. Its phrases are plain text, and never patterns."""

    place = "a finding of reports.findings"

    same_as: str | None = Field(default=None, min_length=1)
    phrases: list[str] = Field(default=[])
    ignore_phrases: list[str] = Field(default=[])
    description: str | None = Field(default=None, min_length=1)  # what it means, for a language model

    @field_validator("phrases", "ignore_phrases")
    @classmethod
    def _hold_words(cls, phrases: list[str]) -> list[str]:
        if not all(any(character.isalnum() for character in phrase) for phrase in phrases):
            raise ValueError("a phrase needs at least one word")
        return phrases


class ReportsConfig(Section):
    place = "reports"

    labeller: Literal["rules", "endpoint"] = "rules"
    uncertain: Literal["missing", "positive", "negative"] = "missing"
    findings: dict[str, FindingConfig] = Field(default={})
    minutes_per_pass: float = Field(default=15, gt=0, le=1440)
    # The rest are for `labeller: endpoint`.
    url: str | None = Field(default=None, repr=False)
    model: str | None = Field(default=None, min_length=1)
    api_key: SecretStr | None = None
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    parallel_requests: int = Field(default=4, ge=1, le=64)

    @property
    def uncertain_label(self) -> float | None:
        """The label of a finding that the report hedges. None is an empty label."""
        return {"missing": None, "positive": 1.0, "negative": 0.0}[self.uncertain]

    _name_findings = field_validator("findings")(by_finding)

    @field_validator("findings")
    @classmethod
    def _can_be_labelled(cls, entries: dict[str, FindingConfig], info: ValidationInfo) -> dict[str, FindingConfig]:
        for name, entry in entries.items() if info.data.get("labeller") == "rules" else ():
            if entry.same_as and not known_finding(entry.same_as):
                raise ValueError(f"same_as of {name} must be one of {', '.join(KNOWN_FINDINGS)}")
            if not (entry.same_as or entry.phrases or known_finding(name)):
                raise ValueError(f"the built-in labeller does not know {name}. Give it phrases, or same_as")
        return entries

    @field_validator("url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # its text quotes the URL
            usable = False
        if not usable or "@" in parts.netloc:
            raise ValueError("expected an http(s) URL without a login, such as https://llm/v1. Give its key as api_key")
        return parts.geturl()

    @field_serializer("url", when_used="json-unless-none")
    def _without_token(self, url: str) -> str:
        return urlsplit(url)._replace(query="", fragment="").geturl()

    @model_validator(mode="after")
    def _names_its_endpoint(self) -> Self:
        if self.labeller == "endpoint" and not (self.url and self.model):
            raise ValueError("`labeller: endpoint` has no default server or model. Give url and model")
        if self.url and "labeller" not in self.model_fields_set:
            raise ValueError("url is used only by `labeller: endpoint`. Add that, or remove url")
        return self
