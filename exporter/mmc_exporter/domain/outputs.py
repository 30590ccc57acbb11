"""The monitored model's outputs, and all that is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mmc_exporter.domain.classes import class_key, parse_class
from mmc_exporter.domain.columns import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.values import DecimalMark, parse_amount, parse_label, parse_prediction

OutputKind = Literal["score", "flag", "class", "number"]


@dataclass(frozen=True, kw_only=True)
class Output:
    """What the model answers about one finding: how the answer and its label are parsed, measured and worded.

    A class is stored as its place in `values`, from 0. Any other answer, and an error code, is stored as itself.
    """

    finding: str
    kind: OutputKind = "score"
    values: tuple[str, ...] = ()  # of a class
    ordered: bool = False  # whether those run from least to most
    unit: str | None = None  # of a number
    range: tuple[float, float] | None = None  # the lowest and highest answer of a score or number, if declared
    configured_operating_point: float | None = None

    @property
    def column(self) -> str:
        return PREDICTION_PREFIX + self.finding

    @property
    def label_column(self) -> str:
        return LABEL_PREFIX + self.finding

    @property
    def name_in_words(self) -> str:
        return self.finding.replace("_", " ")

    @property
    def title(self) -> str:
        return self.name_in_words.capitalize()

    @property
    def is_yes_or_no(self) -> bool:
        """Whether its labels are 1 and 0, as those of a score or a flag are."""
        return self.kind in ("score", "flag")

    @property
    def operating_point(self) -> float | None:
        """The answer from which the model says yes. A score has one only if the config gives it."""
        if self.configured_operating_point is not None:
            return self.configured_operating_point
        return 0.5 if self.kind == "flag" else None

    @property
    def expected_answer(self) -> str:
        match self.kind:
            case "class":
                return f"Give one of the values under `outputs`: {', '.join(self.values)}."
            case "number":
                return f"Give a finite number of {self.unit}." if self.unit else "Give a finite number."
            case "flag":
                return "Give yes or no, or 1 or 0."
            case "score":
                return "Give a finite number, or yes or no."

    @property
    def expected_label(self) -> str:
        return "Give 0 or 1, and leave an uncertain label empty." if self.is_yes_or_no else self.expected_answer

    def text(self, value: float) -> str:
        """One stored answer in words, such as `0.42`, `yes`, `C` or `138 months`."""
        match self.kind:
            case "class":
                return self.values[round(value)] if 0 <= value < len(self.values) else rounded(value)
            case "number":
                return f"{rounded(value)} {self.unit or ''}".rstrip()
            case "flag":
                return "yes" if value >= 0.5 else "no"
            case "score":
                return rounded(value)

    def parse(self, raw: object, decimal: DecimalMark | None = None) -> float | None:
        """The answer as it is stored. It is None if missing, and raises ValueError if it cannot be read."""
        if self.kind == "number":
            return parse_amount(raw, self.unit, decimal)
        if self.kind == "class":
            return parse_class(raw, self.values, keep_codes=True)
        answer = parse_prediction(raw, decimal)
        if self.kind == "flag" and answer and not answer.is_integer():  # a whole one may be an error code
            raise ValueError("not yes or no")
        return answer

    def parse_label(self, raw: object, decimal: DecimalMark | None = None) -> float | None:
        """The label as it is stored. That of a class or a number is written as its answer is."""
        if self.is_yes_or_no:
            return parse_label(raw)
        return parse_class(raw, self.values) if self.kind == "class" else self.parse(raw, decimal)


def rounded(value: float) -> str:
    """Three significant digits, or all those before the decimal point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"


def yes_or_no_among(findings: tuple[str, ...], declared: Mapping[str, Output]) -> tuple[str, ...]:
    """The findings that can have an AUROC."""
    return tuple(finding for finding in findings if finding not in declared or declared[finding].is_yes_or_no)


def read_differently(before: Mapping[str, Output], after: Mapping[str, Output]) -> dict[str, tuple[Output, Output]]:
    """The findings whose stored values would mean something else under the second declarations, each with both."""
    pairs = {f: (before.get(f, Output(finding=f)), after.get(f, Output(finding=f))) for f in sorted({*before, *after})}
    return {
        finding: (old, new)
        for finding, (old, new) in pairs.items()
        if (old.kind, *map(class_key, old.values)) != (new.kind, *map(class_key, new.values))
    }


def outputs_of(
    reference: Images,
    findings: tuple[str, ...],
    operating_points: Mapping[str, float],
    declared: Mapping[str, Output] | None = None,
) -> list[Output]:
    """The outputs as declared, or else as a reference shows them. One that only ever said 0 or 1 there is a flag."""
    outputs = []
    for finding, answers in zip(findings, reference.outputs(findings).T, strict=True):
        output, given = (declared or {}).get(finding, Output(finding=finding)), answers[~np.isnan(answers)]
        if output == Output(finding=finding) and len(given) and np.isin(given, (0, 1)).all():
            output = replace(output, kind="flag")
        outputs.append(replace(output, configured_operating_point=operating_points.get(finding)))
    return outputs
