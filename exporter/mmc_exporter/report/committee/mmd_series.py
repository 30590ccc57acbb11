"""The MMD test's p-value over a period, on a seeded sample of each window."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import Component, present, scaled_outputs
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.statistics import mmd
from mmc_exporter.store import calibrations
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.scores import Score
from mmc_exporter.store.windows import StoredImages

SAMPLE = 400
MOST_TESTS = 80
LEAST_STEP_DAYS = 3


@dataclass(frozen=True)
class Tests:
    step_days: int
    p_values: dict[date, float]
    compared: tuple[str, ...]  # the components that were joined


def p_values(
    connection: Connection,
    scores: Sequence[Score],
    history: Sequence[Calibration],
    stored: StoredImages,
    declared: Mapping[str, Output],
) -> Tests:
    """Run the MMD test on every few of the whole site's `scores`, whose windows `stored` must hold.

    Its rows follow the `declared` outputs. A day that was scored under others is left out.
    """
    step = max(LEAST_STEP_DAYS, math.ceil(len(scores) / MOST_TESTS))
    images, found = stored.images, {}
    compared: dict[str, None] = {}

    @lru_cache(1)
    def load_reference(number: int) -> Images:
        return calibrations.reference_of(connection, calibrations.by_id(history, number), embeddings=True).images

    for score in scores[::step]:
        calibration = calibrations.by_id(history, score.calibration_id)
        # The test needs whole vectors, so it has the commonest block of findings, on the images that have them all.
        firsts = (usual.measured[0].component for usual in calibration.scope(WHOLE_SITE).components)
        vectors = [replace(component, verbatim=True) for component in firsts if component.kind == "vector"]
        if score.mmc_plus is None or not vectors or not calibration.settings.reads_outputs_as(declared):
            continue
        settings, reference = calibration.settings, load_reference(calibration.id)
        random = np.random.default_rng([settings.method.seed, score.day.toordinal()])
        span = images.span(score.day.toordinal(), settings.method.window_days)
        rows = span.start + _sample(vectors, images.take(span), random)
        chosen = replace(
            stored, images=images.take(rows), embedding_digests=[stored.embedding_digests[r] for r in rows]
        )
        window = chosen.with_embeddings(connection, score.model, settings.embedding_length or 0).images
        reference = reference.take(~np.isin(reference.keys, images.keys[span]))
        samples = [sample.take(_sample(vectors, sample, random)) for sample in (reference, window)]
        if min(map(len, samples)) >= MIN_SAMPLE:
            before, after = ([_vector_values(vector, sample) for vector in vectors] for sample in samples)
            found[score.day] = mmd.p_value(before, after, random)
            compared |= dict.fromkeys(vector.name for vector in vectors)
    return Tests(step, found, tuple(compared))


def _sample(vectors: Sequence[Component], images: Images, random: np.random.Generator) -> NDArray[np.int64]:
    complete = np.flatnonzero(np.all([present(vector, images) for vector in vectors], axis=0))
    return np.sort(random.permutation(complete)[:SAMPLE])


def _vector_values(vector: Component, images: Images) -> NDArray[np.float32]:
    return images.embeddings[images.embedding_rows] if vector.group == "appearance" else scaled_outputs(vector, images)
