"""The CSV exports, oldest first."""

import csv
import heapq
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, TextIO

from sqlalchemy import Connection

from mmc_exporter.store import image_verdicts, scores
from mmc_exporter.store.scores import Selection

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
_MEASURE = ("finding", "measure", "value", "labelled", "band_lower", "band_upper")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def _row(model: str, scope_day: Any, item: Any, columns: Sequence[str]) -> Row:
    return model, scope_day.point_of_care, scope_day.day, *(getattr(item, column) for column in columns)


def _scores(connection: Connection, selection: Selection) -> Iterator[Row]:
    return (_row(score.model, score, score, _SCORE) for score in scores.load(connection, selection, detail=False))


def _components(connection: Connection, selection: Selection) -> Iterator[Row]:
    return (_row(s.model, s, part, _COMPONENT) for s in scores.load(connection, selection) for part in s.components)


def _images(connection: Connection, selection: Selection) -> Iterator[Row]:
    found = image_verdicts.load(connection, selection.model, as_of=selection.as_of)
    return (_row(selection.model, verdict, verdict, _IMAGE) for verdict in found)


def _performance(connection: Connection, selection: Selection) -> Iterator[Row]:
    found = scores.load_performance(connection, selection)
    return (_row(day.model, day, measure, _MEASURE) for day in found for measure in day.measures)


EXPORTS: dict[str, tuple[Sequence[str], Callable[[Connection, Selection], Iterator[Row]]]] = {
    "scores": (_SCORE, _scores),
    "components": (_COMPONENT, _components),
    "images": (_IMAGE, _images),
    "performance": (_MEASURE, _performance),
}


def write_csv(connection: Connection, what: str, models: Sequence[str], as_of: datetime | None, out: TextIO) -> None:
    columns, rows = EXPORTS[what]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow((*_SCOPE_DAY, *columns))
    each = [rows(connection, Selection(model, as_of=as_of)) for model in models]
    writer.writerows(map(_cell, row) for row in heapq.merge(*each, key=lambda row: row[2]))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
