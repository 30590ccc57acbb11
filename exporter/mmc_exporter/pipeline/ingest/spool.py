"""One read of the source, held aside until all of it has been judged sound."""

import pickle
from collections.abc import Iterator
from datetime import datetime
from tempfile import SpooledTemporaryFile

from mmc_exporter.domain.batch import Batch

IN_MEMORY_BYTES = 128 << 20


class Spool:
    """Batches, oldest first. Past 128 MB they go to a nameless file that only this user can read."""

    def __init__(self) -> None:
        self.times: dict[str, datetime] = {}  # each image's latest time
        self._batches = 0
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115

    def add(self, batch: Batch) -> None:
        self.times.update(zip(batch.image_ids, batch.acquired_at, strict=True))
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self._batches += 1

    def __iter__(self) -> Iterator[Batch]:
        """The batches, without the rows whose image came again in a later one."""
        self._file.seek(0)
        for _ in range(self._batches):
            batch: Batch = pickle.load(self._file)
            rows = enumerate(zip(batch.image_ids, batch.acquired_at, strict=True))
            latest = [row for row, (image_id, time) in rows if time == self.times[image_id]]
            yield batch if len(latest) == len(batch) else batch.take(latest)

    def close(self) -> None:
        self._file.close()
