"""Where each model's work stands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Connection, select

from mmc_exporter.detectors.performance.harm import FEWEST_LABELS
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.outputs import Output
from mmc_exporter.store.encoding import from_json, to_json
from mmc_exporter.store.schema import models


@dataclass(frozen=True, kw_only=True)
class ReportProgress:
    """How far the labelling of reports has come."""

    labeller: str = ""  # a digest of its fingerprint
    findings: tuple[str, ...] = ()  # that it was asked about
    read_through: date | None = None  # it has seen the reports of every stored day up to this one
    waiting_days: tuple[date, ...] = ()  # of those, the days with a report that it has yet to label
    relabelling: bool = False  # the stored labels are still those of an earlier labeller


@dataclass(frozen=True, kw_only=True)
class ModelState:
    stored_through: date | None = None  # the latest due day that was read
    scored_through: date | None = None  # the day that the metrics describe
    # The earliest day whose rows or calibration have changed since it was scored. The alias is its key in a store.
    stale_scores_from: Annotated[date | None, Field(alias="revisit_from")] = None
    # The earliest day whose rows were stored under edited settings that no calibration has, and so must be read again.
    stale_rows_from: Annotated[date | None, Field(alias="reread_from")] = None
    pruned_before: date | None = None
    final_through: date | None = None  # a person has kept the stored rows up to this day, so it is not read again
    old_ids_through: date | None = None  # the source's ids have restarted since this day
    changes_counted_from: datetime | None = None  # the guard adds up the corrections that were followed since
    collected_images: int | None = None  # in the latest window, until there is a calibration
    # By finding, the last day on which labels of stored images are known to have come in.
    labels_arrived: Mapping[str, date] = field(default_factory=dict)
    labels_gained: Mapping[str, int] = field(default_factory=dict)  # since then
    reports: ReportProgress = ReportProgress()
    stored_outputs: Mapping[str, Output] = field(default_factory=dict)  # the `outputs` that the current rows follow
    last_run_at: datetime | None = None
    last_success_at: datetime | None = None
    error: str | None = None  # of the last pass
    source_up: bool | None = None
    source_rows: int = 0  # in the last read
    problems: Mapping[str, int] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)

    @property
    def dropped_share(self) -> float | None:
        """The rows of the last read that had no usable id or time, as a share of the others."""
        dropped = self.problems.get("no_image_id", 0) + self.problems.get("no_time", 0)
        return round(dropped / max(1, self.source_rows), 4) if dropped or self.source_rows else None


def load(connection: Connection, model: str) -> ModelState:
    state = connection.scalar(select(models.c.state).where(models.c.model == model))
    return from_json(ModelState, state) if state else ModelState()


def update(connection: Connection, model: str, **changes: Any) -> None:
    state = to_json(ModelState, replace(load(connection, model), **changes))
    if not connection.execute(models.update().where(models.c.model == model).values(state=state)).rowcount:
        connection.execute(models.insert().values(model=model, state=state))


def mark_scores_stale(connection: Connection, model: str, day: date) -> None:
    """Note that scores from this day on need another look. It commits with the change, so a kill loses nothing."""
    update(connection, model, stale_scores_from=min(day, load(connection, model).stale_scores_from or day))


def note_late_labels(connection: Connection, model: str, gained: Sequence[tuple[str, date]], due: date) -> None:
    """Note the finding and day of each label that a stored image has gained, in the pass that reads through `due`.

    A few stray ones do not show that labels still come. Nor do three days' labels vouch for two months without a pass.
    """
    if not gained:
        return
    state = load(connection, model)
    arrived, waiting = dict(state.labels_arrived), Counter(state.labels_gained)
    for finding, own in groupby(sorted(gained), itemgetter(0)):
        days = [day for _, day in own]
        waiting[finding] += len(days)
        if waiting[finding] >= FEWEST_LABELS:
            since = max(arrived.get(finding, date.min), state.stored_through or due)
            arrived[finding] = min(due, since + (days[-1] - days[0]) + DAY)
            del waiting[finding]
    update(connection, model, labels_arrived=arrived, labels_gained=dict(waiting))
