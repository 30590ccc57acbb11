"""The noise study of Wu et al. on chest radiographs: python -m benchmarks.noise [DATA_FOLDER] [--plot FILE]

Each of 20 seeded splits makes a library of 450 NIH images, and measures the other 171 with each fault.
"""

import argparse
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from benchmarks.noise_kinds import Measures, embed, gate_for
from mmc_exporter.encoders import selection, vision_model
from mmc_exporter.inputs.pixels import pictures

ENCODER = "facebook/dinov2-small"
SPLITS = 20
LIBRARY = 450
SAMPLE = 150  # a fault outside TARGETS is put on this many images, and a split measures those that it left out

TARGETS = [("clean", 0), ("inverted", 0), ("turned", 90), ("speckle", 0.05)]
RISING = {
    "Gaussian": [0.0002, 0.001, 0.005, 0.02],
    "salt and pepper": [0.0005, 0.002, 0.01],
    "speckle": [0.001, 0.003, 0.01, 0.05],
    "Poisson": [0.0005, 0.002, 0.01],
    "lighting": [0.1, 0.3, 0.8],
}
AT_FULL_SIZE = [("inverted", 0), ("salt and pepper", 0.01), ("speckle", 0.01), ("Gaussian", 0.001)]


def radiographs(paths: list[Path], side: int | None = None) -> Iterator[np.ndarray]:
    """An enlarged image gets a detector's grain, or any noise at all would set it apart from the library."""
    rng = np.random.default_rng(1)
    for path in paths:
        image = Image.open(path).convert("L")
        if side:
            large = np.asarray(image.resize((side, side), Image.Resampling.BICUBIC), np.float32) / 255
            yield large + 0.008 * rng.standard_normal(large.shape, np.float32)
        else:
            yield np.asarray(image, np.float32) / 255


class Study:
    def __init__(self, data: Path, side: int | None = None, variant: str = "") -> None:
        paths = sorted((data / "nih-images").iterdir())
        self.paths = [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]
        self.side, self.variant = side, variant
        clean = self.embeddings("clean", 0, len(paths))
        orders = [np.random.default_rng(seed).permutation(len(paths)) for seed in range(1, SPLITS + 1)]
        self.splits = [(gate_for(clean[order[:LIBRARY]], seed), order[LIBRARY:]) for seed, order in enumerate(orders)]

    def embeddings(self, fault: str, strength: float, count: int) -> np.ndarray:
        label = f"nih {count} {self.side} {self.variant}"
        return embed(ENCODER, label, radiographs(self.paths[:count], self.side), fault, strength)

    def measure(self, fault: str, strength: float, *, sample: bool) -> Measures:
        whole = fault == "clean" or ((fault, strength) in TARGETS and not self.side)
        faulty = self.embeddings(fault, strength, len(self.paths) if whole else SAMPLE)
        return mean([gate(faulty[rest[rest < SAMPLE] if sample else rest]) for gate, rest in self.splits])

    def measure_float32(self) -> Measures:
        """Clean images embedded on a machine without bfloat16, against this machine's library."""
        selection._load_model.cache_clear()
        with mock.patch.object(vision_model, "best_dtype", return_value=torch.float32):
            clean = embed(ENCODER, "nih float32", radiographs(self.paths[:SAMPLE]))
        selection._load_model.cache_clear()
        return mean([gate(clean[rest[rest < SAMPLE]]) for gate, rest in self.splits])

    def measure_other_hospital(self, data: Path) -> Measures:
        other = embed(ENCODER, "hannover", radiographs(sorted((data / "hannover-images").iterdir())))
        return mean([gate(other) for gate, _ in self.splits])


def mean(measures: list[Measures]) -> Measures:
    return Measures(*np.mean([astuple(one) for one in measures], axis=0))


def show(label: str, found: Measures) -> Measures:
    print(f"{label:52} {found.rejected:8.1%}", *(f"{value:9.3f}" for value in astuple(found)[1:]), flush=True)
    return found


def plot(curves: dict[str, list[Measures]], file: Path) -> None:
    from matplotlib.figure import Figure

    units = {"salt and pepper": "share of pixels", "lighting": "added gain", "Poisson": "variance at white"}
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    grid = figure.subplots(3, len(curves), sharex="col", sharey="row")
    for (top, middle, bottom), (fault, curve) in zip(grid.T, curves.items(), strict=True):
        strengths = [f"{strength:g}" for strength in [0, *RISING[fault]]]
        top.plot(strengths, [100 * point.rejected for point in curve], "o-", color="C3")
        for axes, name in (middle, "ks"), (bottom, "cosine"):
            axes.plot(strengths, [getattr(point, name) for point in curve], "o-", label="all images")
            axes.plot(strengths, [getattr(point, f"accepted_{name}") for point in curve], "s--", label="accepted")
        top.set_title(fault[0].upper() + fault[1:])
        bottom.set_xlabel(units.get(fault, "variance"))
        bottom.tick_params(axis="x", labelsize=8)
    for axes, name in zip(grid[:, 0], ["Rejected, %", "KS statistic", "Cosine of means"], strict=True):
        axes.set_ylabel(name)
    grid[2, -1].legend(loc="lower left")
    figure.savefig(file, dpi=90)
    Image.open(file).convert("RGB").quantize(64).save(file, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    print(f"{'':52} rejected        KS    cosine  and of the accepted")

    study = Study(options.data)
    for fault, strength in TARGETS:
        show(f"{fault} {strength}, all images", study.measure(fault, strength, sample=False))
    show("another hospital", study.measure_other_hospital(options.data))
    for fault, strength in ("turned", 180), ("mirrored", 0):
        show(f"{fault} {strength}", study.measure(fault, strength, sample=True))
    clean = show("clean", study.measure("clean", 0, sample=True))
    show("clean, in float32", study.measure_float32())
    curves = {
        fault: [clean, *(show(f"{fault} {s}", study.measure(fault, s, sample=True)) for s in strengths)]
        for fault, strengths in RISING.items()
    }
    if options.plot:
        plot(curves, options.plot)

    for variant, gain in ("", pictures.GRAIN_GAIN), ("plain scaling", 0):
        with mock.patch.object(pictures, "GRAIN_GAIN", gain):
            study = Study(options.data, 2048, variant)
            for fault, strength in [("clean", 0), *AT_FULL_SIZE]:
                found = study.measure(fault, strength, sample=fault != "clean")
                show(f"{fault} {strength} at 2,048 px {variant}", found)


if __name__ == "__main__":
    main()
