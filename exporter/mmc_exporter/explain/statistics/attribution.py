"""Tracing a component's change to single images, and from them to points of care."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus.components import Component, column
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.images import Images

BINS = 10


def values_of(component: Component, images: Images) -> tuple[NDArray[np.int64], NDArray]:
    """Which images have the component, and their values, (n, d). Not for `appearance`."""
    found = column(component, replace(images, keys=np.arange(len(images), dtype=np.uint64)))
    return found.keys.astype(np.int64), found.values if found.values.ndim == 2 else found.values[:, None]


class WindowLikeness:
    """How much more like the window than like the reference an image is, in one component.

    An image whose value has the shares p in the reference and q in the window gets (q − p) / (q + p). Numbers go by
    their decile, and the findings that it has are summed. Any kind of change thus becomes a rise in one mean.
    """

    def __init__(self, component: Component, reference: Images, window: Images) -> None:
        self._component = component
        before, after = values_of(component, reference)[1], values_of(component, window)[1]
        self._tables = [self._table(*pair) for pair in zip(before.T, after.T, strict=True)]

    def _table(self, before: NDArray, after: NDArray) -> tuple[NDArray, NDArray]:
        before, after = before[~np.isnan(before)], after[~np.isnan(after)]
        if not len(before) or not len(after):
            return np.empty(0), np.zeros(1)
        if self._component.compared_as == "category":
            edges = np.union1d(before, after)
        else:
            edges = np.unique([np.quantile(v, np.arange(1, BINS) / BINS, method="lower") for v in (before, after)])
        p, q = (np.bincount(_bins(edges, v), minlength=2 * len(edges) + 1) / len(v) for v in (before, after))
        # The extra image keeps a value that is seen once or twice from counting as much as a common one.
        return edges, (q - p) / (q + p + 1 / len(after))

    def of(self, images: Images) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Which images have the component, and their likenesses."""
        which, values = values_of(self._component, images)
        parts = [table[_bins(edges, v)] for (edges, table), v in zip(self._tables, values.T, strict=True)]
        return which, np.sum(parts, axis=0, where=~np.isnan(values.T))


def _bins(edges: NDArray, values: NDArray) -> NDArray[np.int64]:
    """Each value's bin. Each edge is a bin of its own, since a field's values are often few and tied."""
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


@dataclass(frozen=True)
class Split:
    """A change divided between the mix of points of care and the inside of each, in shares that add up to 1."""

    mix: float  # what would be seen if no point of care had changed but in its volume
    within: Mapping[int, float]  # by the code of the point of care


def split(likeness: WindowLikeness, reference: Images, window: Images) -> Split | None:
    """Divide a change between the mix of points of care and the inside of each, by Kitagawa's decomposition.

    With w a point of care's share of the images and m its mean likeness:

        Σ w₁m₁ − Σ w₀m₀  =  Σ (w₁ − w₀) m₀  +  Σ w₁ (m₁ − m₀)

    One that the reference lacks has changed the mix alone. A part that works against the change counts as 0.
    """
    before, after = (_by_point_of_care(likeness, images) for images in (reference, window))
    total = sum(w * m for w, m in after.values()) - sum(w * m for w, m in before.values())
    within = {code: w * (m - before[code][1]) for code, (w, m) in after.items() if code in before}
    mix = max(0.0, total - sum(within.values()))
    whole = mix + sum(max(0.0, part) for part in within.values())
    if total <= 0:
        return None
    return Split(mix / whole, {code: max(0.0, part) / whole for code, part in within.items()})


def _by_point_of_care(likeness: WindowLikeness, images: Images) -> dict[int, tuple[float, float]]:
    which, values = likeness.of(images)
    codes, place, counts = np.unique(images.category(POINT_OF_CARE)[which], return_inverse=True, return_counts=True)
    parts = zip((counts / len(which)).tolist(), (np.bincount(place, values) / counts).tolist(), strict=True)
    return dict(zip(codes.tolist(), parts, strict=True))
