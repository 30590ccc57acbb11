"""Many images as columns: what the method reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

MISSING = 0  # the code of a category with no value
WHOLE_SITE = 0  # the code of the scope that holds every image
SCOPE_FIELD = "point_of_care"


def code_of(text: str) -> int:
    """A stable 64-bit stand-in for a text, the same in every process and release."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


@dataclass(frozen=True)
class Images:
    """Images in order of acquisition. A number, output or label that is absent is NaN."""

    keys: NDArray[np.uint64]  # codes of the image ids
    days: NDArray[np.int64]  # ordinals of the site's days
    categories: Mapping[str, NDArray[np.uint64]]
    numbers: Mapping[str, NDArray[np.float64]]
    predictions: Mapping[str, NDArray[np.float32]]
    labels: Mapping[str, NDArray[np.float32]]
    versions: NDArray[np.uint64]  # codes of `model_version`
    unreadable: NDArray[np.bool_]
    embedding_rows: NDArray[np.int64]  # each image's row of `embeddings`, or -1
    embeddings: NDArray[np.float32]
    spellings: Mapping[str, Mapping[int, str]]  # for each category, how its codes were first typed

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, which: NDArray | slice) -> Self:
        """Some of the images. The embedding matrix is shared, not copied."""
        return replace(
            self,
            keys=self.keys[which],
            days=self.days[which],
            categories={name: column[which] for name, column in self.categories.items()},
            numbers={name: column[which] for name, column in self.numbers.items()},
            predictions={name: column[which] for name, column in self.predictions.items()},
            labels={name: column[which] for name, column in self.labels.items()},
            versions=self.versions[which],
            unreadable=self.unreadable[which],
            embedding_rows=self.embedding_rows[which],
        )

    def span(self, last: int, days: int) -> slice:
        """Where the images of the `days` days that end with `last` lie."""
        return slice(*np.searchsorted(self.days, [last - days + 1, last + 1]).tolist())

    def window(self, last: int, days: int) -> Self:
        return self.take(self.span(last, days))

    def scope_mask(self, scope: int) -> NDArray[np.bool_]:
        return np.ones(len(self), bool) if scope == WHOLE_SITE else self.category(SCOPE_FIELD) == np.uint64(scope)

    def of_scope(self, scope: int) -> Self:
        return self if scope == WHOLE_SITE else self.take(self.scope_mask(scope))

    def category(self, name: str) -> NDArray[np.uint64]:
        return self.categories.get(name, np.full(len(self), MISSING, np.uint64))

    def number(self, name: str) -> NDArray[np.float64]:
        return self.numbers.get(name, np.full(len(self), np.nan))

    def outputs(self, findings: tuple[str, ...]) -> NDArray[np.float32]:
        """The model's outputs, (images, findings)."""
        return self._matrix(self.predictions, findings)

    def truths(self, findings: tuple[str, ...]) -> NDArray[np.float32]:
        """The labels, (images, findings)."""
        return self._matrix(self.labels, findings)

    def has_result(self) -> NDArray[np.bool_]:
        return np.isfinite(self.outputs(tuple(self.predictions))).sum(axis=1) > 0

    def embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The images that have an embedding, in order of key, and those embeddings."""
        which = np.flatnonzero(self.embedding_rows >= 0)
        which = which[np.argsort(self.keys[which])]
        rows = self.embedding_rows[which]
        # A reference is kept in this order, so its largest array is never copied.
        whole = len(rows) == len(self.embeddings) and np.array_equal(rows, np.arange(len(rows)))
        return which, self.embeddings if whole else self.embeddings[rows]

    def _matrix(self, columns: Mapping[str, NDArray[np.float32]], findings: tuple[str, ...]) -> NDArray[np.float32]:
        matrix = np.full((len(self), len(findings)), np.nan, np.float32)
        for index, finding in enumerate(findings):
            if finding in columns:
                matrix[:, index] = columns[finding]
        return matrix
