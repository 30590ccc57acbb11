"""Where today's components part from those of release 0.1.0, whose calibrations and scores are still in stores."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mmc_exporter.detectors.mmc_plus.calibration import ScopeCalibration
from mmc_exporter.detectors.mmc_plus.components import Component, column, fit_component
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope


def fits_differently(reference: Reference) -> bool:
    """Whether today's method gives other components for a reference that release 0.1.0 calibrated."""
    for scope, calibration in reference.scopes.items():
        images = reference.images_of(scope)
        answered = ~np.isnan(images.outputs(images.findings()))
        partly_answered = (answered.any(axis=1) != answered.all(axis=1)).any() and images.findings()
        if len(images) != calibration.images or any(map(np.any, images.coded.values())) or partly_answered:
            return True
        for frozen in (usual.component for usual in calibration.components if usual.component.group != "appearance"):
            blank = replace(frozen, constant=False, usual=None, limits=None, deviation=None)
            if not _alike(frozen, fit_component(blank, images, reference.usual_values)):
                return True
    return _outputs_differ(reference.scopes, reference.images)


def reads_differently(reference: Reference, images: Images) -> bool:
    """Whether any of the whole site's `images` has an error code, or outputs that release 0.1.0 read otherwise."""
    return any(
        any(map(np.any, own.coded.values())) or _outputs_differ({scope: reference.scopes[scope]}, own)
        for scope, own in reference.screened(images, reference.scopes).items()
    )


def as_first_released(scopes: Mapping[Scope, ScopeCalibration]) -> dict[Scope, ScopeCalibration]:
    """Calibrations that read outputs as release 0.1.0 did, for recomputing its scores."""
    return {
        scope: replace(own, components=tuple(replace(c, component=_verbatim(c.component)) for c in own.components))
        for scope, own in scopes.items()
    }


def _verbatim(component: Component) -> Component:
    return replace(component, verbatim=True, parts=tuple(map(_verbatim, component.parts)))


def _outputs_differ(scopes: Mapping[Scope, ScopeCalibration], images: Images) -> bool:
    for scope, calibration in scopes.items():
        for outputs in (usual.component for usual in calibration.components if usual.component.group == "predictions"):
            now, then = (
                column(component, images.of_scope(scope)).values for component in (outputs, _verbatim(outputs))
            )
            if not np.array_equal(now, then):
                return True
    return False


def _alike(frozen: Component, fitted: Component | str) -> bool:
    """Equal, but for the last digits, in which two machines may differ."""
    if isinstance(fitted, str) or (frozen.constant, frozen.scales) != (fitted.constant, fitted.scales):
        return False
    then, now = ([*(c.usual or ()), *(c.limits or ()), c.deviation or 0] for c in (frozen, fitted))
    return len(then) == len(now) and np.allclose(then, now, rtol=1e-9, atol=0)
