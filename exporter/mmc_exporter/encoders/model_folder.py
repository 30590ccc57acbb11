"""A Hugging Face model's files: finding them, fetching them, and what they say about the model's input."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmc_exporter.errors import ExporterError

log = logging.getLogger(__name__)

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors"]


@dataclass(frozen=True, kw_only=True)
class ModelFolder:
    name: str
    path: Path
    weights: tuple[Path, ...]
    digest: str  # of the weights and the architecture
    size: int
    mean: tuple[float, ...]  # of values from 0 to 1
    std: tuple[float, ...]


def find_model(name: str) -> ModelFolder:
    """Find a model by the absolute path of its folder, or by its name on the Hugging Face hub."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise ExporterError(
            f"The encoder {name} needs torch and transformers, which are not installed. "
            "Install the images extra (pip install 'mmc-exporter[images]'), or set images.encoder to none."
        )
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    path = Path(name) if Path(name).is_absolute() else _from_hub(name)
    try:
        if lacking := _missing_part(path):
            raise ExporterError(
                f"The encoder {name} has no {lacking}. Name a vision model, or a folder that holds one, with "
                f"{CONFIG}, {PREPROCESSOR} and safetensors weights. Pickled weights are never loaded."
            )
        files = [path / CONFIG, *_weights(path)]
        digest = _digest(tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files))
        size, mean, std = _input_format(json.loads((path / PREPROCESSOR).read_bytes()))
        return ModelFolder(name=name, path=path, weights=_weights(path), digest=digest, size=size, mean=mean, std=std)
    except OSError as error:
        raise ExporterError(f"The encoder {name} cannot be read ({error.strerror}). Check its folder.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ExporterError(f"The encoder {name} has a {PREPROCESSOR} that gives no input size. Correct it.") from None


def _from_hub(name: str) -> Path:
    """The local folder of a hub model, which is downloaded only if it is not cached.

    The cached copy comes first, so that neither a new upload nor an outage of the hub changes the embeddings.
    """
    from huggingface_hub import snapshot_download

    patterns = [CONFIG, PREPROCESSOR, *WEIGHTS]
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=patterns, local_files_only=True))
        if not _missing_part(cached):
            return cached
    log.info("Fetching the weights of %s", name)
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # the hub's client passes on its HTTP library's errors, whose text can hold a token
        raise ExporterError(
            f"The weights of the encoder {name} cannot be fetched from Hugging Face ({type(error).__name__}). "
            "Check the name and the network, or copy the model to a folder and name that folder instead."
        ) from None


def _weights(path: Path) -> tuple[Path, ...]:
    return tuple(sorted(path.glob(WEIGHTS[0])) or sorted(path.glob(WEIGHTS[1])))


def _missing_part(path: Path) -> str | None:
    if not path.is_dir():
        return "folder at that path"
    for file in (CONFIG, PREPROCESSOR):
        if not (path / file).is_file():
            return file
    weights = _weights(path)
    if not weights:
        return WEIGHTS[0]
    shards = weights[0].stem.partition("-of-")[2]
    return "full set of weight files" if shards and int(shards) != len(weights) else None


@lru_cache(maxsize=8)
def _digest(versions: tuple[tuple[Path, int, int], ...]) -> str:
    """The SHA-256 digest of some files, each given as (path, size, modification time).

    The sizes and times are in the cache's key only so that a changed file is hashed again.
    """
    whole = hashlib.sha256()
    for path, _, _ in versions:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{whole.hexdigest()}"


def _input_format(settings: dict[str, Any]) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The input size, mean and standard deviation that a preprocessor config gives.

    The size is the one that the model's own processor would end with. Its crop is left out: markers lie at the borders.
    """
    size = (settings.get("do_center_crop", True) and settings.get("crop_size")) or settings["size"]
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    if not settings.get("do_normalize", True):
        return int(size), (0.0,), (1.0,)
    mean, std = (settings.get(key, 0.5) for key in ("image_mean", "image_std"))
    return int(size), _channels(mean), _channels(std)


def _channels(value: float | list[float]) -> tuple[float, ...]:
    return tuple(map(float, value if isinstance(value, list) else [value]))
