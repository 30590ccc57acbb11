"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import click

from mmc_exporter import __version__
from mmc_exporter.cli.audit import audit
from mmc_exporter.cli.calibrate import calibrate
from mmc_exporter.cli.check import check
from mmc_exporter.cli.demo import demo
from mmc_exporter.cli.explain import explain
from mmc_exporter.cli.export import export
from mmc_exporter.cli.finetune import finetune
from mmc_exporter.cli.labeller import labeller
from mmc_exporter.cli.report import report
from mmc_exporter.cli.review import review
from mmc_exporter.cli.run import run, serve


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="mmc-exporter")
def main() -> None:
    """Watch a medical imaging model for data drift, and export the score (MMC+) to Prometheus.

    New here? Try `demo`. To connect a site, write mmc.yml, then use `check` and `serve`.
    """


for command in (finetune, demo, check, run, serve, export, explain, labeller, review, calibrate, report, audit):
    main.add_command(command)
