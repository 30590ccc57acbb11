"""Telling error codes and placeholders, such as -999 or 99999999, from real outputs and measurements.

Being far from the usual values is not enough, since a real change is far too. A code also looks typed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.columns import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.domain.images import Images

TOLERATED_SHARE = 0.05  # of a day's values. Surely more than this is a storm
STORM_CHANCE = 1e-4
MANY_VALUES = 6  # a system has fewer different codes than this
ABSURD = 1e5  # times the largest usual value, which no change of unit explains

_LENGTHS = range(3, 16)
WELL_KNOWN = [
    *(int("9" * length) - less for length in _LENGTHS for less in (0, 1, 2)),
    *(int("8" * length) for length in _LENGTHS),
    *(int(digit * length) for digit in "1234567" for length in _LENGTHS if length >= 5),
    *(int("123456789"[:length]) for length in range(5, 10)),
    *(float(np.float32("9" * length)) for length in _LENGTHS),  # an output has too few digits to hold 99999999
]
# These could be measurements, so they count only far from the usual values.
_SUSPECT = [9, 9.9, 9.99, 9.999, 99, 99.9, 99.99, 99.999, 255, 32767, 65535, 1e6, 1e7, 2**31 - 1, 2**32 - 1]


@dataclass(frozen=True, kw_only=True)
class UsualValues:
    """What the reference showed of one output or number field, and so which of its values are codes."""

    low: float  # with `high`, the range of its real values
    high: float
    far_under: float  # a value is far if it is under this, or over `far_over`
    far_over: float
    round_is_code: bool = False  # a far value with one or two significant digits, such as 500
    whole_is_code: bool = False  # a far value without a fraction, such as 404
    closed: bool = False  # any value outside the range is a code, as among classes
    listed: tuple[float, ...] = ()  # codes that these rules would miss
    scale: tuple[float, float] | None = None  # the answers that MMC+ takes as 0 and 1, unless they are probabilities

    def codes_among(self, values: NDArray, days: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which values are codes. Give whole days, since a day full of many different far values is a real change."""
        codes = np.isin(values, np.array(self.listed, values.dtype))
        rows = np.flatnonzero((values < self.low) | (values > self.high))
        odd = values[rows].astype(np.float64)
        sure = self.closed | codes[rows] | is_well_known(odd) | (np.abs(odd) > ABSURD * max(1, -self.low, self.high))
        far = ~sure & ((odd < self.far_under) | (odd > self.far_over))
        likely = far & looks_typed(odd, round_too=self.round_is_code, whole_too=self.whole_is_code)
        if likely.any():
            for day in storm_days(days[rows[far]], days[~np.isnan(values)]):
                those = far & (days[rows] == day)
                if len(np.unique(odd[those])) >= min(MANY_VALUES, 0.75 * those.sum()):
                    likely &= ~those
        codes[rows] = sure | likely
        return codes


UsualByColumn = Mapping[str, UsualValues]  # by the name of a number field, an output's `pred_` or a number's `label_`


def without_codes(images: Images, usual: UsualByColumn) -> Images:
    """The images with NaN in place of each code, and with `coded` saying where those were."""
    coded = dict(images.coded)

    def screened(column: str, values: NDArray) -> NDArray:
        if column not in usual or not (codes := usual[column].codes_among(values, images.days)).any():
            return values
        coded[column] = codes | coded.get(column, False)
        return np.where(codes, values.dtype.type(np.nan), values)

    numbers = {name: screened(name, values) for name, values in images.numbers.items()}
    predictions = {name: screened(PREDICTION_PREFIX + name, values) for name, values in images.predictions.items()}
    labels = {name: screened(LABEL_PREFIX + name, values) for name, values in images.labels.items()}
    return replace(images, numbers=numbers, predictions=predictions, labels=labels, coded=coded)


def storm_days(odd_days: NDArray[np.int64], all_days: NDArray[np.int64]) -> NDArray[np.int64]:
    """The days on which surely more than 5% of the values are odd. Each argument has one entry for each value."""
    from scipy.special import bdtrc

    days, odd = np.unique(odd_days, return_counts=True)
    ordered = np.sort(all_days)
    totals = np.searchsorted(ordered, days, "right") - np.searchsorted(ordered, days, "left")
    return days[bdtrc(odd - 1, totals, TOLERATED_SHARE) < STORM_CHANCE]


def is_well_known(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which values are of the kind of 999, -9998, 8888.8, 11111 or 12345."""
    return np.isin(np.trunc(np.abs(values)), WELL_KNOWN)


def is_whole(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return values == np.trunc(values)


def is_round(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which values have at most two significant digits, as far as float32 can tell."""
    sizes = np.where(values == 0, 1, np.abs(values))
    digits = sizes / 10 ** (np.floor(np.log10(sizes)) - 1)
    return np.abs(digits - np.round(digits)) < 1e-5


def looks_typed(values: NDArray[np.float64], *, round_too: bool, whole_too: bool) -> NDArray[np.bool_]:
    """Which values would be codes if they were far. A negative one needs only to be round or whole."""
    suspect = np.isin(np.abs(values).astype(np.float32), np.array(_SUSPECT, np.float32))
    negative = values < 0
    return suspect | (is_round(values) & (negative | round_too)) | (is_whole(values) & (negative | whole_too))
