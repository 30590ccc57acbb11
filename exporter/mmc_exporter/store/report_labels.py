"""Labels that a program made from reports."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

import orjson
from sqlalchemy import Connection, func, select

from mmc_exporter.store.schema import images


@dataclass(frozen=True)
class Origins:
    """How many of a finding's labels came from the source's own column, and how many from reports."""

    source: int = 0
    report: int = 0


def origins(connection: Connection, model: str, first: date, last: date) -> dict[str, Origins]:
    """Where the labels of these days' images came from, for each finding that has any."""
    kinds = images.c.labels, images.c.source_labels
    current = images.c.model == model, images.c.day.between(first, last), images.c.superseded_at.is_(None)
    query = select(*kinds, func.count()).where(*current).group_by(*kinds)
    total: Counter[str] = Counter()
    own: Counter[str] = Counter()
    for labels, source_labels, count in connection.execute(query):
        total.update(dict.fromkeys(orjson.loads(labels), count))
        own.update(dict.fromkeys(orjson.loads(source_labels or labels), count))
    return {finding: Origins(own[finding], total[finding] - own[finding]) for finding in sorted(total)}
