"""Reading all that is stored about a model on one day, which is what the metrics and the pages say."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.detectors.evaluation import Evaluation
from mmc_exporter.detectors.mmc_plus.detector import drift_kind
from mmc_exporter.domain.days import last_ended_day
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.errors import ExporterError
from mmc_exporter.store import calibrations, evaluations, image_verdicts, models, newest_measures, scores
from mmc_exporter.store.calibrations import Calibration, in_force
from mmc_exporter.store.image_verdicts import Tallies
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.restored import with_first_openings
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Measures, Score


@dataclass(frozen=True, kw_only=True)
class DayStatus:
    """One model on one scored day."""

    model: str
    day: date
    scores: Mapping[Scope, Score]  # the whole site's first
    performance: Mapping[Scope, Measures]  # of this day's windows
    newest_measured: Mapping[Scope, Measures]  # of each finding's newest well-labelled window that has any
    evaluation: Evaluation
    tallies: Tallies  # up to this day
    history: Sequence[Calibration]

    @property
    def newest_performance(self) -> dict[Scope, Measures]:
        """The measures to show."""
        return {
            scope: newest_measures.standing(newest, self.performance.get(scope, ()), self.scores[scope].images)
            for scope, newest in self.newest_measured.items()
        }

    @property
    def site(self) -> Score:
        return self.scores[WHOLE_SITE]

    @property
    def points_of_care(self) -> list[Score]:
        return [score for scope, score in self.scores.items() if not scope.is_whole_site]

    @property
    def calibration(self) -> Calibration:
        """The whole site's."""
        return in_force(self.history, WHOLE_SITE, self.day)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.calibration.settings.timezone)


@dataclass(frozen=True, kw_only=True)
class ModelStatus:
    """Where a model stands now."""

    name: str
    config: ModelConfig
    zone: ZoneInfo
    state: ModelState
    latest: DayStatus | None = None  # None until a pass has scored up to the latest due day
    evaluation: Evaluation | None = None  # of that day or, while the reference is being collected, of the last one read

    def last_ended_day(self, now: datetime) -> date:
        return last_ended_day(now, self.zone, self.config.result_delay_hours)


def model_status(connection: Connection, config: Config, name: str) -> ModelStatus:
    state = models.load(connection, name)
    latest = day_status(connection, name, state.scored_through) if state.scored_through else None
    evaluation = latest.evaluation if latest else None
    if latest is None and state.collected_images is not None:
        # As the last sound pass left it. The first scoring may be part of the way through old days and their alerts.
        then = state.last_success_at
        evaluation = evaluations.of_day(connection, name, evaluations.last_day(connection, name, as_of=then), then)
    return ModelStatus(
        name=name, config=config.models[name], zone=config.timezone, state=state, latest=latest, evaluation=evaluation
    )


def day_status(
    connection: Connection, model: str, day: date, as_of: datetime | None = None, *, only: Scope | None = None
) -> DayStatus | None:
    """`only` spares looking for the newest performance of any other point of care, which reads many days."""
    tallies, history = image_verdicts.totals(connection, model, day), calibrations.load(connection, model, as_of)
    return _day_status(connection, Selection(model, day, day, as_of=as_of), tallies, history, only=only)


def require_day(
    connection: Connection, model: str, day: date | None, as_of: datetime | None = None, *, only: Scope | None = None
) -> DayStatus:
    """A scored day, by default the latest. Without one, the error says which there are."""
    latest = scores.last_day(connection, model, as_of)
    if latest is None:
        when = "had no scores yet at that time." if as_of else "has no scores yet. `mmc-exporter run` makes them."
        raise ExporterError(f"{model} {when}")
    if found := day_status(connection, model, day or latest, as_of, only=only):
        return found
    first = calibrations.require(connection, model)[0].effective_from
    raise ExporterError(f"{model} has no score for {day}. Choose a day from {first} to {latest}.")


def every_day(connection: Connection, model: str, first: date = date.min, last: date = date.max) -> Iterator[DayStatus]:
    """Each scored day as it is known now, oldest first. Only one day is in memory at a time."""
    history = calibrations.load(connection, model)
    untallied = image_verdicts.daily_tallies(connection, model)
    tallies: Tallies = Counter()
    status = None
    scored = scores.load(connection, Selection(model, first, last, scope=WHOLE_SITE), detail=False)
    for day in [score.day for score in scored]:
        for earlier in [earlier for earlier in untallied if earlier <= day]:
            tallies = tallies + untallied.pop(earlier)
        if status := _day_status(connection, Selection(model, day, day), tallies, history, status):
            yield status


def _day_status(
    connection: Connection,
    day: Selection,
    tallies: Tallies,
    history: Sequence[Calibration],
    yesterday: DayStatus | None = None,
    only: Scope | None = None,
) -> DayStatus | None:
    found = {score.scope: score for score in scores.load(connection, day)}
    evaluation = evaluations.of_day(connection, day.model, day.first, day.as_of)
    if not found or evaluation is None:
        return None
    evaluation = with_first_openings(connection, evaluation, history)
    for scope, score in found.items():
        if drift := evaluation.open_alerts.get(drift_kind(scope).key(scope)):
            found[scope] = replace(score, drift_since=drift.opened)
    performance = {row.scope: row.measures for row in scores.load_performance(connection, day)}
    latest = {scope: performance.get(scope, ()) for scope in found if only in (None, scope) or scope.is_whole_site}
    newest = newest_measures.load(connection, day, latest, history, yesterday.newest_measured if yesterday else None)
    return DayStatus(
        model=day.model,
        day=evaluation.day,
        scores=found,
        performance=performance,
        newest_measured=newest,
        evaluation=evaluation,
        tallies=tallies,
        history=history,
    )
