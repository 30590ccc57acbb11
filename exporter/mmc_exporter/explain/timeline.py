"""One scope's scores over a period, with the days on which its calibration or the model's version changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise

from sqlalchemy import Connection

from mmc_exporter.domain.days import DAY, WEEK_DAYS, window_start
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.values import category_key
from mmc_exporter.explain.image_gaps import ImageGap, find_gaps
from mmc_exporter.explain.small_counts import OTHER
from mmc_exporter.store import calibrations, scores, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score

GAP_LOOKBACK = 366 * DAY


@dataclass(frozen=True)
class Mark:
    day: date
    sign: str  # R for a recalibration, V for a new version
    text: str


@dataclass(frozen=True, kw_only=True)
class Timeline:
    first: date
    last: date
    scores: Sequence[Score]  # without their components
    references: Sequence[tuple[date, date]] = ()  # the parts of them that lie in the period
    marks: Sequence[Mark] = ()
    gaps: Sequence[ImageGap] = ()

    @cached_property
    def days(self) -> list[date]:
        return [self.first + offset * DAY for offset in range((self.last - self.first).days + 1)]

    def series(self, name: str) -> list[float | None]:
        """One of a score's figures for each of `days`."""
        known = {score.day: getattr(score, name) for score in self.scores}
        return [known.get(day) for day in self.days]


def timelines(
    connection: Connection, selection: Selection, history: Sequence[Calibration], *, versions: bool = True
) -> dict[Scope, Timeline]:
    """Each selected scope's timeline, all over the same days. The whole site's is first."""
    found = list(scores.load(connection, selection, detail=False))
    by_scope: dict[Scope, list[Score]] = {}
    for score in found:
        by_scope.setdefault(score.scope, []).append(score)
    # From further back, for a gap that was already open on the first day.
    week_images = scores.week_images(connection, replace(selection, first=found[0].day - GAP_LOOKBACK)) if found else {}
    lines = {}
    for scope, own in sorted(by_scope.items()):
        first, last = found[0].day, found[-1].day
        used = (calibrations.by_id(history, number) for number in {score.calibration_id for score in own})
        periods = sorted({(max(first, c.reference_from), min(last, c.reference_to)) for c in used})
        marks = [
            *_recalibration_marks(own, history),
            *(_version_marks(connection, own, selection.as_of) if versions else ()),
        ]
        marks.sort(key=lambda mark: mark.day)
        references = [(start, end) for start, end in periods if start <= end]
        gaps = [gap for gap in find_gaps(own, week_images[scope]) if (gap.resumed or date.max) > first]
        lines[scope] = Timeline(first=first, last=last, scores=own, references=references, marks=marks, gaps=gaps)
    return lines


def carried_on(connection: Connection, lines: Mapping[Scope, Timeline], until: date) -> dict[Scope, Timeline]:
    """Timelines whose scores have stopped, drawn on to the day that should be scored by now, with that gap labelled."""
    final = next(iter(lines.values())).scores[-1]
    week = windows.load(connection, final.model, window_start(final.day, WEEK_DAYS), final.day).images
    longer = {}
    for scope, line in lines.items():
        gaps = [*line.gaps, *(ImageGap(date.fromordinal(day)) for day in week.of_scope(scope).days[-1:].tolist())]
        longer[scope] = replace(line, last=until, gaps=gaps)
    return longer


def _recalibration_marks(own: Sequence[Score], history: Sequence[Calibration]) -> Iterator[Mark]:
    decisions = {calibration.id: calibration.decision_id for calibration in history}
    for before, score in pairwise(own):
        if decisions[before.calibration_id] != decisions[score.calibration_id]:
            new = calibrations.by_id(history, decisions[score.calibration_id])
            text = f"recalibrated on {new.reference_from} to {new.reference_to} by {new.made_by}: {new.reason}"
            yield Mark(score.day, "R", text)


def _version_marks(connection: Connection, own: Sequence[Score], as_of: datetime | None) -> Iterator[Mark]:
    """A mark for each change of the model's version.

    Two versions that run side by side take turns as the commonest, so only one unseen for a week is a change.
    """
    last_seen: dict[str, date] = {}
    for score in own:
        if score.model_version is None:
            continue
        key = category_key(score.model_version)
        if (
            last_seen
            and key != next(reversed(last_seen))
            and (score.day - last_seen.get(key, date.min)).days > WEEK_DAYS
        ):
            seen = windows.count_version(
                connection, score.model, score.model_version, score.day, MIN_SHOWN_IMAGES, as_of
            )
            name = score.model_version if seen >= MIN_SHOWN_IMAGES else OTHER
            yield Mark(score.day, "V", f"the model's version changed to {name}")
        last_seen.pop(key, None)
        last_seen[key] = score.day
