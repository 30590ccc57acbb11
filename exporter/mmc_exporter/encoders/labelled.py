"""Labelled images for fine-tuning, from a folder or a table, and their split."""

import glob
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.columns import IMAGE_PATH, LABEL_PREFIX, name_key, normal_name
from mmc_exporter.domain.values import clean_text, parse_label
from mmc_exporter.errors import ExporterError

TRAIN, VALIDATION, TEST = "train", "validation", "test"
HELD_OUT_SHARE = 0.15  # for validation, and again for the test

_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


@dataclass(frozen=True, kw_only=True)
class Labelled:
    root: Path
    outputs: tuple[str, ...]  # one for each column of `labels`
    exclusive: bool  # whether each image has exactly one of the outputs
    paths: Sequence[str] = field(repr=False)
    labels: NDArray[np.float32] = field(repr=False)  # 0, 1, or NaN for unknown
    patients: Sequence[str | None] = field(repr=False)
    splits: Sequence[str | None] = field(repr=False)  # where the data names one


def read_labelled(data: Path, root: Path | None = None) -> Labelled:
    """Read labelled images from a folder with a subfolder for each class, or from a CSV table.

    The table's paths start at `root`, which is by default the table's folder.
    """
    try:
        return _read_folder(data) if data.is_dir() else _read_table(data, root or data.parent)
    except OSError as error:
        raise ExporterError(f"{data} cannot be read ({error.strerror}). Check its permissions.") from None


def split_images(
    labels: NDArray[np.float32], groups: Sequence[object], given: Sequence[str | None], seed: int
) -> NDArray[np.str_]:
    """Each image's split. A validation or test set that is not given is drawn from the training images.

    Images of one group stay together. Groups are drawn at even steps in label order, to keep each class's share.
    """
    splits = np.array([split or TRAIN for split in given], dtype=f"U{len(VALIDATION)}")
    members = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    if any(len(set(splits[rows])) > 1 for rows in members.values()):
        raise ExporterError("One patient has images in two splits, which would flatter the result. Move them to one.")
    free = [rows for rows in members.values() if splits[rows[0]] == TRAIN]
    free = [free[i] for i in np.random.default_rng(seed).permutation(len(free))]
    free.sort(key=lambda rows: np.nan_to_num(labels[rows], nan=-1).max(axis=0).tolist())
    count = round(HELD_OUT_SHARE * len(free))
    for offset, split in (0.25, VALIDATION), (0.75, TEST):
        if split not in given:
            for step in range(count):
                splits[free[int((step + offset) * len(free) / count)]] = split
    return splits


def _read_folder(folder: Path) -> Labelled:
    relative = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if not path.is_dir())
    files = [path for path in relative if len(path.parts) > 1 and not any(p.startswith(".") for p in path.parts)]
    splits = [_SPLIT_NAMES.get(path.parts[0].lower()) for path in files]
    if any(splits) and not all(split and len(path.parts) > 2 for split, path in zip(splits, files, strict=True)):
        raise ExporterError(f"{folder}: with train, val or test folders, every image goes in SPLIT/CLASS/.")
    classes = [path.parts[1 if split else 0] for split, path in zip(splits, files, strict=True)]
    outputs, labels = _one_hot(classes, f"{folder} needs a subfolder of images for each of two or more classes.")
    return Labelled(
        root=folder,
        outputs=outputs,
        exclusive=len(outputs) > 1,
        paths=list(map(str, files)),
        labels=labels,
        patients=[None] * len(files),
        splits=splits,
    )


def _read_table(table: Path, root: Path) -> Labelled:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            cells = database.read_csv(glob.escape(str(table.absolute())), header=True, all_varchar=True, skiprows=0)
            columns = dict(zip(map(normal_name, cells.columns), zip(*cells.fetchall(), strict=True), strict=False))
    except duckdb.Error:  # its text quotes rows
        raise ExporterError(f"{table} cannot be read. Save it as CSV in UTF-8, with one header row.") from None

    def column(name: str) -> list[str | None]:
        return [clean_text(cell) for key in columns if name_key(key) == name_key(name) for cell in columns[key]]

    paths, findings = column(IMAGE_PATH), [name for name in columns if name.startswith(LABEL_PREFIX)]
    if not paths or bool(findings) == ("label" in columns):
        raise ExporterError(f"{table} needs rows with {IMAGE_PATH}, and either label or label_<finding> columns.")
    if findings:
        outputs = tuple(name.removeprefix(LABEL_PREFIX) for name in findings)
        labels = np.array([_parse_labels(table, name, columns[name]) for name in findings], np.float32).T
    else:
        # Here "none" and "NA" may name a class, so only an empty cell is unknown.
        classes = [(cell or "").strip().casefold() for cell in columns["label"]]
        outputs, labels = _one_hot(classes, f"{table}: its label column needs two or more classes.")
    named = column("split") or [None] * len(paths)
    if any(name and name.lower() not in _SPLIT_NAMES for name in named):
        raise ExporterError(f"{table}: its split column may hold only train, val or test.")
    patients = column("patient_id") or [None] * len(paths)

    rows = [row for row, path in enumerate(paths) if path and not np.isnan(labels[row]).all()]
    if repeats := sum(count > 1 for count in Counter(paths[row] for row in rows).values()):
        raise ExporterError(f"{table} lists {repeats} of its files more than once. Give each image one row.")
    return Labelled(
        root=root,
        outputs=outputs,
        exclusive=not findings and len(outputs) > 1,
        paths=[str(paths[row]) for row in rows],
        labels=labels[rows],
        patients=[patients[row] for row in rows],
        splits=[_SPLIT_NAMES.get((named[row] or "").lower()) for row in rows],
    )


def _parse_labels(table: Path, name: str, cells: Sequence[object]) -> list[int | None]:
    try:
        return [parse_label(cell) for cell in cells]
    except ValueError:
        raise ExporterError(
            f"{table}: its column {name} may hold only 0, 1 or nothing. Classes go in a single column named label, "
            "and a number cannot be trained on."
        ) from None


def _one_hot(classes: Sequence[str], too_few: str) -> tuple[tuple[str, ...], NDArray[np.float32]]:
    """The outputs' names and the label matrix. Two classes share one output, as in the paper; more have one each."""
    names = sorted(set(classes) - {""})
    if len(names) < 2:
        raise ExporterError(too_few)
    outputs = tuple(names[1:] if len(names) == 2 else names)
    return outputs, np.array([[name == o if name else np.nan for o in outputs] for name in classes], np.float32)
