"""The sketch gate (Wu et al., section IV-B): how much an image resembles a library of reference images.

An embedding is whitened, turned into a set by random projection, and sketched with MinHash. The sketches find its 50
nearest library images, and its similarity is the mean of its five highest cosines among those.

Both matrix products take whole numbers, small enough that every partial sum is exact. BLAS orders its sums by batch
shape and thread count, and would otherwise give one image different sets, and so different verdicts, on a rerun.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.images import Images

LIBRARY_SIZE = 20_000
SHRINKAGE = 3
DIRECTIONS = 2048
SET_SIZE = 128
PERMUTATIONS = 256
SCHEME = "affine32"
CANDIDATES = 50
NEIGHBOURS = 5
BLOCK_DAYS = 15
REJECTED_SHARE = 0.02

_CHUNK_ROWS = 512

Embeddings = NDArray[np.floating]
Similarities = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Sketcher:
    """Turns embeddings (n, d) into whitened unit vectors, sets and MinHash signatures."""

    whitening: NDArray[np.float64]  # (Σ + 3λI)^−½, scaled and rounded to whole numbers
    seed: int
    scheme: str = SCHEME
    permutations: int = PERMUTATIONS

    def whiten(self, embeddings: Embeddings) -> NDArray[np.float32]:
        return _unit_length(np.rint(_unit_length(embeddings) * 2**22) @ self.whitening).astype(np.float32)

    def sets(self, whitened: NDArray[np.float32]) -> NDArray[np.intp]:
        """Each embedding's set: the 128 random directions on which its projection has the largest magnitude.

        A member is 2 × the direction's number, plus 1 where the sign is negative.
        """
        projected = np.rint(whitened * 2**11) @ _directions(whitened.shape[1], self.seed)
        strength = np.abs(projected).astype(np.int64) * DIRECTIONS + np.arange(DIRECTIONS)  # no ties
        chosen = np.argpartition(strength, -SET_SIZE, axis=1)[:, -SET_SIZE:]
        return 2 * chosen + (np.take_along_axis(projected, chosen, axis=1) < 0)

    def signatures(self, whitened: NDArray[np.float32]) -> NDArray[np.uint16]:
        ranks = _hash_ranks(self.scheme, self.seed, self.permutations)
        return ranks[self.sets(whitened).T].min(axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gate:
    """A library of reference images. An image whose similarity is under `threshold` is rejected."""

    threshold: float
    sketcher: Sketcher = field(repr=False)
    rows: NDArray[np.int64] = field(repr=False)  # which rows of the reference make the library
    checksum: int = field(repr=False)  # of those rows' embeddings
    whitened: NDArray[np.float32] = field(repr=False)
    signatures: NDArray[np.uint16] = field(repr=False)

    def similarities(self, embeddings: Embeddings) -> Similarities:
        """One similarity for each row of `embeddings` (n, d), whatever the other rows are. A zero vector gets 0."""
        result = np.empty(len(embeddings))
        for chunk in _chunks(len(embeddings)):
            whitened = self.sketcher.whiten(embeddings[chunk])
            cosines = _compiled_search()(whitened, self.sketcher.signatures(whitened), self.whitened, self.signatures)
            result[chunk] = np.sort(cosines, axis=1)[:, -NEIGHBOURS:].mean(axis=1)
        return result

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The gate as arrays to store: all that `from_arrays` needs besides the reference's embeddings."""
        return {
            "threshold": np.array(self.threshold),
            "whitening": self.sketcher.whitening.astype(np.int32),
            "seed": np.array(self.sketcher.seed),
            "scheme": np.array(self.sketcher.scheme),
            "permutations": np.array(self.sketcher.permutations),
            "rows": self.rows,
            "signatures": self.signatures,
            "checksum": np.array(self.checksum),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], embeddings: Embeddings) -> Gate:
        """Restore a gate, given the matrix that `build_gate` had, with its rows in the same order."""
        sketcher = Sketcher(
            arrays["whitening"].astype(np.float64),
            arrays["seed"].item(),
            arrays["scheme"].item(),
            arrays["permutations"].item(),
        )
        gate = _fill_library(arrays["threshold"].item(), sketcher, embeddings, arrays["rows"], arrays["signatures"])
        if gate.checksum != arrays["checksum"].item():
            raise ValueError("these are not the embeddings that the gate was built from")
        return gate


@dataclass(frozen=True, eq=False)
class FrozenGate:
    """A gate as a calibration keeps it."""

    arrays: Mapping[str, np.ndarray]  # of `Gate.to_arrays`
    held_out: Similarities  # of the reference's own images, by their row of the embeddings

    def threshold(self, configured: float | None) -> float:
        return float(self.arrays["threshold"]) if configured is None else configured


def freeze_gate(reference: Images, seed: int) -> FrozenGate:
    which, embeddings = reference.embedded()
    gate, held_out = build_gate(embeddings, reference.days[which], reference.keys[which], seed)
    return FrozenGate(gate.to_arrays(), held_out)


def build_gate(
    embeddings: Embeddings, days: NDArray[np.integer], keys: NDArray[np.uint64], seed: int
) -> tuple[Gate, Similarities]:
    """Build the library from the reference's embeddings (N, d), day ordinals (N,) and stable hashes (N,).

    Also returns each reference image's similarity to a library built without its 15-day block, since one patient's
    serial films resemble each other. The threshold is the 2% quantile of those. Row order changes nothing.
    """
    seed %= 2**32
    shuffled = np.argsort(keys, kind="stable")[np.random.RandomState(seed).permutation(len(keys))]

    def library(rows: NDArray[np.int64], threshold: float) -> Gate:
        rows = rows[:LIBRARY_SIZE]
        return _fill_library(threshold, Sketcher(_whitening(embeddings, rows), seed), embeddings, rows)

    blocks = _held_out_blocks(days, keys)
    held_out = np.empty(len(keys))
    for block in np.unique(blocks):
        others = library(shuffled[blocks[shuffled] != block], threshold=0)
        held_out[blocks == block] = others.similarities(embeddings[blocks == block])
    return library(shuffled, float(np.quantile(held_out, REJECTED_SHARE))), held_out


def mean_unit(embeddings: Embeddings) -> NDArray[np.float64]:
    """The mean (d,) of the embeddings (n, d), each scaled to unit length first."""
    total = np.zeros(embeddings.shape[1])
    for chunk in _chunks(len(embeddings)):
        total += _unit_length(embeddings[chunk]).sum(axis=0)
    return total / len(embeddings)


def compare_accepted(
    window_sims: Similarities,
    window_embeddings: Embeddings,
    reference_sims: Similarities,
    reference_mean_unit: NDArray[np.floating],
) -> tuple[float, float, float]:
    """The Kolmogorov-Smirnov statistic and p-value of the similarities, and the cosine of the mean unit embeddings.

    The caller passes accepted images only, and at least one on each side.
    """
    from scipy.stats import ks_2samp

    if not len(window_sims) or not len(reference_sims):
        raise ValueError("there are no accepted images to compare")
    ks = ks_2samp(window_sims, reference_sims)
    window, reference = _unit_length(np.stack([mean_unit(window_embeddings), reference_mean_unit]))
    return float(ks.statistic), float(ks.pvalue), float(np.clip(window @ reference, -1, 1))


def _held_out_blocks(days: NDArray[np.integer], keys: NDArray[np.uint64]) -> NDArray[np.integer]:
    blocks = (days - days.min()) // BLOCK_DAYS
    if np.bincount(blocks).max() <= len(days) / 2:
        return blocks
    # Most embeddings fall in one block, which would leave no library to speak of: use four runs of equal size.
    return np.argsort(np.lexsort((keys, days))) * 4 // len(days)


def _whitening(embeddings: Embeddings, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    size = embeddings.shape[1]
    mean = mean_unit(embeddings[rows])
    scatter = np.zeros((size, size))
    for chunk in _chunks(len(rows)):
        centred = _unit_length(embeddings[rows[chunk]]) - mean
        scatter += centred.T @ centred
    values, vectors = np.linalg.eigh(scatter / len(rows))
    if values.mean() < 1e-14:  # all one direction: what is left is rounding error
        return np.eye(size)
    gains = (values + SHRINKAGE * values.mean()) ** -0.5
    return np.rint((vectors * (gains / gains.max())) @ vectors.T * 2**22)


def _fill_library(
    threshold: float, sketcher: Sketcher, embeddings: Embeddings, rows: NDArray[np.int64], known: NDArray | None = None
) -> Gate:
    whitened = np.empty((len(rows), embeddings.shape[1]), np.float32)
    signatures = np.empty((len(rows), sketcher.permutations), np.uint16)
    checksum = 0
    for chunk in _chunks(len(rows)):
        members = np.ascontiguousarray(embeddings[rows[chunk]], "<f4")
        checksum = zlib.crc32(members.data, checksum)
        whitened[chunk] = sketcher.whiten(members)
        signatures[chunk] = sketcher.signatures(whitened[chunk]) if known is None else known[chunk]
    return Gate(
        threshold=threshold, sketcher=sketcher, rows=rows, checksum=checksum, whitened=whitened, signatures=signatures
    )


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_ROWS) for start in range(0, count, _CHUNK_ROWS))


def _unit_length(vectors: Embeddings) -> NDArray[np.float64]:
    rows = np.ascontiguousarray(vectors, np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


@lru_cache(maxsize=4)
def _directions(size: int, seed: int) -> NDArray[np.float32]:
    # Unlike Generator, RandomState promises the same numbers in every NumPy release.
    return np.rint(np.random.RandomState(seed).standard_normal((size, DIRECTIONS)) * 2**5).astype(np.float32)


@lru_cache(maxsize=4)
def _hash_ranks(scheme: str, seed: int, permutations: int) -> NDArray[np.uint16]:
    """Each possible member's rank under each of datasketch's permutations, (4096, permutations).

    A set's MinHash is the minimum of its members' own, so hashing each member once serves every image. Ranks keep the
    order of the hash values, and so the Jaccard estimate, in half the bytes.
    """
    from datasketch import MinHash

    members = [[member.to_bytes(2, "little")] for member in range(2 * DIRECTIONS)]
    sketches = MinHash.bulk(members, num_perm=permutations, seed=seed, scheme=scheme)
    hashes = np.stack([sketch.hashvalues for sketch in sketches])
    return np.ascontiguousarray(hashes.argsort(axis=0, kind="stable").argsort(axis=0), np.uint16)


@cache
def _compiled_search() -> Callable[..., NDArray[np.float64]]:
    import numba

    return numba.njit(nogil=True, cache=True, fastmath={"reassoc"})(_search)


def _search(
    whitened: NDArray[np.float32],
    signatures: NDArray[np.uint16],
    library: NDArray[np.float32],
    library_signatures: NDArray[np.uint16],
) -> NDArray[np.float64]:
    """Each image's cosines with the 50 library images that share most of its signature. Of equals, the first win."""
    count, permutations = signatures.shape
    members = library.shape[0]
    shared = np.empty((count, members), np.uint16)
    for start in range(0, members, 64):  # 64 signatures stay in the processor's first cache
        for image in range(count):
            for member in range(start, min(start + 64, members)):
                same = np.uint16(0)
                for k in range(permutations):
                    same = np.uint16(same + np.uint16(signatures[image, k] == library_signatures[member, k]))
                shared[image, member] = same

    cosines = np.empty((count, min(CANDIDATES, members)))
    for image in range(count):
        tally = np.zeros(permutations + 1, np.int64)
        for member in range(members):
            tally[shared[image, member]] += 1
        least, spare = permutations, cosines.shape[1]
        while tally[least] < spare:
            spare -= int(tally[least])
            least -= 1
        found = 0
        for member in range(members):
            if shared[image, member] < least or (shared[image, member] == least and spare == 0):
                continue
            if shared[image, member] == least:
                spare -= 1
            cosine = 0.0
            for k in range(library.shape[1]):
                cosine += np.float64(whitened[image, k]) * library[member, k]
            cosines[image, found] = cosine
            found += 1
    return cosines
