"""What becomes of a read that the guard objects to: it is refused, unless a person has said which side is right."""

from mmc_exporter.errors import ExporterError
from mmc_exporter.pipeline.ingest.guard import Ruling
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.store import images, models


def refusal(job: Job, options: PassOptions, objection: str) -> ExporterError:
    since = options.since or options.needed_from
    run = f"mmc-exporter run --model {job.name}{f' --since {since}' if since else ''}"
    return job.error(
        f"{objection}, so nothing was changed. If that is a fault, repair the source. If the source is right, run "
        f"`{run} --accept-changes` (or --accept-deletions). To keep the stored images as they are and read only later "
        f"days, run `{run} --keep-stored`."
    )


def keep_stored(job: Job, options: PassOptions, objection: str) -> None:
    """Make the stored days final. Their ids may come again, for other images."""
    with job.store.write() as connection:
        through = images.last_day(connection, job.name)
        models.update(connection, job.name, final_through=through, old_ids_through=through)
        options.record(connection, job.name, "--keep-stored", f"{objection}; the images through {through} are final")


def record_acceptance(job: Job, options: PassOptions, ruling: Ruling) -> None:
    with job.store.write() as connection:
        finding = "; ".join(filter(None, (ruling.objection, ruling.accepted)))
        options.record(connection, job.name, "--accept-changes", finding)
        if ruling.ids_restarted:
            models.update(connection, job.name, old_ids_through=images.last_day(connection, job.name))
