"""Keeping the performance bands in step with the reference's labels, which may arrive long after it is frozen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from hashlib import sha256

from mmc_exporter.detectors.performance.measures import Bands
from mmc_exporter.detectors.reference import Reference, bands_of
from mmc_exporter.domain.scope import Scope
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import bands, standards, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import canonical
from mmc_exporter.store.models import ModelState

EDITION = ":2"  # it ends the bands' digest, so raising it gives an upgraded store the bands of new measures


def with_current_bands(job: Job, state: ModelState, calibration: Calibration, reference: Reference) -> Reference:
    """The reference with the config's operating points, and bands that are refitted if those or its labels change."""
    reference = replace(reference, operating_points=job.model.operating_points)
    points = canonical(reference.operating_points)
    settings = EDITION + points
    pruned = reference.first < (state.pruned_before or date.min)
    with job.store.read() as connection:
        digest, stored = bands.latest(connection, calibration)
        if digest.endswith(settings) and (pruned or (state.stale_scores_from or date.max) > reference.last):
            return replace(reference, bands=stored)
        labelled = (
            reference.images if pruned else windows.load(connection, job.name, reference.first, reference.last).images
        )

    findings = reference.images.findings()
    inputs = sha256(labelled.outputs(findings).tobytes() + labelled.truths(findings).tobytes()).hexdigest() + settings
    if inputs != digest:
        fitted = bands_of(reference, labelled)
        stored = _added_to(stored, fitted) if pruned and digest.endswith(points) else fitted
        with job.store.write() as connection:
            bands.add(connection, calibration, inputs, stored)
    return replace(reference, bands=stored)


def with_inherited_standards(
    job: Job, history: Sequence[Calibration], calibration: Calibration, reference: Reference
) -> Reference:
    """The reference with the standards of earlier ones, wherever its own would lower the bar."""
    with job.store.read() as connection:
        held = standards.in_force(connection, history, calibration, reference.operating_points)
    return replace(
        reference, bands={scope: replace(own, standards=held[scope]) for scope, own in reference.bands.items()}
    )


def _added_to(stored: Mapping[Scope, Bands], fitted: Mapping[Scope, Bands]) -> dict[Scope, Bands]:
    """A pruned reference has lost the labels that came after it was frozen, so what was fitted on those stays."""
    kept = {
        scope: replace(new, ranges={**new.ranges, **old.ranges}, curves=old.curves, errors=old.errors)
        for scope, new in fitted.items()
        if (old := stored.get(scope))
    }
    return {**fitted, **kept}
