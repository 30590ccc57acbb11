"""`run` and `serve`."""

import sys
from datetime import date
from pathlib import Path

import click

from mmc_exporter.cli.options import DAY, Site, web_options, with_site


@click.command()
@click.option("--since", type=DAY, help="Reread the source from this day, further back than lookback_days.")
@click.option("--until", type=DAY, help="Stop after this day.")
@click.option("--accept-deletions", is_flag=True, help="Believe a source that has lost many rows or values.")
@with_site
def run(site: Site, since: date | None, until: date | None, accept_deletions: bool) -> None:
    """Read the source and score every due day, then exit."""
    from mmc_exporter.pipeline.catch_up import catch_up_all
    from mmc_exporter.pipeline.job import PassOptions

    if since and until and since > until:
        raise click.UsageError("--since is after --until")
    if not catch_up_all(site.config, PassOptions(since=since, until=until, accept_deletions=accept_deletions)):
        sys.exit(1)


@click.command()
@web_options
@with_site
def serve(site: Site, address: str, web_config: Path | None) -> None:
    """Serve /metrics and the pages, and run a pass at start and on schedule."""
    from mmc_exporter.serve.service import Service

    Service(site.load).run(address, web_config)
