"""Telling a mirror that is damaged or half reloaded from one whose rows have really changed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from mmc_exporter.pipeline.spool import Spool
from mmc_exporter.records.names import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.records.record import Record
from mmc_exporter.sources import Source
from mmc_exporter.store.images import StoredRow

MAX_DELETED_SHARE = 0.1
MAX_BLANKED_SHARE = 1 / 3
MIN_BLANKED_VALUES = 10

# Some records, and the digests of the embeddings that they do not carry themselves, by image id.
Chunk = tuple[Sequence[Record], dict[str, str]]


def absent_rows(source: Source, spool: Spool, stored: Mapping[str, StoredRow], first: date) -> tuple[list[str], int]:
    """The stored images that the source has deleted, and how many more have merely aged out of it."""
    absent = [image_id for image_id in stored if image_id not in spool.times]
    if not absent or not spool.times or (source.oldest_day() or first) < first:
        return absent, 0
    oldest = min(spool.times.values())
    deleted = [image_id for image_id in absent if stored[image_id].acquired_at >= oldest]
    return deleted, len(absent) - len(deleted)


def vanished_columns(chunks: Iterable[Chunk], stored: Mapping[str, StoredRow]) -> dict[str, int]:
    """The columns that have lost over a third of their stored values, and how many.

    A view that drops a column, or joins a table that is being reloaded, does that. To believe it would rewrite weeks
    of scores without that column, and could resolve an alert.
    """
    had: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for records, embedded in chunks:
        for record in records:
            if old := stored.get(record.image_id):
                before = _columns(old, old.embedding is not None)
                had.update(before)
                lost.update(before - _columns(record, record.embedding is not None or record.image_id in embedded))
    return {name: n for name, n in lost.items() if n >= MIN_BLANKED_VALUES and n > MAX_BLANKED_SHARE * had[name]}


def keep_stored_values(chunk: Chunk, stored: Mapping[str, StoredRow], columns: Mapping[str, int]) -> None:
    """Give the images that are already stored their old values of these columns. New images simply lack them."""
    records, embedded = chunk
    for record in records if columns else ():
        if old := stored.get(record.image_id):
            record.fields = _only(old.fields, columns, "") | record.fields
            record.predictions = _only(old.predictions, columns, PREDICTION_PREFIX) | record.predictions
            record.labels = _only(old.labels, columns, LABEL_PREFIX) | record.labels
            if "model_version" in columns:
                record.model_version = record.model_version or old.model_version
            if "embedding" in columns and old.embedding:
                embedded.setdefault(record.image_id, old.embedding)


def _columns(row: Record | StoredRow, embedded: bool) -> set[str]:
    names = {*row.fields, *(PREDICTION_PREFIX + f for f in row.predictions), *(LABEL_PREFIX + f for f in row.labels)}
    return names | {name for name, has in (("model_version", row.model_version), ("embedding", embedded)) if has}


def _only(values: dict, columns: Mapping[str, int], prefix: str) -> dict:
    return {name: value for name, value in values.items() if prefix + name in columns}
