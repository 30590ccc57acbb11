"""Measuring each window against its labels, and whether an AUROC is under its normal range."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.performance.measures import AVERAGES, Bands, Measure, measure_window
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal, SignalState

_AVERAGES_IN_WORDS = {"macro": "the mean of the findings", "micro": "all findings pooled"}


def _gives_way(own: AlertKey, other: AlertKey) -> bool:
    """One failing finding is one alert: its page, or else the whole site's warning, and never an average's too."""
    if other.alert == PERFORMANCE_DROPPED.name:
        return own.subject in (other.subject, *AVERAGES)
    if other.alert != own.alert:
        return False
    if own.subject == other.subject:
        return other.scope.is_whole_site
    return own.subject in AVERAGES and other.subject != "micro"


PERFORMANCE_LOW = AlertKind(
    name="MMCPerformanceLow",
    severity="warning",
    label="Less accurate",
    text="The model's accuracy (AUROC) is under its normal range for {subjects}.",
    figures_text="{auroc:.2f}",
    advice="Tell the model's clinical owner that its accuracy is low.",
    json_name="auroc_low",
    subject_title=lambda finding: _AVERAGES_IN_WORDS.get(finding) or Output(finding=finding).title.lower(),
    subject_labels=lambda finding: {"finding": finding},
    gives_way_to=_gives_way,
)


@dataclass(frozen=True)
class Performance(Detector):
    name = "performance"
    alerts = (PERFORMANCE_LOW,)

    reference: Reference

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference)

    def step(self, day: Day, state: dict[str, int] | None) -> Step:
        """`state` has each finding's last day with a page. Windows that still hold that day have nothing to add."""
        length = self.reference.method.window_days
        paged = {finding: last for finding, last in (state or {}).items() if last > day.ordinal - length}
        paged |= {key.subject: day.ordinal for key in day.open_keys if key.alert == PERFORMANCE_DROPPED.name}
        told = {*paged, *AVERAGES} if paged else ()

        measured = {scope: measure_window(day.windows[scope], self._bands(scope)) for scope in day.scopes}
        signals = []
        for scope, measures in measured.items():
            outdated = self._only_the_reference_has_labels(day, scope)
            for signal in auroc_signals(scope, measures):
                is_unknown = outdated if signal.state is SignalState.CLEAR else signal.key.subject in told
                signals.append(replace(signal, state=SignalState.UNKNOWN) if is_unknown else signal)
        return Step(signals, paged or None, measured)

    def _only_the_reference_has_labels(self, day: Day, scope: Scope) -> bool:
        """A window still holds the reference's labels for weeks after it, but they say nothing of the days since."""
        days_since = (day.date - self.reference.of(scope).last).days
        return days_since > 0 and all(np.isnan(labels).all() for labels in day.last(days_since, scope).labels.values())

    def _bands(self, scope: Scope) -> Bands:
        """A point of care that the reference lacks is measured like the whole site, but has no normal range."""
        return self.reference.of(scope).bands.get(scope) or replace(self.reference.bands[WHOLE_SITE], ranges={})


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
