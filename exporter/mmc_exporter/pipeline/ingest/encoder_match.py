"""Making sure that the encoder's embeddings can be compared with the reference's and with the source's own."""

from collections import deque

import numpy as np

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import EMBEDDING, IMAGE_PATH
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import files
from mmc_exporter.store.calibrations import FrozenSettings
from mmc_exporter.store.files import Encoder

SAME_ENCODER_COSINE = 0.99
SAMPLES = 8


class EncoderMatch:
    """Follows, through one read, which embeddings the source brings and which the encoder must make."""

    def __init__(self, job: Job, config: ImagesConfig, calibrated: FrozenSettings | None) -> None:
        self.config = config
        self._job, self._calibrated = job, calibrated
        self._encoder: Encoder | None = None
        self._source_has_embeddings = False
        self._samples: deque[tuple[str, np.ndarray]] = deque(maxlen=SAMPLES)  # the latest rows with a path and a vector

    @property
    def encoder_id(self) -> int | None:
        return self._encoder.id if self._encoder else None

    def paths_to_embed(self, batch: Batch) -> set[str]:
        """The files of the batch whose rows bring no embedding."""
        rows = list(zip(batch.column(IMAGE_PATH), batch.column(EMBEDDING), strict=True))
        self._source_has_embeddings |= any(vector is not None for _, vector in rows)
        self._samples.extend((path, vector) for path, vector in rows if path and vector is not None)
        paths = set() if self.config.encoder == "none" else {path for path, vector in rows if path and vector is None}
        reference_was_encoded = self._calibrated and self._calibrated.encoder_id
        if self._encoder is None and (paths or (self._source_has_embeddings and reference_was_encoded)):
            self._encoder = self._identify()
        if self._samples:  # without one yet, a later batch may still bring the proof
            self.raise_if_mixed()
        return paths

    def raise_if_mixed(self) -> None:
        """Refuse embeddings from both the source and the encoder, until images that have both show them to agree."""
        calibrated, encoder = self._calibrated, self._encoder
        reference_was_ready = calibrated and calibrated.embedding_length and not calibrated.encoder_id
        if encoder is None or encoder.matches_source or not (self._source_has_embeddings or reference_was_ready):
            return
        from mmc_exporter.encoders.files import read_files

        results = read_files(self.config, [path for path, _ in self._samples], {}, embed=True)
        pairs = zip(self._samples, results, strict=True)
        agree = [_alike(ready, result.embedding) for (_, ready), result in pairs if result.embedding is not None]
        if not (agree and all(agree)):
            raise self._job.error(
                "some embeddings come from the source and some would come from images.encoder, and no image that has "
                "both shows them to be of one kind. Name the encoder that made the source's, set `encoder: none`, "
                "or drop the `embedding` column; then use `mmc-exporter calibrate` if there is a calibration."
            )
        with self._job.store.write() as connection:
            files.note_match(connection, encoder)
        self._encoder = Encoder(encoder.id, matches_source=True)

    def _identify(self) -> Encoder:
        from mmc_exporter.encoders.selection import identify

        job, identity = self._job, identify(self.config)
        with job.store.write() as connection:
            encoder = files.record_encoder(
                connection, job.name, identity.name, identity.weights, identity.preprocessing
            )
        if self._calibrated and self._calibrated.encoder_id not in (None, encoder.id):
            raise job.error(
                "the encoder's weights or preprocessing are not those of the calibration. "
                "Put them back, or make a new reference with `mmc-exporter calibrate`."
            )
        return encoder


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two vectors are close in direction and in length, since transport sees both."""
    return len(one) == len(other) and bool(((one - other) ** 2).sum() <= 2 * (1 - SAME_ENCODER_COSINE) * (one @ one))
