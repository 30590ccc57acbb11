"""How a raw vector becomes an embedding."""

import numpy as np
import orjson
from numpy.typing import NDArray

from mmc_exporter.domain.values import MAX_MAGNITUDE, clean_text, list_items

MAX_EMBEDDING_LENGTH = 8192


class CutShortError(ValueError):
    """A vector that was printed with `...` in place of most of its numbers."""


def parse_embedding(raw: NDArray | str | None) -> NDArray[np.float32] | None:
    """A vector from an array, or from a printed list. None if missing, and ValueError if unreadable."""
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
    if "..." in text or "…" in text:
        raise CutShortError
    try:
        return np.array(_numbers(text), dtype=np.float64)
    except (ValueError, TypeError):
        raise ValueError("not a list of numbers") from None


def _numbers(text: str) -> object:
    """JSON and PostgreSQL's `{…}` are the usual forms, and orjson reads them several times faster."""
    try:
        return orjson.loads(text.replace("{", "[").replace("}", "]"))
    except orjson.JSONDecodeError:
        return list_items(text)
