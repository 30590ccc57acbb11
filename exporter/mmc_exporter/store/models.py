"""Where each model's work stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, select

from mmc_exporter.store.encoding import from_json, to_json
from mmc_exporter.store.schema import models


@dataclass(frozen=True)
class ModelState:
    stored_through: date | None = None  # the latest due day that was read
    scored_through: date | None = None  # the day that the metrics describe
    revisit_from: date | None = None  # the earliest day whose scores may be out of date
    reread_from: date | None = None  # rows since then were read under settings that no calibration has
    pruned_before: date | None = None
    collected_images: int | None = None  # in the latest window, until there is a calibration
    last_run_at: datetime | None = None
    last_success_at: datetime | None = None
    error: str | None = None  # of the last pass
    source_up: bool | None = None
    source_rows: int = 0  # in the last read
    problems: Mapping[str, int] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)


def load(connection: Connection, model: str) -> ModelState:
    state = connection.scalar(select(models.c.state).where(models.c.model == model))
    return from_json(ModelState, state) if state else ModelState()


def update(connection: Connection, model: str, **changes: Any) -> None:
    state = to_json(ModelState, replace(load(connection, model), **changes))
    if not connection.execute(models.update().where(models.c.model == model).values(state=state)).rowcount:
        connection.execute(models.insert().values(model=model, state=state))


def mark_changed(connection: Connection, model: str, day: date) -> None:
    """Note that scores from this day on need another look. It commits with the change, so a kill loses nothing."""
    update(connection, model, revisit_from=min(day, load(connection, model).revisit_from or day))


def names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(models.c.model)))
