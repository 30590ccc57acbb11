"""The day on which a change began. Days are ordinals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.days import WEEK_DAYS

ORDINARY_SCORE = 2.0
QUIET_SHARE = 0.25  # of today's z: under it, the window held little of today's change
PLAUSIBLE = 7.35  # the 95% point of twice a change point's log likelihood ratio (Siegmund, 1988)
SLOPE_PRICE = 2.0  # Akaike's, for the one more thing that a slope fits: its length
SLOPE_DAYS = 7, 10, 14, 21, 30, 45, 60, 90  # how long a gradual change may take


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

    The run may end early, so a fault that has since been mended is dated too. The range also holds each day from which
    a slope fits as well, and a slope that fits surely better gives the day.
    """
    distinct, index = np.unique(days, return_inverse=True)
    sums, counts = (np.append(0, np.cumsum(np.bincount(index, w))) for w in (likenesses - usual, None))
    excess, size = sums[None, 1:] - sums[:-1, None], counts[None, 1:] - counts[:-1, None]
    gain = np.where((size > 0) & (excess > 0), excess**2 / np.maximum(size, 1), 0).max(axis=1, initial=0)
    if not gain.any():
        return None
    slopes = [_slopes(distinct, distinct, length) for length in SLOPE_DAYS]
    by_day, images = np.diff(sums), np.diff(counts)
    gradual = np.max([np.maximum(slope @ by_day, 0) ** 2 / (slope**2 @ images) for slope in slopes], axis=0)
    noise = max(0.0, float(((likenesses - usual) ** 2).sum() - max(gain.max(), gradual.max()))) / len(likenesses)
    either = np.maximum(gain, gradual - SLOPE_PRICE * noise)
    bar = either.max() - PLAUSIBLE * noise
    plausible, best = distinct[either >= bar], gain if gain.max() >= bar else gradual
    return Start(int(distinct[best.argmax()]), int(plausible[0]), int(plausible[-1]))


def from_outlooks(days: NDArray[np.int64], outlooks: NDArray[np.float64]) -> Start | None:
    """Estimate when a change began, from a component's daily outlook alone.

    The outlook climbs for a week after a sudden change. If a longer climb leaves under half as much unexplained, the
    change was gradual, and the range reaches from before its foot to where a sudden one would be.
    """
    if not len(days):
        return None
    starts = np.arange(days[0] - WEEK_DAYS + 1, days[-1] + 1)
    slopes = np.array([_slopes(starts, days, length) for length in SLOPE_DAYS])
    gains = np.maximum(slopes @ outlooks, 0) ** 2 / (slopes**2).sum(axis=2)
    if not gains[0].any():
        return None
    sudden, gradual = int(starts[gains[0].argmax()]), int(starts[gains.max(axis=0).argmax()])
    latest = min(int(days[-1]), sudden + WEEK_DAYS // 2)
    if gradual < sudden and outlooks @ outlooks - gains.max() < (outlooks @ outlooks - gains[0].max()) / 2:
        return Start(gradual, gradual - WEEK_DAYS, latest)
    return Start(sudden, sudden - WEEK_DAYS // 2, latest)


def _slopes(starts: NDArray[np.int64], days: NDArray[np.int64], length: int) -> NDArray[np.float64]:
    """For each start and day, how much has arrived of a change that takes `length` days, from 0 to 1."""
    return np.clip((days[None, :] - starts[:, None] + 1) / length, 0, 1)
