"""The `reports` section of a model: how labels are read from the radiologists' reports."""

from typing import Literal

from pydantic import Field, field_validator

from mmc_exporter.config.section import Section
from mmc_exporter.domain.columns import PREDICTION_PREFIX, normal_name


class FindingConfig(Section):
    """What a site says about one of the model's findings. Its phrases are plain text, and never patterns."""

    place = "a finding of reports.findings"

    same_as: str | None = Field(None, min_length=1)
    phrases: list[str] = Field([])
    ignore_phrases: list[str] = Field([])

    @field_validator("phrases", "ignore_phrases")
    @classmethod
    def _hold_words(cls, phrases: list[str]) -> list[str]:
        if not all(any(character.isalnum() for character in phrase) for phrase in phrases):
            raise ValueError("a phrase needs at least one word")
        return phrases


class ReportsConfig(Section):
    place = "reports"

    labeller: Literal["rules"] = "rules"
    uncertain: Literal["missing", "positive", "negative"] = "missing"
    findings: dict[str, FindingConfig] = Field({})

    @property
    def uncertain_label(self) -> float | None:
        """The label of a finding that the report hedges. None is an empty label."""
        return {"missing": None, "positive": 1.0, "negative": 0.0}[self.uncertain]

    @field_validator("findings")
    @classmethod
    def _normalise_finding_names(cls, entries: dict[str, FindingConfig]) -> dict[str, FindingConfig]:
        named = {normal_name(name).removeprefix(PREDICTION_PREFIX): entry for name, entry in entries.items()}
        if len(named) < len(entries):
            raise ValueError("one finding is given twice, in two spellings")
        return named
