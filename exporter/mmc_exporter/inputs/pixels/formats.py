"""Decoding DICOM, PNG and JPEG. It runs in a decoder process only, since a damaged file can crash a native decoder."""

import io
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import get_expected_length, get_j2k_parameters, pixel_array

from mmc_exporter.domain.fields import Fields
from mmc_exporter.inputs.pixels.decoder_pool import UnreadableReason
from mmc_exporter.inputs.pixels.header import Header, read_header
from mmc_exporter.inputs.pixels.pictures import Picture, is_large, render

MAX_PIXELS = 64_000_000  # in one frame

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_BITMAP_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # how DICOM starts where it has no preamble
_NATIVE_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class UnreadableError(Exception):
    """One file cannot be read, through a fault of its own and not of the share."""

    def __init__(self, reason: UnreadableReason) -> None:
        super().__init__(reason)
        self.reason = reason


def is_dicom(start: bytes) -> bool:
    """Whether a file whose first 132 bytes are `start` is DICOM, as opposed to PNG or JPEG."""
    if start[128:132] == b"DICM" or start.startswith(_FIRST_GROUPS):
        return True
    if start.startswith(_BITMAP_SIGNATURES):
        return False
    raise UnreadableError("truncated" if len(start) < 132 and not any(start[:128]) else "unsupported")


def dicom_header(file: BinaryIO, fields: Fields) -> Header:
    return read_header(pydicom.dcmread(file, stop_before_pixels=True, force=True), fields)


def bitmap_header(file: BinaryIO, fields: Fields) -> Header:
    dataset = Dataset()
    dataset.Columns, dataset.Rows = _open_bitmap(file).size
    return read_header(dataset, fields)


def bitmap_picture(data: bytes, size: int) -> Picture:
    image = _open_bitmap(io.BytesIO(data))
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError("oversized")
    try:
        image = ImageOps.exif_transpose(image)
    except OSError as error:
        raise UnreadableError("truncated" if "truncated" in str(error).lower() else "undecodable") from None
    return render(np.asarray(image if image.mode in ("L", "I", "I;16") else image.convert("RGB")), size)


def dicom_picture(data: bytes, size: int) -> Picture:
    """Render a DICOM file's middle frame.

    The percentiles take the place of the VOI window, which is only one way to look at it.
    """
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = _NATIVE_SYNTAXES[dataset.original_encoding]  # type: ignore[index]
    _check_pixel_data(dataset)
    frames = dataset.NumberOfFrames = int(dataset.get("NumberOfFrames") or 1)
    interpretation = dataset.PhotometricInterpretation
    has_lut = bool(dataset.get("ModalityLUTSequence"))

    # Of a linear rescale, only the sign outlasts the percentiles.
    invert = (interpretation == "MONOCHROME1") != (not has_lut and float(dataset.get("RescaleSlope") or 1) < 0)
    if interpretation.startswith("MONOCHROME") and not has_lut and (half := _half_size(dataset, frames)) is not None:
        return render(half, size, invert=invert, halved=True)

    # pydicom would try GDCM first, which takes longer on JPEG-LS.
    plugin = "pyjpegls" if dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes else ""
    try:
        pixels = pixel_array(dataset, index=frames // 2, decoding_plugin=plugin)
    except RuntimeError:
        if _needs_libjpeg(dataset):
            raise UnreadableError("unsupported") from None
        raise
    if interpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)[..., :3]
    elif has_lut:
        pixels = apply_modality_lut(pixels.astype(np.int32), dataset)  # its index overflows a narrower type
    return render(pixels, size, invert=invert)


def _open_bitmap(file: BinaryIO) -> Image.Image:
    return Image.open(file, formats=["PNG", "JPEG"])


def _check_pixel_data(dataset: Dataset) -> None:
    if not dataset:  # pydicom drops every element when compressed pixel data ends early
        raise UnreadableError("truncated")
    stored = next(filter(None, map(dataset.get, _PIXEL_KEYWORDS)), None)
    if stored is None:
        raise UnreadableError("no_pixels")
    if dataset.Rows * dataset.Columns > MAX_PIXELS:
        raise UnreadableError("oversized")
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableError("unsupported") from None
    if not syntax.is_compressed and len(stored) < get_expected_length(dataset):
        raise UnreadableError("truncated")


def _needs_libjpeg(dataset: Dataset) -> bool:
    syntax = dataset.file_meta.TransferSyntaxUID
    lossy_12_bit = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
    return lossy_12_bit and "pylibjpeg" not in get_decoder(syntax).available_plugins


def _half_size(dataset: Dataset, frames: int) -> np.ndarray | None:
    """A large JPEG 2000 frame at half size, where its codestream and header agree on what the values mean."""
    if dataset.file_meta.TransferSyntaxUID not in uid.JPEG2000TransferSyntaxes:
        return None
    # At 8 bits, the rounding inside the wavelet transform is large enough to move the embedding.
    if not is_large(dataset.Rows, dataset.Columns) or dataset.PixelRepresentation or not 8 < dataset.BitsStored <= 16:
        return None
    # A valid file may have no lower resolution to decode. Any real fault shows again at full size.
    with suppress(OSError, ValueError):
        frame = get_frame(dataset.PixelData, frames // 2, number_of_frames=frames)
        stream = get_j2k_parameters(frame)
        image = Image.open(io.BytesIO(frame), formats=["JPEG2000"])
        found = (stream.get("precision"), stream.get("is_signed"), image.size, len(image.getbands()))
        if found == (dataset.BitsStored, False, (dataset.Columns, dataset.Rows), 1):
            image.reduce = 1  # type: ignore[assignment, method-assign]
            image.load()
            return np.asarray(image)
    return None
