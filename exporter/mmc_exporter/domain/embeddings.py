"""How a raw vector becomes an embedding."""

import numpy as np
import orjson
from numpy.typing import NDArray

from mmc_exporter.domain.values import MAX_MAGNITUDE, clean_text

MAX_EMBEDDING_LENGTH = 8192


def parse_embedding(raw: NDArray | str | None) -> NDArray[np.float32] | None:
    """A vector from an array, a JSON list or PostgreSQL's `{…}`. None if missing, and ValueError if unreadable."""
    vector = raw if isinstance(raw, np.ndarray) else _from_text(raw)
    if vector is None or vector.size == 0:
        return None
    if vector.ndim == 0 or vector.size != vector.shape[-1]:
        raise ValueError("not one vector")
    if not np.abs(vector).max() <= MAX_MAGNITUDE:  # NaN fails this too
        raise ValueError("not finite")
    return vector.astype(np.float32, copy=False).ravel()


def _from_text(raw: str | None) -> NDArray | None:
    text = clean_text(raw)
    if text is None:
        return None
    try:
        return np.array(orjson.loads(text.replace("{", "[").replace("}", "]")), dtype=np.float64)
    except (ValueError, TypeError):
        raise ValueError("not a list of numbers") from None
