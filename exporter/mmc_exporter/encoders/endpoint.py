"""A MedImageInsight endpoint as an encoder, the choice of Merkow et al."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import orjson
import urllib3
from numpy.typing import NDArray
from PIL import Image
from pydantic import SecretStr

from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.http_client import endpoint_failure, post_json
from mmc_exporter.inputs.pixels.pictures import Picture

IMAGES_PER_REQUEST = 24
REQUESTS_AT_ONCE = 3
TIMEOUT = urllib3.Timeout(connect=10, read=90)
RETRY = urllib3.Retry(
    total=4,
    backoff_factor=2,
    retry_after_max=120,
    status_forcelist=[408, 429, *range(500, 600)],
    allowed_methods=["POST"],
    raise_on_status=False,
)

_SETTING = "images.encoder"


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    api_key: SecretStr | None
    size: ClassVar[int] = 512

    def embed(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        starts = range(0, len(pictures), IMAGES_PER_REQUEST)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            replies = list(threads.map(self._request, [pictures[i : i + IMAGES_PER_REQUEST] for i in starts]))
        if len({reply.shape[1] for reply in replies}) > 1:
            raise _failure("gave embeddings of different lengths", "Check that it serves one model.")
        return np.concatenate(replies)

    def _request(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        rows = [[_png(picture), ""] for picture in pictures]
        table = {"columns": ["image", "text"], "index": list(range(len(rows))), "data": rows}
        body = {"input_data": table, "params": {}}
        reply = post_json(self.url, body, setting=_SETTING, api_key=self.api_key, timeout=TIMEOUT, retry=RETRY)
        return _parse_embeddings(reply, len(pictures))


def _png(picture: Picture) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def _parse_embeddings(body: bytes, count: int) -> NDArray[np.float32]:
    """Parse the `count` embeddings in a reply.

    Its shape differs between releases of the service: a dict of lists, a list of one-key dicts, or a dict for each
    image.
    """
    try:
        reply = orjson.loads(body)
        parts = [p["image_features"] for p in (reply if isinstance(reply, list) else [reply]) if "image_features" in p]
        embeddings = np.concatenate([np.atleast_2d(np.array(part, np.float32)) for part in parts])
        if embeddings.ndim != 2 or not embeddings.size or not np.isfinite(embeddings).all():
            raise ValueError
    except (ValueError, TypeError):
        raise _failure("gave no usable image_features", "Check that it serves MedImageInsight.") from None
    if len(embeddings) != count:
        raise _failure(f"gave {len(embeddings)} embeddings for {count} images", "Check its logs.")
    return embeddings


def _failure(what: str, advice: str) -> ExporterError:
    return endpoint_failure(_SETTING, what, advice)
