"""How many images a window needs for a score, and how many such windows a reference needs."""

import numpy as np
from numpy.typing import NDArray

MIN_WINDOW_IMAGES = 150
MIN_WINDOWS = 30


def window_sizes(days: NDArray[np.int64], ends: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """How many of the sorted `days` fall in each window."""
    return np.searchsorted(days, ends, "right") - np.searchsorted(days, ends - length, "right")


def usable_windows(days: NDArray[np.int64], first: int, last: int, length: int) -> NDArray[np.int64]:
    """The last day of each full window inside a reference that has at least 150 images."""
    ends = np.arange(first + length - 1, last + 1)
    return ends[window_sizes(days, ends, length) >= MIN_WINDOW_IMAGES]


def volume_problem(days: NDArray[np.int64], first: int, last: int, length: int) -> str | None:
    """Why images on these sorted days are too few for a reference, if they are."""
    if last - first + 1 < length + MIN_WINDOWS - 1:
        return f"the reference has {last - first + 1} days, and needs {length + MIN_WINDOWS - 1}"
    usable = len(usable_windows(days, first, last, length))
    if usable < MIN_WINDOWS:
        return f"{usable} of the reference's windows have {MIN_WINDOW_IMAGES} images, and {MIN_WINDOWS} must"
    return None
