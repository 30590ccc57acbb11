"""The stretches of days on which a scope sent no image, for the labels of a chart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from mmc_exporter.domain.days import DAY, WEEK_DAYS
from mmc_exporter.store.scores import Score


@dataclass(frozen=True)
class ImageGap:
    last_image: date
    resumed: date | None = None  # the day of the next image, if one has come

    def __str__(self) -> str:
        if self.resumed is None:
            return f"The last image was on {self.last_image}"
        return f"No image between {self.last_image} and {self.resumed}"


def find_gaps(scores: Sequence[Score], week_images: Mapping[date, int]) -> Iterator[ImageGap]:
    """Each gap of a week or more that cost a score, or that has not ended.

    The line of a chart stops only when the window has run low, which can be weeks after the last image. `week_images`
    counts the images in the week up to each day, so it first reads 0 exactly a week after the last one.
    """
    unscored = {score.day for score in scores if score.mmc_plus is None}
    seen = False
    for any_images, run in groupby(week_images, lambda day: week_images[day] > 0):
        days = list(run)
        seen |= any_images
        if seen and not any_images:
            resumed = days[-1] + DAY if days[-1] + DAY in week_images else None
            if resumed is None or not unscored.isdisjoint(days):
                yield ImageGap(days[0] - WEEK_DAYS * DAY, resumed)
