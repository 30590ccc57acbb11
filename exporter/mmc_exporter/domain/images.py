"""Many images as NumPy columns, which is what the detectors read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.yes_or_no import value_code

# A value or count that stands for fewer images than this could single a patient out, so it is never shown.
MIN_SHOWN_IMAGES = 11


@dataclass(frozen=True, kw_only=True)
class Images:
    """Images in order of acquisition. A number, output or label that is absent is NaN."""

    keys: NDArray[np.uint64]  # codes of the image ids
    days: NDArray[np.int64]  # ordinals of the site's days
    categories: Mapping[str, NDArray[np.uint64]]
    numbers: Mapping[str, NDArray[np.float64]]
    predictions: Mapping[str, NDArray[np.float32]]
    labels: Mapping[str, NDArray[np.float32]]
    versions: NDArray[np.uint64]  # codes of `model_version`
    result_seconds: NDArray[np.float64]  # from `acquired_at` to `result_at`
    unreadable: NDArray[np.bool_]
    embedding_rows: NDArray[np.int64]  # each image's row of `embeddings`, or -1 if it has none
    embeddings: NDArray[np.float32]  # without rows, if they were not loaded
    similarities: NDArray[np.float64]  # to the reference, as the sketch gate measures it
    spellings: Mapping[str, Mapping[int, str]]  # for each category, how its codes were first typed
    # For each column that had error codes, by its name in the source, where. They are NaN in the column itself.
    coded: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls,
        *,
        keys: NDArray[np.uint64],
        days: NDArray[np.int64],
        fields: Mapping[str, Sequence[Any]],
        predictions: Mapping[str, Sequence[Any]],
        labels: Mapping[str, Sequence[Any]],
        versions: Sequence[str | None] | None = None,
        result_seconds: Sequence[float | None] | None = None,
    ) -> Self:
        """Images without embeddings, from typed values. None is missing, and a field with text is a category."""
        count = len(keys)
        texts = {name: column for name, column in fields.items() if any(isinstance(value, str) for value in column)}
        coded = {
            name: _coded(name, column) for name, column in {**texts, MODEL_VERSION: versions or [None] * count}.items()
        }
        return cls(
            keys=keys,
            days=days,
            categories={name: coded[name][0] for name in texts},
            numbers={name: np.array(column, np.float64) for name, column in fields.items() if name not in texts},
            predictions={name: np.array(column, np.float32) for name, column in predictions.items()},
            labels={name: np.array(column, np.float32) for name, column in labels.items()},
            versions=coded[MODEL_VERSION][0],
            result_seconds=np.full(count, np.nan) if result_seconds is None else np.array(result_seconds, np.float64),
            unreadable=np.zeros(count, bool),
            embedding_rows=np.full(count, -1),
            embeddings=np.empty((0, 0), np.float32),
            similarities=np.full(count, np.nan),
            spellings={name: spellings for name, (_, spellings) in coded.items()},
        )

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
            result_seconds=self.result_seconds[which],
            unreadable=self.unreadable[which],
            embedding_rows=self.embedding_rows[which],
            similarities=self.similarities[which],
            coded={name: column[which] for name, column in self.coded.items()},
        )

    def span(self, last: int, days: int) -> slice:
        """The positions of the images of the `days` days that end with `last`."""
        return slice(*np.searchsorted(self.days, [last - days + 1, last + 1]).tolist())

    def window(self, last: int, days: int) -> Self:
        """The images of the `days` days that end with `last`."""
        return self.take(self.span(last, days))

    def count(self, last: int, days: int) -> int:
        span = self.span(last, days)
        return span.stop - span.start

    def days_to_reach(self, images: int, last: int, least: int, most: int) -> int:
        """How many days, from `least` to `most`, a window that ends with `last` needs to hold this many images."""
        return next((days for days in range(least, most) if self.count(last, days) >= images), most)

    def in_scope(self, scope: Scope) -> NDArray[np.bool_]:
        return (
            np.ones(len(self), bool) if scope.is_whole_site else self.category(POINT_OF_CARE) == np.uint64(scope.code)
        )

    def of_scope(self, scope: Scope) -> Self:
        return self if scope.is_whole_site else self.take(self.in_scope(scope))

    def points_of_care(self) -> list[Scope]:
        """Those with enough images to be named. A rarer value may be a slip of the keyboard, or a patient's name."""
        codes, counts = np.unique(self.category(POINT_OF_CARE), return_counts=True)
        named = codes[(counts >= MIN_SHOWN_IMAGES) & (codes != MISSING)].tolist()
        return sorted(Scope(self.spellings[POINT_OF_CARE][code]) for code in named)

    def category(self, name: str) -> NDArray[np.uint64]:
        return self.categories[name] if name in self.categories else np.full(len(self), MISSING, np.uint64)

    def number(self, name: str) -> NDArray[np.float64]:
        return self.numbers[name] if name in self.numbers else np.full(len(self), np.nan)

    def findings(self) -> tuple[str, ...]:
        """The findings that the model has answered, but for those with only a few stray answers among many."""
        counts = {name: int(np.count_nonzero(~np.isnan(column))) for name, column in self.predictions.items()}
        least = min(MIN_SHOWN_IMAGES, max(counts.values(), default=0) / 2)
        return tuple(sorted(name for name, count in counts.items() if count and count >= least))

    def outputs(self, findings: tuple[str, ...]) -> NDArray[np.float32]:
        """The model's outputs, (images, findings)."""
        return self._matrix(self.predictions, findings)

    def truths(self, findings: tuple[str, ...]) -> NDArray[np.float32]:
        """The labels, (images, findings)."""
        return self._matrix(self.labels, findings)

    def has_result(self) -> NDArray[np.bool_]:
        return np.isfinite(self.outputs(tuple(self.predictions))).sum(axis=1) > 0

    def latest_version(self) -> str | None:
        """The commonest `model_version` on the last day that has one."""
        known = self.versions != MISSING
        if not known.any():
            return None
        codes, counts = np.unique(self.versions[known & (self.days == self.days[known][-1])], return_counts=True)
        return self.spellings[MODEL_VERSION][int(codes[counts.argmax()])]

    def embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The positions of the images that have an embedding, in order of key, and those embeddings."""
        which = np.flatnonzero(self.embedding_rows >= 0)
        which = which[np.argsort(self.keys[which])]
        rows = self.embedding_rows[which]
        # A reference is kept in this order, so its largest array is never copied.
        whole = len(rows) == len(self.embeddings) and np.array_equal(rows, np.arange(len(rows)))
        return which, self.embeddings if whole else self.embeddings[rows]

    def compacted(self) -> Self:
        """The same images with one row of `embeddings` each, in order of key."""
        which, matrix = self.embedded()
        rows = np.full(len(self), -1)
        rows[which] = np.arange(len(which))
        return replace(self, embedding_rows=rows, embeddings=matrix)

    def _matrix(self, columns: Mapping[str, NDArray[np.float32]], findings: tuple[str, ...]) -> NDArray[np.float32]:
        matrix = np.full((len(self), len(findings)), np.nan, np.float32)
        for index, finding in enumerate(findings):
            if finding in columns:
                matrix[:, index] = columns[finding]
        return matrix


def _coded(name: str, column: Sequence[Any]) -> tuple[NDArray[np.uint64], dict[int, str]]:
    """A category's codes, and the first spelling of each."""
    codes = {value: value_code(name, value) for value in dict.fromkeys(column)}
    spellings: dict[int, str] = {}
    for value, code in codes.items():
        if value is not None:
            spellings.setdefault(code, str(value))
    return np.array([codes[value] for value in column], np.uint64), spellings
