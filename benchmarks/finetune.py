"""Fine-tuning on BreastMNIST, and the noise study there: python -m benchmarks.finetune [DATA_FOLDER]

Wu et al. claim that fine-tuning and the gate both steady the drift measures. This tests that on the test images,
against a library of the training and validation images.
"""

import argparse
import json
import tempfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.noise_kinds import CACHE, embed, gate_for
from mmc_exporter.cli.finetune import finetune

FROZEN = "facebook/dinov2-small"
FAULTS = [
    ("Gaussian", 0.001),
    ("Gaussian", 0.01),
    ("salt and pepper", 0.01),
    ("salt and pepper", 0.05),
    ("speckle", 0.01),
    ("speckle", 0.05),
    ("Poisson", 0.01),
    ("lighting", 0.3),
    ("inverted", 0),
    ("turned", 90),
]
WINDOWS = 200
WINDOW_IMAGES = 100
MOST_STRAYS = 30


def fine_tune(data: Path, output: Path, seed: int = 0) -> dict:
    """Run the command with its defaults, on the data set's own split."""
    arrays = np.load(data / "breastmnist.npz")
    with tempfile.TemporaryDirectory() as folder:
        for split in "train", "val", "test":
            labels = arrays[f"{split}_labels"].ravel()
            for number, (image, label) in enumerate(zip(arrays[f"{split}_images"], labels, strict=True)):
                file = Path(folder, split, str(label), f"{number:03}.png")
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(file)
        finetune.main([folder, "--output", str(output), "--seed", str(seed)], standalone_mode=False)
    return json.loads((output / "finetune.json").read_text())


def class_share(data: Path, encoder: str, split: str = "test") -> float:
    """The share of the variance of a split's embeddings that lies between the classes (η²), from 0 to 1.

    No classifier is fitted, so it moves only when the encoder does. AUROC also moves when only the head learns.
    """
    arrays = np.load(data / "breastmnist.npz")
    embeddings = embed(encoder, f"breast {split}", arrays[f"{split}_images"] / 255)
    centred, labels = embeddings - embeddings.mean(axis=0), arrays[f"{split}_labels"].ravel()
    classes = (centred[labels == label] for label in np.unique(labels))
    between = sum(len(members) * np.square(members.mean(axis=0)).sum() for members in classes)
    return float(between / np.square(centred).sum())


def noise_study(data: Path, encoder: str) -> None:
    arrays = np.load(data / "breastmnist.npz")
    known, test = np.concatenate([arrays["train_images"], arrays["val_images"]]) / 255, arrays["test_images"] / 255
    measure = gate_for(embed(encoder, "breast library", known), seed=0)
    clean = embed(encoder, "breast test", test)
    faulty = np.stack([embed(encoder, "breast test", test, *fault) for fault in FAULTS])

    print(f"{'':24}rejected  KS, gate off    cosine, off    KS, gate on     cosine, on")
    for (fault, strength), window in zip([("clean", 0), *FAULTS], [clean, *faulty], strict=True):
        rejected, *rest = astuple(measure(window))
        print(f"{fault + ' ' + str(strength):24}{rejected:8.1%}", *(f"{value:14.3f}" for value in rest))

    print(f"Mean ± deviation over {WINDOWS} windows of {WINDOW_IMAGES} images:")
    for most in 0, MOST_STRAYS:
        rng, found = np.random.default_rng(0), []
        for _ in range(WINDOWS):
            rows, strays = rng.choice(len(clean), WINDOW_IMAGES, replace=False), rng.integers(most + 1)
            window = clean[rows]
            window[:strays] = faulty[rng.integers(len(FAULTS), size=strays), rows[:strays]]
            found.append(astuple(measure(window)))
        (rejected, *means), (_, *deviations) = np.mean(found, axis=0), np.std(found, axis=0)
        cells = (f"{mean:.4f}±{deviation:.4f} " for mean, deviation in zip(means, deviations, strict=True))
        print(f"{f'up to {most} faulty':24}{rejected:8.1%} ", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", type=Path, default=CACHE / "breastmnist", help="it is trained only if it is absent")
    parser.add_argument("--seed", type=int, default=0, help="of that training")
    options = parser.parse_args()
    if not options.model.exists():
        fine_tune(options.data, options.model, options.seed)
    print((options.model / "finetune.json").read_text())
    for title, encoder in ("Frozen", FROZEN), ("Fine-tuned", str(options.model.absolute())):
        print(f"\n{title}")
        print(f"Variance of the test embeddings between the classes: {class_share(options.data, encoder):.1%}")
        noise_study(options.data, encoder)


if __name__ == "__main__":
    main()
