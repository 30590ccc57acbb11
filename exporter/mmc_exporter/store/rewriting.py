"""Rewriting the values that format 0001 should not have stored as it did.

- An exact age, beside its study's day, gives away a date of birth. It is rounded.
- A reference kept the name of every point of care, also a stray one that may be a patient's. Those are dropped.
- A reference had one code for the rooms 0 and F. They are told apart again, by the rows that it was made from.

No event changes. A new one says what was done, and seals what was rewritten. A row that had been tampered with keeps
its old digest, so that `audit verify` still names it.
"""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, Row, Table, bindparam, func, select, text

from mmc_exporter.domain.ages import PATIENT_AGE, parse_age_group, rounded_age
from mmc_exporter.domain.codes import category_code
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.days import day_ranges, window_start
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.yes_or_no import NO, YES, is_yes_or_no, meaning_code
from mmc_exporter.store import calibrations, models, points_of_care, references, retention, schema, trail, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.encoding import row_digest
from mmc_exporter.store.images import inputs_digest
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.rewritten import image_seals

log = logging.getLogger(__name__)

TABLES = (schema.images, schema.files, schema.calibrations, schema.reference_parts)
_ROWS_AT_A_TIME = 5000


@dataclass
class _Survey:
    """What a model's stored rows held."""

    rounded: Counter[date] = field(default_factory=Counter)
    texts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by category and value
    days: defaultdict[tuple[str, str], set[date]] = field(default_factory=lambda: defaultdict(set))


def rewrite_old_values(connection: Connection) -> bool:
    """Rewrite each model's values, and return whether there were any to rewrite."""
    names = connection.scalars(select(schema.models.c.model).union(select(schema.images.c.model))).all()
    return sum(_rewrite_model(connection, model) for model in sorted(names)) > 0


def _rewrite_model(connection: Connection, model: str) -> bool:
    survey, headers = _round_images(connection, model), _round_headers(connection, model)
    history = calibrations.load(connection, model)
    merged = _merged_values(survey, [calibrations.reference_images(connection, c) for c in history])
    points_of_care.rekey(connection, model, [value for name, value in merged if name == POINT_OF_CARE])
    if pruned_before := models.load(connection, model).pruned_before:
        retention.remove_stray_names(connection, model, pruned_before)

    split = {name for name, _ in merged}
    seals: dict[str, str] = {}
    changed: set[int] = set()
    for origin in (calibration for calibration in history if calibration.id == calibration.origin_id):
        old = calibrations.reference_images(connection, origin)
        new = _with_values_apart(connection, origin, _with_rounded_ages(old), split)
        ages_changed = _differ(old, new, [PATIENT_AGE])
        if ages_changed or _differ(old, new, split):
            changed.add(origin.id)
        if origin.id in changed or _names_a_stray(connection, model, old):
            seals |= _replace_reference(connection, origin, new, ages_changed)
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


def _rounded(age: str | float) -> str | float | None:
    return parse_age_group(age) if isinstance(age, str) else rounded_age(age)


def _round_in(fields: dict[str, Any]) -> bool:
    """Round the age among these fields, and return whether that changed it."""
    age = fields.get(PATIENT_AGE)
    if age is None or _rounded(age) == age:
        return False
    fields[PATIENT_AGE] = _rounded(age)
    return True


def _pages(connection: Connection, table: Table, key: str, model: str) -> Iterator[Sequence[Row]]:
    """A model's rows, some thousands at a time. No read is open while the caller updates them."""
    query = select(table).where(table.c.model == model).order_by(table.c[key]).limit(_ROWS_AT_A_TIME)
    rows = connection.execute(query).all()
    while rows:
        yield rows
        rows = connection.execute(query.where(table.c[key] > getattr(rows[-1], key))).all()


def _round_images(connection: Connection, model: str) -> _Survey:
    """Round the age in every revision. A row's digest changes too, since 365 guesses would get the age back from it."""
    survey, images = _Survey(), schema.images
    for rows in _pages(connection, images, "id", model):
        updates = []
        for row in rows:
            content = orjson.loads(row.content)
            fields = content.get("fields", {})
            if _round_in(fields):
                new = orjson.dumps(content, option=orjson.OPT_SORT_KEYS).decode()
                before, after = (
                    inputs_digest(row.image_id, row.acquired_at, row.day, each, row.embedding)
                    for each in (row.content, new)
                )
                updates.append({"row": row.id, "content": new, "digest": after if row.digest == before else row.digest})
                survey.rounded[row.day] += 1
            for entry in (*fields.items(), (MODEL_VERSION, content.get(MODEL_VERSION))):
                if isinstance(entry[1], str):
                    survey.texts[entry] += 1
                    survey.days[entry].add(row.day)
        if updates:
            connection.execute(images.update().where(images.c.id == bindparam("row")), updates)
    return survey


def _round_headers(connection: Connection, model: str) -> int:
    files, count = schema.files, 0
    for rows in _pages(connection, files, "image_path", model):
        headers = {row.image_path: orjson.loads(row.header) for row in rows}
        updates = [
            {"path": path, "header": orjson.dumps(header).decode()}
            for path, header in headers.items()
            if _round_in(header)
        ]
        if updates:
            own = (files.c.model == model, files.c.image_path == bindparam("path"))
            connection.execute(files.update().where(*own), updates)
        count += len(updates)
    return count


def _merged_values(survey: _Survey, frozen: Sequence[Images]) -> list[tuple[str, str]]:
    """The values, each with its category, that shared a code with another and no longer do."""
    values = [
        *survey.texts,
        *((name, value) for images in frozen for name, known in images.spellings.items() for value in known.values()),
    ]
    sharing: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for name, value in values:
        if (meaning := meaning_code(code := category_code(value))) in (YES, NO):
            sharing[name, meaning][value] = code
    clashes = [(name, codes) for (name, _), codes in sharing.items() if len(set(codes.values())) > 1]
    return [(name, value) for name, codes in clashes if not _stays_merged(name, survey, frozen) for value in codes]


def _stays_merged(name: str, survey: _Survey, frozen: Sequence[Images]) -> bool:
    counts = {value: count for (category, value), count in survey.texts.items() if category == name}
    stored = np.repeat(np.array(list(map(category_code, counts)), np.uint64), list(counts.values()))
    samples = [stored, *(images.categories[name] for images in frozen if name in images.categories)]
    return all(is_yes_or_no(name, codes) for codes in samples)


def _with_rounded_ages(images: Images) -> Images:
    if PATIENT_AGE in images.numbers:
        ages = [age if math.isnan(age) else rounded_age(age) for age in images.numbers[PATIENT_AGE].tolist()]
        return replace(images, numbers={**images.numbers, PATIENT_AGE: np.array(ages, np.float64)})
    if PATIENT_AGE not in images.categories:
        return images
    groups = {code: parse_age_group(value) for code, value in images.spellings[PATIENT_AGE].items()}
    codes = [category_code(groups.get(code)) for code in images.categories[PATIENT_AGE].tolist()]
    return replace(
        images,
        categories={**images.categories, PATIENT_AGE: np.array(codes, np.uint64)},
        spellings={**images.spellings, PATIENT_AGE: {category_code(group): str(group) for group in groups.values()}},
    )


def _column(images: Images, name: str) -> np.ndarray:
    return images.versions if name == MODEL_VERSION else images.numbers.get(name, images.category(name))


def _differ(old: Images, new: Images, names: Collection[str]) -> bool:
    return any(not np.array_equal(_column(old, name), _column(new, name), equal_nan=True) for name in names)


def _with_values_apart(connection: Connection, origin: Calibration, images: Images, names: Collection[str]) -> Images:
    """The reference with these categories coded afresh, from its rows as they were when it was frozen."""
    if not names:
        return images
    rows = windows.load(connection, origin.model, origin.reference_from, origin.reference_to, origin.recorded_at).images
    _, in_reference, in_rows = np.intersect1d(images.keys, rows.keys, return_indices=True)
    if len(in_reference) < len(images):
        log.warning(
            "%s: values of %s such as 0 and F now differ, but calibration %d has them as one, and its rows are pruned. "
            "Recalibrate if it is still in force.",
            *(origin.model, ", ".join(sorted(names)), origin.id),
        )
    for name in set(names) & images.spellings.keys():
        codes = _column(images, name).copy()
        codes[in_reference] = _column(rows, name)[in_rows]
        images = replace(
            images, spellings={**images.spellings, name: {**images.spellings[name], **rows.spellings.get(name, {})}}
        )
        if name == MODEL_VERSION:
            images = replace(images, versions=codes)
        else:
            images = replace(images, categories={**images.categories, name: codes})
    return images


def _names_a_stray(connection: Connection, model: str, reference: Images) -> bool:
    names = reference.spellings.get(POINT_OF_CARE, {}).values()
    return not set(map(Scope, names)) <= points_of_care.scopes(connection, model)


def _replace_reference(
    connection: Connection, origin: Calibration, images: Images, ages_changed: bool
) -> dict[str, str]:
    """Store the reference anew, and return the new seals of the calibrations that have it."""
    table, seals = schema.calibrations, {}
    was_sound = references.digest(connection, origin.id) == origin.reference_digest
    with _changeable(connection, schema.reference_parts):
        references.replace_columns(connection, origin.id, images)
    digest = references.digest(connection, origin.id) if was_sound else origin.reference_digest
    sealed = {
        place: seal
        for event in trail.read(connection, origin.model, ["calibration"])
        for place, seal in event.details.get("seals", {}).items()
    }
    for row in connection.execute(select(table).where(table.c.origin_id == origin.id)).mappings().all():
        changes = {
            "reference_digest": digest,
            "scopes": _with_coarse_limits(row["scopes"]) if ages_changed else row["scopes"],
        }
        with _changeable(connection, table):
            connection.execute(table.update().where(table.c.id == row["id"]).values(**changes))
        if sealed.get(place := trail.place(table, row)) == row_digest(row):
            seals[place] = row_digest({**row, **changes})
    return seals


def _with_coarse_limits(scopes: str) -> str:
    """A calibration's scopes without the exact ages of the youngest and oldest patients, which its limits give away."""
    parsed = json.loads(scopes)
    for component in (norm["component"] for scope in parsed.values() for norm in scope.get("norms", ())):
        if component["name"] == PATIENT_AGE and "limits" in component:
            low, high = component["limits"]
            component["limits"] = [float(math.floor(low)), float(math.ceil(high))]
            component["deviation"] = float(f"{component['deviation']:.3g}")
        if component["name"] == PATIENT_AGE and "usual" in component:
            component["usual"] = list(map(rounded_age, component["usual"]))
    return json.dumps(parsed, separators=(",", ":"), ensure_ascii=False)


@contextmanager
def _changeable(connection: Connection, table: Table) -> Iterator[None]:
    """Lift an append-only table's guard against updates. No one else sees that, inside the transaction."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ALTER TABLE {table.name} DISABLE TRIGGER USER")
        yield
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ENABLE TRIGGER USER")
        return
    listed = text("SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name = :name")
    triggers = connection.execute(listed, {"name": f"{table.name}_no_update"}).all()
    for name, _ in triggers:
        connection.exec_driver_sql(f"DROP TRIGGER {name}")
    yield
    for _, statement in triggers:
        connection.exec_driver_sql(statement)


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
