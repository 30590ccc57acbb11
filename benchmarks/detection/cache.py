"""Slow results kept on disk, so that a changed warning rule is judged without measuring a distance again."""

import pickle
import sqlite3
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from mmc_exporter.detectors.mmc_plus.distances import Distance, DistanceTask, measure_distances

T = TypeVar("T")


class Cache:
    """Keyed by the inputs alone: delete the file after a change to the code that measures."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS kept (key PRIMARY KEY, value)"
        )

    def get(self, key: str, compute: Callable[[], T]) -> T:
        if row := self._database.execute("SELECT value FROM kept WHERE key = ?", [key]).fetchone():
            return pickle.loads(row[0])
        value = compute()
        self._database.execute("INSERT INTO kept VALUES (?, ?)", [key, pickle.dumps(value)])
        return value

    def run(self, tasks: Sequence[DistanceTask]) -> list[list[Distance | None]]:
        """A `Runner`."""
        return [self.get(_key(task), lambda task=task: measure_distances(task)) for task in tasks]


def _key(task: DistanceTask) -> str:
    compared = task.component.compared_as, task.component.deviation
    digest = sha256(repr((compared, task.windows, task.salt, task.draws, task.cap)).encode())
    for column in (task.reference, task.images):
        digest.update(column.keys.tobytes() + column.days.tobytes() + column.values.tobytes())
    return digest.hexdigest()
