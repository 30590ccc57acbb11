"""The day on which a change began. Days are ordinals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.days import WEEK_DAYS

ORDINARY_SCORE = 2.0
QUIET_SHARE = 0.25  # of today's z: under it, the window held little of today's change
PLAUSIBLE = 7.35  # the 95% point of twice a change point's log likelihood ratio (Siegmund, 1988)


@dataclass(frozen=True)
class Start:
    day: int
    earliest: int
    latest: int


def first_loud_day(days: NDArray[np.int64], scores: NDArray[np.float64]) -> int:
    """The day from which a component's z has stayed up, or else the last. The change began in that day's window."""
    quiet = np.flatnonzero(scores[:-1] < max(ORDINARY_SCORE, QUIET_SHARE * scores[-1]))
    return int(days[quiet[-1] + 1 if len(quiet) else 0])


def from_images(days: NDArray[np.int64], likenesses: NDArray[np.float64], usual: float) -> Start | None:
    """Estimate when a change began, from each image's likeness to the window.

    That is the start of the run of days whose images' mean likeness is most surely above `usual`, the reference's.

    The run may end early, so a fault that has since been mended is dated too.
    """
    distinct, index = np.unique(days, return_inverse=True)
    sums, counts = (np.append(0, np.cumsum(np.bincount(index, w))) for w in (likenesses - usual, None))
    excess, size = sums[None, 1:] - sums[:-1, None], counts[None, 1:] - counts[:-1, None]
    gain = np.where((size > 0) & (excess > 0), excess**2 / np.maximum(size, 1), 0).max(axis=1, initial=0)
    if not gain.any():
        return None
    noise = max(0.0, float(((likenesses - usual) ** 2).sum() - gain.max())) / len(likenesses)
    plausible = distinct[gain >= gain.max() - PLAUSIBLE * noise]
    return Start(int(distinct[gain.argmax()]), int(plausible[0]), int(plausible[-1]))


def from_outlooks(days: NDArray[np.int64], outlooks: NDArray[np.float64]) -> Start | None:
    """Estimate when a change began, from a component's daily outlook alone.

    The outlook climbs for a week after a sudden change.
    """
    if not len(days):
        return None
    starts = np.arange(days[0] - WEEK_DAYS + 1, days[-1] + 1)
    ramps = np.clip((days[None, :] - starts[:, None] + 1) / WEEK_DAYS, 0, 1)
    fits = ramps @ outlooks / np.sqrt((ramps**2).sum(axis=1))
    if fits.max() <= 0:
        return None
    day = int(starts[fits.argmax()])
    return Start(day, day - WEEK_DAYS // 2, min(int(days[-1]), day + WEEK_DAYS // 2))
