"""`export`."""

import sys

import click

from mmc_exporter.cli.options import Site, as_of_option, with_site

_TABLES = {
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
        from mmc_exporter.publish.exports import write_csv

        with site.store().read() as connection:
            write_csv(connection, what, site.models, site.moment(as_of), sys.stdout)


for _what in _TABLES:
    _add_table(_what)
