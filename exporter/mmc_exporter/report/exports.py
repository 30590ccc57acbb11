"""The CSV exports, oldest first."""

import csv
import heapq
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from operator import itemgetter
from typing import Any, NamedTuple, TextIO

from sqlalchemy import Connection

from mmc_exporter.report.spreadsheet import safe_cell
from mmc_exporter.store import evaluations, image_verdicts, scores
from mmc_exporter.store.revisions import Selection

Row = tuple[Any, ...]

_SCOPE_DAY = ("model", "point_of_care", "day")
_SCORE = (
    *("status", "images", "mmc_plus", "lower", "upper", "outlook", "metadata", "predictions", "appearance"),
    *("threshold", "drift_active", "calibration_id", "revision", "computed_at"),
)
_COMPONENT = (
    *("component", "group", "distance", "score", "lower", "upper"),
    *("weight", "contribution", "effect_size", "drifted"),
)
_IMAGE = ("image_id", "similarity", "verdict", "reason")
_MEASURE = ("finding", "measure", "value", "labelled", "band_lower", "band_upper", "labelled_from", "labelled_through")
_ALERT = ("model", "point_of_care", "alert", "subject", "severity", "opened", "closed", "closed_because")


def _row(model: str, point_of_care: str, day: date, item: Any, columns: Sequence[str]) -> Row:
    return model, point_of_care, day, *(getattr(item, column) for column in columns)


def _scores(connection: Connection, selection: Selection) -> Iterator[Row]:
    return (_row(s.model, s.scope.name, s.day, s, _SCORE) for s in scores.load(connection, selection, detail=False))


def _components(connection: Connection, selection: Selection) -> Iterator[Row]:
    found = scores.load(connection, selection)
    return (_row(s.model, s.scope.name, s.day, part, _COMPONENT) for s in found for part in s.components)


def _images(connection: Connection, selection: Selection) -> Iterator[Row]:
    found = image_verdicts.load(connection, selection.model, as_of=selection.as_of)
    return (_row(selection.model, verdict.point_of_care, verdict.day, verdict, _IMAGE) for verdict in found)


def _performance(connection: Connection, selection: Selection) -> Iterator[Row]:
    found = scores.load_performance(connection, selection)
    return (_row(p.model, p.scope.name, p.day, measure, _MEASURE) for p in found for measure in p.measures)


def _alerts(connection: Connection, selection: Selection) -> Iterator[Row]:
    for alert in evaluations.episodes(connection, selection):
        name, scope, subject = alert.key
        yield (
            selection.model,
            scope.name,
            name,
            subject,
            alert.severity,
            alert.opened,
            alert.closed,
            alert.closed_because,
        )


class _Export(NamedTuple):
    columns: Sequence[str]
    rows: Callable[[Connection, Selection], Iterator[Row]]
    sorted_by: str = "day"


_EXPORTS = {
    "scores": _Export((*_SCOPE_DAY, *_SCORE), _scores),
    "components": _Export((*_SCOPE_DAY, *_COMPONENT), _components),
    "images": _Export((*_SCOPE_DAY, *_IMAGE), _images),
    "performance": _Export((*_SCOPE_DAY, *_MEASURE), _performance),
    "alerts": _Export(_ALERT, _alerts, sorted_by="opened"),
}


def write_csv(connection: Connection, what: str, models: Sequence[str], as_of: datetime | None, out: TextIO) -> None:
    export = _EXPORTS[what]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(export.columns)
    each = [export.rows(connection, Selection(model, as_of=as_of)) for model in models]
    merged = heapq.merge(*each, key=itemgetter(export.columns.index(export.sorted_by)))
    writer.writerows(map(safe_cell, row) for row in merged)
