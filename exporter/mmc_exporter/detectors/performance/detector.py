"""Whether the model's AUROC, where labels have arrived, is under its normal range."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.performance.measures import AVERAGES, Bands, Measure, measure_window
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import DAYS_WITHOUT, AlertKind, Signal, SignalState

STOPPED_DAYS = 14  # without a label of one finding
_AVERAGES_IN_WORDS = {"macro": "the mean of the findings", "micro": "all findings pooled"}

PERFORMANCE_LOW = AlertKind(
    name="MMCPerformanceLow",
    severity="warning",
    label="Less accurate",
    text="The model's accuracy (AUROC) is under its normal range for {subjects}.",
    figures_text="{auroc:.2f}",
    advice="Tell the model's clinical owner that its accuracy is low.",
    question="the model is as accurate as it was",
    unknown_because="too few of its results have labels",
    json_name="auroc_low",
    subject_title=lambda finding: _AVERAGES_IN_WORDS.get(finding) or Output(finding=finding).title.lower(),
    subject_labels=lambda finding: {"finding": finding},
)


@dataclass(frozen=True)
class Performance(Detector):
    name = "performance"
    alerts = (PERFORMANCE_LOW,)

    reference: Reference

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference)

    def step(self, day: Day, state: bool | None) -> Step:
        """`state` says that there have been labels, so that to lose them again never makes the model look fine."""
        measured = {scope: measure_window(day.windows[scope], self._bands(scope)) for scope in day.scopes}
        signals = []
        for scope, measures in measured.items():
            outdated = self._only_the_reference_has_labels(day, scope)
            for signal in auroc_signals(scope, measures):
                is_unknown = outdated and signal.state is SignalState.CLEAR
                signals.append(replace(signal, state=SignalState.UNKNOWN) if is_unknown else signal)
        has_labels = any(measure.measure == "auroc" for measure in measured[WHOLE_SITE])
        if (has_labels or state or self._bands(WHOLE_SITE).ranges) and not any(
            signal.key.scope.is_whole_site for signal in signals
        ):
            # Either the reference or this window has too few of them.
            figures = {DAYS_WITHOUT: _days_without_labels(day) or None}
            unknown = PERFORMANCE_LOW.signal(WHOLE_SITE, SignalState.UNKNOWN, "micro", **figures)
            return Step([*signals, unknown], True, measured)
        return Step([*signals, *self._findings_without_labels(day, signals)], state, measured)

    def _findings_without_labels(self, day: Day, signals: Sequence[Signal]) -> Iterator[Signal]:
        """An unknown signal for each finding whose labels have stopped, while those of others go on."""
        bands, judged = self._bands(WHOLE_SITE), {signal.key for signal in signals}
        for finding in bands.findings:
            key = PERFORMANCE_LOW.key(WHOLE_SITE, finding)
            if f"{finding}/auroc" in bands.ranges and key not in judged:
                days = _days_without_labels(day, (finding,))
                if days is None or days >= (_days_without_labels(day) or 0) + STOPPED_DAYS:
                    without = {DAYS_WITHOUT: days or self.reference.method.window_days}
                    yield PERFORMANCE_LOW.signal(WHOLE_SITE, SignalState.UNKNOWN, finding, **without)

    def _only_the_reference_has_labels(self, day: Day, scope: Scope) -> bool:
        """A window still holds the reference's labels for weeks after it, but they say nothing of the days since."""
        days_since = (day.date - self.reference.of(scope).last).days
        return days_since > 0 and all(np.isnan(labels).all() for labels in day.last(days_since, scope).labels.values())

    def _bands(self, scope: Scope) -> Bands:
        """A point of care that the reference lacks is measured like the whole site, but has no normal range."""
        return self.reference.of(scope).bands.get(scope) or replace(self.reference.bands[WHOLE_SITE], ranges={})


def _days_without_labels(day: Day, findings: tuple[str, ...] = ()) -> int | None:
    """How many of the latest days have no label, if the window shows when they stopped."""
    window = day.windows[WHOLE_SITE]
    labelled = window.days[~np.isnan(window.truths(findings or tuple(window.labels))).all(axis=1)]
    return day.ordinal - int(labelled[-1]) if len(labelled) else None


def auroc_signals(scope: Scope, measures: Sequence[Measure]) -> Iterator[Signal]:
    """A signal for each AUROC that has a normal range."""
    findings = sorted({measure.finding for measure in measures} - set(AVERAGES))
    for measure in measures:
        if measure.measure == "auroc" and measure.band_lower is not None:
            auroc = measure.value if measure.low else None
            signal = PERFORMANCE_LOW.signal(scope, SignalState.of(measure.low), measure.finding, auroc=auroc)
            outputs = [Output(finding=name) for name in findings if measure.finding in (name, *AVERAGES)]
            columns = (column for output in outputs for column in (output.column, output.label_column))
            # Fewer labels widen the error, and so excuse a value that is still under its band.
            yield signal.resting_on(*columns, level=measure.value < measure.band_lower)
