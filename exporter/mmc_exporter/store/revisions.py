"""Choosing among the revisions of the tables that have rows by day."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, select

from mmc_exporter.domain.scope import Scope


@dataclass(frozen=True)
class Selection:
    """Which rows to read. Of each it gives the newest revision, or the one that was newest at `as_of`."""

    model: str
    first: date | None = None
    last: date | None = None
    _: KW_ONLY
    scope: Scope | None = None  # None is every scope
    as_of: datetime | None = None

    def rows(self, table: Table) -> list[ColumnElement[bool]]:
        """The conditions that choose every revision of the selected rows."""
        wanted = [table.c.model == self.model, table.c.day.between(self.first or date.min, self.last or date.max)]
        if self.scope is not None:
            wanted.append(table.c.point_of_care == self.scope.name)
        if self.as_of:
            wanted.append(table.c.computed_at <= self.as_of)
        return wanted

    def query(self, table: Table, names: Sequence[str]) -> Select:
        """A query for these columns of the newest revisions, oldest day first."""
        key = [column.name for column in table.primary_key if column.name != "revision"]
        later = table.alias()
        newer = [*(later.c[name] == table.c[name] for name in key), later.c.revision > table.c.revision]
        if self.as_of:
            newer.append(later.c.computed_at <= self.as_of)
        query = select(*(table.c[name] for name in names)).where(*self.rows(table), ~exists().where(*newer))
        return query.order_by(*(table.c[name] for name in key))


def last_day(connection: Connection, table: Table, model: str, as_of: datetime | None, before: date) -> date | None:
    query = (
        select(table.c.day).where(table.c.model == model, table.c.day < before).order_by(table.c.day.desc()).limit(1)
    )
    return connection.scalar(query.where(table.c.computed_at <= as_of) if as_of else query)
