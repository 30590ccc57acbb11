"""Whether a reference will have enough images, and which one would."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.window_sizes import MIN_WINDOW_IMAGES, MIN_WINDOWS, volume_problem

RECENT_DAYS = 90
WINDOW_CHOICES = (30, 45, 60, 90, 120, 180, 270, 365)
WINDOW_MARGIN = 1.25  # so that a quiet month still has a score
WINDOWS_IN_A_REFERENCE = 3
YEAR_DAYS = 366


@dataclass(frozen=True)
class Suggestion:
    window_days: int
    first: date
    last: date

    def __str__(self) -> str:
        return f"`window_days: {self.window_days}`, `reference: {{from: {self.first}, to: {self.last}}}`"


@dataclass(frozen=True)
class Intake:
    """One scope's images so far."""

    days: NDArray[np.int64]  # the ordinal of each image's day, in order
    newest: int  # the source's latest day

    @property
    def daily_volume(self) -> float:
        """The mean number of images a day, over the recent days or since the first."""
        if not len(self.days):
            return 0
        first = max(self.newest - RECENT_DAYS + 1, int(self.days[0]))
        return (len(self.days) - int(np.searchsorted(self.days, first))) / (self.newest - first + 1)

    def problem(self, first: date, last: date, window_days: int) -> str | None:
        """Why this reference would have too few images. Days to come are given the recent volume."""
        start = first.toordinal()
        # A longer future shows nothing more.
        end = min(last.toordinal(), max(start, self.newest) + WINDOWS_IN_A_REFERENCE * YEAR_DAYS)
        days = self.days[slice(*np.searchsorted(self.days, [start, end + 1]))]
        if rate := self.daily_volume:
            days = np.concatenate([days, np.arange(max(start, self.newest + 1), end + 1, 1 / rate).astype(np.int64)])
        return volume_problem(days[days <= end], start, end, window_days)

    def is_needlessly_late(self, first: date, last: date, window_days: int) -> bool:
        """Whether this reference ends over a year after one that would do, as with a mistyped year."""
        sooner = self.suggest(window_days, first)
        ready = sooner.last.toordinal() if sooner else self.newest + WINDOWS_IN_A_REFERENCE * YEAR_DAYS
        return last.toordinal() > max(ready, self.newest) + YEAR_DAYS

    def suggest(self, window_days: int, not_before: date | None = None) -> Suggestion | None:
        """A window and a reference that would calibrate, or None if there are too few images.

        They are the shortest window, from this one up, that the images fill, and the earliest long enough reference.
        """
        days, newest, rate = self.days, self.newest, self.daily_volume
        choices = (window_days, *(choice for choice in WINDOW_CHOICES if choice > window_days))
        window = next((choice for choice in choices if rate * choice >= WINDOW_MARGIN * MIN_WINDOW_IMAGES), None)
        if window is None:
            return None
        length = max(WINDOWS_IN_A_REFERENCE * window, window + MIN_WINDOWS)
        recent = max(int(days[0]), newest - min(length, RECENT_DAYS) + 1)
        start = not_before.toordinal() if not_before else 0
        for first in [*np.unique(days[(days >= start) & (days < recent)]).tolist(), recent]:
            found = Suggestion(window, date.fromordinal(first), date.fromordinal(first + length - 1))
            if not self.problem(found.first, found.last, window):
                break
        return found
