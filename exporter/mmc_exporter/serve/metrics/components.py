"""The components of MMC+."""

from collections.abc import Iterator

from mmc_exporter.detectors import error_codes
from mmc_exporter.detectors.mmc_plus.detector import COMPONENT_DRIFTED
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.serve.metrics.alerts import flag_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, labels_of
from mmc_exporter.store.status import DayStatus

FIGURES = {
    "score": Metric("mmc_component_score", "A component's z: its distance, in units of its ordinary spread."),
    "lower": Metric("mmc_component_score_lower_bound", "A component's z from its lowest draw."),
    "upper": Metric("mmc_component_score_upper_bound", "A component's z from its highest draw."),
    "outlook": Metric("mmc_component_outlook", "What a component's z will read if the last week persists."),
    "distance": Metric("mmc_component_distance", "A component's distance from the reference, beyond chance."),
    "weight": Metric("mmc_component_weight", "A component's weight in MMC+."),
    "contribution": Metric("mmc_component_contribution", "What a component adds to MMC+."),
    "effect_size": Metric("mmc_component_effect_size", "How large a field's change is. From 0.2 it matters."),
}
DRIFTED = Metric("mmc_component_drifted", "1 if a component has drifted by itself, in the window or its last week.")
HAS_VALUE = Metric("mmc_component_has_value", "0 if a calibrated component has too few values in a full window.")
UNUSED = Metric("mmc_component_unused_info", "Each component that the whole site's calibration leaves out, and why.")
CODES = Metric("mmc_error_code_images", "The images of the window that have an error code or placeholder in a column.")


def samples(status: DayStatus) -> Iterator[Sample]:
    for score in status.scores.values():
        for component in score.components:
            labels = {**labels_of(score), "group": component.group, "component": component.component}
            for figure, metric in FIGURES.items():
                yield metric, labels, getattr(component, figure)
            yield HAS_VALUE, labels, component.score is not None
    yield from flag_samples(DRIFTED, status.model, status.evaluation, COMPONENT_DRIFTED)
    for name, reason in status.calibration.scope(WHOLE_SITE).unused.items():
        yield UNUSED, {"model": status.model, "component": name, "reason": reason}, 1
    for column, images in error_codes.counts_of(status.evaluation).items():
        yield CODES, {"model": status.model, "column": column}, images
