"""When a change began: the stored scores say in which weeks, and the images of those weeks on which day."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import Component
from mmc_exporter.domain.days import DAY, WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.explain.ranking import last_week, likeness_of
from mmc_exporter.explain.statistics import onset
from mmc_exporter.store import calibrations, scores, windows
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score


@dataclass(frozen=True)
class Onset:
    day: date
    earliest: date | None  # None if it may have begun before the days that could be looked at
    latest: date
    basis: Literal["images", "scores"]

    def __str__(self) -> str:
        if self.earliest is None:
            return f"on or before {self.latest}"
        if self.earliest == self.latest:
            return f"on {self.day}"
        return f"around {self.day} (between {self.earliest} and {self.latest})"


def find_onset(
    connection: Connection,
    score: Score,
    component: Component,
    compared: tuple[Images, Images] | None,
    *,
    same_reference: Collection[int],
    window_from: date,
    only_last_week: bool,
    pruned_before: date,
    as_of: datetime | None,
) -> Onset | None:
    """When a component that has moved in this score began to.

    `compared` are the reference and the window. `same_reference` are the calibrations that have this score's reference,
    which are several after `calibrate --restore`.
    """
    selection = Selection(score.model, last=score.day, scope=score.scope, as_of=as_of)
    history = scores.component_history(connection, selection, component.name, same_reference)
    if not history:
        return None
    days = np.array([day.toordinal() for day, _, _ in history])
    z, outlook = np.array([row[1:] for row in history], float).T
    anchor, span = date.fromordinal(onset.first_loud_day(days, z)), score.day - window_from
    # The day before it, unless another reference was in force then or there was no score. It may have begun meanwhile.
    quiet = max((day for day, _, _ in history if day < anchor), default=anchor - DAY)
    first = quiet - max(span + DAY, (WEEK_DAYS - 1) * DAY)
    last = min(score.day, anchor + max(span // 2, WEEK_DAYS * DAY))

    if compared and first >= pruned_before:
        reference, rows = (sample.of_scope(score.scope) for sample in compared)
        if likeness := likeness_of(component, reference, last_week(rows) if only_last_week else rows):
            if first < window_from:
                calibration = calibrations.by_id(calibrations.load(connection, score.model), score.calibration_id)
                rows = windows.load(connection, score.model, first, last, as_of).images
                rows = calibrations.screened(connection, calibration, rows).of_scope(score.scope)
            which, likenesses = likeness.of(rows)
            start = onset.from_images(rows.days[which], likenesses, float(likeness.of(reference)[1].mean()))
            return _onset(start, rows.days[which], "images")
    if anchor - quiet > WEEK_DAYS * DAY:
        return Onset(anchor, None, anchor, "scores")  # the outlook's climb was never scored
    near = (days >= first.toordinal()) & (days <= last.toordinal()) & np.isfinite(outlook)
    return _onset(onset.from_outlooks(days[near], outlook[near]), days[near], "scores")


def _onset(start: onset.Start | None, seen: NDArray[np.int64], basis: Literal["images", "scores"]) -> Onset | None:
    if start is None:
        return None
    earliest = date.fromordinal(start.earliest) if start.earliest > seen[0] else None
    return Onset(date.fromordinal(start.day), earliest, date.fromordinal(start.latest), basis)
