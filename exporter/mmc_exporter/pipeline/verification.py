"""Checking the audit record: its hash chain, the rows that it seals, and a day's scores from their inputs."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.distances import Runner
from mmc_exporter.detectors.mmc_plus.score import Request, score_windows
from mmc_exporter.domain.days import window_start
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import calibrations, models, references, schema, scores, trail, windows
from mmc_exporter.store.encoding import row_digest
from mmc_exporter.store.images import scope_code
from mmc_exporter.store.scores import Score, Selection

TOLERANCE = 0.05  # of MMC+, between the fast solver and POT


def faults(connection: Connection, known_head: str | None = None) -> Iterator[str]:
    """Each place where the record is not as it was written. `known_head` is a hash that the chain must still hold."""
    seals: dict[str, tuple[str, int]] = {}
    number, previous = 0, trail.GENESIS
    head_found = known_head is None
    for row in trail.raw_rows(connection, schema.events):
        if row["id"] != number + 1:
            yield f"event {number + 1} was removed" if row["id"] > number else f"event {row['id']} was inserted"
        elif row["previous"] != previous:
            yield f"event {row['id']} does not follow event {number}: one of them was inserted or replaced"
        if row_digest({**row, "hash": None}) != row["hash"]:
            yield f"event {row['id']} was edited or inserted"
        else:
            seals |= {place: (seal, row["id"]) for place, seal in json.loads(row["details"]).get("seals", {}).items()}
        number, previous = row["id"], row["hash"]
        head_found = head_found or previous == known_head
    if not head_found:
        yield f"no event has the hash {known_head}: the trail was cut off or rewritten"

    for table in trail.SEALED:
        for row in trail.raw_rows(connection, table):
            place = trail.place(table, row)
            seal, event = seals.pop(place, (None, None))
            if seal is None:
                yield f"{place} has no sound event: it was inserted, or event {row['event_id']} was tampered with"
            elif seal != row_digest(row):
                yield f"{place} was edited since event {event}"
            elif table is schema.calibrations and row["reference_digest"] != references.digest(
                connection, row["origin_id"]
            ):
                yield f"the reference of {place} was edited"
    for place, (_, event) in seals.items():
        yield f"{place} was removed since event {event}"


def recompute(
    connection: Connection, model: str, day: date, run: Runner
) -> Iterator[tuple[Score, float | None, str | None]]:
    """Each scope's stored score on this day, its MMC+ again from the rows of that time on POT, and any fault."""
    stored = list(scores.load(connection, Selection(model, day, day)))
    history = {calibration.id: calibration for calibration in calibrations.load(connection, model)}
    pruned_before = models.load(connection, model).pruned_before or date.min
    for score in stored:
        calibration, code = history[score.calibration_id], scope_code(score.point_of_care)
        settings = calibration.settings
        first = window_start(day, settings.method.window_days)
        if first < pruned_before:
            raise ExporterError(f"{model}: {day} cannot be recomputed, since images before {pruned_before} are pruned.")
        if not score.point_of_care and (
            edited := windows.count_edited(connection, model, first, day, score.computed_at)
        ):
            yield score, None, f"{edited} of the window's stored images were edited"
            continue
        inputs = windows.load(connection, model, first, day, score.computed_at)
        if inputs.window_digest(code, day, settings.method.window_days) != score.inputs_digest:
            yield score, None, "the stored images are not those that the score was computed from"
            continue
        images = inputs.with_embeddings(connection, model, settings.embedding_length or 0).images.of_scope(code)
        reference = references.load(connection, calibration.origin_id).images.of_scope(code)
        scope = calibration.scope(score.point_of_care)
        request = Request(code, scope, settings.method, reference, images, [day.toordinal()])
        again = score_windows([request], lambda tasks: run([replace(task, exact=True) for task in tasks]))[0]
        result = again[day.toordinal()]
        pairs = [(getattr(score, name), getattr(result, name)) for name in ("mmc_plus", "lower", "upper", "outlook")]
        agree = all(a == b if a is None or b is None else abs(a - b) <= TOLERANCE for a, b in pairs)
        yield score, result.mmc_plus, None if agree else "the stored score differs from the recomputed one"
