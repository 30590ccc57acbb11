"""The labels of stored images. The source's own label wins, and the report's fills a gap."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import NamedTuple, Self

import orjson
from sqlalchemy import Connection, select

from mmc_exporter.store.schema import images

Labels = Mapping[str, float]  # by finding. One whose label is empty is left out


class StoredLabels(NamedTuple):
    """One image's labels, as the JSON of its row's two columns."""

    labels: str
    source_labels: str | None  # None if no label is from a report

    @classmethod
    def of(cls, own: Labels, reported: Labels | None) -> Self:
        if reported and not reported.keys() <= own.keys():
            return cls(to_text({**reported, **own}), to_text(own))
        return cls(to_text(own), None)

    @property
    def own(self) -> dict[str, float]:
        """Those from the source's label columns."""
        return orjson.loads(self.source_labels or self.labels)

    @property
    def reported(self) -> dict[str, float]:
        """Those from the report."""
        if self.source_labels is None:
            return {}
        own = self.own
        return {finding: label for finding, label in orjson.loads(self.labels).items() if finding not in own}

    def gained_since(self, old: "StoredLabels") -> set[str]:
        return orjson.loads(self.labels).keys() - orjson.loads(old.labels).keys()


def to_text(labels: Labels) -> str:
    return orjson.dumps(labels, option=orjson.OPT_SORT_KEYS).decode()


def of_days(
    connection: Connection, model: str, first: date = date.min, last: date = date.max, as_of: datetime | None = None
) -> Iterator[tuple[str, date, StoredLabels]]:
    """The id, day and labels of each image of these days, as they are now or were at `as_of`, oldest day first."""
    current = images.c.superseded_at.is_(None)
    query = select(*images.c["image_id", "day", "labels", "source_labels"]).order_by(images.c.day)
    query = query.where(
        images.c.model == model,
        images.c.day.between(first, last),
        (images.c.recorded_at <= as_of) & (current | (images.c.superseded_at > as_of)) if as_of else current,
    )
    return ((image_id, day, StoredLabels(labels, own)) for image_id, day, labels, own in connection.execute(query))
