"""Giving DuckDB a CSV file with one kind of line ending, since it reads no other in its strict mode.

Its lenient mode takes any, but it also drops surplus cells, and the rows that follow a stray quote.
"""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from mmc_exporter.errors import ExporterError

_BLOCK = 1 << 20


@contextmanager
def with_one_line_ending(path: Path) -> Iterator[str]:
    """The file's path or, if it mixes line endings as two joined exports do, that of a copy which has no name."""
    if not _mixes_line_endings(path):
        yield str(path)
        return
    with _as_text(path) as text, tempfile.TemporaryFile("w", encoding="latin-1", newline="") as copy:
        shutil.copyfileobj(text, copy, _BLOCK)
        copy.seek(0)
        yield f"/dev/fd/{copy.fileno()}"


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
