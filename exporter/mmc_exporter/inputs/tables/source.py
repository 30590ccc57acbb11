"""A model's source: typed rows by range of days, whatever holds them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import ACQUIRED_AT, IMAGE_ID, REPORT_TEXT
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.feed import USUAL_DAYS, end_of_feed
from mmc_exporter.domain.times import EARLIEST_DAY
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables.builder import BatchBuilder
from mmc_exporter.inputs.tables.table import Table
from mmc_exporter.inputs.tables.undeclared import Declaration

log = logging.getLogger(__name__)

CHUNK_ROWS = 4000
MAX_ROWS_A_DAY = 100_000
_LATEST_DAY = date(9000, 1, 1)
_MORE_THAN_STRAYS = 50


@contextmanager
def open_source(name: str, model: ModelConfig, zone: ZoneInfo) -> Iterator["Source"]:
    table: Table
    with _prefixing_errors(name):
        # Imported here, so that a site pays for loading only the driver that it uses.
        if model.source.file is not None:
            from mmc_exporter.inputs.tables.file import FileTable

            table = FileTable(model.source.file, model.watched_fields, zone, reports=model.reports is not None)
        else:
            from mmc_exporter.inputs.tables.mirror import MirrorTable

            table = MirrorTable(model.source, model.watched_fields, zone)
    with closing(table):
        layout = table.layout.declaring(model.declared_outputs)
        yield Source(name, table, BatchBuilder(layout, table.decimal_marks, zone), zone)


class Source:
    def __init__(self, name: str, table: Table, builder: BatchBuilder, zone: ZoneInfo) -> None:
        self.layout = builder.layout
        self.problems: Counter[str] = builder.problems
        self.label_problems: Counter[str] = Counter()  # of `read_labels`
        self._name, self._table, self._builder, self._zone = name, table, builder, zone
        self._mostly_untimed = False

    @property
    def embedding_length(self) -> int | None:
        """The length that an embedding must have; a vector of another length counts as missing.

        Unless set, it is the commonest in the first chunk that has any.
        """
        return self._builder.embedding_length

    @embedding_length.setter
    def embedding_length(self, length: int | None) -> None:
        self._builder.embedding_length = length

    def read(self, first: date, last: date) -> Iterator[Batch]:
        """The rows of these site days, oldest first, in batches of whole days. No read is open between batches."""
        first, last = max(first, EARLIEST_DAY), min(last, _LATEST_DAY)
        if first > last:
            return
        with _prefixing_errors(self._name):
            for start, end in _chunks(self._table.daily_counts(first, last), first, last):
                if batch := self._builder.build(self._table.rows(start, end)):
                    yield batch
            self._count_bad_times(first, last)

    def read_labels(self, first: date, last: date, *, own: bool, reports: bool) -> Iterator[Batch]:
        """Batches of these days with only the source's `own` labels, its `reports`, or both. The newest comes first."""
        labelled = self.layout.labelled if own else []
        columns = [output.label_column for output in labelled]
        table = self._table.narrowed([IMAGE_ID, ACQUIRED_AT, *columns, *([REPORT_TEXT] if reports else [])])
        builder = BatchBuilder(
            replace(self.layout, fields=[], outputs=[], labelled=labelled), table.decimal_marks, self._zone
        )
        with _prefixing_errors(self._name):
            for start, end in reversed(list(_chunks(table.daily_counts(first, last), first, last))):
                if batch := builder.build(table.rows(start, end)):
                    yield batch
        del builder.problems["no_image_id"]  # those count only beside the rows of a whole read
        self.label_problems += builder.problems

    def oldest_day(self) -> date | None:
        with _prefixing_errors(self._name):
            return self._checked_day(self._table.oldest_day())

    def newest_day(self, not_after: datetime) -> date | None:
        with _prefixing_errors(self._name):
            return self._checked_day(self._table.newest_day(not_after))

    def daily_counts(self, first: date, last: date) -> dict[date, int]:
        """The number of rows on each of these days that has any. A mirror's times as text may count a day off."""
        first = max(first, EARLIEST_DAY)
        with _prefixing_errors(self._name):
            counts = self._table.daily_counts(first, last) if first <= last else {}
        return {day: count for day, count in counts.items() if first <= day <= last}

    def end(self, now: datetime, stored: Mapping[date, int] | None = None) -> date | None:
        """The latest day that the feed has reached. Later stray rows are counted as `stray_time`.

        The `stored` images by day tell the usual volume, even if the source has lost them.
        """
        newest = self.newest_day(now)
        if newest is None:
            return None
        for first in (newest - 2 * USUAL_DAYS * DAY, newest - 400 * DAY, EARLIEST_DAY):
            own = Counter(self.daily_counts(first, newest)) | Counter({newest: 1})
            counts = own | Counter({day: count for day, count in (stored or {}).items() if first <= day <= newest})
            end = end_of_feed(counts)
            if (end - first).days >= USUAL_DAYS and counts.total() >= _MORE_THAN_STRAYS:
                break
        self.problems |= Counter(stray_time=sum(count for day, count in own.items() if day > end))
        return end

    def declarations(self) -> list[Declaration]:
        """What the model's `outputs` should say and does not, judging by the rows that were read."""
        outputs = dict.fromkeys((*self.layout.outputs, *self.layout.labelled))
        return list(filter(None, map(self._builder.tally.declaration, outputs)))

    def warn_of_undeclared_classes(self) -> None:
        tally = self._builder.tally
        for output in filter(tally.may_be_class, self.layout.outputs):
            if (wanted := tally.declaration(output)) and wanted.output.kind == "class":
                log.warning(
                    "%s: %s has classes that `outputs` does not declare. `mmc-exporter check` prints the lines to add.",
                    *(self._name, output.column),
                )

    def raise_if_mostly_unreadable(self) -> None:
        with _prefixing_errors(self._name):
            self._raise_if_mostly_untimed()
            self._builder.raise_if_mostly_unreadable()

    def _checked_day(self, day: date | None) -> date | None:
        """Return `day`, but raise if it is None and most rows have no usable time.

        A source whose times cannot be read must not pass for an empty one.
        """
        if day is None:
            self._count_bad_times(EARLIEST_DAY, _LATEST_DAY)
            self._raise_if_mostly_untimed()
        return day

    def _count_bad_times(self, first: date, last: date) -> None:
        census = self._table.census(first, last, datetime.now(self._zone).date())
        self._mostly_untimed |= census.mostly_untimed
        # Every read sees these same rows, so the counts do not add up.
        self.problems |= Counter(no_time=census.untimed, future_time=census.future)

    def _raise_if_mostly_untimed(self) -> None:
        if self._mostly_untimed:
            raise ExporterError(
                f"column {self.layout.used[ACQUIRED_AT]}: most rows have no usable time. "
                "Give a timestamp or a date, or text such as 2020-03-10 14:30:00 or 20200310, "
                "and not a count of days or seconds."
            )


def _chunks(counts: Mapping[date, int], first: date, last: date) -> Iterator[tuple[date, date]]:
    """Split the days into ranges of about CHUNK_ROWS rows. They leave no gap, since the counts may be a day off."""
    if max(counts.values(), default=0) > MAX_ROWS_A_DAY:
        raise ExporterError(f"one day has more than {MAX_ROWS_A_DAY:,} rows. Look for a join that repeats them.")
    size = 0
    for day, count in sorted(counts.items()):
        if size and size + count > CHUNK_ROWS and first < day <= last:
            yield first, day - timedelta(days=1)
            first, size = day, 0
        size += count
    if size:
        yield first, last


@contextmanager
def _prefixing_errors(model: str) -> Iterator[None]:
    try:
        yield
    except ExporterError as error:
        raise type(error)(f"models.{model}.source: {error}") from None
