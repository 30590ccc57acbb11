"""What every section of a settings file shares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from mmc_exporter.domain.columns import PREDICTION_PREFIX, normal_name

T = TypeVar("T")


class Section(BaseModel):
    """The base of every section of a settings file: keys and their typed values. An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    place: ClassVar[str]  # what follows "It belongs under", in the message about a misplaced key
    unsupported: ClassVar[Mapping[str, str]] = {}  # keys that are refused, each with what to do instead


def by_finding(entries: dict[str, T]) -> dict[str, T]:
    """The entries under their findings' own names, however the config spells them."""
    named = {normal_name(name).removeprefix(PREDICTION_PREFIX): entry for name, entry in entries.items()}
    if len(named) < len(entries):
        raise ValueError("one finding is given twice, in two spellings")
    return named


def folder_of(info: ValidationInfo) -> Path:
    """The folder of the file that is being read."""
    return (info.context or {}).get("folder", Path())


def absolute(path: Path, info: ValidationInfo) -> Path:
    return (folder_of(info) / path.expanduser()).absolute()


AbsolutePath = Annotated[Path, AfterValidator(absolute)]
