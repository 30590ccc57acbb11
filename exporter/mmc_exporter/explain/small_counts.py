"""Counts and shares that are safe to show: none stands for 1 to 10 images, or lets a reader work one out.

Hiding a small count is not enough, since it is also a difference: a maker's images less those of its other scanner, or
the whole site's less the other rooms'. So no figure is given more finely than 11 images, whatever else is shown.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images

K = TypeVar("K")

OTHER, NO_VALUE = "other", "(missing)"
COUNT_STEP = 20
PERCENT_STEPS = (1, 2, 5, 10, 20, 50)
COARSEST_ROUNDING = 10  # a share in larger steps would mislead as a value, so it is given as a bound


@dataclass(frozen=True)
class Share:
    """A rounded percentage, or a bound on one."""

    percent: int
    bound: Literal["under", "over"] | None = None
    width: float = field(default=0, compare=False)  # of the range in which the true percentage lies

    @property
    def low(self) -> float:
        return self.percent - {"under": self.width, "over": 0, None: self.width / 2}[self.bound]

    @property
    def high(self) -> float:
        return self.low + self.width

    def differs_from(self, other: "Share") -> bool:
        """Whether rounding and bounds alone cannot explain the difference between the two."""
        return self != other and (self.high <= other.low or other.high <= self.low)

    def __str__(self) -> str:
        return f"{self.bound} {self.percent}%" if self.bound else f"{self.percent}%"

    def __format__(self, specification: str) -> str:
        """Always whole percents, whatever a format string asks for, since more digits could give a count away."""
        return str(self)


def rounded_count(images: int) -> int | None:
    """A number of images to the nearest 20, or None for 1 to 10."""
    return None if 0 < images < MIN_SHOWN_IMAGES else (images + COUNT_STEP // 2) // COUNT_STEP * COUNT_STEP


def count(images: int) -> str:
    rounded = rounded_count(images)
    return f"fewer than {MIN_SHOWN_IMAGES}" if rounded is None else f"about {rounded:,}" if rounded else "0"


def shares(counts: Mapping[K, int]) -> dict[K, Share]:
    """Each count's share of their total, in steps of at least 11 images. It is empty if the total is too small.

    For example, 600 images have steps of 2%. A small count is "under 2%". If one or two small counts are all there is
    beside a large one, that is a bound too, since it would otherwise give them away by its distance from 100%.
    """
    total = sum(counts.values())
    if total < MIN_SHOWN_IMAGES:
        return {}
    if total in counts.values():
        return {key: Share(100 * images // total) for key, images in counts.items()}
    # From the rounded total, or the bound would give the exact one away.
    small_percent = math.ceil(100 * MIN_SHOWN_IMAGES / ((rounded_count(total) or 0) - COUNT_STEP // 2))
    step = next((step for step in PERCENT_STEPS if step >= small_percent), None)
    if step is None:
        return {}
    small = [key for key, images in counts.items() if 0 < images < MIN_SHOWN_IMAGES]
    large = [key for key, images in counts.items() if images >= MIN_SHOWN_IMAGES]
    found = dict.fromkeys(counts, Share(0)) | dict.fromkeys(small, _under(small_percent))
    found |= {key: _rounded(100 * counts[key] / total, step) for key in large}
    if len(large) == 1 and total - counts[large[0]] < 2 * MIN_SHOWN_IMAGES:
        rest = min(len(small), 2) * small_percent
        found[large[0]] = Share(100 - rest, "over", rest)
    return found


def _under(percent: int) -> Share:
    return Share(percent, "under", percent)


def _rounded(percent: float, step: int) -> Share:
    """A share that is neither none nor all."""
    if step > COARSEST_ROUNDING:
        below = step * (math.ceil(percent / step) - 1)
        return Share(below, "over", step) if below else _under(step + 1)
    nearest = step * round(percent / step)
    if nearest == 0:
        return _under(step)
    return Share(100 - step, "over", step) if nearest == 100 else Share(nearest, width=step)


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
