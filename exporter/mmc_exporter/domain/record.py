"""One image, as the source describes it."""

from dataclasses import dataclass, field
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Record:
    """A source row with typed values. A missing value has no key, so it is never None or NaN in a mapping."""

    image_id: str = field(repr=False)
    acquired_at: datetime = field(repr=False)  # in UTC
    day: date  # in the site's time zone
    fields: dict[str, str | float]  # a category as it was typed, less its padding
    predictions: dict[str, float]
    labels: dict[str, int]
    model_version: str | None = None
    embedding: NDArray[np.float32] | None = field(default=None, repr=False)
    image_path: str | None = field(default=None, repr=False)
    unreadable: str | None = None  # why the file at `image_path` could not be used
