"""Where a feed of images ends, whatever a few misdated rows say."""

from collections.abc import Mapping
from datetime import date

from mmc_exporter.domain.days import DAY, WEEK_DAYS

USUAL_WEEKS = 4
USUAL_DAYS = USUAL_WEEKS * WEEK_DAYS
BREAK_IMAGES = 10  # empty days on which fewer would usually have come are just quiet ones
THINNEST_SHARE = 1 / 40  # of the usual volume
RESUMED_IMAGES = 10
RESUMED_SHARE = 0.1  # of a usual day


def end_of_feed(counts: Mapping[date, int]) -> date:
    """The last of these days, each with its number of images, that the feed has really reached.

    After a break, a few rows do not show that it runs again. It takes at least two, one for each week since,
    and a fortieth of what would usually have come. Ten are always enough, or a tenth of a usual day at a large site.
    At 60 images a day, that is three rows after one empty day, and ten after a week.
    """
    end, *later = sorted(counts)
    waiting: list[date] = []
    for day in later:
        waiting.append(day)
        if _is_reached(counts, end, waiting):
            end, waiting = day, []
    return end


def _is_reached(counts: Mapping[date, int], end: date, waiting: list[date]) -> bool:
    """Whether the rows of the `waiting` days carry the feed on from `end`."""
    # By the days after `end`, modulo seven, so that a weekend is compared with weekends.
    usual = [
        sum(counts.get(end + (offset - week * WEEK_DAYS) * DAY, 0) for week in range(1, USUAL_WEEKS + 1)) / USUAL_WEEKS
        for offset in range(1, WEEK_DAYS + 1)
    ]

    # A feed that has thinned is soon judged by its new volume.
    thinning = min(1, sum(counts.get(end - back * DAY, 0) for back in range(WEEK_DAYS)) / sum(usual))

    def expected(days: int) -> float:
        return thinning * (sum(usual) * (days // WEEK_DAYS) + sum(usual[: days % WEEK_DAYS]))

    days = (waiting[-1] - end).days
    if expected(days - 1) < BREAK_IMAGES:
        return True
    enough = max(RESUMED_IMAGES, RESUMED_SHARE * max(usual))
    images = sum(counts[day] for day in waiting if (waiting[-1] - day).days < USUAL_DAYS)
    return images >= max(2, min(enough, max(THINNEST_SHARE * expected(days), days / WEEK_DAYS)))
