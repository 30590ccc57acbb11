"""Making a calibration from stored rows."""

from dataclasses import replace
from datetime import date

import numpy as np

from mmc_exporter.detectors.gate.sketch import build_gate
from mmc_exporter.detectors.mmc_plus.calibration import calibrate, volume_problem
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.fields import MIN_SHOWN_IMAGES
from mmc_exporter.domain.images import MISSING, SCOPE_FIELD, Images
from mmc_exporter.pipeline.frozen_settings import configured
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import calibrations, images, references, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.references import Reference
from mmc_exporter.store.schema import WHOLE_SITE

CONFIG_ACTOR = "configuration"


def freeze_first(job: Job, encoder_id: int | None) -> Calibration:
    """The calibration that the config's `reference` asks for. Scores start with its first full window."""
    period = job.model.reference
    effective = period.first + (job.model.window_days - 1) * DAY
    settings = configured(job.config, job.name, encoder_id)
    draft = Calibration(
        job.name, WHOLE_SITE, period.first, period.last, effective, CONFIG_ACTOR, "the first reference", settings, {}
    )
    return freeze(job, draft)


def freeze(job: Job, draft: Calibration) -> Calibration:
    """Calibrate the draft's scopes on its reference period, and store the result."""
    with job.store.read() as connection:
        stored = windows.load(connection, job.name, draft.reference_from, draft.reference_to)
        require_volume(job, stored.images, draft.point_of_care, draft.reference_from, draft.reference_to)
        stored = stored.with_embeddings(connection, job.name, draft.settings.embedding_length)
        names = images.point_of_care_names(connection, job.name)
    reference = references.compact(stored.images.of_scope(images.scope_code(draft.point_of_care)))
    del stored

    run = job.workers.runner(f"{job.name}: calibrating")
    scopes = [draft.point_of_care] if draft.point_of_care else [WHOLE_SITE, *points_of_care_in(reference, names)]
    period = draft.reference_from.toordinal(), draft.reference_to.toordinal()
    found = calibrate(reference, *period, [images.scope_code(name) for name in scopes], draft.settings.method, run)
    calibration = replace(draft, scopes={name: found[images.scope_code(name)] for name in scopes})
    main = calibration.scopes[draft.point_of_care]
    if main.problem:
        raise job.error(
            f"nothing can be monitored from {draft.reference_from} to {draft.reference_to}: {main.problem}. "
            "`mmc-exporter check` lists the columns that were found."
        )

    frozen = Reference(reference)
    if not draft.point_of_care:
        settings = replace(draft.settings, embedding_length=reference.embeddings.shape[1] or None)
        calibration = replace(calibration, settings=settings)
        if any(norm.component.group == "appearance" and not norm.component.constant for norm in main.norms):
            which, embeddings = reference.embedded()
            gate, held_out = build_gate(embeddings, reference.days[which], reference.keys[which], settings.method.seed)
            frozen = Reference(reference, gate.to_arrays(), held_out)
    with job.store.write() as connection:
        return calibrations.add(connection, calibration, frozen)


def require_volume(job: Job, period: Images, point_of_care: str, first: date, last: date) -> None:
    days = period.of_scope(images.scope_code(point_of_care)).days
    problem = volume_problem(days, first.toordinal(), last.toordinal(), job.model.window_days)
    if problem:
        cause = f"cannot be calibrated: {problem}" if len(days) else "is empty: the source has no images of those days"
        raise job.error(f"the reference {first} to {last} {cause}. `mmc-exporter check` suggests one that would work.")


def points_of_care_in(found: Images, names: dict[int, str]) -> list[str]:
    """Those with enough images to be named: a rarer value may be a slip of the keyboard, or a patient's name."""
    codes, counts = np.unique(found.category(SCOPE_FIELD), return_counts=True)
    return sorted(names[code] for code in codes[(counts >= MIN_SHOWN_IMAGES) & (codes != MISSING)].tolist())
