"""Rounding the ages in stored rows and headers, and noting on the way which category values they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import orjson
from sqlalchemy import Connection, Row, Table, bindparam, select

from mmc_exporter.domain.ages import PATIENT_AGE, parse_age_group, rounded_age
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.store import schema
from mmc_exporter.store.images import inputs_digest

_ROWS_AT_A_TIME = 5000


@dataclass
class Survey:
    """What a model's stored rows held."""

    rounded: Counter[date] = field(default_factory=Counter)
    texts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by category and value
    days: defaultdict[tuple[str, str], set[date]] = field(default_factory=lambda: defaultdict(set))


def round_images(connection: Connection, model: str) -> Survey:
    """Round the age in every revision. A row's digest changes too, since 365 guesses would get the age back from it."""
    survey, images = Survey(), schema.images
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


def round_headers(connection: Connection, model: str) -> int:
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


def _round_in(fields: dict[str, Any]) -> bool:
    """Round the age among these fields, and return whether that changed it."""
    age = fields.get(PATIENT_AGE)
    if age is None or _rounded(age) == age:
        return False
    fields[PATIENT_AGE] = _rounded(age)
    return True


def _rounded(age: str | float) -> str | float | None:
    return parse_age_group(age) if isinstance(age, str) else rounded_age(age)


def _pages(connection: Connection, table: Table, key: str, model: str) -> Iterator[Sequence[Row]]:
    """A model's rows, some thousands at a time. No read is open while the caller updates them."""
    query = select(table).where(table.c.model == model).order_by(table.c[key]).limit(_ROWS_AT_A_TIME)
    rows = connection.execute(query).all()
    while rows:
        yield rows
        rows = connection.execute(query.where(table.c[key] > getattr(rows[-1], key))).all()
