"""What can go wrong at the simulated hospital, and which components each incident is planted in."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

POINTS_OF_CARE = ("Emergency", "Intensive Care", "Outpatient", "Operating Room")

Kind = Literal[
    "case_mix",
    "point_of_care_mix",
    "new_scanner",
    "flipped_photometric",
    "dose_change",
    "new_model_version",
    "stuck_model",
    "no_results",
    "noisy_images",
    "dead_field",
    "renamed_exam_code",
    "older_patients",
    "closure",
    "volume",
]

# What an incident changes at first hand. Others follow: a bedside view brings a mobile scanner, and that a lower kVp.
CAUSES: dict[Kind, tuple[str, ...]] = {
    "case_mix": ("view_position", "point_of_care", "predictions", "appearance"),
    "point_of_care_mix": ("point_of_care",),
    "new_scanner": ("manufacturer_model_name", "manufacturer", "pixel_spacing", "rows", "columns", "appearance"),
    "flipped_photometric": ("photometric_interpretation", "appearance"),
    "dose_change": ("exposure_uas", "xray_tube_current"),
    "new_model_version": ("predictions",),
    "stuck_model": ("predictions",),
    "no_results": ("missing_fields",),
    "noisy_images": ("appearance",),
    "dead_field": ("missing_fields", "kvp"),
    "renamed_exam_code": ("exam_code",),
    "older_patients": ("patient_age",),
    "closure": ("point_of_care",),
    "volume": (),
}

# Acute care grows by about as much as planned care shrinks.
_ACUTE_SURGE = np.array([1.35, 1.5, 0.3, 0.85])


@dataclass(frozen=True)
class Incident:
    """A change from day index `start` up to, but not including, `end`, at one point of care or at all of them.

    `strength` is a factor for `volume`. It scales the change for `case_mix`, `point_of_care_mix`, `dose_change`
    (1 is 40% less) and `older_patients` (1 is 15 years). For every other kind it is the share of images that are hit.
    With `ramp_days` the change grows evenly, and is whole on the last of those days.
    """

    kind: Kind
    start: int
    end: int | None = None
    _: KW_ONLY
    point_of_care: str | None = None
    strength: float = 1
    ramp_days: int = 0

    def __post_init__(self) -> None:
        if self.kind not in CAUSES:
            raise ValueError(f"{self.kind!r} is not a kind of incident: {', '.join(CAUSES)}")
        if self.point_of_care not in (None, *POINTS_OF_CARE):
            raise ValueError(f"{self.point_of_care!r} is not a point of care: {', '.join(POINTS_OF_CARE)}")

    def progress(self, days: int) -> NDArray[np.float64]:
        """How far the incident has set in, from 0 to 1, by day and point of care."""
        day = np.arange(days)
        ramp = np.clip((day - self.start + 1) / max(1, self.ramp_days), 0, 1)
        if self.end is not None:
            ramp[day >= self.end] = 0
        return np.outer(ramp, [self.point_of_care in (None, name) for name in POINTS_OF_CARE])


def levels(incidents: Iterable[Incident], days: int) -> dict[Kind, NDArray[np.float64]]:
    """The summed strength of each kind, by day and point of care."""
    total = {kind: np.zeros((days, len(POINTS_OF_CARE))) for kind in CAUSES}
    for incident in incidents:
        total[incident.kind] += incident.strength * incident.progress(days)
    return total


def volume_factors(incidents: Iterable[Incident], days: int) -> NDArray[np.float64]:
    """What the incidents multiply the number of images by, by day and point of care."""
    factors = np.ones((days, len(POINTS_OF_CARE)))
    for incident in incidents:
        progress = incident.progress(days)
        match incident.kind:
            case "volume":
                factors *= 1 + progress * (incident.strength - 1)
            case "closure":
                factors *= np.maximum(0, 1 - progress * incident.strength)
            case "point_of_care_mix":
                factors *= _ACUTE_SURGE ** (progress * incident.strength)
            case "case_mix":
                factors *= _ACUTE_SURGE ** (progress * incident.strength / 2)
    return factors
