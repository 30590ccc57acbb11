"""The solver beside POT on real outputs and embeddings, which need the public data in ../shared/data."""

import time
from pathlib import Path

import numpy as np
import pyarrow.csv
from threadpoolctl import threadpool_limits

from benchmarks.speed.plain_method import transport
from benchmarks.speed.timing import show
from benchmarks.storeless import empty_the_solvers_caches
from mmc_exporter.config import ImagesConfig
from mmc_exporter.encoders.files import read_files
from mmc_exporter.transport.solver import Transport

DATA = Path("../shared/data").absolute()
DRAWS, SAMPLED = 20, 4


def run(*_: object) -> None:
    table = pyarrow.csv.read_csv(DATA / "nih-stream.csv.gz")
    outputs = np.column_stack([table[name] for name in table.column_names if name.startswith("pred_")]).astype("f4")
    nih, hannover = (_embed(folder) for folder in ("nih-images", "hannover-images"))
    random = np.random.default_rng(0)
    cases = {
        "CheXNet outputs, before the shift": (outputs[:5200], outputs[6000:7680]),
        "CheXNet outputs, after it": (outputs[:5200], outputs[15_000:16_680]),
        "The same, each there four times": (outputs[:1300].repeat(4, 0), outputs[15_000:15_420].repeat(4, 0)),
        "DINOv2 embeddings, same hospital": (nih[:420], nih[420:]),
        "DINOv2 embeddings, another hospital": (nih, hannover),
    }
    transport(outputs[:2], outputs[2:4])
    with threadpool_limits(1):
        for index, (name, (reference, window)) in enumerate([next(iter(cases.items())), *cases.items()]):
            size = len(window)
            order = np.array([random.permutation(len(reference)) for _ in range(DRAWS)])
            u, v, w = order[:, :size].copy(), order[:, -size:].copy(), np.tile(np.arange(size), (DRAWS, 1))
            empty_the_solvers_caches()
            started = time.process_time()
            ours = np.array(Transport(reference).distances(window, u, v, w))
            fast = time.process_time() - started
            if index == 0:
                continue  # that one loaded the compiled code
            started = time.process_time()
            exact = [[transport(reference[u[i]], b) for b in (window, reference[v[i]])] for i in range(SAMPLED)]
            slow = (time.process_time() - started) * DRAWS / SAMPLED
            error = np.abs(ours[:, :SAMPLED] / np.transpose(exact) - 1).max()
            show(f"{name}, m = {size}", f"{fast:.3f} s, {slow / fast:.0f} times POT, within {error:.0e}")


def _embed(folder: str) -> np.ndarray:
    paths = sorted(path.name for path in (DATA / folder).iterdir())
    return np.array(
        [result.embedding for result in read_files(ImagesConfig(root=DATA / folder), paths, {}, embed=True)]
    )
