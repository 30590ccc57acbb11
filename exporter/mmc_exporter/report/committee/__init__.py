"""The report: one self-contained HTML file about a period, for a governance committee."""

from datetime import UTC, date, datetime
from itertools import islice

from sqlalchemy import Connection

from mmc_exporter.config import Config
from mmc_exporter.domain.days import last_ended_day
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.statistics import mmd
from mmc_exporter.report.committee import mmd_series
from mmc_exporter.report.committee.chapter import read_chapter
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
    """The report's HTML. A model without scores in the period is named, with the reason."""
    chapters, left_out, now = [], [], datetime.now(UTC)
    for model, settings in config.models.items():
        due = min(last_ended_day(as_of or now, config.timezone, settings.result_delay_hours), last or date.max)
        try:
            chapters.append(read_chapter(connection, Selection(model, first, last, as_of=as_of), due))
        except ExporterError as error:
            left_out.append(str(error))
    if not chapters:
        raise ExporterError(f"there is nothing to report: {' '.join(left_out)}")
    return (
        templates_of(__name__)
        .get_template("report.html")
        .render(
            chapters=chapters,
            left_out=left_out,
            answers=answers,
            first=min(chapter.site.first for chapter in chapters),
            last=max(chapter.site.last for chapter in chapters),
            asked_last=last,
            zone=config.timezone,
            as_of=as_of,
            now=now,
            head=trail.head(connection, as_of),
            faults=list(islice(integrity.faults(connection), MOST_FAULTS)),
            sample=mmd_series.SAMPLE,
            permutations=mmd.PERMUTATIONS,
        )
    )
