"""Counting the error codes and placeholders that the other detectors never see."""

from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.scope import WHOLE_SITE


class ErrorCodes(Detector):
    """It raises nothing itself. To the others a storm of codes is missing results, or a field that has gone."""

    name = "error_codes"
    alerts = ()

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls()

    def step(self, day: Day, state: dict[str, int] | None) -> Step:
        coded = day.windows[WHOLE_SITE].coded
        return Step([], {column: int(coded[column].sum()) for column in sorted(coded) if coded[column].any()} or None)


def counts_of(evaluation: Evaluation) -> dict[str, int]:
    """How many images of the whole site's window have a code, for each column that has any."""
    return dict(evaluation.states.get(ErrorCodes.name, {}))
