"""Where something is measured: across the whole site, or at one point of care."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from mmc_exporter.domain.codes import category_code
from mmc_exporter.domain.yes_or_no import meaning_code


@dataclass(frozen=True, eq=False)
class Scope:
    """The whole site or one point of care. Two spellings of a name, such as ICU and icu, are the same scope."""

    point_of_care: str | None = None

    @classmethod
    def named(cls, point_of_care: object) -> Self:
        """The scope that an option, a query or a stored column names. There, no name stands for the whole site."""
        return cls(str(point_of_care) if point_of_care else None)

    @property
    def is_whole_site(self) -> bool:
        return self.point_of_care is None

    @property
    def name(self) -> str:
        """The opposite of `named`: the point of care, or nothing for the whole site."""
        return self.point_of_care or ""

    @property
    def title(self) -> str:
        """What a heading or a table calls it. `str` gives what a sentence does."""
        return self.point_of_care or "Whole site"

    @cached_property
    def code(self) -> int:
        """The point of care's code in arrays."""
        return category_code(self.point_of_care)

    @property
    def seed(self) -> int:
        """What sets the scope's random draws apart. Stored scores depend on it, so it must never change."""
        return meaning_code(self.code)

    def __str__(self) -> str:
        return self.point_of_care or "the whole site"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scope) and self.code == other.code

    def __hash__(self) -> int:
        return hash(self.code)

    def __lt__(self, other: "Scope") -> bool:
        """The whole site sorts first."""
        return self.name < other.name


WHOLE_SITE = Scope()
