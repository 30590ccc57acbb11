"""`export`."""

import sys
from datetime import UTC, date, datetime

import click

from mmc_exporter.cli.options import DAY, Site, as_of_option, with_site

_TABLES = {
    "alerts": "Every alert, with the days on which it opened and closed, as CSV.",
    "scores": "MMC+ for each scope and day, as CSV.",
    "components": "Each component's distance and score, as CSV.",
    "images": "The sketch gate's verdict on each image, as CSV. It holds image ids.",
    "performance": "AUROC and the other measures, with their bands, as CSV.",
}


@click.group()
def export() -> None:
    """Write the stored history to standard output."""


def _add_table(what: str) -> None:
    @export.command(what, help=_TABLES[what])
    @as_of_option
    @with_site
    def table(site: Site, as_of: str | None) -> None:
        from mmc_exporter.report.exports import write_csv

        with site.store().read() as connection:
            write_csv(connection, what, site.models, site.moment(as_of), sys.stdout)


for _what in _TABLES:
    _add_table(_what)


@export.command()
@as_of_option
@with_site
def labels(site: Site, as_of: str | None) -> None:
    """Each label, and whether it is from the source, a report or a review, as CSV. It holds image ids."""
    from mmc_exporter.report.label_export import write_labels

    with site.store().read() as connection:
        write_labels(connection, site.models, site.moment(as_of), sys.stdout)


@export.command()
@click.option("--label", "pairs", metavar="NAME=VALUE", multiple=True, help="Add this label, as a scrape adds job.")
@click.option("--since", type=DAY, help="The first day to write.")
@click.option("--until", type=DAY, help="The last day to write.")
@with_site
def openmetrics(site: Site, pairs: tuple[str, ...], since: date | None, until: date | None) -> None:
    """History for `promtool tsdb create-blocks-from openmetrics`."""
    from mmc_exporter.serve.metrics.backfill import parse_labels, write_openmetrics

    labels, first, last = parse_labels(pairs), since or date.min, until or date.max
    if first > last:
        raise click.UsageError("--since must not be after --until.")
    write_openmetrics(site.store(), site.config, labels, first, last, datetime.now(UTC), sys.stdout.buffer)
