"""The program of a decoder process: it reads one file at a time for `decoder_pool`.

Each request gets two replies. The first comes when all reading from the share is over, and the second when decoding
is. So the parent can tell a share that hangs from a decoder that does, and keeps the header of a file that crashes.
"""

import errno
import io
import os
import resource
import signal
import stat
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from PIL import Image

from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels import formats
from mmc_exporter.inputs.pixels.decoder_pool import Decoded, DecodeRequest, UnreadableReason
from mmc_exporter.inputs.pixels.formats import UnreadableError

MAX_FILE_BYTES = 2**30
MAX_MEMORY_BYTES = 4 * 2**30

# Any other error number is the share's fault, not one file's.
_FILE_FAULTS: dict[int, UnreadableReason] = {
    **dict.fromkeys([errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP], "missing"),
    **dict.fromkeys([errno.EACCES, errno.EPERM], "forbidden"),
}


class _WatchedFile(io.BufferedReader):
    """A file that remembers read errors and short reads, which pydicom swallows or reports as bad DICOM."""

    failure: OSError | None = None
    ended_early = False

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            data = super().read(min(size, MAX_FILE_BYTES) if size else size)  # a damaged length may ask for 4 GiB
        except OSError as error:
            self.failure = error
            raise
        if data:
            self.ended_early = len(data) < (size or 0)
        elif size not in (0, 8):  # a complete data set ends with a failed read of the next 8-byte tag
            self.ended_early = True
        return data


def serve(connection: Connection) -> None:
    Image.MAX_IMAGE_PIXELS = None  # the limit is formats.MAX_PIXELS
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold a patient's file
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    connection.send("ready")
    while True:
        request: DecodeRequest = connection.recv()  # EOFError ends this process with its parent
        # SIGPROF kills even inside native code, and counts processor time, so a busy machine blames no file.
        signal.setitimer(signal.ITIMER_PROF, request.cpu_seconds)
        for reply in replies(request):
            connection.send(reply)


def replies(request: DecodeRequest) -> Iterator[Decoded | ExporterError]:
    """Yield the header, then the picture. There is no second reply after a failure, or if no picture is wanted."""
    try:
        found, dicom, data = _read(request)
    except UnreadableError as error:
        yield _root_outage(request.root) or Decoded({}, unreadable=error.reason)
        return
    except OSError as error:
        reason = _FILE_FAULTS.get(error.errno or 0)
        yield _root_outage(request.root) or (Decoded({}, unreadable=reason) if reason else _outage(request.root, error))
        return
    yield found
    if request.size and not found.unreadable:
        try:
            yield Decoded(
                found.header, (formats.dicom_picture if dicom else formats.bitmap_picture)(data, request.size)
            )
        except Exception as error:
            yield Decoded(found.header, unreadable=_reason(error))


def _read(request: DecodeRequest) -> tuple[Decoded, bool, bytes]:
    path = _locate(request.root, request.path)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("missing")
    with _WatchedFile(io.FileIO(path)) as file:
        dicom = formats.is_dicom(file.read(132))
        file.seek(0)
        try:
            found = Decoded((formats.dicom_header if dicom else formats.bitmap_header)(file, request.fields))
        except Exception as error:
            found = Decoded({}, unreadable=_reason(error))
        if file.failure:
            raise file.failure
        if file.ended_early and file.tell() >= status.st_size:
            raise UnreadableError("truncated")  # a kVp of 120 may have been cut to 12
        if found.unreadable or not request.size:
            return found, dicom, b""
        if status.st_size > MAX_FILE_BYTES:
            return Decoded(found.header, unreadable="oversized"), dicom, b""
        file.seek(0)
        return found, dicom, file.read()


def _locate(root: Path, name: str) -> Path:
    if "\0" in name:
        raise UnreadableError("missing")
    # A PACS on Windows stores its paths with backslashes.
    path = Path(os.path.realpath(root / name.replace("\\", "/")))
    if not path.is_relative_to(os.path.realpath(root)):
        raise UnreadableError("outside_root")
    return path


def _reason(error: Exception) -> UnreadableReason:
    if isinstance(error, UnreadableError):
        return error.reason
    return "oversized" if isinstance(error, MemoryError) else "undecodable"


def _root_outage(root: Path) -> ExporterError | None:
    try:
        with os.scandir(root) as entries:
            if next(entries, None):
                return None
    except OSError as error:
        return _outage(root, error)
    return ExporterError(f"images.root: {root} is empty. Mount the share there, or correct the setting.")


def _outage(root: Path, error: OSError) -> ExporterError:
    cause = os.strerror(error.errno or errno.EIO)  # the error's own text would name the file
    return ExporterError(f"images.root: cannot read {root} ({cause}). Check that the share is mounted and readable.")


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
