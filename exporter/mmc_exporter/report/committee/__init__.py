"""The report: one self-contained HTML file about a period, for a governance committee."""

from datetime import UTC, date, datetime
from itertools import islice

from sqlalchemy import Connection

from mmc_exporter.config import Config
from mmc_exporter.domain.verdict import VerdictLevel
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.statistics import mmd
from mmc_exporter.report.committee import mmd_series
from mmc_exporter.report.committee.overview import read_standing
from mmc_exporter.report.committee.summary import answers
from mmc_exporter.report.rendering import templates_of
from mmc_exporter.store import integrity, trail
from mmc_exporter.store.revisions import Selection

MOST_FAULTS = 5


def write_report(
    connection: Connection,
    config: Config,
    first: date | None = None,
    last: date | None = None,
    as_of: datetime | None = None,
) -> str:
    """The report's HTML, with the worst model first. One without scores in the period gets a short report."""
    standings = [read_standing(connection, config, Selection(m, first, last, as_of=as_of)) for m in config.models]
    standings.sort(key=lambda standing: list(VerdictLevel).index(standing.verdict.level))
    chapters = [standing.chapter for standing in standings if standing.chapter]
    short = [standing.short for standing in standings if standing.short]
    if not chapters and not any(report.expected for report in short):
        raise ExporterError(f"there is nothing to report: {' '.join(report.why for report in short)}")
    return (
        templates_of(__name__)
        .get_template("report.html")
        .render(
            standings=standings,
            chapters=chapters,
            answers=answers,
            first=min((chapter.site.first for chapter in chapters), default=first),
            last=max((chapter.site.last for chapter in chapters), default=last),
            asked_last=last,
            zone=config.timezone,
            as_of=as_of,
            now=datetime.now(UTC),
            head=trail.head(connection, as_of),
            faults=list(islice(integrity.faults(connection), MOST_FAULTS)),
            sample=mmd_series.SAMPLE,
            permutations=mmd.PERMUTATIONS,
        )
    )
