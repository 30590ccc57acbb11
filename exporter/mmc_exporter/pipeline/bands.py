"""Keeping the performance bands in step with the reference's labels, which may arrive long after it is frozen."""

from dataclasses import replace
from datetime import date
from hashlib import sha256

from mmc_exporter.detectors.mmc_plus.calibration import usable_windows
from mmc_exporter.detectors.mmc_plus.components import findings_of
from mmc_exporter.detectors.performance.measures import Baseline, fit_baseline
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import calibrations, references, windows
from mmc_exporter.store.calibrations import Baselines, Calibration
from mmc_exporter.store.encoding import canonical
from mmc_exporter.store.images import scope_code
from mmc_exporter.store.models import ModelState


def current_baselines(job: Job, calibration: Calibration, state: ModelState) -> Baselines:
    """The baselines of a calibration's scopes, refitted if their labels or the operating points have changed."""
    points = canonical(job.model.operating_points)
    with job.store.read() as connection:
        digest, stored = calibrations.latest_baselines(connection, calibration) or ("", {})
        if digest.endswith(points) and (state.revisit_from or date.max) > calibration.reference_to:
            return stored
        findings = findings_of(references.load(connection, calibration.origin_id, embeddings=False).images)
        if calibration.reference_from >= (state.pruned_before or date.min):
            reference = windows.load(connection, job.name, calibration.reference_from, calibration.reference_to).images
        elif digest.endswith(points):
            return stored
        else:
            reference = references.load(connection, calibration.origin_id, embeddings=False).images

    inputs = sha256(reference.outputs(findings).tobytes() + reference.truths(findings).tobytes()).hexdigest() + points
    if inputs == digest:
        return stored
    period = calibration.reference_from.toordinal(), calibration.reference_to.toordinal()
    length = calibration.settings.method.window_days
    fitted = {}
    for name in calibration.scopes:
        images = reference.of_scope(scope_code(name))
        ends = usable_windows(images.days, *period, length).tolist()
        fitted[name] = fit_baseline(images, findings, job.model.operating_points, ends, length)
    with job.store.write() as connection:
        calibrations.add_baselines(connection, calibration, inputs, fitted)
    return fitted


def baseline_of(baselines: Baselines, point_of_care: str) -> Baseline:
    """A point of care that the reference lacks is measured like the whole site, but has no band."""
    return baselines.get(point_of_care) or replace(baselines[""], bands={})
