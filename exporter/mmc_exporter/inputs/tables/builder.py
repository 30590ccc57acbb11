"""From columns of raw values to a batch, with a count of what could not be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from mmc_exporter.domain.ages import OLDEST_PLAUSIBLE_AGE, PATIENT_AGE
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import EMBEDDING, IMAGE_ID, IMAGE_PATH, MODEL_VERSION, REPORT_TEXT, RESULT_AT
from mmc_exporter.domain.embeddings import MAX_EMBEDDING_LENGTH, CutShortError, parse_embedding
from mmc_exporter.domain.fields import Field
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.result_times import BeforeImageError, seconds_to_result
from mmc_exporter.domain.values import (
    MAX_MAGNITUDE,
    DecimalMark,
    SeveralValuesError,
    category_key,
    clean_text,
    is_uncertain,
    parse_category,
    parse_image_id,
    parse_report,
)
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.layout import Layout
from mmc_exporter.inputs.tables.table import Rows
from mmc_exporter.inputs.tables.undeclared import Tally

# In a column that is nearly empty, a few typos can outnumber the good values. They must not stop the monitor.
_TOO_FEW_TO_JUDGE = 10
_ONLY_DIGITS_AND_SIGNS = re.compile(r"[0-9.eE+-]*")
_UNCERTAIN = object()
_DECLARE = "Declare a class or a number under `outputs`: `mmc-exporter check` prints the lines to add."
_ADVICE: dict[type[ValueError], str] = {
    SeveralValuesError: (
        "They are lists of several numbers, and nothing says which is the answer. Give one column for each finding, "
        "with only the positive class's score or label: for [negative, positive], that is `scores[2]` in SQL. "
        "Declare a score that is no probability under `outputs`."
    ),
    CutShortError: (
        "They are cut short with `...`, as NumPy prints a long array. Export `vector.tolist()`, or use Parquet."
    ),
}


class BatchBuilder:
    """Turns raw rows into typed batches. It parses a column at a time, and each distinct value once."""

    def __init__(self, layout: Layout, marks: Mapping[str, DecimalMark], zone: ZoneInfo) -> None:
        self.problems: Counter[str] = Counter()
        self.embedding_length: int | None = None
        self.layout, self._marks, self._zone = layout, marks, zone
        self._rows = 0
        self.tally = Tally()
        self._readable: Counter[str] = Counter()
        self._failures: defaultdict[str, Counter[type[ValueError]]] = defaultdict(Counter)  # by column
        self._categories: defaultdict[str, set[str]] = defaultdict(set)

    def build(self, rows: Rows) -> Batch:
        """A batch of the rows that have an id, with typed values, in order of time."""
        ids = [parse_image_id(raw) for raw in rows.columns[IMAGE_ID]]
        if None in ids:
            self.problems["no_image_id"] += ids.count(None)
        keys = sorted(
            (moment.day, moment.instant, image_id, row)
            for row, (moment, image_id) in enumerate(zip(rows.moments, ids, strict=True))
            if image_id
        )
        days, times, image_ids, order = zip(*keys, strict=True) if keys else ((), (), (), ())
        self._rows += len(order)
        raw = {name: list(map(values.__getitem__, order)) for name, values in rows.columns.items()}

        layout = self.layout
        columns = {field.name: self._field(field, raw[field.name]) for field in layout.fields}
        columns |= {output.column: self._answers(output, raw[output.column]) for output in layout.outputs}
        columns |= {output.label_column: self._labels(output, raw[output.label_column]) for output in layout.labelled}
        if RESULT_AT in raw:
            columns[RESULT_AT] = list(map(self._seconds_to_result, raw[RESULT_AT], times))
        if MODEL_VERSION in raw:
            columns[MODEL_VERSION] = self._parse(MODEL_VERSION, raw[MODEL_VERSION], parse_category)
        if EMBEDDING in raw:
            columns[EMBEDDING] = self._embeddings(raw[EMBEDDING])
        if IMAGE_PATH in raw:
            columns[IMAGE_PATH] = list(map(clean_text, raw[IMAGE_PATH]))
        if REPORT_TEXT in raw:
            columns[REPORT_TEXT] = list(map(parse_report, raw[REPORT_TEXT]))
        typed = {name: tuple(values) for name, values in columns.items()}
        return Batch(image_ids=image_ids, acquired_at=times, days=days, columns=typed)

    def raise_if_mostly_unreadable(self) -> None:
        if self.problems["no_image_id"] > self._rows:
            raise ExporterError(
                f"most rows have no usable {IMAGE_ID}: it is empty, or a spreadsheet has rounded it, as in 1.2E+11. "
                "Give every row its own id, as text."
            )
        for name, spelling in self.layout.used.items():
            bad, good = self.problems[f"unreadable_{name}"], self._readable[name]
            # Only one warning needs the time of a result, which is no reason to stop watching the rest.
            if name != RESULT_AT and self._is_mostly_bad(bad, good):
                [(failure, _)] = self._failures[name].most_common(1)
                raise ExporterError(
                    f"column {spelling}: {bad:,} of {bad + good:,} values cannot be read. "
                    + (_ADVICE.get(failure) or _expected_values(name, self.layout))
                )
        for output in self.layout.labelled:
            declaration = self.problems[f"unreadable_{output.label_column}"] and self.tally.declaration(output)
            if declaration and declaration.misread:
                raise ExporterError(
                    f"column {self.layout.used[output.label_column]}: these are labels of a {declaration.output.kind}, "
                    f"so its 0 and 1 do not mean no and yes. {_DECLARE}"
                )
        wrong = self.problems["wrong_length_embedding"]
        if self._is_mostly_bad(wrong, self._readable[EMBEDDING] - wrong):
            raise ExporterError(
                f"column {self.layout.used[EMBEDDING]}: {wrong:,} of {self._readable[EMBEDDING]:,} vectors do not "
                f"have the {self.embedding_length:,} numbers of the earlier ones. Give vectors from one encoder only."
            )

    def _is_mostly_bad(self, bad: int, good: int) -> bool:
        return bad > good and (bad >= _TOO_FEW_TO_JUDGE or 2 * bad > self._rows)

    def _parse(self, name: str, values: list[Any], parse: Callable[[Any], Any]) -> list[Any]:
        parsed = {}
        for raw, times in Counter(values).items():
            try:
                parsed[raw] = parse(raw)
            except ValueError as error:
                self._count_unreadable(name, error, times)
            else:
                self._readable[name] += times * (parsed[raw] is not None)
        return list(map(parsed.get, values))

    def _count_unreadable(self, name: str, error: ValueError, times: int) -> None:
        self.problems[f"unreadable_{name}"] += times
        self._failures[name][type(error)] += times

    def _field(self, field: Field, values: list[Any]) -> list[Any]:
        name, limit = field.name, field.most_values
        parsed = self._parse(name, values, partial(field.parse, decimal=self._marks.get(name)))
        if field.kind == "category":
            seen = self._categories[name]
            seen.update(map(category_key, set(parsed) - {None}))
            if len(seen) > limit:
                raise ExporterError(
                    f"column {self.layout.used[name]} has more than {limit:,} different values, as free text or an "
                    f"identifier would. Group them in the source, or set `fields: {{{name}: ignore}}`."
                )
        return parsed

    def _answers(self, output: Output, values: list[Any]) -> list[Any]:
        """Parse the model's answers. Scores hardly ever repeat, so a column of plain numbers takes a shorter way."""
        name = output.column
        self.tally.add(name, values)
        as_written = output.kind in ("score", "number") and self._marks.get(name) != ","
        if as_written and _ONLY_DIGITS_AND_SIGNS.fullmatch("".join(filter(None, values))):
            try:
                numbers = [float(raw) if raw else None for raw in values]
            except ValueError:
                pass
            else:
                if max(map(abs, filter(None, numbers)), default=0) <= MAX_MAGNITUDE:
                    self._readable[name] += len(numbers) - numbers.count(None)
                    return numbers
        return self._parse(name, values, partial(output.parse, decimal=self._marks.get(name)))

    def _labels(self, output: Output, values: list[Any]) -> list[Any]:
        name = output.label_column
        self.tally.add(name, values)

        def parse(raw: object) -> object:
            return (
                _UNCERTAIN
                if output.is_yes_or_no and is_uncertain(raw)
                else output.parse_label(raw, self._marks.get(name))
            )

        labels = self._parse(name, values, parse)
        if uncertain := labels.count(_UNCERTAIN):
            self.problems[f"uncertain_{name}"] += uncertain
        return [None if label is _UNCERTAIN else label for label in labels]

    def _seconds_to_result(self, raw: object, acquired_at: datetime) -> float | None:
        try:
            return seconds_to_result(raw, acquired_at, self._zone)
        except ValueError as error:
            self.problems[f"{'early' if isinstance(error, BeforeImageError) else 'unreadable'}_{RESULT_AT}"] += 1
            return None

    def _embeddings(self, values: list[Any]) -> list[Any]:
        vectors = []
        for raw in values:
            try:
                vectors.append(parse_embedding(raw))
            except ValueError as error:
                self._count_unreadable(EMBEDDING, error, 1)
                vectors.append(None)
        lengths = Counter(len(vector) for vector in vectors if vector is not None)
        self._readable[EMBEDDING] += lengths.total()
        if lengths and self.embedding_length is None:
            [(commonest, _)] = lengths.most_common(1)
            if commonest > MAX_EMBEDDING_LENGTH:
                raise ExporterError(
                    f"column {self.layout.used[EMBEDDING]} has vectors of more than {MAX_EMBEDDING_LENGTH:,} numbers. "
                    "Give one pooled vector for each image."
                )
            self.embedding_length = commonest
        if wrong := sum(times for length, times in lengths.items() if length != self.embedding_length):
            self.problems["wrong_length_embedding"] += wrong
        return [vector if vector is not None and len(vector) == self.embedding_length else None for vector in vectors]


def _expected_values(name: str, layout: Layout) -> str:
    """The advice to show for a column whose values cannot be read."""
    expected = {output.column: output.expected_answer for output in layout.outputs}
    expected |= {output.label_column: output.expected_label for output in layout.labelled}
    if name in expected:
        finding = name.partition("_")[2]
        output = next(output for output in (*layout.outputs, *layout.labelled) if output.finding == finding)
        return f"{expected[name]} {_DECLARE}" if output.kind == "score" else f"{expected[name]} Or correct `outputs`."
    expected[PATIENT_AGE] = (
        f"Give years, up to {OLDEST_PLAUSIBLE_AGE}, or name the unit, as in 018M or 400 days. "
        f"Or set `fields: {{{PATIENT_AGE}: ignore}}`."
    )
    expected[EMBEDDING] = (
        f"Give an array, a pgvector or a JSON list of at most {MAX_EMBEDDING_LENGTH:,} finite numbers."
    )
    return expected.get(
        name, f"Give numbers without units or thousands separators, or set `fields: {{{name}: ignore}}`."
    )
