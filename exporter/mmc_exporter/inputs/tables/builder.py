"""From columns of raw values to records, with a count of what could not be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import compress, repeat
from typing import Any

from mmc_exporter.domain.columns import EMBEDDING, IMAGE_ID, IMAGE_PATH, LABEL_PREFIX, MODEL_VERSION, PREDICTION_PREFIX
from mmc_exporter.domain.embeddings import MAX_EMBEDDING_LENGTH, parse_embedding
from mmc_exporter.domain.fields import POINT_OF_CARE, FieldKind
from mmc_exporter.domain.record import Record
from mmc_exporter.domain.values import (
    MAX_MAGNITUDE,
    DecimalMark,
    category_key,
    clean_text,
    parse_category,
    parse_field,
    parse_image_id,
    parse_label,
    parse_prediction,
)
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.layout import Layout
from mmc_exporter.inputs.tables.table import Rows

MAX_POINTS_OF_CARE = 500
MAX_CATEGORY_VALUES = 10_000

# In a column that is nearly empty, a few typos can outnumber the good values. They must not stop the monitor.
_TOO_FEW_TO_JUDGE = 10
_ONLY_DIGITS_AND_SIGNS = re.compile(r"[0-9.eE+-]*")


class RecordBuilder:
    """Parses a column at a time, and each distinct value once."""

    def __init__(self, layout: Layout, fields: Mapping[str, FieldKind], marks: Mapping[str, DecimalMark]) -> None:
        self.problems: Counter[str] = Counter()
        self.embedding_length: int | None = None
        self._layout = layout
        self._fields = {name: kind for name, kind in fields.items() if name in layout.used}
        self._marks = marks
        self._rows = 0
        self._readable: Counter[str] = Counter()
        self._categories: defaultdict[str, set[str]] = defaultdict(set)

    def build(self, rows: Rows) -> list[Record]:
        ids = [parse_image_id(raw) for raw in rows.columns[IMAGE_ID]]
        moments, columns = rows.moments, rows.columns
        if None in ids:
            self.problems["no_image_id"] += ids.count(None)
            moments = list(compress(moments, ids))
            columns = {name: list(compress(values, ids)) for name, values in columns.items()}
        count = len(moments)
        self._rows += count
        layout, nothing = self._layout, [None] * count
        fields = {name: self._field(name, kind, columns[name]) for name, kind in self._fields.items()}
        predictions = {finding: self._predictions(PREDICTION_PREFIX + finding, columns) for finding in layout.findings}
        labels = {
            finding: self._parse(LABEL_PREFIX + finding, columns[LABEL_PREFIX + finding], parse_label)
            for finding in layout.labelled
        }
        records = map(
            Record,
            filter(None, ids),
            (moment.instant for moment in moments),
            (moment.day for moment in moments),
            _by_row(fields, count),
            _by_row(predictions, count),
            _by_row(labels, count),
            self._parse(MODEL_VERSION, columns.get(MODEL_VERSION, nothing), parse_category),
            self._embeddings(columns[EMBEDDING]) if EMBEDDING in columns else nothing,
            map(clean_text, columns.get(IMAGE_PATH, nothing)),
        )
        return sorted(records, key=lambda record: (record.day, record.acquired_at, record.image_id))

    def raise_if_mostly_unreadable(self) -> None:
        if self.problems["no_image_id"] > self._rows:
            raise ExporterError(
                f"most rows have no usable {IMAGE_ID}: it is empty, or a spreadsheet has rounded it, as in 1.2E+11. "
                "Give every row its own id, as text."
            )
        for name, spelling in self._layout.used.items():
            bad, good = self.problems[f"unreadable_{name}"], self._readable[name]
            if self._is_most(bad, good):
                raise ExporterError(
                    f"column {spelling}: {bad:,} of {bad + good:,} values cannot be read. {_advice(name)}"
                )
        wrong = self.problems["wrong_length_embedding"]
        if self._is_most(wrong, self._readable[EMBEDDING] - wrong):
            raise ExporterError(
                f"column {self._layout.used[EMBEDDING]}: {wrong:,} of {self._readable[EMBEDDING]:,} vectors do not "
                f"have the {self.embedding_length:,} numbers of the earlier ones. Give vectors from one encoder only."
            )

    def _is_most(self, bad: int, good: int) -> bool:
        return bad > good and (bad >= _TOO_FEW_TO_JUDGE or 2 * bad > self._rows)

    def _parse(self, name: str, values: list[Any], parse: Callable[[Any], Any]) -> list[Any]:
        parsed = {}
        for raw, times in Counter(values).items():
            try:
                parsed[raw] = parse(raw)
            except ValueError:
                self.problems[f"unreadable_{name}"] += times
            else:
                self._readable[name] += times * (parsed[raw] is not None)
        return list(map(parsed.get, values))

    def _field(self, name: str, kind: FieldKind, values: list[Any]) -> list[Any]:
        parsed = self._parse(name, values, partial(parse_field, name, kind, decimal=self._marks.get(name)))
        if kind == "category":
            seen = self._categories[name]
            seen.update(map(category_key, set(parsed) - {None}))
            limit = MAX_POINTS_OF_CARE if name == POINT_OF_CARE else MAX_CATEGORY_VALUES
            if len(seen) > limit:
                raise ExporterError(
                    f"column {self._layout.used[name]} has more than {limit:,} different values, as free text or an "
                    f"identifier would. Group them in the source, or set `fields: {{{name}: ignore}}`."
                )
        return parsed

    def _predictions(self, name: str, columns: Mapping[str, list[Any]]) -> list[Any]:
        """Scores hardly ever repeat, so a column of plain numbers skips the parser and its memory."""
        values = columns[name]
        if self._marks.get(name) != "," and _ONLY_DIGITS_AND_SIGNS.fullmatch("".join(filter(None, values))):
            try:
                numbers = [float(raw) if raw else None for raw in values]
            except ValueError:
                pass
            else:
                if max(map(abs, filter(None, numbers)), default=0) <= MAX_MAGNITUDE:
                    self._readable[name] += len(numbers) - numbers.count(None)
                    return numbers
        return self._parse(name, values, partial(parse_prediction, decimal=self._marks.get(name)))

    def _embeddings(self, values: list[Any]) -> list[Any]:
        vectors = []
        for raw in values:
            try:
                vectors.append(parse_embedding(raw))
            except ValueError:
                self.problems[f"unreadable_{EMBEDDING}"] += 1
                vectors.append(None)
        lengths = Counter(len(vector) for vector in vectors if vector is not None)
        self._readable[EMBEDDING] += lengths.total()
        if lengths and self.embedding_length is None:
            [(commonest, _)] = lengths.most_common(1)
            if commonest > MAX_EMBEDDING_LENGTH:
                raise ExporterError(
                    f"column {self._layout.used[EMBEDDING]} has vectors of more than {MAX_EMBEDDING_LENGTH:,} numbers. "
                    "Give one pooled vector for each image."
                )
            self.embedding_length = commonest
        if wrong := sum(times for length, times in lengths.items() if length != self.embedding_length):
            self.problems["wrong_length_embedding"] += wrong
        return [vector if vector is not None and len(vector) == self.embedding_length else None for vector in vectors]


def _by_row(columns: Mapping[str, list[Any]], count: int) -> Iterator[dict[str, Any]]:
    names = tuple(columns)
    for row in zip(*columns.values(), strict=True) if names else repeat((), count):
        pairs = zip(names, row, strict=False)
        yield {name: value for name, value in pairs if value is not None} if None in row else dict(pairs)


def _advice(name: str) -> str:
    if name == EMBEDDING:
        return f"Give an array, a pgvector or a JSON list of at most {MAX_EMBEDDING_LENGTH:,} finite numbers."
    if name.startswith(LABEL_PREFIX):
        return "Give 0 or 1, and leave an uncertain label empty."
    if name.startswith(PREDICTION_PREFIX):
        return "Give a finite number, or yes or no."
    return f"Give numbers without units or thousands separators, or set `fields: {{{name}: ignore}}`."
