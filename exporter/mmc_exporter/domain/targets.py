"""The measures that a model is held to, and what a site may set as a target for each kind of output."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmc_exporter.domain.outputs import Output, OutputKind

Targets = Mapping[str, Mapping[str, float]]  # by finding, and then by measure
_YES_OR_NO: tuple[OutputKind, ...] = ("score", "flag")


@dataclass(frozen=True, kw_only=True)
class HeldMeasure:
    """A measure that is the mean of a loss over cases. Sensitivity's loss is 1 for a miss, and 0 for a find."""

    name: str
    title: str
    kinds: tuple[OutputKind, ...]
    by_default: tuple[OutputKind, ...] = ()  # the kinds for which the reference sets a standard
    needs_operating_point: bool = False
    is_error: bool = False  # the measure is the mean loss itself, and not 1 less that
    tolerance: float = 0.02  # the fall that is not material. For an error, it is a share of the standard

    def applies_to(self, output: Output) -> bool:
        return output.kind in self.kinds and not (self.needs_operating_point and output.operating_point is None)

    def loss_at(self, value: float) -> float:
        return value if self.is_error else 1 - value

    def value_at(self, loss: float) -> float:
        return loss if self.is_error else 1 - loss

    def tolerance_at(self, loss: float) -> float:
        return self.tolerance * loss if self.is_error else self.tolerance


def _rate(name: str, title: str, by_default: tuple[OutputKind, ...] = (), tolerance: float = 0.02) -> HeldMeasure:
    return HeldMeasure(
        name=name, title=title, kinds=_YES_OR_NO, by_default=by_default, needs_operating_point=True, tolerance=tolerance
    )


# If several fall, an alert names the first.
HELD_MEASURES = {
    measure.name: measure
    for measure in (
        _rate("sensitivity", "sensitivity", _YES_OR_NO, tolerance=0.01),
        _rate("specificity", "specificity", _YES_OR_NO),
        # A flag's AUROC is only the mean of the two above.
        HeldMeasure(name="auroc", title="AUROC", kinds=_YES_OR_NO, by_default=("score",), tolerance=0.03),
        _rate("ppv", "PPV"),
        _rate("concordance", "concordance"),
        HeldMeasure(name="agreement", title="agreement", kinds=("class",), by_default=("class",)),
        HeldMeasure(name="weighted_kappa", title="weighted kappa", kinds=("class",)),
        HeldMeasure(
            name="mae", title="mean error", kinds=("number",), by_default=("number",), is_error=True, tolerance=0.1
        ),
    )
}
