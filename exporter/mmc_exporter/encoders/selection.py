"""Which encoder the config names: none, a Hugging Face model, or a MedImageInsight endpoint."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.config import ImagesConfig
from mmc_exporter.encoders.endpoint import Endpoint
from mmc_exporter.encoders.model_folder import ModelFolder, find_model
from mmc_exporter.inputs.pixels.pictures import RENDERING, Picture

_loading = threading.Lock()


class Encoder(Protocol):
    @property
    def size(self) -> int:
        """The side of the square pictures that it takes."""

    def embed(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        """The embeddings of one or more pictures, a row for each."""


@dataclass(frozen=True)
class EncoderIdentity:
    """What tells one encoder's embeddings from another's.

    Embeddings can be compared where `weights` and `preprocessing` are equal. `name` is for people.
    """

    name: str
    weights: str
    preprocessing: str


def identify(images: ImagesConfig) -> EncoderIdentity:
    """The identity of the configured encoder.

    It fetches the weights if they are not cached, but imports no torch and calls no endpoint.
    """
    if images.encoder == "none":
        return EncoderIdentity("none", "", "")
    if "://" in images.encoder:
        url = urlsplit(images.encoder)._replace(query="", fragment="").geturl()
        return EncoderIdentity(url, url, f"{RENDERING} size={Endpoint.size}")
    folder = find_model(images.encoder)
    preprocessing = f"{RENDERING} size={folder.size} mean={folder.mean} std={folder.std}"
    return EncoderIdentity(images.encoder, folder.digest, preprocessing)


def load_encoder(images: ImagesConfig) -> Encoder | None:
    if images.encoder == "none":
        return None
    if "://" in images.encoder:
        return Endpoint(images.encoder, images.api_key)
    with _loading:  # a Dask worker runs tasks on several threads
        return _load_model(find_model(images.encoder))


@lru_cache(maxsize=2)
def _load_model(folder: ModelFolder) -> Encoder:
    from mmc_exporter.encoders.vision_model import LocalEncoder

    return LocalEncoder(folder)
