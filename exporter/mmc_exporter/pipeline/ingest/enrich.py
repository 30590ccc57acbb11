"""Completing rows from their image files: header fields and embeddings, each read once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import partial

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.batch import Batch, fill_gaps
from mmc_exporter.domain.codes import code_of
from mmc_exporter.domain.columns import EMBEDDING, IMAGE_PATH
from mmc_exporter.domain.fields import kinds_of
from mmc_exporter.pipeline.ingest.encoder_match import EncoderMatch
from mmc_exporter.pipeline.job import Job
from mmc_exporter.progress import progress
from mmc_exporter.store import embeddings, files
from mmc_exporter.store.bulk import in_batches
from mmc_exporter.store.calibrations import FrozenSettings
from mmc_exporter.store.files import ReadFile

FILES_PER_COMMIT = 64
MIN_FILES_OF_AN_OUTAGE = 3
OUT_OF_REACH = ("missing", "forbidden", "outside_root")


class Enricher:
    """Reads the files that the store lacks. An unreadable one is tried by each pass that rereads its day."""

    def __init__(self, job: Job, calibrated: FrozenSettings | None) -> None:
        self._job = job
        self._match = EncoderMatch(job, job.model.images, calibrated) if job.model.images else None
        self._fields_digest = f"{code_of(repr(sorted(kinds_of(job.model.watched_fields).items()))):016x}"
        self._out_of_reach: Counter[date] = Counter()
        self._last_day_in_reach = date.min

    @property
    def encoder_id(self) -> int | None:
        """The encoder that this pass has used, if any."""
        return self._match.encoder_id if self._match else None

    def enrich(self, batch: Batch) -> Batch:
        """The batch with its embeddings' digests, and with what its files hold where the source has no value."""
        digests = tuple(None if vector is None else embeddings.digest_of(vector) for vector in batch.column(EMBEDDING))
        batch = replace(batch, embedding_digests=digests, unreadable=(None,) * len(batch))
        if self._match is None or IMAGE_PATH not in batch.columns:
            return batch
        paths = batch.columns[IMAGE_PATH]
        read, unreadable = self._read_new_files(batch, self._match)
        found = [read.get(path) for path in paths]
        headers = [file.header if file else {} for file in found]
        from_files = [file.embedding if file and file.encoder_id == self.encoder_id else None for file in found]
        return replace(
            batch.with_gaps_filled({name: [header.get(name) for header in headers] for name in set().union(*headers)}),
            embedding_digests=fill_gaps(digests, from_files),
            unreadable=tuple(map(unreadable.get, paths)),
        )

    def raise_if_unsound(self) -> None:
        """Refuse a read that would mix two kinds of embedding, or whose newest files are all out of reach.

        The root may be there while the volume under it, or the job that fills it, is not. So the newest days wait
        while none of their files can be opened. Once later ones can, the earlier files count as unreadable.
        """
        if self._match:
            self._match.raise_if_mixed()
        waiting = Counter({day: count for day, count in self._out_of_reach.items() if day > self._last_day_in_reach})
        if waiting.total() >= MIN_FILES_OF_AN_OUTAGE:
            raise self._job.error(
                f"none of the {waiting.total():,} image files since {min(waiting)} can be opened under images.root. "
                "Mount the share, or correct its permissions, images.root or the view's image_path."
            )

    def _read_new_files(self, batch: Batch, match: EncoderMatch) -> tuple[dict[str, ReadFile], dict[str, str]]:
        """What each of the batch's files holds, and the reason for each that is unreadable. Both are by path."""
        paths = batch.columns[IMAGE_PATH]
        days = {path: day for path, day in zip(paths, batch.days, strict=True) if path}
        unembedded = match.paths_to_embed(batch)
        with self._job.store.read() as connection:
            read = files.load(connection, self._job.name, list(days))
        to_embed, headers_only = {}, {}
        for path, day in days.items():
            known = read.get(path)
            if path in unembedded and not (known and known.encoder_id == self.encoder_id):
                to_embed[path] = day
            elif not (known and known.header_fields == self._fields_digest):
                headers_only[path] = day

        unreadable: dict[str, str] = {}
        for wanted, embed in ((headers_only, False), (to_embed, True)):
            if wanted:
                new, failed = self._read_files(match.config, wanted, read, embed=embed)
                read, unreadable = read | new, unreadable | failed
        for path, day in days.items():
            if unreadable.get(path) in OUT_OF_REACH:
                self._out_of_reach[day] += 1
            else:
                self._last_day_in_reach = max(self._last_day_in_reach, day)
        return read, unreadable

    def _read_files(
        self, config: ImagesConfig, days: Mapping[str, date], known: Mapping[str, ReadFile], *, embed: bool
    ) -> tuple[dict[str, ReadFile], dict[str, str]]:
        """Read the files that `days` names, and commit as it goes, so that a killed pass resumes."""
        from mmc_exporter.encoders.files import read_files

        job = self._job
        groups = list(in_batches(list(days), FILES_PER_COMMIT))
        task = partial(read_files, config, fields=job.model.watched_fields, embed=embed)
        read: dict[str, ReadFile] = {}
        unreadable: dict[str, str] = {}
        title = f"{job.name}: {'embedding images' if embed else 'reading headers'} up to {max(days.values())}"
        with progress(title, len(days)) as advance:
            for paths, results in zip(groups, job.workers.each(task, groups), strict=True):
                vectors = {}
                for path, result in zip(paths, results, strict=True):
                    old = known.get(path)
                    embedding, encoder_id = (old.embedding, old.encoder_id) if old else (None, None)
                    if result.embedding is not None:
                        embedding, encoder_id = embeddings.digest_of(result.embedding), self.encoder_id
                        vectors[embedding] = result.embedding
                    read[path] = ReadFile(
                        day=days[path],
                        header=result.header,
                        header_fields=self._fields_digest,
                        embedding=embedding,
                        encoder_id=encoder_id,
                    )
                    if result.unreadable:
                        unreadable[path] = result.unreadable
                with job.store.write() as connection:
                    embeddings.save(connection, job.name, vectors)
                    files.save(connection, job.name, {path: read[path] for path in paths if path not in unreadable})
                advance(len(paths))
        return read, unreadable
