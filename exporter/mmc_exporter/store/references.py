"""A calibration's frozen copy of its reference. It holds no image id, path, time of day or stray name."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from mmc_exporter.detectors.gate.sketch import FrozenGate
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.yes_or_no import NO, YES, value_code
from mmc_exporter.store.schema import reference_parts

_PART_BYTES = 16 << 20
_ARRAY_ATTRIBUTES = ("keys", "days", "versions", "unreadable", "embedding_rows")
_MAPPING_ATTRIBUTES = ("categories", "numbers", "predictions", "labels")


def digest(connection: Connection, calibration_id: int) -> str:
    total = sha256()
    for part in _stored_parts(connection, calibration_id):
        total.update(part)
    return total.hexdigest()


def save(connection: Connection, calibration_id: int, images: Images, gate: FrozenGate | None) -> None:
    for part, content in enumerate(_parts(images, gate)):
        connection.execute(reference_parts.insert().values(calibration_id=calibration_id, part=part, content=content))


def replace_columns(connection: Connection, calibration_id: int, images: Images) -> None:
    """Overwrite a stored reference's values with those of the same images. Only a migration may do that."""
    arrays = dict(np.load(io.BytesIO(next(_stored_parts(connection, calibration_id)))))
    first = (reference_parts.c.calibration_id == calibration_id, reference_parts.c.part == 0)
    connection.execute(reference_parts.update().where(*first).values(content=_archive(arrays | _columns(images))))


def load(connection: Connection, calibration_id: int, *, embeddings: bool) -> tuple[Images, FrozenGate | None]:
    """The reference's images and its gate. Without `embeddings` it is quick, and has neither vectors nor gate."""
    parts = _stored_parts(connection, calibration_id)
    arrays = dict(np.load(io.BytesIO(next(parts))))
    rows, length = arrays["embeddings_shape"].tolist()
    matrix = np.empty((rows if embeddings else 0, length), np.float32)
    gate = {}
    if embeddings:
        gate = dict(np.load(io.BytesIO(next(parts))))
        filled = 0
        for part in parts:
            block = np.frombuffer(part, "<f4").reshape(-1, length)
            matrix[filled : filled + len(block)] = block
            filled += len(block)
    columns: dict[str, Any] = {name: arrays[name] for name in _ARRAY_ATTRIBUTES}
    columns["result_seconds"] = arrays.get("result_seconds", np.full(len(arrays["keys"]), np.nan))
    for kind in _MAPPING_ATTRIBUTES:
        columns[kind] = {key.split("/", 1)[1]: array for key, array in arrays.items() if key.startswith(f"{kind}/")}
    spellings = {name: dict(pairs) for name, pairs in json.loads(arrays["spellings"].tobytes()).items()}
    images = Images(
        **columns, embeddings=matrix, similarities=np.full(len(arrays["keys"]), np.nan), spellings=spellings
    )
    return _with_todays_codes(images), FrozenGate(gate, arrays["similarities"]) if gate else None


def _with_todays_codes(images: Images) -> Images:
    """Format 0001 gave a value such as room 1 the code of "yes". Its spelling says which value it was."""
    columns, spellings = {**images.categories, MODEL_VERSION: images.versions}, dict(images.spellings)
    for name, known in images.spellings.items():
        for old in {YES, NO} & known.keys():
            new = value_code(name, known[old])
            columns[name] = np.where(columns[name] == np.uint64(old), np.uint64(new), columns[name])
            spellings[name] = {new if code == old else code: value for code, value in spellings[name].items()}
    return replace(images, versions=columns.pop(MODEL_VERSION), categories=columns, spellings=spellings)


def _columns(images: Images) -> dict[str, NDArray]:
    spellings = {name: list(known.items()) for name, known in images.spellings.items()}
    if POINT_OF_CARE in spellings:
        # A reference is kept for good, and a rare point of care may be a patient's name in the wrong column.
        named = {scope.code for scope in images.points_of_care()}
        spellings[POINT_OF_CARE] = [(code, name) for code, name in spellings[POINT_OF_CARE] if code in named]
    return (
        {name: getattr(images, name) for name in _ARRAY_ATTRIBUTES}
        | {f"{kind}/{name}": column for kind in _MAPPING_ATTRIBUTES for name, column in getattr(images, kind).items()}
        | ({} if np.isnan(images.result_seconds).all() else {"result_seconds": images.result_seconds})
        | {"spellings": np.frombuffer(json.dumps(spellings).encode(), np.uint8)}
    )


def _parts(images: Images, gate: FrozenGate | None) -> Iterator[bytes]:
    """A reference as the byte strings to store: the columns, then the gate, then blocks of the embedding matrix."""
    similarities = gate.held_out if gate else np.empty(0)
    yield _archive(
        _columns(images) | {"embeddings_shape": np.array(images.embeddings.shape), "similarities": similarities}
    )
    yield _archive(gate.arrays if gate else {})
    step = _PART_BYTES // max(1, 4 * images.embeddings.shape[1])
    for start in range(0, len(images.embeddings), step):
        yield images.embeddings[start : start + step].astype("<f4", copy=False).tobytes()


def _archive(arrays: Mapping[str, NDArray]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _stored_parts(connection: Connection, calibration_id: int) -> Iterator[bytes]:
    own = reference_parts.c.calibration_id == calibration_id
    for part in connection.scalars(select(reference_parts.c.part).where(own).order_by(reference_parts.c.part)).all():
        yield connection.execute(
            select(reference_parts.c.content).where(own, reference_parts.c.part == part)
        ).scalar_one()
