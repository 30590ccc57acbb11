"""How well the model did in a new reference, beside what it is held to now."""

from collections.abc import Iterator, Mapping

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.performance.standards import Standards, fit_standards
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import outputs_of
from mmc_exporter.domain.targets import HELD_MEASURES


def compare_performance(held: Standards, period: Images, model: ModelConfig) -> Iterator[str]:
    """Each measure that is worse by more than its tolerance, or that the period has too few labels for."""
    outputs = outputs_of(period, period.findings(), model.operating_points, model.declared_outputs)
    new = fit_standards(period, outputs)
    lines, unlabelled = [], []
    upheld: dict[str, dict[str, float]] = {}
    for output in outputs:
        for name, measure in HELD_MEASURES.items():
            key = f"{output.finding}/{name}"
            if key not in held or held[key].hypothetical or output.kind not in measure.by_default:
                continue
            if key not in new:
                unlabelled.append(output.finding)
            elif new[key].loss > held[key].loss + measure.tolerance_at(held[key].loss):
                before, after = (measure.value_at(standards[key].loss) for standards in (held, new))
                is_sure = new[key].is_worse_than(held[key], measure)
                doubt = "" if is_sure else ", which may be chance, and would become the standard"
                lines.append(f"  {output.finding}: {measure.title} {before:.2f} → {after:.2f}{doubt}")
                if is_sure and name not in model.targets.get(output.finding, {}):
                    upheld.setdefault(output.finding, {})[name] = measure.value_at(new[key].limit(measure))
    if lines:
        yield from ("Against the labels, the model did worse on these days:", *lines)
    if upheld:
        yield "A new reference does not excuse that: the earlier standard stays, and MMCPerformanceDropped pages by it."
        yield f"If the clinical owner accepts it, give the model `targets: {_as_yaml(upheld)}`."
    if unlabelled:
        names = ", ".join(dict.fromkeys(unlabelled))
        yield f"These days have too few labels for {names}, so the earlier standard stays until they have more."


def _as_yaml(targets: Mapping[str, Mapping[str, float]]) -> str:
    each = {
        finding: ", ".join(f"{name}: {max(value, 0.01):.2f}" for name, value in own.items())
        for finding, own in targets.items()
    }
    return "{" + ", ".join(f"{finding}: {{{text}}}" for finding, text in each.items()) + "}"
