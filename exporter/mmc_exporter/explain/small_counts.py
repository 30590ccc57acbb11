"""Counts and shares that are safe to show: none stands for 1 to 10 images, or lets a reader work one out."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images

K = TypeVar("K")

OTHER, NO_VALUE = "other", "(missing)"


@dataclass(frozen=True)
class Share:
    percent: int
    bound: Literal["under", "over"] | None = None

    def __str__(self) -> str:
        return f"{self.bound} {self.percent}%" if self.bound else f"{self.percent}%"

    def __format__(self, specification: str) -> str:
        """Always whole percents, whatever a format string asks for, since more digits could give a count away."""
        return str(self)


def count(images: int) -> str:
    return f"fewer than {MIN_SHOWN_IMAGES}" if 0 < images < MIN_SHOWN_IMAGES else f"{images:,}"


def shares(counts: Mapping[K, int]) -> dict[K, Share]:
    """Each count's share of their total. A small one is given as a bound.

    The largest then becomes a bound too, the same whatever the small ones are, or subtraction would give them away.
    """
    total = sum(counts.values())
    if total < MIN_SHOWN_IMAGES:
        return {}
    small = [key for key, images in counts.items() if 0 < images < MIN_SHOWN_IMAGES]
    found = {key: _rounded(images, total) for key, images in counts.items()}
    found |= dict.fromkeys(small, Share(math.ceil(100 * MIN_SHOWN_IMAGES / total), "under"))
    largest = max(counts, key=counts.__getitem__)
    if small and largest not in small:
        least = counts[largest] + sum(counts[key] - MIN_SHOWN_IMAGES for key in small)
        found[largest] = Share(max(0, 100 * least // total), "over")
    return found


def _rounded(images: int, total: int) -> Share:
    percent = round(100 * images / total)
    if percent == 0 and images:
        return Share(1, "under")
    return Share(99, "over") if percent == 100 and images < total else Share(percent)


def share(images: int, total: int) -> Share | None:
    return shares({True: images, False: total - images}).get(True)


def share_of(which: NDArray[np.bool_]) -> Share | None:
    return share(int(which.sum()), len(which))


def category_counts(name: str, samples: Sequence[Images]) -> list[dict[str, int]]:
    """Each sample's count of every value, commonest first. A value that is rare in all of them goes to "other"."""
    coded = []
    for images in samples:
        codes, counts = np.unique(
            images.versions if name == MODEL_VERSION else images.category(name), return_counts=True
        )
        coded.append(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
    names = {MISSING: NO_VALUE}
    for images, found in zip(samples, coded, strict=True):
        for code, seen in found.items():
            if seen >= MIN_SHOWN_IMAGES and code not in names:
                names[code] = images.spellings[name][code]
    named: list[Counter[str]] = [Counter() for _ in samples]
    for counter, found in zip(named, coded, strict=True):
        for code, seen in found.items():
            counter[names.get(code, OTHER)] += seen
    order = [value for value, _ in sum(named, Counter[str]()).most_common()]
    return [{value: counter[value] for value in order} for counter in named]
