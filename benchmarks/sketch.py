"""The gate's speed, beside datasketch used one image at a time: python -m benchmarks.sketch [--largest]"""

import argparse
import resource
import time

import numpy as np
from datasketch import MinHash
from threadpoolctl import threadpool_limits

from mmc_exporter.detectors.gate.sketch import CANDIDATES, NEIGHBOURS, PERMUTATIONS, Gate, build_gate


def embeddings(count: int, size: int, seed: int) -> np.ndarray:
    values = np.random.default_rng(seed).standard_normal((count, size), np.float32)
    values *= np.geomspace(1, 0.02, size, dtype=np.float32)
    values += 0.3
    return values


def gate_of(reference: np.ndarray) -> Gate:
    rows = np.arange(len(reference))
    return build_gate(reference, rows % 90, rows.astype(np.uint64), seed=0)[0]


def minhash(gate: Gate, whitened: np.ndarray, template: MinHash) -> MinHash:
    sketch = template.copy()
    sketch.update_batch([member.to_bytes(2, "little") for member in gate.sketcher.sets(whitened[None])[0].tolist()])
    return sketch


def compare(library_size: int) -> None:
    gate, new = gate_of(embeddings(library_size, 384, seed=0)), embeddings(2000, 384, seed=1)
    template = MinHash(PERMUTATIONS, seed=0)
    library = [minhash(gate, whitened, template) for whitened in gate.whitened]

    started, plain = time.process_time(), []
    for image in new[:50]:
        whitened = gate.sketcher.whiten(image[None])[0]
        sketch = minhash(gate, whitened, template)
        nearest = np.argsort([-sketch.jaccard(other) for other in library], kind="stable")[:CANDIDATES]
        plain.append(np.sort(gate.whitened[nearest] @ whitened)[-NEIGHBOURS:].mean())
    theirs = (time.process_time() - started) / len(plain)
    started = time.process_time()
    bulk = gate.similarities(new)
    ours = (time.process_time() - started) / len(new)
    np.testing.assert_allclose(bulk[: len(plain)], plain, atol=1e-5)
    print(f"library of {library_size:6,}: {1000 * theirs:.2f} ms against {1000 * ours:.3f} ms, {theirs / ours:.0f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", action="store_true", help="also build a gate from 150,000 × 1,024")
    options = parser.parse_args()
    with threadpool_limits(1):
        for size in 450, 20_000:
            compare(size)
        if options.largest:
            reference, started = embeddings(150_000, 1024, seed=0), time.process_time()
            gate_of(reference)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print(f"150,000 × 1,024: {time.process_time() - started:.0f} s, and {peak:.1f} GiB at the peak")


if __name__ == "__main__":
    main()
