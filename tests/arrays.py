"""Images, references and days made by hand, for testing a detector without a store."""

from dataclasses import replace
from datetime import date

import numpy as np

from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import DayConditions
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE


def images(outputs=None, labels=None, days=None, versions=None, seconds=None, **fields):
    """Images on the days with these ordinals, by default all on day 1."""
    count = len(next(iter({**(outputs or {}), **fields}.values())))
    return Images.from_columns(
        keys=np.arange(count, dtype=np.uint64),
        days=np.ones(count, np.int64) if days is None else np.array(days),
        fields=fields,
        predictions=outputs or {},
        labels=labels or {},
        versions=versions,
        result_seconds=seconds,
    )


def reference_of(all_images, last, outputs=()):
    """A reference of the days 1 to `last`, without what MMC+ or the gate would add."""
    period = {"first": date.fromordinal(1), "last": date.fromordinal(last)}
    declared = {output.finding: replace(output, configured_operating_point=None) for output in outputs}
    points = {o.finding: o.configured_operating_point for o in outputs if o.configured_operating_point is not None}
    method = Method({}, outputs=declared)
    return Reference(**period, method=method, images=all_images.window(last, last), scopes={}, operating_points=points)


def evaluate(detectors, all_images, reference_days, days, yesterday=None, outputs=()):
    """The evaluation of each of these ordinals, for the whole site and each point of care."""
    scopes, conditions = [WHOLE_SITE, *all_images.points_of_care()], DayConditions(threshold=10)
    plans = [DayPlan(date=date.fromordinal(day), scopes=scopes, conditions=conditions) for day in days]
    monitor = Monitor(reference_of(all_images, reference_days, outputs), detectors)
    return monitor.evaluate(all_images, plans, yesterday, None).days


def episodes(evaluations):
    """Each alert as (name, point of care, subject, ordinal of its opening, ordinal of its close or None)."""
    latest = {(alert.opened, alert.key): alert.closed for day in evaluations for alert in day.alerts}
    return [
        (key.alert, key.scope.name, key.subject, opened.toordinal(), closed and closed.toordinal())
        for (opened, key), closed in sorted(latest.items())
    ]
