"""When a change began: the stored scores say in which weeks, and the images of those weeks on which day."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.calibration import Norm
from mmc_exporter.detectors.mmc_plus.score import RECENT_DAYS
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.images import Images
from mmc_exporter.explain.differences import comparable
from mmc_exporter.explain.ranking import Movement, last_week, signal_of
from mmc_exporter.explain.statistics import onset
from mmc_exporter.store import images, scores, windows
from mmc_exporter.store.scores import Score, Selection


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


@dataclass(frozen=True)
class Change:
    """One component that has moved, in the scope and on the day of `score`."""

    score: Score
    movement: Movement
    norm: Norm
    window_from: date
    compared: tuple[Images, Images] | None  # the reference and the window, unless they are pruned


def date_change(connection: Connection, change: Change, pruned_before: date, as_of: datetime | None) -> Onset | None:
    score, code = change.score, images.scope_code(change.score.point_of_care)
    selection = Selection(score.model, last=score.day, point_of_care=score.point_of_care, as_of=as_of)
    history = scores.component_history(connection, selection, change.movement.component, score.calibration_id)
    if not history:
        return None
    days = np.array([day.toordinal() for day, _, _ in history])
    z, outlook = np.array([row[1:] for row in history], float).T
    anchor, span = date.fromordinal(onset.first_loud_day(days, z)), score.day - change.window_from
    first, last = (
        anchor - max(span + 2 * DAY, RECENT_DAYS * DAY),
        min(score.day, anchor + max(span // 2, RECENT_DAYS * DAY)),
    )

    if change.compared and first >= pruned_before:
        reference, rows = (sample.of_scope(code) for sample in change.compared)
        if signal := signal_of(change.norm, reference, last_week(rows) if change.movement.recent else rows):
            if first < change.window_from:
                rows = comparable(windows.load(connection, score.model, first, last, as_of)).of_scope(code)
            which, signals = signal.of(rows)
            start = onset.from_images(rows.days[which], signals, float(signal.of(reference)[1].mean()))
            return _onset(start, rows.days[which], "images")
    near = (days >= first.toordinal()) & (days <= last.toordinal()) & np.isfinite(outlook)
    return _onset(onset.from_outlooks(days[near], outlook[near]), days[near], "scores")


def _onset(start: onset.Start | None, seen: NDArray[np.int64], basis: Literal["images", "scores"]) -> Onset | None:
    if start is None:
        return None
    earliest = date.fromordinal(start.earliest) if start.earliest > seen[0] else None
    return Onset(date.fromordinal(start.day), earliest, date.fromordinal(start.latest), basis)
