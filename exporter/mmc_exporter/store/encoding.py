"""Dataclasses as JSON text, and rows as digests."""

import json
from collections.abc import Mapping
from datetime import date
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar

from pydantic import TypeAdapter

from mmc_exporter.domain.scope import Scope

T = TypeVar("T")

_adapter = cache(TypeAdapter)


def to_json(kind: Any, value: Any) -> str:
    return _adapter(kind).dump_json(value, exclude_defaults=True, by_alias=True).decode()


def from_json(kind: type[T], text: str) -> T:
    return _adapter(kind).validate_json(text)  # type: ignore[arg-type]


def by_scope_to_json(kind: type[T], values: Mapping[Scope, T]) -> str:
    return to_json(dict[str, kind], {scope.name: value for scope, value in values.items()})  # type: ignore[valid-type]


def by_scope_from_json(kind: type[T], text: str) -> dict[Scope, T]:
    return {Scope.named(name): value for name, value in from_json(dict[str, kind], text).items()}  # type: ignore[valid-type]


def canonical(value: Any) -> str:
    """JSON that is the same for the same value, in every release."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_iso)


def row_digest(row: Mapping[Any, Any]) -> str:
    """SHA-256 of a row's values. NULLs are left out, so that a later format can add a column."""
    # Adding zero turns −0.0 into 0.0, as SQLite does.
    values = {str(name): v + 0.0 if isinstance(v, float) else v for name, v in row.items() if v is not None}
    return sha256(canonical(values).encode()).hexdigest()


def _iso(value: date) -> str:
    return value.isoformat()
