"""From image files to header fields and embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.fields import Fields
from mmc_exporter.encoders.selection import load_encoder
from mmc_exporter.inputs.pixels.decoder_pool import UnreadableReason, decode_files


@dataclass(frozen=True)
class FileResult:
    """The header and embedding read from one file. A file whose pixels are unreadable may still have a header."""

    header: dict[str, str | float] = field(repr=False)
    embedding: NDArray[np.float32] | None = field(repr=False)
    unreadable: UnreadableReason | None


def read_files(images: ImagesConfig, paths: Sequence[str], fields: Fields, *, embed: bool) -> list[FileResult]:
    """Read and embed image files, with one result for each path.

    Without `embed`, or with the encoder `none`, only headers are read.

    A bad file never raises. An outage of the share or the encoder raises ExporterError. The encoder and the decoder
    processes stay alive for the next call.
    """
    encoder = load_encoder(images) if embed and paths else None
    files = decode_files(images.root, paths, fields, encoder.size if encoder else None)
    pictures = [file.picture for file in files if file.picture is not None]
    embeddings = iter(encoder.embed(pictures) if encoder and pictures else np.empty(0, np.float32))
    return [
        FileResult(file.header, None if file.picture is None else next(embeddings), file.unreadable) for file in files
    ]
