"""The settings under a model's `outputs`."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from mmc_exporter.config.section import Section
from mmc_exporter.domain.classes import class_key
from mmc_exporter.domain.outputs import Output, OutputKind

MOST_CLASSES = 100

_KINDS_WITH = {"range": ("score", "number"), "values": ("class",), "ordered": ("class",), "unit": ("number",)}


class OutputConfig(Section):
    """What one of the model's outputs is."""

    place = "an output"

    type: OutputKind = "score"
    range: list[float] | None = None
    values: list[str] | None = None
    ordered: bool | None = None
    unit: str | None = Field(default=None, min_length=1, max_length=30)

    def output(self, finding: str) -> Output:
        return Output(
            finding=finding,
            kind=self.type,
            values=tuple(self.values or ()),
            ordered=bool(self.ordered),
            unit=self.unit,
            range=(self.range[0], self.range[1]) if self.range else None,
        )

    def check_operating_point(self, finding: str, point: float) -> None:
        if self.type in ("class", "number"):
            raise ValueError(f"{finding} is a {self.type}, which never says yes or no. Remove its operating point")
        if self.type == "flag" and not 0 < point <= 1:
            raise ValueError(f"{finding} is a flag, which needs no operating point. Remove it")
        if self.range and not self.range[0] <= point <= self.range[1]:
            raise ValueError(f"that of {finding} is outside its `range`. Give it on the scale of the model's answers")

    @field_validator("range", mode="before")
    @classmethod
    def _has_two_ends(cls, ends: Any) -> Any:
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise ValueError("expected the lowest and the highest answer, such as [0, 100]")
        return ends

    @field_validator("values", mode="before")
    @classmethod
    def _names_each_class_once(cls, values: Any) -> list[str]:
        if not isinstance(values, list | tuple) or not 2 <= len(values) <= MOST_CLASSES:
            raise ValueError(f"expected a list of 2 to {MOST_CLASSES} classes, such as [A, B, C, D]")
        keys: list[str] = []
        for number, value in enumerate(values, 1):
            if isinstance(value, dict | list) or value is None or not (key := class_key(str(value))):
                raise ValueError(f"class {number} is empty, or is YAML's own syntax. Put quotes around it")
            if key in keys:
                raise ValueError(
                    f"classes {keys.index(key) + 1} and {number} are the same, "
                    "since case, spaces and a zero fraction make no difference. Keep one"
                )
            keys.append(key)
        return [str(value).strip() for value in values]

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for key, kinds in _KINDS_WITH.items():
            if getattr(self, key) is not None and self.type not in kinds:
                raise ValueError(f"a {self.type} has no `{key}`. Remove it, or give `type: {kinds[0]}`")
        if self.type == "class" and not self.values:
            raise ValueError("a class needs its `values`, such as [A, B, C, D]. `mmc-exporter check` lists them")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("a range has its lowest answer first, such as [0, 100]")
        return self
