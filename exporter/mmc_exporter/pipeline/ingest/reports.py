"""Labelling reports, each once. This is the last place where their text is held."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from hashlib import sha256
from itertools import islice
from time import monotonic

from mmc_exporter.errors import describe
from mmc_exporter.inputs.reports.labeller import Labeller
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import report_labels
from mmc_exporter.store.labels import Labels
from mmc_exporter.store.report_labels import ImageKey, LabelledReport

FIRST_GROUP = 16  # of reports that are labelled and committed together. Groups grow while they are quick
QUICK_SECONDS = 5
CHECKSUM_BYTES = 2


class ReportLabelling:
    """One pass's use of a labeller. It commits as it goes, and stops asking once its time is spent."""

    def __init__(self, job: Job, labeller: Labeller, seconds: float) -> None:
        self.labeller_id = sha256(labeller.fingerprint.encode()).hexdigest()[:16]
        self.seen: Counter[date] = Counter()  # the images with a report
        self.failed: Counter[date] = Counter()
        self.postponed: Counter[date] = Counter()
        self._job, self._labeller, self._seconds_left = job, labeller, seconds
        self._group_size = FIRST_GROUP
        self._answers: dict[bytes, Labels | None] = {}  # those of this pass, by the text's digest
        self._crash: str | None = None

    @property
    def failure(self) -> str | None:
        """Why a report could not be labelled, in words that quote none."""
        return self._crash or self._labeller.failure

    def label(self, reports: Mapping[ImageKey, str]) -> dict[ImageKey, Labels | None]:
        """The labels of these images' reports, which are oldest first. None is one that a later pass must label."""
        if not reports:
            return {}
        job, days = self._job, [day for _, day in reports]
        self.seen.update(days)
        with job.store.read() as connection:
            stored = report_labels.load(connection, job.name, self.labeller_id, min(days), max(days))
        digests = {key: sha256(text.encode()).digest() for key, text in reports.items()}
        labels: dict[ImageKey, Labels | None] = {
            key: stored[key].labels
            for key, digest in digests.items()
            if key in stored and stored[key].checksum == _checksum(key, digest)
        }
        # An image that comes after the others of its study shares their report.
        of_study = {(day, digests[image_id, day]): found for (image_id, day), found in labels.items()}
        unknown: dict[bytes, list[ImageKey]] = {}
        new: dict[ImageKey, Labels | None] = {}
        for key, digest in reversed(digests.items()):
            if key in labels:
                continue
            if (key[1], digest) in of_study:
                new[key] = of_study[key[1], digest]
            elif digest in self._answers:
                new[key] = self._answers[digest]
            else:
                unknown.setdefault(digest, []).append(key)
        labels |= self._commit(new, digests)

        waiting = iter(unknown)
        while self._seconds_left > 0 and (group := list(islice(waiting, self._group_size))):
            answers = self._timed([reports[unknown[digest][0]] for digest in group])
            self._answers.update(zip(group, answers, strict=True))
            labels |= self._commit({key: self._answers[d] for d in group for key in unknown[d]}, digests)
        postponed = [key for digest in waiting for key in unknown[digest]]
        self.postponed.update(day for _, day in postponed)
        return labels | dict.fromkeys(postponed)

    def _timed(self, texts: Sequence[str]) -> list[Labels | None]:
        started = monotonic()
        answers = self._ask(texts)
        seconds = monotonic() - started
        self._seconds_left -= seconds
        if seconds > QUICK_SECONDS:
            self._group_size = max(FIRST_GROUP, self._group_size // 2)
        elif len(texts) == self._group_size:
            self._group_size *= 2
        # The source's 0 and 1 are whole numbers too.
        return [found and {name: int(n) if n == int(n) else n for name, n in found.items()} for found in answers]

    def _ask(self, texts: Sequence[str]) -> list[Labels | None]:
        """The labeller's answers. A report that makes it crash costs neither the pass nor the other reports."""
        try:
            return self._labeller.label(texts)
        except Exception as error:
            self._crash = describe(error)
        half = len(texts) // 2
        return [*self._ask(texts[:half]), *self._ask(texts[half:])] if half else [None]

    def _commit(
        self, labels: dict[ImageKey, Labels | None], digests: Mapping[ImageKey, bytes]
    ) -> dict[ImageKey, Labels | None]:
        self.failed.update(day for (_, day), found in labels.items() if found is None)
        made = {
            key: LabelledReport(_checksum(key, digests[key]), found)
            for key, found in labels.items()
            if found is not None
        }
        if made:
            with self._job.store.write() as connection:
                report_labels.save(connection, self._job.name, self.labeller_id, made)
        return labels


def _checksum(key: ImageKey, digest: bytes) -> int:
    """What the store keeps to notice that an image's report has changed.

    A whole digest would let anyone with the store try wordings, names and dates until one fits. This has 16 bits, so
    one wrong guess in 65,536 fits too. It depends on the image, so it does not show which reports are the same.
    """
    return int.from_bytes(sha256(digest + key[0].encode()).digest()[:CHECKSUM_BYTES])
