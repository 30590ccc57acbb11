"""Giving DuckDB a CSV file with one kind of line ending, since it reads no other in its strict mode.

Its lenient mode takes any, but it also drops surplus cells, and the rows that follow a stray quote.
"""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from mmc_exporter.errors import ExporterError

_BLOCK = 1 << 20
_REPORT_HEADER = re.compile(r"report[\W_]*text", re.IGNORECASE)


@contextmanager
def with_one_line_ending(path: Path) -> Iterator[str]:
    """The file's path or, if it mixes line endings as two joined exports do, that of a copy which has no name."""
    if not _mixes_line_endings(path):
        yield str(path)
        return
    with _as_text(path) as text, _nameless_file(path) as copy:
        shutil.copyfileobj(text, copy, _BLOCK)
        copy.seek(0)
        yield f"/dev/fd/{copy.fileno()}"


def beginning_of(path: Path) -> str:
    """Enough of the file to hold its header, read as Latin-1."""
    with _as_text(path) as text:
        return text.read(_BLOCK)


def _nameless_file(original: Path) -> IO[str]:
    """A file for the copy. If the original has reports it is held in memory, since they must never reach a disk."""
    if _REPORT_HEADER.search(beginning_of(original)):
        return os.fdopen(os.memfd_create("mmc-exporter"), "w", encoding="latin-1", newline="")
    return tempfile.TemporaryFile("w", encoding="latin-1", newline="")


def _mixes_line_endings(path: Path) -> bool:
    """Also raises if the last quote opens a cell. In a long file, DuckDB would end there without a word."""
    quotes, before_last_quote, previous = 0, "", "\n"
    with _as_text(path) as text:
        while block := text.read(_BLOCK):
            if found := block.count('"'):
                quotes += found
                before_last_quote = (previous + block)[block.rindex('"')]
            previous = block[-1]
        if quotes % 2 and before_last_quote in ",;|\t\n":
            raise ExporterError(f"{path.name}: its last quote is never closed. Check that the file is complete.")
        return isinstance(text.newlines, tuple)


def _as_text(path: Path) -> io.TextIOWrapper:
    """The file, unpacked, with every line ending as a line feed. Latin-1 passes all other bytes through unchanged."""
    return io.TextIOWrapper(pa.input_stream(path), encoding="latin-1")
