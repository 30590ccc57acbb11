"""The reference: the period in which the model was known to work, and all that a calibration froze of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from mmc_exporter.detectors.gate.sketch import FrozenGate, freeze_gate
from mmc_exporter.detectors.mmc_plus.calibration import (
    UNCALIBRATED,
    Method,
    ScopeCalibration,
    calibrate,
    usable_windows,
)
from mmc_exporter.detectors.mmc_plus.distances import Runner
from mmc_exporter.detectors.performance.measures import Bands, fit_bands
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import outputs_of
from mmc_exporter.domain.scope import Scope

__all__ = ["Reference", "Runner", "bands_of", "calibrate_reference"]


@dataclass(frozen=True, kw_only=True)
class Reference:
    """What the detectors are fitted on."""

    first: date
    last: date
    method: Method
    images: Images
    scopes: Mapping[Scope, ScopeCalibration]  # the ordinary distances of MMC+
    gate: FrozenGate | None = None
    bands: Mapping[Scope, Bands] = field(default_factory=dict)  # of performance, which follow late labels
    reads_files: bool = False
    calibration_id: int = 0
    # The points of care that have been calibrated by themselves, on another period.
    overrides: Mapping[Scope, "Reference"] = field(default_factory=dict)
    _images_by_scope: dict[Scope, Images] = field(default_factory=dict, init=False, repr=False, compare=False)

    def of(self, scope: Scope) -> "Reference":
        """The reference that a scope is judged by."""
        return self.overrides.get(scope, self)

    def images_of(self, scope: Scope) -> Images:
        if scope not in self._images_by_scope:
            self._images_by_scope[scope] = self.of(scope).images.of_scope(scope)
        return self._images_by_scope[scope]

    def calibration_of(self, scope: Scope) -> ScopeCalibration:
        return self.of(scope).scopes.get(scope, UNCALIBRATED)

    def calibrated_scopes(self) -> set[Scope]:
        return {scope for scope in (*self.scopes, *self.overrides) if self.calibration_of(scope).components}


def calibrate_reference(
    images: Images, first: date, last: date, scope: Scope, method: Method, run: Runner
) -> Reference:
    """Do the slow part of fitting, once. The whole site's reference covers its points of care too, and has the gate."""
    images = images.of_scope(scope).compacted()
    scopes = [scope, *images.points_of_care()] if scope.is_whole_site else [scope]
    calibrated = calibrate(images, first.toordinal(), last.toordinal(), scopes, method, run)
    reference = Reference(
        first=first, last=last, method=method, images=images, scopes={s: calibrated[s] for s in scopes}
    )
    components = (own.component for own in calibrated[scope].components)
    if scope.is_whole_site and any(c.group == "appearance" and not c.constant for c in components):
        return replace(reference, gate=freeze_gate(images, method.seed))
    return reference


def bands_of(reference: Reference, labelled: Images, operating_points: Mapping[str, float]) -> dict[Scope, Bands]:
    """Each scope's performance bands. `labelled` are the reference's images, with the labels that they have by now."""
    findings, length = reference.images.findings(), reference.method.window_days
    bands = {}
    for scope in reference.scopes:
        images = labelled.of_scope(scope)
        ends = usable_windows(images.days, reference.first.toordinal(), reference.last.toordinal(), length).tolist()
        bands[scope] = fit_bands(images, outputs_of(images, findings, operating_points), ends, length)
    return bands
