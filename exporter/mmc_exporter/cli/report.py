"""`report`."""

from datetime import date
from pathlib import Path

import click

from mmc_exporter.cli.options import DAY, Site, as_of_option, with_site
from mmc_exporter.errors import ExporterError


@click.command()
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), default="report.html", help="The HTML file to write."
)
@click.option("--from", "first", type=DAY, help="The period's first day.  [default: the first scored day]")
@click.option("--to", "last", type=DAY, help="The period's last day.  [default: the latest scored day]")
@as_of_option
@with_site
def report(site: Site, output: Path, first: date | None, last: date | None, as_of: str | None) -> None:
    """Write a printable report for a governance committee."""
    from mmc_exporter.report.committee import write_report

    if first and last and first > last:
        raise click.UsageError("--from is after --to")
    with site.store().read() as connection:
        html = write_report(connection, site.config, first, last, site.moment(as_of))
    try:
        output.write_text(html, encoding="utf-8")
    except OSError as error:
        raise ExporterError(f"--output: cannot write {output}: {error.strerror}.") from None
    click.echo(f"Wrote {output}.", err=True)
