"""From full-size radiographs to embeddings, beside pydicom and the stock pipeline: python -m benchmarks.embedding

Both sides run on one core, in turns, after a warm-up. Processor time includes the decoder processes.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pydicom
import torch
import transformers
from PIL import Image
from pydicom import uid

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.encoders import selection, vision_model
from mmc_exporter.encoders.files import read_files
from mmc_exporter.encoders.model_folder import find_model

ROUNDS = 3


def write_files(data: Path, folder: Path) -> dict[str, list[str]]:
    """The three radiographs as they come, in JPEG 2000, and again uncompressed and in JPEG-LS."""
    names: dict[str, list[str]] = {"JPEG 2000": [], "uncompressed": [], "JPEG-LS": []}
    for source in sorted((data / "dicom").glob("RG*.dcm")):
        for kind, listed in names.items():
            listed.append(f"{kind} {source.name}")
        shutil.copyfile(source, folder / names["JPEG 2000"][-1])
        dataset = pydicom.dcmread(source)
        dataset.decompress()
        dataset.save_as(folder / names["uncompressed"][-1])
        dataset.compress(uid.JPEGLSLossless)
        dataset.save_as(folder / names["JPEG-LS"][-1])
    return names


def stock(pipeline: Callable, folder: Path, names: list[str]) -> list:
    images = []
    for name in names:
        dataset = pydicom.dcmread(folder / name)
        values = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset).astype(np.float32)
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            values = -values
        low, high = np.percentile(values, [1, 99]).tolist()
        images.append(Image.fromarray((np.clip((values - low) / (high - low), 0, 1) * 255).astype(np.uint8)))
    return pipeline(images, pool=True, batch_size=len(images))


def processor_seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        this = psutil.Process()
        return sum(sum(process.cpu_times()[:2]) for process in [this, *this.children(recursive=True)])

    before = used()
    work()
    return used() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        config = ImagesConfig(root=Path(scratch))
        files = write_files(data, config.root)
        model = str(find_model(config.encoder).path)
        pipeline = transformers.pipeline("image-feature-extraction", model=model, device="cpu")
        without_bfloat16 = mock.patch.object(vision_model, "best_dtype", return_value=torch.float32)
        for precision in nullcontext(), without_bfloat16:
            with precision:
                selection._load_model.cache_clear()
                dtype = vision_model.best_dtype(vision_model.best_device())
                for kind, names in files.items():
                    sides = [
                        partial(stock, pipeline, config.root, names),
                        partial(read_files, config, names, STANDARD_FIELDS, embed=True),
                    ]
                    rounds = [[processor_seconds(side) for side in sides] for _ in range(1 + ROUNDS)][1:]
                    theirs, ours = 1000 * np.median(rounds, axis=0) / len(names)
                    print(f"{dtype!s:15}{kind:13} stock {theirs:4.0f} ms, ours {ours:4.0f} ms: {theirs / ours:.2f}×")


if __name__ == "__main__":
    main()
