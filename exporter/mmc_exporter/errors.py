"""Failures that a person can act on."""

import logging
import os
import traceback
from pathlib import Path

log = logging.getLogger(__name__)


class ExporterError(Exception):
    """A failure whose text names the thing, the cause and the next step, and holds no identifier or secret."""


class SourceDownError(ExporterError):
    """The mirror or file could not be reached or read, as opposed to holding something wrong."""


def describe(error: BaseException) -> str:
    """One safe line about any failure. An unforeseen one's own text could quote a row, so only its place is given."""
    if isinstance(error, ExporterError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Give the exporter more, as docs/sizing.md says."
    frames = traceback.extract_tb(error.__traceback__)
    log.debug("where it failed:\n%s", "".join(traceback.format_list(frames)))
    if isinstance(error, OSError) and error.errno:
        return f"the system refused: {os.strerror(error.errno)}."
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"unexpected {type(error).__name__}{place}. Please report it, with the output of --log.level debug."
