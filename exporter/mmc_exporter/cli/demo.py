"""`demo`."""

import sys
from pathlib import Path
from typing import Literal

import click

from mmc_exporter.cli.options import logged, web_options
from mmc_exporter.demo import MODELS


@click.command()
@click.option("--folder", type=click.Path(path_type=Path), default="mmc-demo", help="Where its files go.")
@click.option("--url", envvar="MMC_DEMO_URL", help="Put its mirror and store in this PostgreSQL database.")
@click.option("--scale", type=click.Choice(["small", "paper"]), default="small", help="paper: 93,117 images.")
@click.option("--model", "only", type=click.Choice(MODELS), multiple=True, help="Only this model.")
@click.option("--serve/--no-serve", default=True, help="Keep serving, or exit once it is scored.")
@web_options
@logged
def demo(
    folder: Path,
    url: str | None,
    scale: Literal["small", "paper"],
    only: tuple[str, ...],
    serve: bool,
    address: str,
    web_config: Path | None,
) -> None:
    """Simulate a hospital, score it and serve it."""
    from mmc_exporter.demo.setup import Demo

    hospital = Demo(folder, url, scale, only or MODELS)
    if serve:
        hospital.serve(address, web_config)
    elif not hospital.score():
        sys.exit(1)
