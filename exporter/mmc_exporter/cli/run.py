"""`run` and `serve`."""

import sys
from datetime import date
from pathlib import Path
from typing import Any

import click

from mmc_exporter.cli.options import DAY, WORDS, Site, web_options, with_site

accept_changes_option = click.option(
    "--accept-changes",
    "--accept-deletions",
    "accept_changes",
    is_flag=True,
    help="Believe a source that has lost or changed many rows or values.",
)


@click.command()
@click.option("--since", type=DAY, help="Reread the source from this day, further back than lookback_days.")
@click.option("--until", type=DAY, help="Stop after this day.")
@accept_changes_option
@click.option("--keep-stored", is_flag=True, help="If the source contradicts the stored days, keep them and read on.")
@click.option("--accept-clock", is_flag=True, help="Believe a clock that has jumped since the store was last used.")
@click.option("--by", type=WORDS, metavar="NAME", help="Who decided to accept or keep, for the audit trail.")
@click.option("--reason", type=WORDS, help="Why. It is kept for good: name no patient.")
@with_site
def run(site: Site, since: date | None, until: date | None, **word: Any) -> None:
    """Read the source and score every due day, then exit."""
    from mmc_exporter.pipeline.catch_up import catch_up_all
    from mmc_exporter.pipeline.job import PassOptions

    if since and until and since > until:
        raise click.UsageError("--since is after --until")
    options = PassOptions(since=since, until=until, **word)
    if options.accept_changes and options.keep_stored:
        raise click.UsageError("give --accept-changes or --keep-stored, not both")
    if not catch_up_all(site.config, options):
        sys.exit(1)


@click.command()
@web_options
@with_site
def serve(site: Site, address: str, web_config: Path | None) -> None:
    """Serve /metrics and the pages, and run a pass at start and on schedule."""
    from mmc_exporter.serve.service import Service

    Service(site.load).run(address, web_config)
