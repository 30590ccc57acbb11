"""Comparing vectors of outputs of which some lack a finding."""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus import draws
from mmc_exporter.domain.images import Images

TOGETHER = 0.8  # two findings go together if this share of the images that have either have both


def blocks(reference: Images, findings: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Group the findings that are answered on the same images, the commonest first. Most models have one block."""
    answered = dict(zip(findings, ~np.isnan(reference.outputs(findings).T), strict=True))
    found: list[list[str]] = []
    for finding in sorted(findings, key=lambda name: -answered[name].sum()):
        own = answered[finding]
        for block in found:
            if (own & answered[block[0]]).sum() >= TOGETHER * (own | answered[block[0]]).sum():
                block.append(finding)
                break
        else:
            found.append([finding])
    return [tuple(sorted(block)) for block in found]


def with_like_gaps(
    reference: tuple[NDArray[np.uint64], NDArray[np.float32]],
    window: tuple[NDArray[np.uint64], NDArray[np.float32]],
    salt: str,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The vectors of the reference and of a window, each given with its keys, with equally many gaps and no NaN.

    Each vector also takes on the gaps of a random one of the other side, and every gap becomes its finding's median.
    So the two sides differ in what was answered, and never in how often. A finding that one side lacks drops out.
    """
    medians = np.nan_to_num(np.ma.median(np.ma.masked_invalid(reference[1]), axis=0).filled(np.nan)).astype(np.float32)

    def filled(keys: NDArray[np.uint64], own: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.float32]:
        patterns = np.isnan(other)
        patterns = patterns[np.lexsort(patterns.T)]  # so that an image keeps its gaps from one window to the next
        places = draws.priorities(keys, draws.salts(f"{salt}/gaps", 1))[0] >> np.uint64(32)
        borrowed = patterns[places * np.uint64(len(patterns)) >> np.uint64(32)]
        return np.where(np.isnan(own) | borrowed, medians, own)

    return filled(*reference, window[1]), filled(*window, reference[1])
