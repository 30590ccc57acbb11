"""Where each model stands: what the metrics and the pages say."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.store import calibrations, image_verdicts, models, scores
from mmc_exporter.store.calibrations import Calibration, in_force
from mmc_exporter.store.image_verdicts import Outcome
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.scores import Measures, Score, Selection


@dataclass(frozen=True)
class DayStatus:
    """Everything stored about one model on one day."""

    model: str
    day: date
    scores: Sequence[Score]  # the whole site's first
    performance: Mapping[str, Measures]  # by point of care
    tallies: Mapping[tuple[str, Outcome], int]  # first verdicts up to this day
    history: Sequence[Calibration]

    @property
    def site(self) -> Score:
        return self.scores[0]

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.calibration().settings.timezone)

    def calibration(self, point_of_care: str = "") -> Calibration:
        return in_force(self.history, point_of_care, self.day)


@dataclass(frozen=True)
class ModelStatus:
    name: str
    config: ModelConfig
    zone: ZoneInfo
    state: ModelState
    latest: DayStatus | None  # None until a pass has scored up to the latest due day


def model_status(connection: Connection, config: Config, name: str) -> ModelStatus:
    state = models.load(connection, name)
    latest = day_status(connection, name, state.scored_through) if state.scored_through else None
    return ModelStatus(name, config.models[name], config.timezone, state, latest)


def day_status(connection: Connection, model: str, day: date, as_of: datetime | None = None) -> DayStatus | None:
    selection = Selection(model, day, day, as_of=as_of)
    found = list(scores.load(connection, selection))
    if not found:
        return None
    performance = {row.point_of_care: row.measures for row in scores.load_performance(connection, selection)}
    tallies = image_verdicts.totals(connection, model, day)
    return DayStatus(model, day, found, performance, tallies, calibrations.load(connection, model, as_of))


def every_day(connection: Connection, model: str, first: date = date.min, last: date = date.max) -> Iterator[DayStatus]:
    """Each scored day as it is known now, oldest first. Only one day is in memory at a time."""
    history = calibrations.load(connection, model)
    untallied = image_verdicts.daily_tallies(connection, model)
    tallies: Counter[tuple[str, Outcome]] = Counter()
    for day in [score.day for score in scores.load(connection, Selection(model, first, last, ""), detail=False)]:
        for earlier in [earlier for earlier in untallied if earlier <= day]:
            tallies = tallies + untallied.pop(earlier)
        selection = Selection(model, day, day)
        performance = {row.point_of_care: row.measures for row in scores.load_performance(connection, selection)}
        yield DayStatus(model, day, list(scores.load(connection, selection)), performance, tallies, history)
