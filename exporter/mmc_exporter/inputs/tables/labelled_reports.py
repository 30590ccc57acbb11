"""Reports with a site's own labels of them, from a file that holds nothing else or from a model's source."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path
from zoneinfo import ZoneInfo

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.columns import LABEL_PREFIX, REPORT_TEXT
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.values import parse_report
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.file import open_file, translating_errors
from mmc_exporter.inputs.tables.formats import Wanted
from mmc_exporter.inputs.tables.source import open_source
from mmc_exporter.inputs.tables.table import quoted

Row = tuple[str | None, Mapping[str, float]]  # a report, and its labels by finding


@dataclass(frozen=True, kw_only=True, repr=False)
class LabelledReports:
    outputs: list[Output]  # those with a column of labels
    size: int  # about how many rows there are
    rows: Iterator[Row]
    problems: Counter[str]  # such as `unreadable_label_effusion`. It is complete once the rows have been read


@contextmanager
def reports_in_file(path: Path, model: ModelConfig) -> Iterator[LabelledReports]:
    with translating_errors(path), open_file(path, Wanted(fields={}, reports=True, required=(REPORT_TEXT,))) as opened:
        database, (layout, marks, texts) = opened
        outputs = layout.declaring(model.declared_outputs).labelled
        columns = ", ".join(quoted(output.label_column) for output in outputs)
        table = database.sql(f"SELECT _row, {columns} FROM source ORDER BY _row").fetchall()
    problems: Counter[str] = Counter()

    def rows() -> Iterator[Row]:
        assert texts is not None
        parsers = [cache(partial(output.parse_label, decimal=marks.get(output.label_column))) for output in outputs]
        for number, *cells in table:
            labels = {}
            for output, parse, cell in zip(outputs, parsers, cells, strict=True):
                try:
                    if (label := parse(cell)) is not None:
                        labels[output.finding] = label
                except ValueError:
                    problems[f"unreadable_{output.label_column}"] += 1
            yield parse_report(texts[number].as_py()), labels

    yield LabelledReports(outputs=outputs, size=len(table), rows=rows(), problems=problems)


@contextmanager
def reports_in_source(
    name: str, model: ModelConfig, zone: ZoneInfo, first: date, last: date
) -> Iterator[LabelledReports]:
    """The source's images of these days, each once."""
    if model.reports is None:
        raise ExporterError(f"models.{name} has no `reports`, so {REPORT_TEXT} is not read. Add it, or name a file.")
    with open_source(name, model, zone) as source:
        if not (source.layout.report_column and source.layout.labelled):
            lacking = f"{LABEL_PREFIX}<finding>" if source.layout.report_column else REPORT_TEXT
            raise ExporterError(f"models.{name}.source has no column {lacking}. Name a file of labelled reports.")

        def rows() -> Iterator[Row]:
            for batch in source.read_labels(first, last, own=True, reports=True):
                images = zip(batch.image_ids, batch.days, strict=True)
                labelled = zip(batch.column(REPORT_TEXT), batch.findings_by_row(LABEL_PREFIX), strict=True)
                yield from dict(zip(images, labelled, strict=True)).values()

        size = sum(source.daily_counts(first, last).values())
        yield LabelledReports(outputs=source.layout.labelled, size=size, rows=rows(), problems=source.label_problems)
