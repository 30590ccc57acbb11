"""MMC+, its window and its calibration."""

from collections.abc import Iterator

from mmc_exporter.detectors.mmc_plus import detector
from mmc_exporter.detectors.mmc_plus.components import GROUPS
from mmc_exporter.domain.days import DAY, day_end
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.serve.metrics.alerts import flag_samples
from mmc_exporter.serve.metrics.metric import Metric, Sample, labels_of, scope_labels
from mmc_exporter.store.calibrations import by_id
from mmc_exporter.store.status import DayStatus, ModelStatus

MMC_PLUS = Metric("mmc_plus", "The drift score of the latest window. It is near 0 without drift.")
LOWER = Metric("mmc_plus_lower_bound", "MMC+ from each component's lowest draw.")
UPPER = Metric("mmc_plus_upper_bound", "MMC+ from each component's highest draw.")
OUTLOOK = Metric("mmc_plus_outlook", "What MMC+ will read if the last week persists.")
OUTLOOK_HIGH = Metric("mmc_outlook_high", "1 if the outlook is over the threshold, and not by a thin week's noise.")
THRESHOLD = Metric("mmc_plus_threshold", "The MMC+ at which drift opens. It closes under 0.8 of this.")
ACTIVE = Metric("mmc_drift_active", "1 while drift is open, also through days that have no score.")
START = Metric("mmc_drift_start_timestamp_seconds", "The start of the site day on which the open drift began.")
GROUP = Metric("mmc_group_score", "The score of one group of components. MMC+ is normally their mean.")
IMAGES = Metric("mmc_window_images", "The images in the latest window.")
RECENT = Metric("mmc_recent_images", "The images in the last week of the latest window.")
CALIBRATED = Metric("mmc_scope_calibrated", "1 if the reference was enough to calibrate this scope.")
SCORED = Metric("mmc_window_scored", "1 if the latest window has a score.")
WINDOW_END = Metric("mmc_window_end_timestamp_seconds", "The site midnight after the day that the scores describe.")
CALIBRATION = Metric("mmc_calibration_info", "Each calibration in force, with its reference period.")


def samples(status: DayStatus) -> Iterator[Sample]:
    model, zone = {"model": status.model}, status.zone
    yield THRESHOLD, model, status.site.threshold
    yield WINDOW_END, model, day_end(status.day, zone).timestamp()
    yield from flag_samples(OUTLOOK_HIGH, status.model, status.evaluation, detector.OUTLOOK_HIGH)
    for scope, score in status.scores.items():
        labels, drift = labels_of(score), status.evaluation.open_alerts.get(detector.drift_kind(scope).key(scope))
        yield MMC_PLUS, labels, score.mmc_plus
        yield LOWER, labels, score.lower
        yield UPPER, labels, score.upper
        yield OUTLOOK, labels, score.outlook
        yield ACTIVE, labels, drift is not None
        yield START, labels, day_end(drift.opened - DAY, zone).timestamp() if drift else None
        yield IMAGES, labels, score.images
        yield RECENT, labels, score.recent_images
        yield CALIBRATED, labels, bool(by_id(status.history, score.calibration_id).scope(scope).components)
        yield SCORED, labels, score.status == "scored"
        for group in GROUPS:
            yield GROUP, {**labels, "group": group}, getattr(score, group)

    used = {score.calibration_id for score in status.scores.values()}
    for calibration in status.history:
        if calibration.id in used:
            facts = {
                name: str(getattr(calibration, name)) for name in ("reference_from", "reference_to", "effective_from")
            }
            labels = scope_labels(status.model, calibration.made_for)
            yield CALIBRATION, {**labels, "calibration_id": str(calibration.id), **facts}, 1


def collecting_samples(model: ModelStatus) -> Iterator[Sample]:
    """A model that is still collecting its reference has a volume, and no score."""
    state = model.state
    if state.collected_images is not None:
        labels = scope_labels(model.name, WHOLE_SITE)
        yield IMAGES, labels, state.collected_images
        yield from ((metric, labels, 0) for metric in (CALIBRATED, SCORED, ACTIVE))
        if state.stored_through:
            yield WINDOW_END, {"model": model.name}, day_end(state.stored_through, model.zone).timestamp()
