"""`review import`: finding the review that a file is of, and recording its reads."""

import logging
from collections.abc import Sequence

from sqlalchemy import Connection

from mmc_exporter.domain.columns import IMAGE_ID, name_key
from mmc_exporter.review.records import Draw, Result, Review
from mmc_exporter.review.worklist import CASE, Cases, Row, WorklistError, read_rows
from mmc_exporter.store import Store, reviews
from mmc_exporter.store.reviews import Case

log = logging.getLogger(__name__)


def import_review(store: Store, models: Sequence[str], content: bytes, by: str, name: str | None) -> tuple[Result, int]:
    """Record a worklist's truths. It gives the result and its event. `name` is the review's, if the user gave it."""
    rows = read_rows(content)
    if not rows:
        raise WorklistError("the file has no cases under its header.")
    with store.read() as connection:
        draw = _draw_of(connection, models, rows, name)
        review = draw.review
        truths = _cases(review, reviews.cases(connection, review.model, review.name)[review.name]).truths(rows)
    result = draw.result(truths)
    with store.write() as connection:
        earlier = [found for found in reviews.imports(connection, review.model) if found.result.review == review]
        event = reviews.add_result(connection, result, by)
    for found in earlier:
        log.info("this replaces the import of event %d, which stays in the trail", found.event)
        if lost := sum(new is None and old is not None for old, new in zip(found.result.truths, truths, strict=True)):
            log.warning("%d of that import's reads are not in this file. To count them, import one file with all", lost)
    return result, event


def _draw_of(connection: Connection, models: Sequence[str], rows: Sequence[Row], name: str | None) -> Draw:
    coded, line = next(((row.code[0], row.line) for row in rows if row.code), (None, None))
    name, line = (name.upper(), None) if name else (coded or _name_by_ids(connection, models, rows), line)
    draw = reviews.draw_named(connection, name)
    if draw is None:
        raise WorklistError(f"this store has no review {name}. Use the config that it was drawn with.", line)
    if draw.review.model not in models:
        raise WorklistError(f"review {name} is of {draw.review.model}, not of {' or '.join(models)}.", line)
    return draw


def _name_by_ids(connection: Connection, models: Sequence[str], rows: Sequence[Row]) -> str:
    """For a file without case codes, the review that lists the most of its ids, and the fewest others."""
    findings = {name_key(row.finding) for row in rows if row.finding}
    fits: list[tuple[tuple[int, bool], Review]] = []
    for model in models:
        listed = reviews.cases(connection, model)
        for review in reviews.drawn(connection, model):
            if not findings or name_key(review.output.finding) in findings:
                cases = _cases(review, listed[review.name])
                matched = {cases.with_id(row.image_id or "") for row in rows} - {None}
                fits.append(((len(matched), len(matched) == len(cases)), review))
    best = max((fit for fit, _ in fits), default=(0, False))
    if not best[0]:
        raise WorklistError(
            f"no review of {' or '.join(models)} lists this {IMAGE_ID}. If a spreadsheet has changed the ids, or the "
            f"images have been pruned, the column {CASE} is needed.",
            rows[0].line,
        )
    tied = [review for fit, review in fits if fit == best]
    if len({(r.model, r.output, r.point_of_care, r.first, r.last) for r in tied}) > 1:
        choices = "; ".join(f"{r.name} ({r.model}, {r.output.finding}, {r.first} to {r.last})" for r in tied)
        raise WorklistError(f"without the column {CASE}, it fits several reviews. Choose one with --review: {choices}.")
    return tied[-1].name


def _cases(review: Review, listed: dict[int, Case]) -> Cases:
    return Cases(review, {number: case.image_id for number, case in listed.items()})
