"""Rewriting the values that format 0001 should not have stored as it did.

- An exact age, beside its study's day, gives away a date of birth. It is rounded.
- A reference kept the name of every point of care, also a stray one that may be a patient's. Those are dropped.
- A reference had one code for the rooms 0 and F. They are told apart again, by the rows that it was made from.

No event changes. A new one says what was done, and seals what was rewritten. A row that had been tampered with keeps
its old digest, so that `audit verify` still names it.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime

from sqlalchemy import Connection, func, select

from mmc_exporter.domain.ages import PATIENT_AGE
from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.days import day_ranges, window_start
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.store import calibrations, models, points_of_care, retention, schema, trail
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.rewriting.frozen import differ, replace_reference, with_rounded_ages
from mmc_exporter.store.rewriting.merged_values import find_merged_values, with_values_apart
from mmc_exporter.store.rewriting.rows import round_headers, round_images
from mmc_exporter.store.rewritten import image_seals

TABLES = (schema.images, schema.files, schema.calibrations, schema.reference_parts)


def rewrite_old_values(connection: Connection) -> bool:
    """Rewrite each model's values, and return whether there were any to rewrite."""
    names = connection.scalars(select(schema.models.c.model).union(select(schema.images.c.model))).all()
    return sum(_rewrite_model(connection, model) for model in sorted(names)) > 0


def _rewrite_model(connection: Connection, model: str) -> bool:
    survey, headers = round_images(connection, model), round_headers(connection, model)
    history = calibrations.load(connection, model)
    merged = find_merged_values(survey, [calibrations.reference_images(connection, c) for c in history])
    points_of_care.rekey(connection, model, [value for name, value in merged if name == POINT_OF_CARE])
    if pruned_before := models.load(connection, model).pruned_before:
        retention.remove_stray_names(connection, model, pruned_before)

    split = {name for name, _ in merged}
    seals: dict[str, str] = {}
    changed: set[int] = set()
    for origin in (calibration for calibration in history if calibration.id == calibration.origin_id):
        old = calibrations.reference_images(connection, origin)
        new = with_values_apart(connection, origin, with_rounded_ages(old), split)
        ages_changed = differ(old, new, [PATIENT_AGE])
        if ages_changed or differ(old, new, split):
            changed.add(origin.id)
        if origin.id in changed or _names_a_stray(connection, model, old):
            seals |= replace_reference(connection, origin, new, ages_changed)
    if not (survey.rounded or headers or seals or changed or merged):
        return False

    days = set(survey.rounded).union(*(survey.days[value] for value in merged))
    outdated = _outdated_days(connection, model, history, days, changed)
    sealed_at = _latest_write(connection, model)
    details = {
        "rounded_rows": survey.rounded.total(),
        "rounded_headers": headers,
        "split_fields": sorted(split),
        "days": day_ranges(outdated),
        "sealed_at": sealed_at,
        "image_seals": image_seals(connection, model, sealed_at) if days or outdated else {},
        "seals": seals,
    }
    trail.append(connection, "rewritten", model, details)
    return True


def _names_a_stray(connection: Connection, model: str, reference: Images) -> bool:
    names = reference.spellings.get(POINT_OF_CARE, {}).values()
    return not set(map(Scope, names)) <= points_of_care.scopes(connection, model)


def _outdated_days(
    connection: Connection, model: str, history: Sequence[Calibration], days: Collection[date], origins: Collection[int]
) -> set[date]:
    """The days that were scored on one of these references, or whose window has one of these days."""
    by_id: Mapping[int, Calibration] = {calibration.id: calibration for calibration in history}
    outdated = set()
    for day, number in set(connection.execute(Selection(model).query(schema.scores, ["day", "calibration_id"]))):
        first = window_start(day, by_id[number].settings.method.window_days)
        if by_id[number].origin_id in origins or any(first <= changed <= day for changed in days):
            outdated.add(day)
    return outdated


def _latest_write(connection: Connection, model: str) -> datetime:
    """A moment that parts the stored rows from all later ones, even if this clock or an earlier one was ahead."""
    images, now = schema.images, datetime.now(UTC)
    query = select(func.max(images.c.recorded_at), func.max(images.c.superseded_at)).where(images.c.model == model)
    return min(now, max(filter(None, connection.execute(query).one()), default=now))
