"""The settings under a model's `targets`."""

from collections.abc import Mapping

from mmc_exporter.domain.columns import normal_name
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.targets import HELD_MEASURES


def checked_targets(output: Output, targets: Mapping[str, float]) -> dict[str, float]:
    """One finding's targets, under the measures' own names. An undeclared output may yet prove to be a flag."""
    allowed = [name for name, measure in HELD_MEASURES.items() if output.kind in measure.kinds]
    checked = {normal_name(name): value for name, value in targets.items()}
    for name, value in checked.items():
        if name not in allowed:
            raise ValueError(
                f"{output.finding} is a {output.kind}, whose targets can be {', '.join(allowed)}. "
                "If it is of another type, say so under `outputs`"
            )
        if HELD_MEASURES[name].is_error and value <= 0:
            raise ValueError(f"the {name} of {output.finding} must be over 0")
        if not HELD_MEASURES[name].is_error and not 0 < value < 1:
            raise ValueError(f"the {name} of {output.finding} must be between 0 and 1, such as 0.85 for 85%")
    return checked
