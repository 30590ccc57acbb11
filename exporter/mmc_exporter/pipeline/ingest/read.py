"""Reading the source a batch at a time, with each image once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import EMBEDDING, IMAGE_PATH, LABEL_PREFIX, PREDICTION_PREFIX, RESULT_AT
from mmc_exporter.inputs.tables import Source
from mmc_exporter.progress import progress
from mmc_exporter.store.embeddings import digest_of
from mmc_exporter.store.images import contents_of


def read_batches(source: Source, first: date, last: date, title: str) -> Iterator[Batch]:
    """The rows of these days. The source fetches the next batch while the caller works on this one."""
    reached = first
    batches = source.read(first, last)
    with progress(title, (last - first).days + 1) as advance, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while batch := coming.result():
            coming = reader.submit(next, batches, None)
            yield batch
            advance((batch.days[-1] - reached).days)
            reached = batch.days[-1]
    source.raise_if_mostly_unreadable()
    source.warn_of_undeclared_classes()


def without_duplicates(batch: Batch) -> Batch:
    """Of the rows that share an image id, keep the latest, and then the one with most values.

    Unlike the first or the last that a query returns, that does not depend on the rows' order, nor on which days a
    pass happens to read.
    """
    if len(set(batch.image_ids)) == len(batch):
        return batch
    rows_of: dict[str, list[int]] = {}
    for row, image_id in enumerate(batch.image_ids):
        rows_of.setdefault(image_id, []).append(row)
    rivals = [row for rows in rows_of.values() if len(rows) > 1 for row in rows]
    rank = dict(zip(rivals, _ranks(batch.take(rivals)), strict=True))
    kept = sorted(max(rows, key=lambda row: rank.get(row, ())) for rows in rows_of.values())
    return _with_first_results(batch).take(kept)


def _with_first_results(batch: Batch) -> Batch:
    """Give each row the quickest result of its image, which has a second row if it was sent to the model again."""
    if RESULT_AT not in batch.columns:
        return batch
    images, first = list(zip(batch.image_ids, batch.acquired_at, strict=True)), dict[tuple, float]()
    for image, seconds in zip(images, batch.columns[RESULT_AT], strict=True):
        if seconds is not None:
            first[image] = min(seconds, first.get(image, seconds))
    return replace(batch, columns={**batch.columns, RESULT_AT: tuple(map(first.get, images))})


def _ranks(batch: Batch) -> Iterator[tuple]:
    """For each row, a key by which the duplicate to keep sorts last."""
    for time, fields, outputs, labels, content, vector, path in zip(
        batch.acquired_at,
        batch.fields_by_row(),
        batch.findings_by_row(PREDICTION_PREFIX),
        batch.findings_by_row(LABEL_PREFIX),
        contents_of(batch),
        batch.column(EMBEDDING),
        batch.column(IMAGE_PATH),
        strict=True,
    ):
        embedding = "" if vector is None else digest_of(vector)
        values = len(fields) + len(outputs) + bool(embedding) + bool(path)
        # Labels come last, so that a new one never changes which row MMC+ reads.
        yield time, values, content, embedding, path or "", len(labels), sorted(labels.items())
