"""Whether the sketch gate rejects far more images than in the reference."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.gate.sketch import FrozenGate, Gate, compare_accepted, mean_unit
from mmc_exporter.detectors.rates import IMAGE_FAULT_MARGIN, RATES_TEXT, compare_rates
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.columns import EMBEDDING
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind, Signal

REJECTIONS_HIGH = AlertKind(
    name="MMCSketchRejectionsHigh",
    severity="warning",
    label="Odd images",
    text="Many images look unlike any in the reference.",
    figures_text=RATES_TEXT,
    advice="Have a radiographer look at the images that `mmc-exporter export images` lists as rejected.",
    question="the images look as usual",
    unknown_because="too few pictures or embeddings reach the monitor",
    json_name="rejections",
)

MIN_SCOPE_IMAGES = 250  # a scope with fewer in the reference is compared with the whole site's


class SketchGate(Detector):
    """The whole site's reference has the one library, which serves every scope."""

    name = "gate"
    alerts = (REJECTIONS_HIGH,)

    def __init__(self, images: Images, frozen: FrozenGate | None) -> None:
        self._reference, self._frozen = images, frozen
        self._usual: dict[tuple[Scope, float], tuple[NDArray, NDArray | None]] = {}

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference.images, reference.gate)

    def annotate(self, images: Images) -> Images:
        """Give a similarity to each embedded image that has none yet."""
        wanted = np.flatnonzero(np.isnan(images.similarities) & (images.embedding_rows >= 0))
        if self._frozen is None or not len(images.embeddings) or not len(wanted):
            return images
        similarities = images.similarities.copy()
        similarities[wanted] = self._similarities(images.take(wanted), self._frozen)
        return replace(images, similarities=similarities)

    def step(self, day: Day, state: None) -> Step:
        signals: list[Signal] = []
        for scope in day.scopes:
            if earlier := day.reusable(self, scope):
                signals += map(Signal.as_measured, filter(None, [earlier.signals.get(REJECTIONS_HIGH.key(scope))]))
            elif self._frozen:
                signals.append(self._signal(day, scope, self._frozen))
        return Step([signal.resting_on(EMBEDDING) for signal in signals])

    def _signal(self, day: Day, scope: Scope, frozen: FrozenGate) -> Signal:
        """The week's rejections. Its other figures compare the window's accepted images with the reference's."""
        threshold = frozen.threshold(day.conditions.sketch_threshold)
        usual, usual_mean = self._usual_in(scope, threshold, frozen)
        week = day.week(scope).similarities
        state, rates = compare_rates(week[~np.isnan(week)] < threshold, usual < threshold, IMAGE_FAULT_MARGIN)
        window = day.windows[scope]
        accepted = window.similarities >= threshold
        comparison = {}
        if usual_mean is not None and accepted.any():
            embeddings = window.embeddings[window.embedding_rows[accepted]]
            found = compare_accepted(window.similarities[accepted], embeddings, usual[usual >= threshold], usual_mean)
            comparison = dict(zip(("ks_statistic", "ks_p_value", "cosine"), found, strict=True))
        return REJECTIONS_HIGH.signal(scope, state, "", threshold=threshold, **rates, **comparison)

    @cached_property
    def _gate(self) -> Gate:
        assert self._frozen is not None
        return Gate.from_arrays(self._frozen.arrays, self._reference.embeddings)

    def _similarities(self, images: Images, frozen: FrozenGate) -> NDArray[np.float64]:
        """An image of the reference would find itself in the library, so it keeps its held-out similarity."""
        which, library = self._reference.embedded()
        keys = self._reference.keys[which]
        rows = np.searchsorted(keys, images.keys).clip(max=len(keys) - 1)
        vectors = images.embeddings[images.embedding_rows]
        own = keys[rows] == images.keys
        own[own] = (library[rows[own]] == vectors[own]).all(axis=1)
        similarities = frozen.held_out[rows]
        if not own.all():
            similarities[~own] = self._gate.similarities(vectors[~own])
        return similarities

    def _usual_in(self, scope: Scope, threshold: float, frozen: FrozenGate) -> tuple[NDArray, NDArray | None]:
        """The reference's similarities in a scope, and the mean direction of its accepted images."""
        if (scope, threshold) not in self._usual:
            rows = self._reference.embedding_rows[self._reference.in_scope(scope)]
            rows = rows[rows >= 0]
            if len(rows) < MIN_SCOPE_IMAGES and not scope.is_whole_site:
                return self._usual_in(WHOLE_SITE, threshold, frozen)
            similarities = frozen.held_out[rows]
            accepted = rows[similarities >= threshold]
            mean = mean_unit(self._reference.embeddings[accepted]) if len(accepted) else None
            self._usual[scope, threshold] = similarities, mean
        return self._usual[scope, threshold]
