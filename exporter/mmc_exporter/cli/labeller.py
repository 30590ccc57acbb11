"""`labeller`."""

import sys
from datetime import date, datetime
from pathlib import Path

import click

from mmc_exporter.cli.options import DAY, Site, with_site


@click.group()
def labeller() -> None:
    """Test the program that reads labels from reports."""


@labeller.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--from", "first", type=DAY, help="The first day to read from the source.  [default: its oldest]")
@click.option("--to", "last", type=DAY, help="The last day to read from the source.  [default: today]")
@click.option("--json", "in_json", is_flag=True, help="Write one JSON object.")
@with_site
def score(site: Site, file: Path | None, first: date | None, last: date | None, in_json: bool) -> None:
    """Compare the labeller's labels with your own. It prints no report, and uses no store.

    FILE is CSV or Parquet, with the columns report_text and label_<finding>. Without it, the model's source is read.
    """
    from mmc_exporter.config.reports import ReportsConfig
    from mmc_exporter.domain.times import EARLIEST_DAY
    from mmc_exporter.inputs.tables.labelled_reports import reports_in_file, reports_in_source
    from mmc_exporter.report.labeller.score import score_labeller
    from mmc_exporter.report.labeller.text import as_json, as_text

    if file and (first or last):
        raise click.UsageError("--from and --to choose days of the source. All of FILE is scored.")
    name, zone = site.one_model(), site.config.timezone
    model = site.config.models[name]
    first, last = max(first or EARLIEST_DAY, EARLIEST_DAY), last or datetime.now(zone).date()
    if first > last:
        raise click.UsageError("--from is after --to.")
    config = model.reports or ReportsConfig()
    with reports_in_file(file, model) if file else reports_in_source(name, model, zone, first, last) as reports:
        tally = score_labeller(config, reports)
    click.echo((as_json if in_json else as_text)(name, config.labeller, tally))
    if tally.failed:
        sys.exit(1)
