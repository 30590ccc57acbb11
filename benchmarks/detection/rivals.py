"""The methods that MMC+ is compared with. Each says, for the whole site on one day, whether it raises an alarm."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.detection.replay import METHOD, THRESHOLD
from benchmarks.detection.streams import Stream
from mmc_exporter.detectors.window_sizes import (
    usable_windows,
)
from mmc_exporter.domain.images import Images
from mmc_exporter.explain.statistics import mmd

MMD_SAMPLE = 400
MMD_LEVEL = 0.05

Rival = Callable[[Stream, int], dict[str, bool]]


def _vectors(images: Images) -> list[np.ndarray]:
    blocks = [images.outputs(tuple(images.predictions))] if images.predictions else []
    return [*blocks, images.embeddings[images.embedding_rows]] if images.embeddings.size else blocks


def mmd_test(stream: Stream, day: int) -> dict[str, bool]:
    """On the embedding and the outputs, as in section 3.5 of Merkow et al."""
    if not stream.reference.findings():
        return {}
    random = np.random.default_rng(day)
    samples = [images.take(images.has_result()) for images in (stream.reference, _window(stream, day))]
    before, after = (_vectors(images.take(random.permutation(len(images))[:MMD_SAMPLE])) for images in samples)
    return {"MMD, p < 0.05": mmd.p_value(before, after, random) < MMD_LEVEL}


def _window(stream: Stream, day: int) -> Images:
    return stream.images.window(day, METHOD.window_days)


def original_mmc(quiet: Stream) -> Rival:
    """CheXstray's score: χ² or Kolmogorov-Smirnov for each column, standardised on the reference's windows.

    Each group has an equal share, split equally. χ² is of the shares, which fixes its sample size as oversampling does.
    """
    reference, period = quiet.reference, quiet.reference_days
    usual = [[np.sort(column[~np.isnan(column)]) for column in group] for group in _numbers(reference)]

    def statistics(window: Images) -> list[np.ndarray]:
        groups = [list(map(ks, *pair)) for pair in zip(usual, _numbers(window), strict=True)]
        groups[0] += [chi_square(codes, window.category(name)) for name, codes in reference.categories.items()]
        return [np.array(group) for group in groups]

    ends = usable_windows(reference.days, period[0], period[-1], METHOD.window_days)
    history = [np.array(group) for group in zip(*(statistics(_window(quiet, end)) for end in ends), strict=True)]

    def alarms(stream: Stream, day: int) -> dict[str, bool]:
        groups = zip(statistics(_window(stream, day)), history, strict=True)
        scores = [(now - past.mean(0)) / np.where(past.std(0) > 1e-12, past.std(0), 1) for now, past in groups]
        score = float(np.mean([np.nanmean(group) for group in scores]))
        return {f"Original MMC ≥ {level}": score >= level for level in (THRESHOLD, 3)}

    return alarms


def _numbers(images: Images) -> list[list[np.ndarray]]:
    return [list(images.numbers.values()), *(list(block.T) for block in _vectors(images))]


def ks(ordered: np.ndarray, window: np.ndarray) -> float:
    window = np.sort(window[~np.isnan(window)])
    if not len(window):
        return np.nan
    gaps = (
        np.searchsorted(ordered, window, side) / len(ordered) - np.searchsorted(window, window, side) / len(window)
        for side in ("left", "right")
    )
    return max(float(np.abs(gap).max()) for gap in gaps)


def chi_square(reference: np.ndarray, window: np.ndarray) -> float:
    """A value that the reference never saw is expected half a time, or χ² would have no value."""
    levels, ranks = np.unique(np.concatenate([reference, window]), return_inverse=True)
    expected, seen = (np.bincount(part, minlength=len(levels)) for part in np.split(ranks, [len(reference)]))
    shares = np.maximum(expected, 0.5) / len(reference)
    return float(((seen / len(window) - shares) ** 2 / shares).sum())


@contextmanager
def peers(python: Path) -> Iterator[Rival]:
    """Evidently and NannyML, which answer from a process in their own virtualenv."""
    command = [python, Path(__file__).with_name("peers.py")]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder) as process,
    ):

        def alarms(stream: Stream, day: int) -> dict[str, bool]:
            so_far = stream.images.take(stream.images.days <= day)
            chunk = so_far.take(slice(-(len(stream.reference) // 10), None))
            for name, images in {"reference": stream.reference, "window": _window(stream, day), "chunk": chunk}.items():
                pq.write_table(_table(images), Path(folder, f"{name}.parquet"))
            print(stream.reference.keys[0], file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield alarms


def _table(images: Images) -> pa.Table:
    columns = {
        name: pa.array(map(images.spellings[name].get, codes.tolist()), pa.string())
        for name, codes in images.categories.items()
    }
    vectors = np.hstack(_vectors(images)).astype(float)
    return pa.table(columns | dict(images.numbers) | {f"vector_{i}": column for i, column in enumerate(vectors.T)})
