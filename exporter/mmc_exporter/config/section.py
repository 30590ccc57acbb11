"""What every section of a settings file shares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """The base of every section of a settings file: keys and their typed values. An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    place: ClassVar[str]  # what follows "It belongs under", in the message about a misplaced key
    unsupported: ClassVar[Mapping[str, str]] = {}  # keys that are refused, each with what to do instead


def folder_of(info: ValidationInfo) -> Path:
    """The folder of the file that is being read."""
    return (info.context or {}).get("folder", Path())


def absolute(path: Path, info: ValidationInfo) -> Path:
    return (folder_of(info) / path.expanduser()).absolute()


AbsolutePath = Annotated[Path, AfterValidator(absolute)]
