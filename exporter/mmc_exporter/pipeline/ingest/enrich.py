"""Completing rows from their image files: header fields and embeddings, each read once."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial

import numpy as np

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.images import code_of
from mmc_exporter.domain.record import Record
from mmc_exporter.pipeline.job import Job
from mmc_exporter.progress import progress
from mmc_exporter.store import embeddings, files
from mmc_exporter.store.calibrations import Settings
from mmc_exporter.store.database import in_batches
from mmc_exporter.store.files import Encoder, ReadFile

FILES_PER_COMMIT = 64
MIN_FILES_OF_AN_OUTAGE = 3
OUT_OF_REACH = ("missing", "forbidden", "outside_root")
SAME_ENCODER_COSINE = 0.99


class ImageFiles:
    """A file that could not be read is tried again by each pass that rereads its day."""

    def __init__(self, job: Job, calibrated: Settings | None) -> None:
        self.encoder_id: int | None = None
        self._job, self._calibrated = job, calibrated
        self._fields = f"{code_of(repr(sorted(job.model.watched_fields.items()))):016x}"
        self._read: dict[str, ReadFile] = {}
        self._unreadable: dict[str, str] = {}

    def read(self, chunks: Iterable[list[Record]]) -> None:
        """Read what the store lacks, committing as it goes, so that a killed pass resumes."""
        config = self._job.model.images
        if config is None:
            return
        days: dict[str, date] = {}
        unembedded: set[str] = set()
        ready: list[Record] = []
        any_ready = False
        for record in (record for records in chunks for record in records):
            any_ready |= record.embedding is not None
            if record.image_path:
                days[record.image_path] = record.day
                if record.embedding is None:
                    unembedded.add(record.image_path)
                else:
                    ready = [*ready[-7:], record]
        if config.encoder == "none":
            unembedded.clear()
        if unembedded or (any_ready and self._calibrated and self._calibrated.encoder_id):
            self.encoder_id = self._one_kind_of_embedding(config, any_ready, ready).id

        with self._job.store.read() as connection:
            self._read = files.load(connection, self._job.name, list(days))
        to_embed, headers = [], []
        for path in days:
            known = self._read.get(path)
            if path in unembedded and not (known and known.encoder_id == self.encoder_id):
                to_embed.append(path)
            elif not (known and known.header_fields == self._fields):
                headers.append(path)
        self._read_files(config, headers, days, embed=False)
        self._read_files(config, to_embed, days, embed=True)
        self._raise_if_share_is_down(days)

    def complete(self, records: Sequence[Record]) -> dict[str, str]:
        """Fill in the fields that each row lacks. Returns the digests of the files' embeddings, by image id."""
        embedded = {}
        for record in records:
            path = record.image_path or ""
            record.unreadable = self._unreadable.get(path)
            if known := self._read.get(path):
                record.fields = {**known.header, **record.fields}
                if known.embedding and known.encoder_id == self.encoder_id:
                    embedded[record.image_id] = known.embedding
        return embedded

    def _read_files(self, config: ImagesConfig, paths: list[str], days: dict[str, date], *, embed: bool) -> None:
        if not paths:
            return
        from mmc_exporter.encoders.files import read_files

        job = self._job
        batches = list(in_batches(paths, FILES_PER_COMMIT))
        task = partial(read_files, config, fields=job.model.watched_fields, embed=embed)
        with progress(f"{job.name}: {'embedding images' if embed else 'reading headers'}", len(paths)) as advance:
            for batch, results in zip(batches, job.workers.each(task, batches), strict=True):
                read, vectors = {}, {}
                for path, result in zip(batch, results, strict=True):
                    old = self._read.get(path)
                    embedding, encoder_id = (old.embedding, old.encoder_id) if old else (None, None)
                    if result.embedding is not None:
                        embedding, encoder_id = embeddings.digest_of(result.embedding), self.encoder_id
                        vectors[embedding] = result.embedding
                    self._read[path] = ReadFile(days[path], result.header, self._fields, embedding, encoder_id)
                    if result.unreadable:
                        self._unreadable[path] = result.unreadable
                    else:
                        read[path] = self._read[path]
                with job.store.write() as connection:
                    embeddings.save(connection, job.name, vectors)
                    files.save(connection, job.name, read)
                advance(len(batch))

    def _raise_if_share_is_down(self, days: dict[str, date]) -> None:
        """The root may be there while the volume under it, or the job that fills it, is not.

        So the newest days wait while all their files are out of reach. Once later ones come, they are unreadable.
        """
        reached = (day for path, day in days.items() if self._unreadable.get(path) not in OUT_OF_REACH)
        latest = max(reached, default=date.min)
        waiting = [day for day in days.values() if day > latest]
        if len(waiting) >= MIN_FILES_OF_AN_OUTAGE:
            raise self._job.error(
                f"none of the {len(waiting):,} image files since {min(waiting)} can be opened under images.root. "
                "Mount the share, or correct its permissions, images.root or the view's image_path."
            )

    def _one_kind_of_embedding(self, config: ImagesConfig, any_ready: bool, samples: list[Record]) -> Encoder:
        """The encoder, once it is sure that its vectors can be compared with the reference's and the source's."""
        from mmc_exporter.encoders.files import read_files
        from mmc_exporter.encoders.selection import identify

        job, calibrated = self._job, self._calibrated
        identity = identify(config)
        with job.store.write() as connection:
            encoder = files.record_encoder(
                connection, job.name, identity.name, identity.weights, identity.preprocessing
            )
        if calibrated and calibrated.encoder_id not in (None, encoder.id):
            raise job.error(
                "the encoder's weights or preprocessing are not those of the calibration. "
                "Put them back, or make a new reference with `mmc-exporter calibrate`."
            )
        reference_was_ready = calibrated and calibrated.embedding_length and not calibrated.encoder_id
        if encoder.matches_source or not (any_ready or reference_was_ready):
            return encoder

        results = read_files(config, [record.image_path or "" for record in samples], {}, embed=True)
        pairs = [(record.embedding, result.embedding) for record, result in zip(samples, results, strict=True)]
        agree = [_alike(ready, ours) for ready, ours in pairs if ready is not None and ours is not None]
        if not (agree and all(agree)):
            raise job.error(
                "some embeddings come from the source and some would come from images.encoder, and no image that has "
                "both shows them to be of one kind. Name the encoder that made the source's, set `encoder: none`, "
                "or drop the `embedding` column; then use `mmc-exporter calibrate` if there is a calibration."
            )
        with job.store.write() as connection:
            files.note_match(connection, encoder)
        return encoder


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Close in direction and in length, since transport sees both."""
    return len(one) == len(other) and bool(((one - other) ** 2).sum() <= 2 * (1 - SAME_ENCODER_COSINE) * (one @ one))
