"""`audit`."""

import json
import sys
from dataclasses import asdict
from datetime import date

import click

from mmc_exporter.cli.options import DAY, WORDS, Site, as_of_option, with_site
from mmc_exporter.errors import ExporterError


@click.group()
def audit() -> None:
    """Read, add to and verify the audit trail."""


@audit.command("log")
@click.option("--json", "as_json", is_flag=True, help="Each event whole, as a line of JSON.")
@as_of_option
@with_site
def log(site: Site, as_json: bool, as_of: str | None) -> None:
    """List every event, oldest first."""
    from mmc_exporter.report.event_text import summary
    from mmc_exporter.store import trail

    with site.store().read() as connection:
        for event in trail.read(connection, as_of=site.moment(as_of)):
            if site.only and event.model not in (None, *site.only):
                continue
            if as_json:
                click.echo(json.dumps(asdict(event) | {"recorded_at": event.recorded_at.isoformat()}))
            else:
                when = event.recorded_at.astimezone(site.config.timezone).isoformat(" ", "seconds")
                click.echo(f"{event.id:>6}  {when}  {event.model or '-'}  {event.kind}: {summary(event)}")


@audit.command()
@click.option("--by", required=True, type=WORDS, metavar="NAME", help="Who decided.")
@click.option("--text", required=True, type=WORDS, help="What was decided. It is kept for good: name no patient.")
@with_site
def note(site: Site, by: str, text: str) -> None:
    """Add a decision, such as "reviewed, kept in use"."""
    from mmc_exporter.store import trail

    with site.store().write() as connection:
        for model in site.models if site.only else [None]:
            click.echo(f"Recorded as event {trail.append(connection, 'note', model, {'text': text}, actor=by)}.")


@audit.command()
@click.option("--day", type=DAY, help="Also recompute this day from its stored inputs, on POT's exact solver.")
@click.option("--head", metavar="HASH", help="A hash from a report or a metric, which the trail must still hold.")
@with_site
def verify(site: Site, day: date | None, head: str | None) -> None:
    """Find any event, calibration, score or alert that was edited, removed or inserted."""
    from mmc_exporter.pipeline import verification
    from mmc_exporter.pipeline.workers import open_workers
    from mmc_exporter.report.event_text import ranges_in_words
    from mmc_exporter.store import integrity, rewritten, scores, trail
    from mmc_exporter.store.revisions import Selection

    with site.store().read() as connection, open_workers(site.config.dask_scheduler) as workers:
        faults = list(integrity.faults(connection, head and head.strip().lower()))
        scored = [m for m in site.models if day and any(scores.load(connection, Selection(m, day, day)))]
        if day and not (scored or faults):
            raise ExporterError(f"there is no score for {day} to recompute.")
        for model in () if faults else scored:
            run = workers.runner(f"{model}: recomputing")
            for again in verification.recompute(connection, model, day, run):  # type: ignore[arg-type]
                place = f"{model}, {again.stored.scope.name or 'whole site'}, {day}"
                if again.fault:
                    faults.append(f"{place}: {again.fault}")
                elif again.mmc_plus is not None:
                    click.echo(f"{place}: stored {again.stored.mmc_plus:.4f}, recomputed {again.mmc_plus:.4f}")
        for model in () if faults else site.models:
            outdated = rewritten.outdated_days(connection, model)
            if day:
                outdated = [(day, day) for first, last in outdated if first <= day <= last]
            if outdated:
                click.echo(
                    f"{model}: the scores of {ranges_in_words(outdated)} from before the upgrade can no longer be "
                    "recomputed, since it rounded ages or told values apart. That is no fault: their seals hold."
                )
        end = trail.head(connection)
    if faults:
        click.echo("\n".join(f"FAULT: {fault}" for fault in faults))
        sys.exit(1)
    click.echo(f"The record is intact: {end.events:,} events. Head: {end.hash}")
