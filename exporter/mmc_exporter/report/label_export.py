"""`export labels`: every label of every stored image, with where it came from."""

import csv
import heapq
from collections.abc import Iterator
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from typing import TextIO

from sqlalchemy import Connection

from mmc_exporter.domain.outputs import Output
from mmc_exporter.report.spreadsheet import safe_cell
from mmc_exporter.store import calibrations, labels, reviews

_COLUMNS = ("model", "day", "image_id", "finding", "label", "origin")

_Label = tuple[date, str, str, float, str]  # a row without its model


def write_labels(connection: Connection, models: list[str], as_of: datetime | None, out: TextIO) -> None:
    each = [_rows(connection, model, as_of) for model in models]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows(map(safe_cell, row) for row in heapq.merge(*each, key=itemgetter(1)))


def _rows(connection: Connection, model: str, as_of: datetime | None) -> Iterator[tuple]:
    outputs = calibrations.outputs_of_rows(connection, model, as_of)
    truths = reviews.truths(connection, model, as_of)
    reviewed = sorted((*case, finding, truth, "review") for (case, finding), truth in truths.items())
    for day, image_id, finding, label, origin in heapq.merge(_stored(connection, model, as_of), reviewed):
        yield model, day, image_id, finding, _in_words(label, outputs.get(finding)), origin


def _stored(connection: Connection, model: str, as_of: datetime | None) -> Iterator[_Label]:
    for day, images in groupby(labels.of_days(connection, model, as_of=as_of), itemgetter(1)):
        yield from sorted(
            (day, image_id, finding, label, origin)
            for image_id, _, stored in images
            for origin, found in (("source", stored.own), ("report", stored.reported))
            for finding, label in found.items()
        )


def _in_words(label: float, output: Output | None) -> str | float:
    """A class is written as its name, and any other label as a plain number."""
    if output and output.kind == "class" and 0 <= label < len(output.values):
        return output.text(label)
    return int(label) if label == int(label) else label
