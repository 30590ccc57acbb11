"""Whether the site still sends its usual number of images, and each point of care any at all."""

from dataclasses import dataclass
from statistics import median
from typing import Self

import numpy as np

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.window_sizes import (
    window_sizes,
)
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Signal, SignalState

VOLUME_LOW = AlertKind(
    name="MMCVolumeLow",
    severity="warning",
    label="Few images",
    text="A week brought under a fifth of the usual images.",
    figures_text="about {usual:,.0f} are usual",
    advice="Compare the mirror's count of studies with the PACS's. Until they agree, a fault may go unseen.",
    json_name="volume_low",
    about_absence=True,
)
SILENT = AlertKind(
    name="MMCPointOfCareSilent",
    severity="warning",
    label="Silent",
    text="No image has come in for a week.",
    advice="Ask whether work has stopped, or images go elsewhere.",
    json_name="silent",
    about_absence=True,
)

LOW_SHARE = 0.2
# A real hospital's thinnest week had 28% of its usual images. A small site's count must be too low even for that.
HOLIDAY_SHARE, HOLIDAY_CHANCE = 0.28, 0.02
RECOVERED_SHARE = 0.3  # so that a feed at about a fifth is one alert
KEPT_WEEKS = 26


@dataclass(frozen=True, kw_only=True)
class Volume(Detector):
    name = "volume"
    alerts = (VOLUME_LOW, SILENT)

    reference_week: float  # its median number of images
    points_of_care: set[Scope]  # the calibrated ones, since a smaller one often has an empty week

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        days = min(WEEK_DAYS, reference.method.window_days)
        ends = np.arange(reference.first.toordinal() + days - 1, reference.last.toordinal() + 1)
        return cls(
            reference_week=float(np.median(window_sizes(reference.images.days, ends, days))),
            points_of_care=reference.calibrated_scopes() - {WHOLE_SITE},
        )

    def step(self, day: Day, state: list[int] | None) -> Step:
        """`state` has the sizes of the latest sound weeks, so that "usual" follows a site that grows."""
        weeks, images = state or [], len(day.week())
        is_open = VOLUME_LOW.key(WHOLE_SITE) in day.open_keys
        usual = max(self.reference_week, median(weeks) if len(weeks) == KEPT_WEEKS else 0)
        low = images < RECOVERED_SHARE * usual if is_open else _is_low(images, usual)
        if day.ordinal % WEEK_DAYS == 0 and low is False:
            weeks = [*weeks, images][-KEPT_WEEKS:]
        signals = [VOLUME_LOW.signal(WHOLE_SITE, SignalState.of(low), usual=round(usual, -1) or None)]
        signals += [silence(scope, len(day.week(scope))) for scope in day.scopes if scope in self.points_of_care]
        return Step(signals, weeks)


def _is_low(images: int, usual: float) -> bool | None:
    from scipy.special import pdtr

    if images >= LOW_SHARE * usual:
        return False
    return True if pdtr(images, HOLIDAY_SHARE * usual) < HOLIDAY_CHANCE else None


def silence(scope: Scope, images_in_week: int) -> Signal:
    return SILENT.signal(scope, SignalState.of(images_in_week == 0))
