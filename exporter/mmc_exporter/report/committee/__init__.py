"""The report: one self-contained HTML file about a period, for a governance committee."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.statistics import mmd
from mmc_exporter.pipeline import verification
from mmc_exporter.report.committee import mmd_series
from mmc_exporter.report.committee.chapter import read_chapter
from mmc_exporter.report.committee.summary import answers
from mmc_exporter.report.rendering import render
from mmc_exporter.store import trail
from mmc_exporter.store.scores import Selection

MOST_FAULTS = 5


def write_report(
    connection: Connection,
    models: Sequence[str],
    zone: ZoneInfo,
    first: date | None = None,
    last: date | None = None,
    as_of: datetime | None = None,
) -> str:
    """The report's HTML. A model without scores in the period is named, with the reason."""
    chapters, left_out = [], []
    for model in models:
        try:
            chapters.append(read_chapter(connection, Selection(model, first, last, as_of=as_of)))
        except ExporterError as error:
            left_out.append(str(error))
    if not chapters:
        raise ExporterError(f"there is nothing to report: {' '.join(left_out)}")
    return render(
        "report.html",
        chapters=chapters,
        left_out=left_out,
        answers=answers,
        first=min(chapter.site.first for chapter in chapters),
        last=max(chapter.site.last for chapter in chapters),
        asked_last=last,
        zone=zone,
        as_of=as_of,
        now=datetime.now(UTC),
        head=trail.head(connection, as_of),
        faults=list(islice(verification.faults(connection), MOST_FAULTS)),
        sample=mmd_series.SAMPLE,
        permutations=mmd.PERMUTATIONS,
    )
