"""From labelled images to a model folder that `images.encoder` accepts."""

import json
import logging
import shutil
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import save_file

from mmc_exporter.domain.auroc import weighted_auroc
from mmc_exporter.domain.fields import field_named
from mmc_exporter.encoders.labelled import TEST, TRAIN, VALIDATION, Labelled, split_images
from mmc_exporter.encoders.model_folder import PREPROCESSOR, ModelFolder
from mmc_exporter.encoders.training import Recipe, Trained, train
from mmc_exporter.encoders.vision_model import VisionModel
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels.decoder_pool import Decoded, decode_files
from mmc_exporter.progress import progress

log = logging.getLogger(__name__)

_FILES_AT_ONCE = 64


@dataclass(frozen=True)
class Figures:
    accuracy: float
    auroc: float  # the mean over the outputs that have both classes


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of a fine-tuning, saved in the model's folder as finetune.json. It names no image or patient."""

    base: str
    base_weights: str
    recipe: Recipe
    outputs: tuple[str, ...]
    images: dict[str, int]
    unreadable: dict[str, int]
    epoch: int
    frozen: Figures  # on the test images, which chose nothing
    tuned: Figures


def finetune(data: Labelled, base: ModelFolder, recipe: Recipe, output: Path) -> Report:
    """Fine-tune `base`, and save it in the new folder `output`, which appears whole or not at all.

    Nothing is overwritten.
    """
    try:
        if output.exists():
            raise ExporterError(f"{output} already exists, and a calibration may depend on it. Name a new folder.")
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".finetune-") as scratch:
            report = _finetune(data, base, recipe, Path(scratch) / "model")
            (Path(scratch) / "model").rename(output)
    except OSError as error:
        raise ExporterError(f"{output} cannot be written ({error.strerror}). Choose another place.") from None
    return report


def figures(logits: NDArray[np.float32], labels: NDArray[np.float32], *, exclusive: bool) -> Figures:
    known = ~np.isnan(labels)
    right = logits.argmax(axis=1) == labels.argmax(axis=1) if exclusive else ((logits > 0) == labels)[known]
    aurocs = [
        weighted_auroc(logits[known[:, i], i], labels[known[:, i], i])
        for i in np.flatnonzero(_has_both_classes(labels))
    ]
    return Figures(float(right.mean()), float(np.mean(aurocs)))


def _finetune(data: Labelled, base: ModelFolder, recipe: Recipe, folder: Path) -> Report:
    model = VisionModel(base)
    files = _decode_images(data, base.size)
    unreadable = dict(Counter[str](file.unreadable for file in files if file.unreadable))
    kept = [row for row, file in enumerate(files) if file.picture is not None]
    reasons = ", ".join(f"{count} {reason}" for reason, count in unreadable.items())
    if len(kept) < len(files) / 2:
        raise ExporterError(f"Most of the images cannot be read ({reasons}). Check their paths, and --root.")
    if unreadable:
        log.warning("Leaving out unreadable files: %s", reasons)

    labels = data.labels[kept]
    patients = [data.patients[row] or files[row].header.get("patient_id") or row for row in kept]
    splits = split_images(labels, patients, [data.splits[row] for row in kept], recipe.seed)
    rows = {split: np.flatnonzero(splits == split) for split in (TRAIN, VALIDATION, TEST)}
    for split, members in rows.items():
        if not _has_both_classes(labels[members]).any():
            raise ExporterError(
                f"The {split} set has {len(members)} images, and not two classes among them. Add images from more "
                "patients: one patient's images, by patient_id or DICOM's PatientID, all go in one set."
            )

    pictures = [file.picture for file in files if file.picture is not None]
    trained = train(model, pictures, labels, rows[TRAIN], rows[VALIDATION], recipe, folder.parent)
    frozen, tuned = (
        figures(logits[rows[TEST]], labels[rows[TEST]], exclusive=data.exclusive)
        for logits in (trained.frozen_logits, trained.tuned_logits)
    )
    counts = {split: len(members) for split, members in rows.items()}
    report = Report(
        base=base.name,
        base_weights=base.digest,
        recipe=recipe,
        outputs=data.outputs,
        images=counts,
        unreadable=unreadable,
        epoch=trained.epoch,
        frozen=frozen,
        tuned=tuned,
    )
    _save(model, trained, report, folder)
    return report


def _decode_images(data: Labelled, size: int) -> list[Decoded]:
    files: list[Decoded] = []
    with progress("Reading images", len(data.paths)) as advance:
        for start in range(0, len(data.paths), _FILES_AT_ONCE):
            paths = data.paths[start : start + _FILES_AT_ONCE]
            files += decode_files(data.root, paths, {"patient_id": field_named("patient_id")}, size)
            advance(len(paths))
    return files


def _has_both_classes(labels: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.logical_and((labels == 0).any(axis=0), (labels == 1).any(axis=0))


def _save(model: VisionModel, trained: Trained, report: Report, folder: Path) -> None:
    weights = {name: tensor for name, tensor in model.pretrained.state_dict().items() if name not in model.absent}
    model.pretrained.save_pretrained(folder, state_dict=weights)
    shutil.copyfile(model.folder.path / PREPROCESSOR, folder / PREPROCESSOR)
    save_file(trained.head.state_dict(), folder / "head.safetensors")
    (folder / "finetune.json").write_text(json.dumps(asdict(report), indent=2) + "\n")
    for file in folder.glob("*.safetensors"):
        shutil.copymode(folder / PREPROCESSOR, file)  # safetensors ignores the umask, and the exporter has its own user
