"""Whether the model is surely and materially worse against its labels, which harms patients."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.performance.bars import Bar, bars_of_point_of_care, bars_of_site
from mmc_exporter.detectors.performance.cusum import SURE, Failure, Run, gather, strongest
from mmc_exporter.detectors.performance.losses import Cases, losses_of_day
from mmc_exporter.detectors.performance.standards import Standards
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import (
    DAYS_WITHOUT,
    IDLE_SETTING,
    KNOWN_THROUGH,
    AlertKey,
    AlertKind,
    Signal,
    SignalState,
)
from mmc_exporter.domain.targets import HELD_MEASURES, HeldMeasure

MORE_IN_A_POINT_OF_CARE = 2  # of evidence, since there are several, and each is a chance of a false page
SUSPECT = 3  # this much evidence shows where a fall is, once it is sure
STOPPED_DAYS = 14  # without a label of one finding, while those of others go on
FEWEST_LABELS = 20  # in a window, for accuracy to be known
MANY_EXPECTED = 10  # a window should have had this many positives, so that it has none is no chance


def _gives_way_to_the_site(own: AlertKey, other: AlertKey) -> bool:
    return other == own._replace(scope=WHOLE_SITE)


PERFORMANCE_DROPPED = AlertKind(
    name="MMCPerformanceDropped",
    severity="critical",
    label="Performance dropped",
    text="Against the labels, the model is surely and materially worse for {subjects}.",
    figures_text="{title} {recent:.2f}{unit} on the cases of {from} to {through}, against {standard:.2f} {basis}",
    advice="Warn the readers not to rely on those answers, and call its clinical owner.",
    question="the model is as accurate as it was",
    unknown_because="too few of its results have labels, or positive ones",
    json_name="performance_dropped",
    subject_title=lambda finding: Output(finding=finding).title.lower(),
    subject_labels=lambda finding: {"finding": finding},
    gives_way_to=_gives_way_to_the_site,
)


@dataclass(frozen=True)
class Watch:
    """What is known so far of one finding in one scope. The runs and failures are by measure."""

    runs: Mapping[str, tuple[Run, ...]] = field(default_factory=dict)
    failures: Mapping[str, Failure] = field(default_factory=dict)
    known_through: int | None = None  # the last day that had labels, and enough of them in its window

    @property
    def evidence(self) -> float:
        return max((strongest(runs).evidence for runs in self.runs.values()), default=0)

    def failing(self, bars: Mapping[str, Bar], sure: float, output: Output) -> "Watch":
        """The watch with a failure for each measure whose evidence has reached `sure`."""
        found, point = {name: strongest(runs) for name, runs in self.runs.items()}, output.configured_operating_point
        new = {
            name: Failure(bar=bars[name], run=run, operating_point=point)
            for name, run in found.items()
            if run.evidence >= sure
        }
        runs = {name: runs for name, runs in self.runs.items() if name not in new}
        return replace(self, runs=runs, failures={**self.failures, **new})


_STATE = TypeAdapter(dict[str, dict[str, Watch]])  # by finding, and then by the scope's name


@dataclass(frozen=True)
class Harm(Detector):
    name = "harm"
    alerts = (PERFORMANCE_DROPPED,)
    keeps_state_on_recalibration = True

    reference: Reference

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls(reference)

    def step(self, day: Day, state: Any) -> Step:
        before, site = _STATE.validate_python(state or {}), day.windows[WHOLE_SITE]
        watched = {*before, *_labelled_findings(site), *day.conditions.targets}
        watched |= {key.partition("/")[0] for key in _standards_of(self.reference, WHOLE_SITE)}
        findings = [
            _Finding(self.reference, output, day, before.get(finding, {}))
            for finding, output in self.reference.outputs.items()
            if finding in watched
        ]
        newest = max((finding.last_news(WHOLE_SITE) for finding in findings), default=0)
        signals = [signal for finding in findings for signal in finding.signals(newest)]
        for finding in sorted(day.conditions.targets.keys() - self.reference.outputs.keys()):
            idle = {IDLE_SETTING: f"`targets` names {finding}, which the reference has no answers for."}
            signals.append(PERFORMANCE_DROPPED.signal(WHOLE_SITE, SignalState.UNKNOWN, finding, **idle))
        after = {finding.output.finding: finding.state() for finding in findings}
        return Step(signals, _STATE.dump_python(after, exclude_defaults=True) or None)


def _standards_of(reference: Reference, scope: Scope) -> Standards:
    bands = reference.of(scope).bands.get(scope)
    return bands.standards if bands else {}


class _Finding:
    """One finding on one day, in every scope. It fails either across the site, or in some points of care."""

    def __init__(self, reference: Reference, output: Output, day: Day, before: Mapping[str, Watch]) -> None:
        self.output, self._day, self._reference = output, day, reference
        self._standards = {scope: _standards_of(reference, scope) for scope in day.scopes}
        self._targets = day.conditions.targets.get(output.finding, {})
        site = bars_of_site(output, self._standards[WHOLE_SITE], self._targets)
        self._bars = {
            scope: site if scope.is_whole_site else bars_of_point_of_care(output, standards, site)
            for scope, standards in self._standards.items()
        }
        self._watches = {Scope.named(name): watch for name, watch in before.items()}
        self._with_cases: set[Scope] = set()
        self._released: set[Scope] = set()  # by a new target

        self._advance(WHOLE_SITE, self._outside_failing_rooms())
        was_failing = WHOLE_SITE.name in before and before[WHOLE_SITE.name].failures
        for scope in day.scopes:
            if not scope.is_whole_site and not was_failing and (self._bars[scope] or scope in self._watches):
                self._advance(scope, Cases.of(day.windows[scope], output))
        self._place_failures()

    def last_news(self, scope: Scope) -> int:
        """The last day on which a scope's labels said something, or late ones arrived."""
        known = self._watches[scope].known_through
        return max(known, self._day.conditions.labels_arrived.get(self.output.finding, 0)) if known else 0

    def state(self) -> dict[str, Watch]:
        kept = (scope for scope, watch in self._watches.items() if scope in self._bars or watch.failures)
        return {scope.name: self._watches[scope] for scope in kept}

    def signals(self, newest_news: int) -> Iterator[Signal]:
        columns = self.output.column, self.output.label_column
        for scope, watch in self._watches.items():
            if scope in self._bars:
                state, figures = self._judge(scope, watch, newest_news)
                targets = self._targets
                if scope.is_whole_site and (idle := " and ".join(sorted(targets.keys() - self._bars[scope].keys()))):
                    figures[IDLE_SETTING] = f"The target for {self.output.finding}'s {idle} needs an operating point."
                points = (failure.operating_point for failure in watch.failures.values())
                settings = {**targets, "operating point": next(points, self.output.configured_operating_point)}
                threshold = ", ".join(f"{name} {n:g}" for name, n in sorted(settings.items()) if n is not None) or None
                signal = PERFORMANCE_DROPPED.signal(scope, state, self.output.finding, threshold=threshold, **figures)
                yield signal.resting_on(*columns)

    def _outside_failing_rooms(self) -> Cases:
        images = self._day.windows[WHOLE_SITE]
        for scope, watch in self._watches.items():
            if watch.failures and not scope.is_whole_site:
                images = images.take(~images.in_scope(scope))
        return Cases.of(images, self.output)

    def _advance(self, scope: Scope, window: Cases) -> None:
        """Add the day's cases to a scope's runs and failures."""
        day, bars, watch = self._day.ordinal, self._bars[scope], self._watches.get(scope, Watch())
        failures = self._under_todays_targets(scope, watch.failures)
        runs = {name: own for name, own in watch.runs.items() if name in bars}
        measures = [name for name in {*bars, *failures} if HELD_MEASURES[name].applies_to(self.output)]
        for name, losses in losses_of_day(window, day, measures).items():
            self._with_cases.add(scope)
            if name not in failures:
                runs[name] = gather(runs.get(name, ()), day, losses, bars[name])
            elif failure := failures.pop(name).after(day, losses):
                failures[name] = failure
        known = watch.known_through
        if known is None or scope in self._with_cases:
            known = self._known_through(scope, window) or known
        self._watches[scope] = Watch({name: own for name, own in runs.items() if own}, failures, known)

    def _under_todays_targets(self, scope: Scope, failures: Mapping[str, Failure]) -> dict[str, Failure]:
        """A failure keeps its bar, unless a person's setting made or replaces it. It ends if it meets the new one."""
        kept = {}
        for name, failure in failures.items():
            bar = self._bars[scope].get(name)
            movable = failure.bar.is_target or (bar and (bar.is_target or failure.bar.hypothetical))
            if not movable or (bar and bar.standard == failure.bar.standard):
                kept[name] = failure
            elif bar and failure.run.mean > bar.limit:
                kept[name] = replace(failure, bar=bar)
            else:
                self._released.add(scope)
        return kept

    def _known_through(self, scope: Scope, window: Cases) -> int | None:
        needs_both_sides = self.output.is_yes_or_no and "ppv" not in self._bars[scope]
        labelled = (window.fairly_labelled() if needs_both_sides else window).labelled()
        if len(labelled.days) < FEWEST_LABELS:
            return None
        for measure, label in (("sensitivity", 1), ("auroc", 1), ("specificity", 0)):
            if standard := self._standards[scope].get(f"{self.output.finding}/{measure}"):
                expected = standard.cases_a_day * (labelled.days[-1] - labelled.days[0] + 1)
                if expected >= MANY_EXPECTED and not np.any(labelled.labels == label):
                    return None
        return int(labelled.days[-1])

    def _place_failures(self) -> None:
        """A fall that one point of care is sure of is its own, unless the rest of the site shows it too."""
        site, bars = self._watches[WHOLE_SITE], self._bars
        rooms = {scope: watch for scope, watch in self._watches.items() if scope in bars and not scope.is_whole_site}
        enough = SURE + math.log(len(self._reference.outputs))  # so that many findings page in error no more than one
        sure = [scope for scope, watch in rooms.items() if watch.evidence >= enough + MORE_IN_A_POINT_OF_CARE]
        showing = [scope for scope, watch in rooms.items() if watch.failures or watch.evidence >= SUSPECT]
        is_wider = len(showing) > 1 and site.evidence >= SUSPECT
        if sure and not is_wider and site.evidence < max(rooms[scope].evidence for scope in sure):
            self._watches |= {scope: rooms[scope].failing(bars[scope], enough, self.output) for scope in sure}
            self._watches[WHOLE_SITE] = replace(site, runs={})
        elif (
            site := site.failing(bars[WHOLE_SITE], min(enough, site.evidence) if sure else enough, self.output)
        ).failures:
            self._watches = {WHOLE_SITE: site}

    def _judge(self, scope: Scope, watch: Watch, newest_news: int) -> tuple[SignalState, dict[str, Any]]:
        day, is_open = self._day, PERFORMANCE_DROPPED.key(scope, self.output.finding) in self._day.open_keys
        if watch.failures:
            if is_open and scope not in self._with_cases:
                return SignalState.UNKNOWN, {}
            name = next(name for name in HELD_MEASURES if name in watch.failures)
            return SignalState.RAISED, self._figures(HELD_MEASURES[name], watch.failures[name])
        if scope not in self._released and self._bars[scope].keys() <= {"specificity"}:
            # Nothing watches for misses. If a relabelling has taken the positives away, a page of theirs stands.
            earlier = day.earlier and day.earlier.signal(PERFORMANCE_DROPPED, scope, self.output.finding)
            if earlier and earlier.state is SignalState.RAISED:
                return earlier.state, {name: f for name, f in earlier.figures.items() if name != "threshold"}
            return SignalState.UNKNOWN, {}
        if is_open:
            return SignalState.CLEAR if scope in self._with_cases | self._released else SignalState.UNKNOWN, {}
        known, reference = watch.known_through, self._reference.of(scope)
        if known is None:
            return SignalState.UNKNOWN, {}
        news = self.last_news(scope)
        has_stopped = day.ordinal - news >= reference.method.window_days
        has_stopped |= scope.is_whole_site and newest_news - news >= STOPPED_DAYS
        # The reference's own labels say nothing of the days since.
        if has_stopped or known <= reference.last.toordinal() < day.ordinal:
            return SignalState.UNKNOWN, {DAYS_WITHOUT: day.ordinal - known}
        is_late = scope.is_whole_site and day.ordinal - known >= WEEK_DAYS
        return SignalState.CLEAR, {KNOWN_THROUGH: str(date.fromordinal(known))} if is_late else {}

    def _figures(self, measure: HeldMeasure, failure: Failure) -> dict[str, Any]:
        run, unit = failure.run, self.output.unit if measure.is_error else None
        return {
            "measure": measure.name,
            "title": measure.title,
            "recent": measure.value_at(run.mean),
            "standard": measure.value_at(failure.bar.standard),
            "basis": failure.bar.basis,
            "unit": f" {unit}" if unit else "",
            "from": str(date.fromordinal(run.first)),
            "through": str(date.fromordinal(run.last)),
        }


def _labelled_findings(images: Images) -> Iterator[str]:
    return (name for name, labels in images.labels.items() if np.count_nonzero(~np.isnan(labels)) >= FEWEST_LABELS)
