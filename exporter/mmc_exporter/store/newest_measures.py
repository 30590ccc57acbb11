"""Each finding's measures from its newest well-labelled window, which is not the latest one if labels come late."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.performance.measures import AVERAGES, ESTIMATE, Measure
from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.store import bands, scores
from mmc_exporter.store.calibrations import Calibration, in_force
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.schema import performance
from mmc_exporter.store.scores import Measures, WindowPerformance

OLDEST_DAYS = 400  # a label may wait for a year's follow-up
WELL_LABELLED_SHARE = 0.75

ByFinding = dict[str, Measures]

# The findings that a stored row has measured against labels. It spares parsing the many rows that have none of use.
_LABELLED = re.compile(rf'"finding":"([^"]*)","measure":"(?!{ESTIMATE})')


def is_telling(measure: Measure) -> bool:
    """Whether a measure has labels enough to be shown. A clearly low AUROC has, however few they are."""
    return measure.well_labelled or measure.low


def load(
    connection: Connection,
    day: Selection,
    latest: Mapping[Scope, Measures],
    history: Sequence[Calibration],
    yesterday: Mapping[Scope, Measures] | None = None,
) -> dict[Scope, Measures]:
    """For each scope of `latest`, which holds the day's own measures, the newest. The estimates are the day's own.

    `yesterday` is this function's answer for the day before. With it, no earlier day is read again.
    """
    today = day.last or date.max
    watched = {*bands.findings(connection, in_force(history, WHOLE_SITE, today)), *AVERAGES}
    newest: dict[Scope, Measures] = {}
    for scope, own in sorted(latest.items()):
        found = _by_finding(_dated(WindowPerformance(model=day.model, scope=scope, day=today, measures=own), history))
        # A point of care has no labels that the whole site lacks.
        wanted = watched if scope.is_whole_site else {m.finding for m in newest[WHOLE_SITE] if m.labelled_through}
        if yesterday is not None and scope in yesterday:
            _fill(found, yesterday[scope], wanted, today)
        else:
            earlier = replace(day, first=today - OLDEST_DAYS * DAY, last=today - DAY, scope=scope)
            for row in _rows_that_may_fill(connection, earlier, found, wanted):
                _fill(found, _dated(_with_coverage(connection, row, day), history), wanted, today)
        shown = [*(m for measures in found.values() for m in measures), *(m for m in own if m.measure == ESTIMATE)]
        newest[scope] = tuple(sorted(shown, key=lambda measure: (measure.finding, measure.measure)))
    return newest


def standing(newest: Measures, own: Measures, images: int) -> Measures:
    """Of what `load` gave, the measures to show. `own` and `images` are those of the day's own window.

    Labels of one class may give a window no measure. They are not late, so no older figure stands in for them.
    """
    labelled = {m.finding for m in own if m.labelled >= WELL_LABELLED_SHARE * images}
    unmeasured = labelled - _by_finding(own).keys()
    return tuple(m for m in newest if m.measure == ESTIMATE or m.finding not in unmeasured)


def _by_finding(measures: Iterable[Measure]) -> ByFinding:
    found: ByFinding = {}
    for measure in measures:
        if measure.measure != ESTIMATE:
            found[measure.finding] = (*found.get(measure.finding, ()), measure)
    return found


def _dated(row: WindowPerformance, history: Sequence[Calibration]) -> Iterator[Measure]:
    """A row's measures. Those that release 0.1.0 stored have no days of their own, so they get their window's."""
    first = window_start(row.day, in_force(history, row.scope, row.day).settings.method.window_days)
    return (m if m.labelled_from else replace(m, labelled_from=first, labelled_through=row.day) for m in row.measures)


def _with_coverage(connection: Connection, row: WindowPerformance, day: Selection) -> WindowPerformance:
    """Release 0.1.0 did not store whether a window is well labelled, so for its rows the share of labels decides.

    Otherwise the last few labels would pass for the figures of a window that ends weeks after them.
    """
    if any(measure.labelled_from for measure in row.measures):
        return row
    [score] = scores.load(connection, replace(day, first=row.day, last=row.day, scope=row.scope), detail=False)
    measures = (replace(m, well_labelled=m.labelled >= WELL_LABELLED_SHARE * score.images) for m in row.measures)
    return replace(row, measures=tuple(measures))


def _will_do(measures: Measures) -> bool:
    return any(map(is_telling, measures))


def _fill(found: ByFinding, older: Iterable[Measure], wanted: Collection[str], today: date) -> None:
    """Take an older window's measures of each finding that has none yet, or for which only the older will do."""
    for finding, measures in _by_finding(older).items():
        recent = (today - (measures[0].labelled_through or today)).days <= OLDEST_DAYS
        better = finding not in found or (_will_do(measures) and not _will_do(found[finding]))
        if finding in wanted and recent and better:
            found[finding] = measures


def _rows_that_may_fill(
    connection: Connection, earlier: Selection, found: ByFinding, wanted: Collection[str]
) -> Iterator[WindowPerformance]:
    """The rows, newest first, with a finding that `found` still lacks. With labels on time, none is read."""

    def lacking() -> set[str]:
        return {finding for finding in wanted if not _will_do(found.get(finding, ()))}

    if not (findings := lacking()):
        return
    query = earlier.query(performance, scores.PERFORMANCE_COLUMNS)
    for row in reversed(connection.execute(query).mappings().all()):
        if not findings.isdisjoint(_LABELLED.findall(row["measures"])):
            yield scores.performance_from(row)
            if not (findings := lacking()):
                return
