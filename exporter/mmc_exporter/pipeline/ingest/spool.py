"""One read of the source, held aside until all of it has been judged sound."""

import pickle
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from tempfile import SpooledTemporaryFile

from mmc_exporter.domain.record import Record
from mmc_exporter.store.embeddings import digest_of
from mmc_exporter.store.images import content_of

IN_MEMORY_BYTES = 128 << 20


class Spool:
    """Chunks of whole days, with each image once. Past 128 MB they go to a nameless file that only we can read.

    Of an image's duplicates the latest wins, and then the fullest. Unlike the first or the last that a query returns,
    that does not depend on the rows' order, nor on which days a pass happens to read.
    """

    def __init__(self) -> None:
        self.times: dict[str, datetime] = {}
        self.rows = 0
        self._chunks = 0
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115

    def add(self, records: list[Record]) -> None:
        self.rows += len(records)
        unique = []
        for _, same in groupby(sorted(records, key=_moment), key=_moment):
            rivals = list(same)
            unique.append(max(rivals, key=_fullness) if len(rivals) > 1 else rivals[0])
        self.times.update((record.image_id, record.acquired_at) for record in unique)
        pickle.dump(unique, self._file, pickle.HIGHEST_PROTOCOL)
        self._chunks += 1

    def __iter__(self) -> Iterator[list[Record]]:
        self._file.seek(0)
        for _ in range(self._chunks):
            yield [record for record in pickle.load(self._file) if record.acquired_at == self.times[record.image_id]]

    def close(self) -> None:
        self._file.close()


def _moment(record: Record) -> tuple[datetime, str]:
    return record.acquired_at, record.image_id


def _fullness(record: Record) -> tuple:
    embedding = "" if record.embedding is None else digest_of(record.embedding)
    values = len(record.fields) + len(record.predictions) + bool(embedding) + bool(record.image_path)
    # Labels come last, so that a new one never changes which row MMC+ reads.
    labels = len(record.labels), sorted(record.labels.items())
    return values, content_of(record), embedding, record.image_path or "", labels
