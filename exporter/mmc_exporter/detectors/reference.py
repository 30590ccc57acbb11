"""The reference: the period in which the model was known to work, and all that a calibration froze of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from mmc_exporter.detectors.gate.sketch import FrozenGate, freeze_gate
from mmc_exporter.detectors.mmc_plus.calibration import UNCALIBRATED, Method, ScopeCalibration, calibrate
from mmc_exporter.detectors.mmc_plus.distances import Runner
from mmc_exporter.detectors.performance.measures import Bands, fit_bands
from mmc_exporter.detectors.performance.standards import fit_standards
from mmc_exporter.detectors.window_sizes import (
    usable_windows,
)
from mmc_exporter.domain.error_codes import UsualByColumn, without_codes
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output, outputs_of
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.usual_values import usual_values

__all__ = ["Reference", "Runner", "bands_of", "calibrate_reference", "recalibrated"]


@dataclass(frozen=True, kw_only=True)
class Reference:
    """What the detectors are fitted on."""

    first: date
    last: date
    method: Method
    images: Images  # without their error codes
    scopes: Mapping[Scope, ScopeCalibration]  # the ordinary distances of MMC+
    usual_values: UsualByColumn = field(default_factory=dict)  # by which error codes are told
    gate: FrozenGate | None = None
    bands: Mapping[Scope, Bands] = field(default_factory=dict)  # of performance, which follow late labels
    operating_points: Mapping[str, float] = field(default_factory=dict)  # as the config has them now
    reads_files: bool = False
    calibration_id: int = 0
    # The points of care that have been calibrated by themselves, on another period.
    overrides: Mapping[Scope, "Reference"] = field(default_factory=dict)
    _images_by_scope: dict[Scope, Images] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def outputs(self) -> Mapping[str, Output]:
        """What each finding of the reference is."""
        found = outputs_of(self.images, self.images.findings(), self.operating_points, self.method.outputs)
        return {output.finding: output for output in found}

    def output(self, finding: str) -> Output:
        """What any finding is, also one that the reference lacks."""
        return self.outputs.get(finding) or self.method.outputs.get(finding) or Output(finding=finding)

    def of(self, scope: Scope) -> "Reference":
        """The reference that a scope is judged by."""
        return self.overrides.get(scope, self)

    def images_of(self, scope: Scope) -> Images:
        if scope not in self._images_by_scope:
            self._images_by_scope[scope] = self.of(scope).images.of_scope(scope)
        return self._images_by_scope[scope]

    def screened(self, images: Images, scopes: Collection[Scope]) -> dict[Scope, Images]:
        """Each scope's part of the whole site's `images`, with NaN for what its own reference takes for error codes."""
        site = without_codes(images, self.usual_values)
        own = {scope: without_codes(images, reference.usual_values) for scope, reference in self.overrides.items()}
        return {scope: own.get(scope, site).of_scope(scope) for scope in scopes}

    def watched_findings(self) -> tuple[str, ...]:
        """The findings in the whole site's MMC+. If it has none, those that the reference has."""
        components = (usual.component for usual in self.calibration_of(WHOLE_SITE).components)
        return next((c.findings for c in components if c.group == "predictions"), self.images.findings())

    def calibration_of(self, scope: Scope) -> ScopeCalibration:
        return self.of(scope).scopes.get(scope, UNCALIBRATED)

    def calibrated_scopes(self) -> set[Scope]:
        return {scope for scope in (*self.scopes, *self.overrides) if self.calibration_of(scope).components}


def calibrate_reference(
    images: Images, first: date, last: date, scope: Scope, method: Method, run: Runner
) -> Reference:
    """Do the slow part of fitting, once. The whole site's reference covers its points of care too, and has the gate."""
    images = images.of_scope(scope).compacted()
    usual = usual_values(images, method.fields, method.outputs)
    images = without_codes(images, usual)
    scopes = [scope, *images.points_of_care()] if scope.is_whole_site else [scope]
    calibrated = calibrate(images, first.toordinal(), last.toordinal(), scopes, method, usual, run)
    reference = Reference(
        first=first,
        last=last,
        method=method,
        images=images,
        scopes={s: calibrated[s] for s in scopes},
        usual_values=usual,
    )
    components = (own.component for own in calibrated[scope].components)
    if scope.is_whole_site and any(c.group == "appearance" and not c.constant for c in components):
        return replace(reference, gate=freeze_gate(images, method.seed))
    return reference


def recalibrated(reference: Reference, run: Runner) -> Reference:
    """The reference with its ordinary distances measured anew. It keeps its images, scopes and gate."""
    period = reference.first.toordinal(), reference.last.toordinal()
    scopes = calibrate(reference.images, *period, list(reference.scopes), reference.method, reference.usual_values, run)
    return replace(reference, scopes={scope: scopes[scope] for scope in reference.scopes})


def bands_of(reference: Reference, labelled: Images) -> dict[Scope, Bands]:
    """Each scope's performance bands. `labelled` are the reference's images, with the labels that they have by now."""
    outputs, length = list(reference.outputs.values()), reference.method.window_days
    labelled, bands = without_codes(labelled, reference.usual_values), {}
    for scope in reference.scopes:
        images = labelled.of_scope(scope)
        ends = usable_windows(images.days, reference.first.toordinal(), reference.last.toordinal(), length).tolist()
        bands[scope] = replace(fit_bands(images, outputs, ends, length), standards=fit_standards(images, outputs))
    return bands
