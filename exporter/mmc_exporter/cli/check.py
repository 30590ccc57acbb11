"""`check`."""

import logging
import sys

import click

from mmc_exporter.cli.options import Site, with_site
from mmc_exporter.errors import ExporterError

log = logging.getLogger(__name__)


@click.command()
@with_site
def check(site: Site) -> None:
    """Look at the source, and say what will be used and what can be calibrated. It stores no row."""
    from mmc_exporter.report.check.text import check_lines
    from mmc_exporter.store import Store

    state = "ready" if Store.open_if_there(site.config.store) else "empty; the first pass sets it up"
    click.echo(f"Store: {site.config.store} ({state})")
    failed = False
    for model in site.models:
        try:
            for line in check_lines(site.config, model):
                click.echo(line)
        except ExporterError as error:
            log.error("%s", error)
            failed = True
    if failed:
        sys.exit(1)
