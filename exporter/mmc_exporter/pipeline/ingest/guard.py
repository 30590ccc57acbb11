"""Telling a source that is damaged, purged or swapped for another from one with a few real corrections.

A few isolated losses are followed. Larger ones leave the stored rows and values as they are. A read that lacks or
rewrites much of the past is refused, until a person says which side is right.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from mmc_exporter.domain.columns import ACQUIRED_AT, LABEL_PREFIX, POINT_OF_CARE, PREDICTION_PREFIX, is_field
from mmc_exporter.domain.days import DAY, WEEK_DAYS, window_start
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.inputs.tables import Source
from mmc_exporter.pipeline.ingest.comparison import SAME_TIME, Comparison, Difference, is_replaced
from mmc_exporter.pipeline.ingest.purge import purged_through
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import evaluations, images
from mmc_exporter.store.images import StoredRow
from mmc_exporter.store.models import ModelState

FEW = 10  # so many corrections are always followed, as are half as many in one day or in the scope of an alert
FOLLOWED_SHARE = 0.03
REFUSED_SHARE = 0.1
REFUSED_SHARE_OF_A_PART = 1 / 3  # of an alert's latest days, or of the positive labels
FEW_REUSED_IDS = 3
SETTLED_AFTER = WEEK_DAYS * DAY  # until then, corrections are routine and do not add up over the passes

_Kept = dict[str, set[str]]  # by column, the ids of the images that keep their stored value


@dataclass(frozen=True, kw_only=True)
class Ruling:
    """What to do with a read."""

    objection: str | None  # why it must not be stored without a person's word
    deleted: Sequence[StoredRow]
    kept_rows: int  # that the source lacks
    kept_values: Mapping[str, Collection[str]]  # by column, the images that keep a value which the source lacks
    ids_restarted: bool
    problems: Counter[str]  # what is kept, but for the rows of a purge
    accepted: str | None  # what goes only because a person has accepted it


@dataclass(frozen=True)
class _Span:
    """The stored images of one scope over some days, whose losses are judged together."""

    first: date
    last: date
    scope: Scope
    description: str
    few: int = FEW
    refused_share: float = REFUSED_SHARE

    def holds(self, row: StoredRow) -> bool:
        return self.first <= row.day <= self.last and self.takes(row.values.get(POINT_OF_CARE))

    def takes(self, point_of_care: object) -> bool:
        return self.scope.is_whole_site or Scope.named(point_of_care) == self.scope


class Guard:
    """Judges one read of the days from `first` to `last`."""

    def __init__(self, job: Job, state: ModelState, first: date, last: date, usual_first: date) -> None:
        self._job, self._state, self._first, self._last = job, state, first, last
        with job.store.read() as connection:
            self.comparison = Comparison(job, images.current_rows(connection, job.name, first, last))
            day = state.scored_through or evaluations.last_day(connection, job.name)
            latest = evaluations.of_day(connection, job.name, day)
        self._stored = self.comparison.stored
        spans = [_Span(first, last, WHOLE_SITE, f"for {first} to {last}")]
        if first < usual_first:  # a long reread must not dilute what a daily one would refuse
            spans.append(_Span(usual_first, last, WHOLE_SITE, f"since {usual_first}"))
        # Losses that are small beside the whole site could still end an alert of one room, or of the last days.
        for alert in latest.open_alerts.values() if latest else ():
            scope, raised = alert.key.scope, alert.last_raised
            for end in (raised, day or raised):
                start = window_start(end, job.model.window_days)
                spans.append(_Span(start, end, scope, f"in the window of {scope}", FEW // 2))
            start = max(alert.opened, window_start(raised, WEEK_DAYS))
            description = f"for {scope} while an alert was raised"
            spans.append(_Span(start, raised, scope, description, FEW // 2, REFUSED_SHARE_OF_A_PART))
        self._spans = list(dict.fromkeys(spans))
        self._rows_of: dict[_Span, list[StoredRow]] = {}

    def rule(self, source: Source, end: date | None, reconfigured: Collection[str], accepted: bool) -> Ruling:
        """Judge the finished read. The `reconfigured` columns are expected to differ, since a setting was edited."""
        reuse = self._set_reused_ids_apart()
        read = self.comparison.read_ids()
        absent = [row for image_id, row in self._stored.items() if image_id not in read]
        newest = end if end and end > self._last else max(read.values(), default=date.min)
        through = purged_through(self._job, source, absent, self._stored, read, newest) or date.min
        lost = [row for row in absent if row.day > through]

        blanked, replaced = self._by_column(self.comparison.differences.values(), reconfigured)

        # Restarted ids alone cost no stored image, so a person must hear if this read would also lose some.
        findings = (reuse, next(self._lacks(lost), None), next(self._rewrites(replaced), None))
        objection = ", and ".join(filter(None, findings)) or None
        # A mirror that was restored from a backup has yet to catch up with its newest days.
        kept = self._too_many(lost) | {row.image_id for row in lost if row.day > newest}
        kept_values = self._kept_values(source, blanked)
        overruled = None
        if accepted and (objection or kept or kept_values):
            values = sum(map(len, blanked.values())) + sum(map(len, replaced.values()))
            overruled = f"{len(lost):,} images are deleted, and {values:,} values are replaced or removed"
            kept, kept_values = set(), {}
        return Ruling(
            objection=objection,
            deleted=[row for row in lost if row.image_id not in kept],
            kept_rows=len(absent) - len(lost) + len(kept),
            kept_values=kept_values,
            ids_restarted=reuse is not None,
            problems=Counter({f"vanished_{name}": len(ids) for name, ids in {**kept_values, "image_id": kept}.items()}),
            accepted=overruled,
        )

    def rule_on_labels(self, source: Source, differences: Iterable[Difference]) -> tuple[_Kept, _Kept]:
        """Judge a reread of only the labels. Returns who keeps a label that has vanished, and one that is rewritten."""
        blanked, replaced = self._by_column(differences, ())
        rewritten = {
            name: {difference.stored.image_id for difference in found}
            for name, found in replaced.items()
            if any(self._rewrites({name: found}))
        }
        return self._kept_values(source, blanked), rewritten

    def _by_column(
        self, differences: Iterable[Difference], reconfigured: Collection[str]
    ) -> tuple[dict[str, list[StoredRow]], dict[str, list[Difference]]]:
        """For each column, the rows that have lost its value, and those that have another."""
        watched = self._job.model.watched_fields
        blanked: dict[str, list[StoredRow]] = defaultdict(list)
        replaced: dict[str, list[Difference]] = defaultdict(list)
        for difference in differences:
            for name in difference.blanked:
                if name not in reconfigured and (name in watched or not is_field(name)):
                    blanked[name].append(difference.stored)
            for name in difference.replaced:
                if name not in reconfigured:
                    replaced[name].append(difference)
        return blanked, replaced

    def _kept_values(self, source: Source, blanked: Mapping[str, list[StoredRow]]) -> _Kept:
        """A label whose whole column has gone is kept, however few images have one."""
        kept = {
            name: {row.image_id for row in rows}
            if name.startswith(LABEL_PREFIX) and name not in source.layout.used
            else self._too_many(rows, name)
            for name, rows in blanked.items()
        }
        return {name: ids for name, ids in kept.items() if ids}

    def _set_reused_ids_apart(self) -> str | None:
        """Keep each stored image whose id now names another, and object if there are more than a few."""
        comparison, known = self.comparison, self._state.old_ids_through or date.min
        moved = {i: found for i, found in comparison.differences.items() if found.day != found.stored.day}
        comparison.set_apart([i for i, found in moved.items() if found.stored.day <= known])
        moved = {i: found for i, found in moved.items() if found.stored.day > known and i not in comparison.dated_ids}
        reused = [image_id for image_id, found in moved.items() if found.is_another_image]
        new = sum(image_id not in self._stored for image_id in comparison.read_ids())
        if len(reused) > max(FEW_REUSED_IDS, REFUSED_SHARE * new):
            comparison.set_apart(moved)  # by chance, some of them look alike
            return f"{len(moved):,} ids of stored images now name images of other days, as when ids restart"
        comparison.set_apart(reused)
        return None

    def _lacks(self, lost: Collection[StoredRow]) -> Iterator[str]:
        for span in self._spans if lost else ():
            count, stored = sum(map(span.holds, lost)), len(self._rows(span))
            if count > max(span.few, span.refused_share * stored) or count == len(self._stored):
                yield f"the source lacks {count:,} of the {stored:,} images stored {span.description}"

    def _rewrites(self, replaced: Mapping[str, list[Difference]]) -> Iterator[str]:
        pulled = sum(found.stored.image_id not in self._stored for found in replaced.get(ACQUIRED_AT, ()))
        if pulled > max(FEW, FOLLOWED_SHARE * len(self._stored)):
            yield f"the source has moved {pulled:,} stored images from other days into {self._first} to {self._last}"
        for name, differences in sorted(replaced.items()):
            earlier = self._replaced_earlier(name)
            for span in self._spans:
                now = [
                    found.stored
                    for found in differences
                    # Images that are moved into a room change it as much as those that are moved out.
                    if span.holds(found.stored)
                    or (span.first <= found.day <= span.last and span.takes(found.point_of_care))
                ]
                if not now:
                    continue
                count = len({row.image_id for row in (*now, *filter(span.holds, earlier))})
                stored = _having(self._rows(span), name)
                changed, where = f"the source has changed {name} on", f"stored {span.description}"
                if count > max(FEW, span.refused_share * len(stored)):
                    yield f"{changed} {count:,} of the {len(stored):,} images {where}"
                is_finding = name.startswith((LABEL_PREFIX, PREDICTION_PREFIX))
                if is_finding and self._job.model.output(name.partition("_")[2]).is_yes_or_no:
                    # Other labels for a rare finding differ on few images, and yet on nearly all that matter.
                    count, positives = (sum(row.values[name] == 1 for row in rows) for rows in (now, stored))
                    if count > max(FEW, REFUSED_SHARE_OF_A_PART * positives):
                        yield f"{changed} {count:,} of the {positives:,} positive images {where}"

    def _too_many(self, lost: Collection[StoredRow], column: str | None = None) -> set[str]:
        """Of the images that have gone, or lost a column's value, those that are more than a few isolated ones.

        What earlier passes followed counts too, so that the store is not worn away a little at a time.
        """
        if not lost:
            return set()
        gone = list({row.image_id: row for row in (*self._lost_earlier(column), *lost)}.values())
        stored_by_day = Counter(row.day for row in _having(self._stored.values(), column))
        gone_by_day = Counter(row.day for row in gone)
        many = [row for row in lost if gone_by_day[row.day] > max(FEW // 2, REFUSED_SHARE * stored_by_day[row.day])]
        for span in self._spans:
            if sum(map(span.holds, gone)) > max(span.few, FOLLOWED_SHARE * len(_having(self._rows(span), column))):
                many += filter(span.holds, lost)
        return {row.image_id for row in many}

    def _lost_earlier(self, column: str | None) -> list[StoredRow]:
        if column is None:
            return [old for old, current in self._revised if current is None]
        return [old for old, now in self._revised if now and column in old.values and column not in now.values]

    def _replaced_earlier(self, column: str) -> list[StoredRow]:
        """The earlier revisions with another value. Labels are left out, since a report may come weeks late."""

        def differs(old: StoredRow, now: StoredRow) -> bool:
            if column == ACQUIRED_AT:
                return abs(old.acquired_at - now.acquired_at) > SAME_TIME
            return column in old.values and column in now.values and is_replaced(old.values[column], now.values[column])

        if column.startswith(LABEL_PREFIX):
            return []
        return [
            old
            for old, now in self._revised
            if now and old.superseded_at and old.superseded_at.date() > old.day + SETTLED_AFTER and differs(old, now)
        ]

    @cached_property
    def _revised(self) -> list[tuple[StoredRow, StoredRow | None]]:
        """The revisions that earlier passes superseded on their own, each with the image's current one."""
        since = self._state.changes_counted_from
        if since is None:
            return []
        with self._job.store.read() as connection:
            old = images.superseded_rows(connection, self._job.name, self._first, self._last, since)
        return [(row, self._stored.get(row.image_id)) for row in old]

    def _rows(self, span: _Span) -> list[StoredRow]:
        if span not in self._rows_of:
            self._rows_of[span] = list(filter(span.holds, self._stored.values()))
        return self._rows_of[span]


def _having(rows: Iterable[StoredRow], column: str | None) -> list[StoredRow]:
    return [row for row in rows if column in (None, ACQUIRED_AT) or column in row.values]
