"""What each measure of a finding is held to on a day, from its standard or its target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mmc_exporter.detectors.performance.losses import Losses
from mmc_exporter.detectors.performance.standards import Standard, Standards, least_clustering
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.targets import HELD_MEASURES, HeldMeasure


@dataclass(frozen=True, kw_only=True)
class Bar:
    """What one measure is held to, as mean losses."""

    standard: float
    limit: float
    tolerance: float
    clustering: float
    basis: str  # where the standard comes from, in words
    is_target: bool = False
    hypothetical: bool = False  # as its standard is

    def divisor(self, losses: Losses) -> float:
        """How many of a day's cases count as one."""
        return max(self.clustering, least_clustering(len(losses)))


def bars_of_site(output: Output, standards: Standards, targets: Mapping[str, float]) -> dict[str, Bar]:
    """By measure. A target takes the place of the reference."""
    bars = {}
    for name, measure in HELD_MEASURES.items():
        standard = standards.get(f"{output.finding}/{name}")
        if measure.applies_to(output) and name in targets:
            bars[name] = _bar_of_target(measure, targets[name], standard)
        elif measure.applies_to(output) and standard and output.kind in measure.by_default:
            bars[name] = _bar_of_reference(measure, standard)
    return bars


def bars_of_point_of_care(output: Output, standards: Standards, site: Mapping[str, Bar]) -> dict[str, Bar]:
    """The easier of its own bar and the site's. Its patients may be harder, and its few cases may have been lucky."""
    return {
        name: replace(site[name], clustering=own.clustering) if name in site and site[name].limit > own.limit else own
        for name, own in bars_of_site(output, standards, {}).items()
    }


def _bar_of_reference(measure: HeldMeasure, standard: Standard) -> Bar:
    basis = "in an earlier reference" if standard.inherited else "in the reference"
    return Bar(
        standard=standard.loss,
        limit=standard.limit(measure),
        tolerance=measure.tolerance_at(standard.loss),
        clustering=standard.clustering,
        basis=f"{basis} at today's operating point" if standard.hypothetical else basis,
        hypothetical=standard.hypothetical,
    )


def _bar_of_target(measure: HeldMeasure, target: float, standard: Standard | None) -> Bar:
    """A target is exact, and already says what is material."""
    loss = measure.loss_at(target)
    return Bar(
        standard=loss,
        limit=loss,
        tolerance=measure.tolerance_at(loss),
        clustering=standard.clustering if standard else 1,
        basis="as the target",
        is_target=True,
    )
