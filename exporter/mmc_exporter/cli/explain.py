"""`explain`."""

from datetime import date

import click

from mmc_exporter.cli.options import DAY, Site, as_of_option, with_site
from mmc_exporter.errors import ExporterError


@click.command()
@click.option("--day", type=DAY, help="The window's last day.  [default: the latest scored day]")
@click.option("--point-of-care", default="", metavar="NAME", help="Explain this point of care, not the whole site.")
@click.option("--json", "in_json", is_flag=True, help="Write JSON: a list with one object for each model.")
@as_of_option
@with_site
def explain(site: Site, day: date | None, point_of_care: str, in_json: bool, as_of: str | None) -> None:
    """Say what changed, where and since when, and whether the model is still right."""
    from mmc_exporter.domain.scope import Scope
    from mmc_exporter.explain import explanation
    from mmc_exporter.explain.accuracy import accuracy_of
    from mmc_exporter.explain.verdict import stored_verdict
    from mmc_exporter.report.explanation_text import Answer, as_json, as_text
    from mmc_exporter.store import scores
    from mmc_exporter.store.status import require_day

    moment, found, failures = site.moment(as_of), [], []
    with site.store().read() as connection:
        for model in site.config.models:
            verdict = stored_verdict(connection, site.config, model, day, moment)
            if not point_of_care and scores.last_day(connection, model, moment) is None:
                found.append(Answer(model, verdict))
                continue
            try:
                status = require_day(connection, model, day, moment, only=Scope.named(point_of_care))
                score = explanation.find_score(status, Scope.named(point_of_care))
            except ExporterError as error:
                failures.append(str(error))
                continue
            here = explanation.explain(connection, status, score, moment)
            rooms = explanation.rooms_to_explain(status, here)
            explained = [explanation.explain(connection, status, one, moment) for one in rooms]
            accuracy = accuracy_of(status, score.scope, site.config.models[model], connection)
            found.append(Answer(model, verdict, here, explained, accuracy))
    if not found:
        raise ExporterError(" ".join(failures))
    # A model that lacks this day or this point of care must not hide the others.
    for failure in failures:
        click.echo(failure, err=True)
    click.echo(as_json(found) if in_json else "\n\n\n".join(map(as_text, found)))
