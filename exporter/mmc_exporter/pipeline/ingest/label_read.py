"""The narrow read that comes before the full one: reports, and the labels of days that are no longer read in full."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import LABEL_PREFIX, REPORT_LABELS, REPORT_TEXT
from mmc_exporter.domain.days import DAY, day_ranges, days_between, window_start
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.ingest.comparison import dated_id
from mmc_exporter.pipeline.ingest.late_labels import LateLabels
from mmc_exporter.pipeline.ingest.report_backlog import open_backlog
from mmc_exporter.pipeline.job import Job
from mmc_exporter.progress import progress
from mmc_exporter.store import images, labels
from mmc_exporter.store.images import StoredRow
from mmc_exporter.store.labels import Labels, StoredLabels
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.report_labels import ImageKey


class LabelRead:
    """One pass's read of labels and reports. It holds labels afterwards, and no text."""

    def __init__(self, job: Job, source: Source, state: ModelState, full_days: set[date], due: date) -> None:
        """`full_days` are those that the pass reads in full."""
        self._job, self._source, self._state, self._full_days, self._due = job, source, state, full_days, due
        self._recent_from = min(state.scored_through or due, due) - job.model.label_lookback_days * DAY
        self._backlog = open_backlog(job, source.layout, state, self._recent_from)
        self._reported: dict[ImageKey, Labels | None] = {}  # of the full days
        self._late: dict[str, tuple[LateLabels, StoredLabels]] = {}  # with what is stored, wherever they may differ
        self.late_days = self._stored_days_to_read() - full_days

    def read(self) -> None:
        """Label the reports, and compare the late days' labels with the stored ones. No image is changed yet."""
        days = self.late_days | (self._full_days if self._backlog else set())
        if not days:
            return
        with progress(f"{self._job.name}: reading labels", len(days)) as advance:
            for first, last in self._most_urgent_first(days):
                late = first in self.late_days
                for batch in self._source.read_labels(first, last, own=late, reports=bool(self._backlog)):
                    rows = _latest_rows(batch)
                    if late:
                        self._compare(batch, rows)
                    else:
                        self._reported |= self._label(batch, rows)
                    advance(len(set(batch.days)))

    def with_report_labels(self, batch: Batch, stored: Mapping[str, StoredRow]) -> Batch:
        """A batch of the full read, with the labels of its reports."""
        keys = zip(batch.image_ids, batch.days, strict=True)
        if self._backlog and self._backlog.takes_effect:
            column = [self._reported.get(key) for key in keys]
        elif self._state.reports.labeller:
            rows = ((stored.get(dated_id(image_id, day)) or stored.get(image_id), day) for image_id, day in keys)
            column = [row.stored_labels.reported if row and row.day == day else None for row, day in rows]
        else:
            return batch
        return replace(batch, columns={**batch.columns, REPORT_LABELS: tuple(column)})

    def late_labels(self) -> dict[str, LateLabels]:
        """By stored id, the labels of the late days' images that may have changed."""
        if self._backlog and self._backlog.takes_effect:
            return {image_id: new for image_id, (new, _) in self._late.items()}
        return {image_id: new._replace(reported=old.reported) for image_id, (new, old) in self._late.items()}

    def finish(self) -> Counter[str]:
        """Call this once the labels are stored. It returns the counts of what could not be read or labelled."""
        return self._source.label_problems + (self._backlog.finish(self._due) if self._backlog else Counter())

    def _stored_days_to_read(self) -> set[date]:
        state = self._state
        if not (state.stored_through and (self._backlog or self._source.layout.labelled)):
            return set()
        with self._job.store.read() as connection:
            oldest = images.first_day(connection, self._job.name) or date.max
        oldest = max(oldest, state.final_through + DAY if state.final_through else oldest)
        days = days_between(self._recent_from, min(self._full_days, default=self._recent_from))
        if self._backlog:
            days |= self._backlog.days(oldest, state.stored_through)
        return {day for day in days if oldest <= day <= state.stored_through}

    def _most_urgent_first(self, days: set[date]) -> Iterator[tuple[date, date]]:
        """Runs of days that are read alike: the latest window, the reference, and then back in time."""
        latest = days & days_between(window_start(self._due, self._job.model.window_days), self._due)
        reference = (days - latest) & (self._backlog.reference_days if self._backlog else set())
        for some in (latest, reference, days - latest - reference):
            yield from sorted(day_ranges(some & self.late_days) + day_ranges(some - self.late_days), reverse=True)

    def _label(self, batch: Batch, rows: Mapping[ImageKey, Sequence[int]]) -> dict[ImageKey, Labels | None]:
        """The labels of the images that have a report. Of several, the longest counts, since it has the addenda."""
        if self._backlog is None:
            return {}
        texts = batch.column(REPORT_TEXT)
        longest = {key: max((len(texts[row] or ""), texts[row] or "") for row in its)[1] for key, its in rows.items()}
        made = self._backlog.labelling.label({key: text for key, text in longest.items() if text})
        # The guard may keep the labels of a report that waits, but never those of an earlier labeller.
        return {key: found or {} for key, found in made.items()} if self._backlog.progress.relabelling else made

    def _compare(self, batch: Batch, rows: Mapping[ImageKey, Sequence[int]]) -> None:
        with self._job.store.read() as connection:
            found = labels.of_days(connection, self._job.name, batch.days[0], batch.days[-1])
            stored = {(image_id, day): old for image_id, day, old in found}
        stored_ids = {}
        for image_id, day in rows:
            for stored_id in (image_id, dated_id(image_id, day)):
                if (stored_id, day) in stored:
                    stored_ids[image_id, day] = stored_id
        reported = self._label(batch, {key: rows[key] for key in stored_ids})
        read = list(batch.findings_by_row(LABEL_PREFIX))
        for key, stored_id in stored_ids.items():
            day, its = key[1], rows[key]
            old = stored[stored_id, day]
            own = read[its[0]] if len(its) == 1 else _likeliest([read[row] for row in its], old.own)
            if StoredLabels.of(own, reported.get(key) if self._backlog else old.reported) != old:
                self._late[stored_id] = LateLabels(day, own, reported.get(key)), old


def _latest_rows(batch: Batch) -> dict[ImageKey, list[int]]:
    """For each image, the positions of its rows that have its latest time. As a rule there is one."""
    rows: dict[ImageKey, list[int]] = {}
    times = batch.acquired_at
    for row, key in enumerate(zip(batch.image_ids, batch.days, strict=True)):
        if key in rows and times[rows[key][0]] == times[row]:
            rows[key].append(row)
        else:
            rows[key] = [row]
    return rows


def _likeliest(rivals: Collection[Labels], stored: Labels) -> Labels:
    """Of an image's duplicated rows, the labels of the one that was stored, or else of the one with most."""
    return max(rivals, key=lambda own: (stored.items() <= own.items(), len(own), sorted(own.items())))
