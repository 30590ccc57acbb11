"""Putting stored images through the sketch gate."""

from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.answers import IMAGE_MARGIN, GateMeasures, Rate, rate
from mmc_exporter.detectors.gate.sketch import Gate, compare_accepted, mean_unit
from mmc_exporter.detectors.mmc_plus.components import MIN_REFERENCE_VALUES
from mmc_exporter.detectors.mmc_plus.score import RECENT_DAYS
from mmc_exporter.domain.images import SCOPE_FIELD, WHOLE_SITE, Images
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import image_verdicts
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.image_verdicts import Outcome, Verdict
from mmc_exporter.store.references import Reference
from mmc_exporter.store.windows import StoredImages


class Inspector:
    """The whole site's reference has the one library, which serves every scope."""

    def __init__(self, reference: Reference, by_hand: float | None = None) -> None:
        self._reference, self._by_hand = reference, by_hand
        self._by_scope: dict[int, tuple[NDArray, NDArray | None]] = {}
        self.threshold: float | None = None
        if reference.gate:
            self.threshold = float(reference.gate["threshold"]) if by_hand is None else by_hand

    def measure(self, window: Images, similarities: NDArray[np.float64], scope: int, day: int) -> GateMeasures | None:
        """What the gate saw in one scope's window, given those images' similarities."""
        if self.threshold is None:
            return None
        usual, usual_mean = self._usual(scope, self.threshold)
        rejections = self.rejections(window, similarities, scope, day)
        accepted = similarities >= self.threshold
        if usual_mean is None or not accepted.any():
            return GateMeasures(self.threshold, self._by_hand, rejections)
        embeddings = window.embeddings[window.embedding_rows[accepted]]
        comparison = compare_accepted(similarities[accepted], embeddings, usual[usual >= self.threshold], usual_mean)
        return GateMeasures(self.threshold, self._by_hand, rejections, *comparison)

    def rejections(self, window: Images, similarities: NDArray[np.float64], scope: int, day: int) -> Rate | None:
        if self.threshold is None:
            return None
        usual, _ = self._usual(scope, self.threshold)
        week = similarities[window.span(day, RECENT_DAYS)]
        return rate(week[~np.isnan(week)] < self.threshold, usual < self.threshold, IMAGE_MARGIN)

    @cached_property
    def _gate(self) -> Gate:
        return Gate.from_arrays(self._reference.gate, self._reference.images.embeddings)

    def similarities(self, images: Images) -> NDArray[np.float64]:
        """An image of the reference would find itself in the library, so it keeps its held-out similarity."""
        reference = self._reference
        which, library = reference.images.embedded()
        keys = reference.images.keys[which]
        rows = np.searchsorted(keys, images.keys).clip(max=len(keys) - 1)
        vectors = images.embeddings[images.embedding_rows]
        own = keys[rows] == images.keys
        own[own] = (library[rows[own]] == vectors[own]).all(axis=1)
        similarities = reference.similarities[rows]
        if not own.all():
            similarities[~own] = self._gate.similarities(vectors[~own])
        return similarities

    def _usual(self, scope: int, threshold: float) -> tuple[NDArray, NDArray | None]:
        """The reference's similarities in a scope, and its accepted images' mean. A small scope takes the site's."""
        if scope not in self._by_scope:
            images = self._reference.images
            rows = images.of_scope(scope).embedding_rows
            rows = rows[rows >= 0]
            if len(rows) < MIN_REFERENCE_VALUES and scope != WHOLE_SITE:
                return self._usual(WHOLE_SITE, threshold)
            similarities = self._reference.similarities[rows]
            accepted = rows[similarities >= threshold]
            self._by_scope[scope] = similarities, mean_unit(images.embeddings[accepted]) if len(accepted) else None
        return self._by_scope[scope]


class Gatekeeper(Inspector):
    """An inspector whose verdicts are kept in the store."""

    def __init__(self, job: Job, calibration: Calibration, reference: Reference) -> None:
        super().__init__(reference, job.model.sketch_threshold)
        self._job, self._calibration = job, calibration

    def judge(self, stored: StoredImages, names: dict[int, str], record_from: date) -> NDArray[np.float64]:
        """Each image's similarity, or NaN. Records the verdicts that are new, for the images since `record_from`."""
        job, images = self._job, stored.images
        if not len(images):
            return np.empty(0)
        days = [date.fromordinal(day) for day in images.days.tolist()]
        with job.store.read() as connection:
            known = {
                verdict.image_id: verdict for verdict in image_verdicts.load(connection, job.name, days[0], days[-1])
            }

        similarities = np.full(len(images), np.nan)
        if self.threshold is not None:
            for index, (image_id, embedding) in enumerate(zip(stored.ids, stored.embedding_digests, strict=True)):
                old = known.get(image_id)
                if old and (old.calibration_id, old.embedding) == (self._calibration.id, embedding):
                    similarities[index] = old.similarity
            wanted = np.flatnonzero(np.isnan(similarities) & (images.embedding_rows >= 0))
            similarities[wanted] = self.similarities(images.take(wanted))

        new = []
        places = images.category(SCOPE_FIELD).tolist()
        for index, (day, similarity) in enumerate(zip(days, similarities.tolist(), strict=True)):
            judged = self.threshold is not None and similarity == similarity
            if day < record_from or not (judged or stored.unreadable[index]):
                continue
            outcome: Outcome = ("rejected" if similarity < self.threshold else "accepted") if judged else "unreadable"
            verdict = Verdict(
                stored.ids[index],
                day,
                names.get(places[index], ""),
                self._calibration.id,
                stored.embedding_digests[index],
                similarity if judged else None,
                outcome,
                None if judged else stored.unreadable[index],
            )
            if verdict != known.get(verdict.image_id):
                new.append(verdict)
        if new:
            with job.store.write() as connection:
                image_verdicts.add(connection, job.name, new)
        return similarities
