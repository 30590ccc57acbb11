"""The faults of the noise study (Wu et al., section IV-D), and what the gate makes of an image set that has them."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmc_exporter.config import ImagesConfig
from mmc_exporter.detectors.gate.sketch import build_gate, compare_accepted, mean_unit
from mmc_exporter.encoders.selection import identify, load_encoder
from mmc_exporter.inputs.pixels.pictures import render

CACHE = Path(tempfile.gettempdir()) / "mmc-noise-study"
FEWEST_ACCEPTED = 10


def _salt_and_pepper(image: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    draw = rng.random(image.shape, np.float32)
    return np.where(draw < share, draw < share / 2, image)


# Each takes an image of values from 0 to 1, a strength, and a source of random numbers.
FAULTS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "clean": lambda x, _, rng: x,
    "Gaussian": lambda x, variance, rng: x + variance**0.5 * rng.standard_normal(x.shape, np.float32),
    "salt and pepper": _salt_and_pepper,
    "speckle": lambda x, variance, rng: x * (1 + variance**0.5 * rng.standard_normal(x.shape, np.float32)),
    "Poisson": lambda x, variance, rng: rng.poisson(x / variance) * variance,  # the variance at white
    "lighting": lambda x, gain, rng: x * (1 + gain),
    "inverted": lambda x, _, rng: 1 - x,
    "turned": lambda x, degrees, rng: np.rot90(x, int(degrees) // 90),
    "mirrored": lambda x, _, rng: x[:, ::-1],
}


def embed(encoder: str, label: str, images: Iterable[np.ndarray], fault: str = "clean", strength: float = 0):
    """Embeddings of the images with that fault, kept on disk under `label` for the next run."""
    config = ImagesConfig(root=Path(), encoder=encoder)
    identity = identify(config)
    key = repr((identity.weights, identity.preprocessing, label, fault, float(strength)))
    file = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()}.npy"
    if not file.exists():
        model, rng = load_encoder(config), np.random.default_rng(0)
        faulty = (np.clip(FAULTS[fault](image, strength, rng), 0, 1) for image in images)
        embeddings = model.embed([render(np.rint(image * 4095).astype(np.uint16), model.size) for image in faulty])
        CACHE.mkdir(mode=0o700, exist_ok=True)
        np.save(file, embeddings)
    return np.load(file)


@dataclass(frozen=True)
class Measures:
    rejected: float
    ks: float  # of all images, as with the gate off
    cosine: float
    accepted_ks: float  # NaN with under FEWEST_ACCEPTED accepted images
    accepted_cosine: float


def gate_for(library: np.ndarray, seed: int) -> Callable[[np.ndarray], Measures]:
    """Build a gate, with the library spread over 60 days. Returns a function that measures a window against it."""
    count = len(library)
    gate, held_out = build_gate(library, np.arange(count) % 60, np.arange(count, dtype=np.uint64), seed)
    kept = held_out >= gate.threshold
    everything, accepted = (held_out, mean_unit(library)), (held_out[kept], mean_unit(library[kept]))

    def measure(window: np.ndarray) -> Measures:
        similarities = gate.similarities(window)
        passed = similarities >= gate.threshold
        off = compare_accepted(similarities, window, *everything)
        on = (np.nan,) * 3
        if passed.sum() >= FEWEST_ACCEPTED:
            on = compare_accepted(similarities[passed], window[passed], *accepted)
        return Measures(1 - passed.mean(), off[0], off[2], on[0], on[2])

    return measure
