"""What the benchmarks need to call the detectors without a store or a pool of workers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmc_exporter.detectors.mmc_plus.distances import Distance, DistanceTask, measure_distances
from mmc_exporter.domain.codes import code_of
from mmc_exporter.domain.columns import LABEL_PREFIX, PREDICTION_PREFIX
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.domain.images import Images
from mmc_exporter.transport import costs, solver


def run_here(tasks: Sequence[DistanceTask]) -> list[list[Distance | None]]:
    """A `Runner` that uses this thread alone."""
    return [measure_distances(task) for task in tasks]


def empty_the_solvers_caches() -> None:
    """Make the solver as cold as in a process that has just started."""
    solver._solved.clear()
    costs._reference_tables.clear()


def as_images(table: pa.Table) -> Images:
    """Clean source rows, in order of time, as the store would give them back."""
    names, count = table.column_names, len(table)

    def floats(name: str) -> np.ndarray:
        return table[name].cast(pa.float64()).to_numpy()

    def prefixed(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): floats(name) for name in names if name.startswith(prefix)}

    images = Images.from_columns(
        keys=np.array([code_of(image_id) for image_id in table["image_id"].to_pylist()], np.uint64),
        days=np.array([moment.toordinal() for moment in table["acquired_at"].to_pylist()]),
        fields={
            name: floats(name) if field.kind == "number" else table[name].cast(pa.string()).to_pylist()
            for name, field in STANDARD_FIELDS.items()
            if name in names
        },
        predictions=prefixed(PREDICTION_PREFIX),
        labels=prefixed(LABEL_PREFIX),
        versions=table["model_version"].to_pylist() if "model_version" in names else None,
    )
    if "embedding" not in names:
        return images
    embeddings = pc.list_flatten(table["embedding"]).to_numpy().reshape(count, -1).copy()
    return replace(images, embedding_rows=np.arange(count), embeddings=embeddings)
