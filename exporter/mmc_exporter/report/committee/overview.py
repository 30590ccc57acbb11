"""Where each model stands at the end of the period, whether or not it has scores in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from sqlalchemy import Connection

from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY, last_ended_day
from mmc_exporter.domain.verdict import Verdict
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.notices import Notice, alert_notice, worst_first
from mmc_exporter.explain.verdict import stored_verdict
from mmc_exporter.report.committee.chapter import Chapter, read_chapter
from mmc_exporter.store import evaluations, models, reviews, scores, trail
from mmc_exporter.store.revisions import Selection


@dataclass(frozen=True, kw_only=True)
class ShortReport:
    """What is said of a model without scores in the period."""

    why: str
    expected: bool  # the model was being monitored then, so the lack of scores is itself worth a report
    alerts: Sequence[tuple[str, Notice]]  # the open ones, each after its place


@dataclass(frozen=True, kw_only=True)
class Standing:
    model: str
    verdict: Verdict
    error: str | None  # of the last pass, in a report on the present
    reviews: Sequence[reviews.Import]
    chapter: Chapter | None = None
    short: ShortReport | None = None  # in place of a chapter


def read_standing(connection: Connection, config: Config, period: Selection) -> Standing:
    model, as_of = period.model, period.as_of
    ended = last_ended_day(as_of or datetime.now(UTC), config.timezone, config.models[model].result_delay_hours)
    due = min(ended, period.last or date.max)
    verdict = stored_verdict(connection, config, model, period.last, as_of)
    error = None if period.last or as_of else models.load(connection, model).error
    reviewed = reviews.of_period(connection, period)
    try:
        chapter = read_chapter(connection, config.models[model], period, due, failing=error is not None)
    except ExporterError as no_scores:
        short = _short_report(connection, config, period, due, str(no_scores))
        return Standing(model=model, verdict=verdict, error=error, reviews=reviewed, short=short)
    return Standing(model=model, verdict=verdict, error=error, reviews=reviewed, chapter=chapter)


def _short_report(connection: Connection, config: Config, period: Selection, due: date, why: str) -> ShortReport:
    model, as_of = period.model, period.as_of
    if scored := scores.last_day(connection, model, as_of):
        expected = scored < (period.first or date.min) <= due
    elif expected := bool(list(trail.read(connection, model, ["pass"], as_of))):
        first, last = config.models[model].reference.first, config.models[model].reference.last
        why = f"{model} has no scores yet. They need a calibration on its reference, {first} to {last}."
    day = evaluations.last_day(connection, model, due + DAY if period.last else date.max, as_of)
    evaluation = evaluations.of_day(connection, model, day, as_of)
    alerts = worst_first(evaluation.open_alerts.values()) if evaluation else []
    return ShortReport(
        why=why, expected=expected, alerts=[(alert.key.scope.title, alert_notice([alert])) for alert in alerts]
    )
