"""Decoder processes, so that a file that crashes or hangs its decoder harms no other.

They are plain subprocesses. A Dask worker is a daemon, which multiprocessing forbids to have children, and a process
pool that loses one worker fails every task in flight. Their output is discarded: decoders print paths and headers.
"""

import atexit
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path
from typing import Literal

import loky

from mmc_exporter.domain.fields import Fields
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels.pictures import Picture

CPU_SECONDS = 60.0  # of processor time, for one file
WAIT_SECONDS = 300.0  # on the clock, for each reply

UnreadableReason = Literal[
    "missing",
    "forbidden",
    "outside_root",
    "truncated",
    "oversized",
    "no_pixels",
    "unsupported",
    "undecodable",
    "crashed",
    "timed_out",
]

_PROGRAM = ["-P", "-m", "mmc_exporter.inputs.pixels.decoder"]
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each image's buffers back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}


@dataclass(frozen=True, kw_only=True)
class DecodeRequest:
    root: Path
    path: str = field(repr=False)
    fields: Fields
    size: int | None  # of the picture; None reads the header alone
    cpu_seconds: float


@dataclass(frozen=True)
class Decoded:
    header: dict[str, str | float] = field(repr=False)
    picture: Picture | None = field(default=None, repr=False)
    unreadable: UnreadableReason | None = None


class _Decoder:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, *_PROGRAM, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT},
            )
        try:
            self.receive()
        except (EOFError, OSError):
            self.stop()
            raise ExporterError(
                f"The image decoder does not start. To see why, run: {sys.executable} -c 'import {_PROGRAM[-1]}'"
            ) from None

    def receive(self) -> Decoded:
        if not self.connection.poll(WAIT_SECONDS):
            raise TimeoutError
        reply = self.connection.recv()
        if isinstance(reply, ExporterError):
            raise reply
        return reply

    def stop(self) -> None:
        self.connection.close()
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # a process that waits on a dead share may not die
            self.process.wait(5)


_idle: deque[_Decoder] = deque()
os.register_at_fork(after_in_child=_idle.clear)


def decode_files(root: Path, paths: Sequence[str], fields: Fields, size: int | None) -> list[Decoded]:
    """Read the files on all cores. Raises ExporterError where the share is at fault."""
    with ThreadPoolExecutor(loky.cpu_count()) as threads:
        return list(
            threads.map(
                _decode,
                [
                    DecodeRequest(root=root, path=path, fields=dict(fields), size=size, cpu_seconds=CPU_SECONDS)
                    for path in paths
                ],
            )
        )


@atexit.register
def stop_decoders() -> None:
    while _idle:
        _idle.pop().stop()


def _decode(request: DecodeRequest) -> Decoded:
    try:
        decoder = _idle.pop()
    except IndexError:
        decoder = _Decoder()
    result = _decode_with(decoder, request)
    # An earlier file may have damaged that process, or the kernel may have killed it for memory.
    return _decode_with(_Decoder(), request) if result.unreadable == "crashed" else result


def _decode_with(decoder: _Decoder, request: DecodeRequest) -> Decoded:
    result = None
    try:
        decoder.connection.send(request)
        result = decoder.receive()
        if request.size and not result.unreadable:
            result = decoder.receive()
    except (EOFError, OSError, ExporterError) as error:
        decoder.stop()
        waited = isinstance(error, TimeoutError)
        if isinstance(error, ExporterError):
            raise
        if waited and result is None:
            raise ExporterError(
                f"images.root: {request.root} gave no answer in {WAIT_SECONDS:g} s. Check the share and its server."
            ) from None
        timed_out = waited or decoder.process.returncode == -signal.SIGPROF
        return Decoded(result.header if result else {}, unreadable="timed_out" if timed_out else "crashed")
    _idle.append(decoder)
    return result
