"""`calibrate`."""

from datetime import UTC, date, datetime

import click

from mmc_exporter.cli.options import DAY, WORDS, Site, with_site
from mmc_exporter.cli.run import accept_changes_option


@click.command()
@click.option("--from", "first", type=DAY, help="The new reference's first day.")
@click.option("--to", "last", type=DAY, help="The new reference's last day.")
@click.option("--restore", "earlier", type=int, metavar="ID", help="Put this earlier calibration back instead.")
@click.option("--by", required=True, type=WORDS, metavar="NAME", help="Who decided.")
@click.option("--reason", required=True, type=WORDS, help="Why. It is kept for good: name no patient.")
@click.option("--effective", type=DAY, help="The first day to score with it.  [default: the latest due day]")
@click.option("--point-of-care", default="", metavar="NAME", help="Calibrate this point of care alone.")
@accept_changes_option
@click.option("--dry-run", is_flag=True, help="Only show what would count as normal from then on.")
@with_site
def calibrate(
    site: Site,
    first: date | None,
    last: date | None,
    earlier: int | None,
    by: str,
    reason: str,
    effective: date | None,
    point_of_care: str,
    accept_changes: bool,
    dry_run: bool,
) -> None:
    """Make a new reference, after drift has been reviewed. Earlier scores keep their calibration."""
    from mmc_exporter.domain.days import last_ended_day
    from mmc_exporter.domain.scope import Scope
    from mmc_exporter.pipeline.catch_up import open_job
    from mmc_exporter.pipeline.recalibration import Decision, recalibrate, restore
    from mmc_exporter.report.calibration_preview import preview_new_reference, preview_restore

    if (earlier is None) != bool(first and last) or (earlier is not None and (first or last or point_of_care)):
        raise click.UsageError("give --from and --to, or --restore alone")
    if first and last and first > last:
        raise click.UsageError("--from is after --to")
    model = site.one_model()
    ended = last_ended_day(datetime.now(UTC), site.config.timezone, site.config.models[model].result_delay_hours)
    if last and last > ended:
        raise click.UsageError(f"--to must be a day that is due, so {ended} at the latest")
    store, scope = site.store(), Scope.named(point_of_care)
    with store.read() as connection:
        if first and last:
            click.echo("\n".join(preview_new_reference(connection, site.config, model, first, last, scope, effective)))
        else:
            click.echo("\n".join(preview_restore(connection, model, earlier or 0, effective)))
    if dry_run:
        click.echo("\nThis was a dry run: nothing was changed.")
        return

    decision = Decision(by=by, reason=reason, effective=effective, accept_changes=accept_changes)
    with open_job(site.config, store, model) as job:
        if first and last:
            made = recalibrate(job, first, last, scope, decision)
        else:
            made = restore(job, earlier or 0, decision)
    click.echo(f"\nCalibration {made.id} is in force from {made.effective_from}.")
    for scope, found in made.scopes.items():
        if found.problem:
            click.echo(f"{scope.title} is not calibrated: {found.problem}.")
