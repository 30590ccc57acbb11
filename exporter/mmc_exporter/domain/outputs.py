"""The monitored model's outputs, and all that is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.columns import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.values import DecimalMark, parse_label, parse_prediction

OutputKind = Literal["score", "flag"]


@dataclass(frozen=True, kw_only=True)
class Output:
    """What the model answers about one finding: how the answer and its label are parsed, measured and worded."""

    finding: str
    kind: OutputKind = "score"
    configured_operating_point: float | None = None

    @property
    def column(self) -> str:
        return PREDICTION_PREFIX + self.finding

    @property
    def label_column(self) -> str:
        return LABEL_PREFIX + self.finding

    @property
    def title(self) -> str:
        return self.finding.replace("_", " ").capitalize()

    @property
    def operating_point(self) -> float | None:
        """The answer from which the model says yes. A score has one only if the config gives it."""
        if self.configured_operating_point is not None:
            return self.configured_operating_point
        return 0.5 if self.kind == "flag" else None

    @property
    def expected_answer(self) -> str:
        return "Give a finite number, or yes or no."

    @property
    def expected_label(self) -> str:
        return "Give 0 or 1, and leave an uncertain label empty."

    @property
    def mean_in_words(self) -> str:
        return f"mean output for {self.finding}"

    def parse(self, raw: object, decimal: DecimalMark | None = None) -> float | None:
        """The answer as a number. It is None if missing, and raises ValueError if it cannot be read."""
        return parse_prediction(raw, decimal)

    def parse_label(self, raw: object) -> int | None:
        return parse_label(raw)


def outputs_of(reference: Images, findings: tuple[str, ...], operating_points: Mapping[str, float]) -> list[Output]:
    """The outputs as a reference shows them to be. One that only ever said 0 or 1 there is a flag."""
    return [
        Output(finding=finding, kind=_kind(answers), configured_operating_point=operating_points.get(finding))
        for finding, answers in zip(findings, reference.outputs(findings).T, strict=True)
    ]


def _kind(answers: NDArray[np.float32]) -> OutputKind:
    given = answers[~np.isnan(answers)]
    return "flag" if len(given) and np.isin(given, (0, 1)).all() else "score"
