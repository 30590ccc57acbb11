"""Applying edited `outputs` to every stored row, so that a class's place never comes to mean another class."""

import logging
from collections.abc import Callable, Mapping
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.domain.outputs import Output, read_differently
from mmc_exporter.inputs.tables import open_source
from mmc_exporter.pipeline.ingest.read import read_batches
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import images, models
from mmc_exporter.store.labels import StoredLabels

log = logging.getLogger(__name__)

DAYS_AT_ONCE = 32

_Edits = Mapping[str, tuple[Output, Output]]  # by finding, what it was stored as and what it is now


def convert_stored_outputs(job: Job) -> None:
    """Bring the stored answers and labels in line with the config. It is one transaction, so a kill mixes nothing.

    A value that does not carry over is dropped, and its day is marked to be read again.
    """
    with job.store.read() as connection:
        state, last = models.load(connection, job.name), images.last_day(connection, job.name)
    declared = job.model.declared_outputs
    if state.stored_outputs == declared:
        return
    edits = read_differently(state.stored_outputs, declared)
    if edits and last:
        _raise_if_source_does_not_fit(job)
        log.info("%s: converting the stored values of %s", job.name, ", ".join(edits))
    with job.store.write() as connection:
        lost_from = _convert(connection, job.name, edits, last) if edits and last else None
        stale_from = min(filter(None, (lost_from, state.stale_rows_from)), default=None)
        models.update(connection, job.name, stored_outputs=declared, stale_rows_from=stale_from)


def _raise_if_source_does_not_fit(job: Job) -> None:
    """A mistyped list of classes must cost no stored value."""
    with open_source(job.name, job.model, job.config.timezone) as source:
        if end := source.end(job.now):
            for _ in read_batches(source, window_start(end, job.model.window_days), end, f"{job.name}: checking"):
                pass


def _convert(connection: Connection, model: str, edits: _Edits, last: date) -> date | None:
    """Revise the rows that change. Returns the first day on which one lost a value."""
    start, lost_days = images.first_day(connection, model) or last, set()
    while start <= last:
        changes = []
        for row in images.current_rows(connection, model, start, start + (DAYS_AT_ONCE - 1) * DAY).values():
            old = row.answers, row.stored_labels.own, row.stored_labels.reported
            new = _each(_answer, old[0], edits), _each(_label, old[1], edits), _each(_label, old[2], edits)
            if new != old:
                changes.append((row, new[0], StoredLabels.of(*new[1:])))
                if sum(map(len, new)) < sum(map(len, old)):
                    lost_days.add(row.day)
        images.revise_outputs(connection, model, changes)
        start += DAYS_AT_ONCE * DAY
    return min(lost_days, default=None)


def _each(
    convert: Callable[[float, Output, Output], float | None], values: Mapping[str, float], edits: _Edits
) -> dict[str, float]:
    converted = {}
    for finding, value in values.items():
        try:
            new = convert(value, *edits[finding]) if finding in edits else value
        except ValueError:
            continue
        if new is not None:
            converted[finding] = new
    return converted


def _answer(value: float, old: Output, new: Output) -> float | None:
    return new.parse(_as_in_source(value, old), ".")


def _label(value: float, old: Output, new: Output) -> float | None:
    """Read as yes and no, a class's labels lost all values but two. What is left of them is no fair sample."""
    return None if old.is_yes_or_no != new.is_yes_or_no else new.parse_label(_as_in_source(value, old), ".")


def _as_in_source(value: float, output: Output) -> str:
    return output.text(value) if 0 <= value < len(output.values) else repr(value)
