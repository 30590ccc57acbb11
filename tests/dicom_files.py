"""Writes DICOM files for tests."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def write_dicom(path, pixels, **tags):
    """Save `pixels` (8 or 16 bits; frames first, colour last) as given, and return the path.

    `tags` are DICOM keywords; None leaves one out. `TransferSyntaxUID` may name a compressed syntax. The default
    `PhotometricInterpretation` is MONOCHROME2, or RGB where the last axis has 3 values.
    """
    pixels = np.ascontiguousarray(pixels)
    syntax = uid.UID(tags.pop("TransferSyntaxUID", uid.ExplicitVRLittleEndian))
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.Modality = "CR"
    dataset.set_pixel_data(
        pixels,
        tags.pop("PhotometricInterpretation", "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2"),
        tags.pop("BitsStored", 8 * pixels.itemsize),
    )
    if syntax.is_compressed:
        # GDCM's RLE encoder aborts the process on some image sizes.
        dataset.compress(syntax, encoding_plugin="pydicom" if syntax == uid.RLELossless else "")
    else:
        dataset.file_meta.TransferSyntaxUID = syntax
    for keyword, value in tags.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)
