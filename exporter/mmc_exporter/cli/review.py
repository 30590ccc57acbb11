"""`review`."""

import json
import sys
from datetime import date
from typing import BinaryIO

import click

from mmc_exporter.cli.options import DAY, WORDS, Site, with_site


@click.group()
def review() -> None:
    """Measure the model against a few cases that a radiologist re-reads."""


@review.command()
@click.option("--finding", required=True, type=WORDS, metavar="NAME", help="The finding, as in pred_NAME.")
@click.option("--size", required=True, type=click.IntRange(1), metavar="N", help="The most cases to read. Try 200.")
@click.option("--from", "first", type=DAY, help="The period's first day.  [default: one window before its last]")
@click.option("--to", "last", type=DAY, help="The period's last day.  [default: the latest stored day]")
@click.option("--point-of-care", default="", metavar="NAME", help="Draw from this point of care alone.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Another seed gives another list.")
@with_site
def draw(
    site: Site, finding: str, size: int, first: date | None, last: date | None, point_of_care: str, seed: int
) -> None:
    """Write a shuffled, blinded worklist to standard output, as CSV. It holds image ids."""
    from mmc_exporter.domain.scope import Scope
    from mmc_exporter.pipeline.review_draw import Request, draw_review
    from mmc_exporter.report.review_text import instructions, write_worklist

    if first and last and first > last:
        raise click.UsageError("--from is after --to")
    model, scope = site.one_model(), Scope.named(point_of_care)
    request = Request(model=model, finding=finding, size=size, seed=seed, scope=scope, first=first, last=last)
    drawn, cases = draw_review(site.store(), site.config.models[model], request)
    write_worklist(drawn, cases, sys.stdout)
    click.echo("\n".join(instructions(drawn)), err=True)


@review.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--by", required=True, type=WORDS, metavar="NAME", help="Who read the cases.")
@click.option("--review", "name", type=WORDS, metavar="NAME", help="Which review, if the file no longer shows it.")
@click.option("--json", "as_json", is_flag=True, help="Print the estimates as JSON.")
@with_site
def import_(site: Site, file: BinaryIO, by: str, name: str | None, as_json: bool) -> None:
    """Record a worklist's truths, finished or not, and print the estimates."""
    from mmc_exporter.pipeline.review_import import import_review
    from mmc_exporter.report.review_text import result_json, result_lines

    result, event = import_review(site.store(), site.models, file.read(), by, name)
    click.echo("\n".join([*result_lines(result), f"Recorded as event {event}."]), err=as_json)
    if as_json:
        click.echo(json.dumps(result_json(result)))
