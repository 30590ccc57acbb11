"""Making a calibration from stored rows."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

from mmc_exporter.detectors.reference import calibrate_reference
from mmc_exporter.detectors.window_sizes import (
    volume_problem,
)
from mmc_exporter.domain.columns import is_field
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import calibrations, windows
from mmc_exporter.store.calibrations import CONFIG_ACTOR, Calibration


def freeze_first(job: Job, encoder_id: int | None) -> Calibration:
    """The calibration that the config's `reference` asks for. Scores start with its first full window."""
    period = job.model.reference
    draft = Calibration(
        model=job.name,
        made_for=WHOLE_SITE,
        reference_from=period.first,
        reference_to=period.last,
        effective_from=period.first + (job.model.window_days - 1) * DAY,
        made_by=CONFIG_ACTOR,
        reason="the first reference",
        settings=configured(job.config, job.name, encoder_id),
        scopes={},
    )
    return freeze(job, draft)


def freeze(job: Job, draft: Calibration, without: Collection[str] = ()) -> Calibration:
    """Calibrate the draft's scopes on its reference period, `without` some fields, and store the result."""
    first, last, scope, settings = draft.reference_from, draft.reference_to, draft.made_for, draft.settings
    with job.store.read() as connection:
        stored = windows.load(connection, job.name, first, last)
        require_volume(job, stored.images.of_scope(scope), first, last)
        images = (
            stored.with_embeddings(connection, job.name, settings.embedding_length).images.of_scope(scope).compacted()
        )
    # Rows that the source has purged may still hold a field that is now ignored.
    fields = {name: kind for name, kind in settings.method.fields.items() if name not in without}
    images = replace(
        images,
        categories={name: column for name, column in images.categories.items() if name in fields},
        numbers={name: column for name, column in images.numbers.items() if name in fields},
        spellings={name: known for name, known in images.spellings.items() if name in fields or not is_field(name)},
    )
    reference = calibrate_reference(
        images,
        first,
        last,
        scope,
        replace(settings.method, fields=fields),
        job.workers.runner(f"{job.name}: calibrating"),
    )
    if problem := reference.scopes[scope].problem:
        raise job.error(
            f"nothing can be monitored from {first} to {last}: {problem}. "
            "`mmc-exporter check` lists the columns that were found."
        )
    if scope.is_whole_site:
        settings = replace(settings, embedding_length=images.embeddings.shape[1] or None)
    settings = replace(settings, usual_values=reference.usual_values, refit_of=None)
    as_read = replace(reference, images=images)  # the store keeps the error codes
    with job.store.write() as connection:
        return calibrations.add(connection, replace(draft, settings=settings, scopes=reference.scopes), as_read)


def require_volume(job: Job, images: Images, first: date, last: date) -> None:
    if problem := volume_problem(images.days, first.toordinal(), last.toordinal(), job.model.window_days):
        cause = (
            f"cannot be calibrated: {problem}" if len(images) else "is empty: the source has no images of those days"
        )
        raise job.error(f"the reference {first} to {last} {cause}. `mmc-exporter check` suggests one that would work.")
