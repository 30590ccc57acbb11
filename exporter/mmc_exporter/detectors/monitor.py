"""Evaluating days with all the detectors. It needs no store, so the pass, the audit and the benchmarks share it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date

import orjson

from mmc_exporter.detectors.detector import Day, DayPlan, Detector, Step
from mmc_exporter.detectors.evaluation import DETECTOR_FAILED, Evaluation
from mmc_exporter.detectors.evidence import weigh
from mmc_exporter.detectors.reference import Reference, Runner
from mmc_exporter.detectors.registry import ALERT_KINDS, DETECTORS
from mmc_exporter.domain.alerts import Alert, advance
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import DAYS_WITHOUT, AlertKey, Signal, SignalState
from mmc_exporter.errors import ExporterError, describe

EVIDENCE = "evidence"  # its key among the detectors' states


@dataclass(frozen=True)
class Evaluated:
    days: list[Evaluation]
    images: Images  # as the detectors annotated them


class Monitor:
    """The detectors, fitted on one reference. Without a reference it has only those that need none."""

    def __init__(self, reference: Reference | None, detectors: Sequence[type[Detector]] = DETECTORS) -> None:
        self._reference, self._types = reference, {detector.name: detector for detector in detectors}
        self._fitted: list[Detector] = []
        self._unfitted: dict[str, str] = {}
        for detector in detectors:
            with _noting_failure(detector.name, self._unfitted):
                if fitted := detector.fit(reference) if reference else detector.while_collecting():
                    self._fitted.append(fitted)

    def evaluate(
        self, images: Images, plans: Sequence[DayPlan], yesterday: Evaluation | None, run: Runner
    ) -> Evaluated:
        """Evaluate a run of days, oldest first. `images` hold all their windows, and `run` measures distances."""
        failures = dict(self._unfitted)
        for detector in self._fitted:
            with _noting_failure(detector.name, failures):
                images = detector.annotate(images)
        scopes, reference = {scope for plan in plans for scope in plan.scopes}, self._reference
        by_scope = reference.screened(images, scopes) if reference else {s: images.of_scope(s) for s in scopes}
        ready = []
        for detector in self._fitted:
            if detector.name not in failures:
                with _noting_failure(detector.name, failures):
                    ready.append(detector.prepare(by_scope, plans, run))
        days = []
        for plan in plans:
            yesterday = self._evaluate_day(ready, failures, by_scope, plan, yesterday)
            days.append(yesterday)
        return Evaluated(days, images)

    def _evaluate_day(
        self,
        detectors: Sequence[Detector],
        failed_before: Mapping[str, str],
        images: Mapping[Scope, Images],
        plan: DayPlan,
        yesterday: Evaluation | None,
    ) -> Evaluation:
        reference = self._reference
        calibration_ids = {scope: reference.of(scope).calibration_id for scope in plan.scopes} if reference else {}
        length = reference.method.window_days if reference else plan.awaited.days_seen(plan.date) if plan.awaited else 1
        windows = {scope: images[scope].window(plan.ordinal, length) for scope in plan.scopes}
        day = Day(**vars(plan), windows=windows, open_keys=open_keys(yesterday, calibration_ids))
        states = dict(yesterday.states) if yesterday else {}
        if yesterday and WHOLE_SITE in yesterday.recalibrated_by(calibration_ids):
            states = {name: states.get(name) for name, kind in self._types.items() if kind.keeps_state_on_recalibration}

        steps: dict[str, Step] = {}
        failures = dict(failed_before)
        for detector in detectors:
            with _noting_failure(detector.name, failures):
                step = detector.step(day, _as_stored(states.get(detector.name)))
                step = replace(step, signals=list(step.signals), state=_as_stored(step.state))
                if unlisted := {signal.key.alert for signal in step.signals} - {kind.name for kind in detector.alerts}:
                    failures[detector.name] = f"its `alerts` lack {', '.join(sorted(unlisted))}."
                else:
                    steps[detector.name], states[detector.name] = step, step.state

        signals = {signal.key: signal for step in steps.values() for signal in step.signals}
        if reference:
            signals, evidence = weigh(signals, day, reference, states.get(EVIDENCE, {}))
            states[EVIDENCE] = _as_stored(evidence) or None
        signals |= {signal.key: signal for signal in self._failure_signals(day, failures)}
        return Evaluation(
            day=plan.date,
            conditions=plan.conditions,
            calibration_ids=calibration_ids,
            signals=signals,
            alerts=alerts_after(yesterday, plan.date, signals, calibration_ids),
            unknown_since=unknown_since(yesterday, plan.date, signals),
            states={name: state for name, state in states.items() if state is not None},
            measurements={name: step.measurements for name, step in steps.items()},
        )

    def _failure_signals(self, day: Day, failures: Mapping[str, str]) -> Iterator[Signal]:
        """Say which detectors failed. What one had said of this day before stands, or its alerts would vanish."""
        for name, detector in self._types.items():
            if name in failures:
                yield DETECTOR_FAILED.signal(WHOLE_SITE, SignalState.RAISED, name, cause=failures[name])
                own = {kind.name for kind in detector.alerts}
                yield from (s for s in (day.earlier.signals.values() if day.earlier else ()) if s.key.alert in own)
            elif DETECTOR_FAILED.key(WHOLE_SITE, name) in day.open_keys:
                yield DETECTOR_FAILED.signal(WHOLE_SITE, SignalState.CLEAR, name)


def open_keys(yesterday: Evaluation | None, calibration_ids: Mapping[Scope, int]) -> frozenset[AlertKey]:
    """The keys of yesterday's open alerts, but for those of a scope that today has another calibration."""
    if yesterday is None:
        return frozenset()
    recalibrated = yesterday.recalibrated_by(calibration_ids)
    return frozenset(key for key in yesterday.open_alerts if key.scope not in recalibrated)


def alerts_after(
    yesterday: Evaluation | None, day: date, signals: Mapping[AlertKey, Signal], calibration_ids: Mapping[Scope, int]
) -> tuple[Alert, ...]:
    """The alerts that follow from yesterday's and from a day's signals."""
    if yesterday is None:
        return advance((), signals, day, ALERT_KINDS)
    return advance(
        yesterday.open_alerts.values(), signals, day, ALERT_KINDS, yesterday.recalibrated_by(calibration_ids)
    )


def unknown_since(yesterday: Evaluation | None, day: date, signals: Mapping[AlertKey, Signal]) -> dict[str, date]:
    """What is unknown across the whole site, with the day on which that began. See `Evaluation.unknown_since`."""
    site = [signal for key, signal in signals.items() if key.scope.is_whole_site]
    known = {signal.key.alert for signal in site if signal.state is not SignalState.UNKNOWN}
    since = {}
    for signal in site:
        alert, days = signal.key.alert, signal.figures.get(DAYS_WITHOUT)
        if alert not in known or days:
            name = f"{alert}/{signal.key.subject}" if alert in known else alert
            first = day - int(days - 1) * DAY if isinstance(days, float) else day
            since[name] = (yesterday.unknown_since if yesterday else {}).get(name, first)
    return since


def scopes_of(window: Images, calibrated: Collection[Scope], yesterday: Iterable[Scope] = ()) -> set[Scope]:
    """A day's scopes: those that are calibrated, and any other from its 11th image until it has none."""
    still_there = (scope for scope in yesterday if window.in_scope(scope).any())
    return {WHOLE_SITE, *calibrated, *window.points_of_care(), *still_there}


@contextmanager
def _noting_failure(detector: str, failures: dict[str, str]) -> Iterator[None]:
    """Keep a bug in one detector from stopping the others. A lack of memory or of workers still fails the pass."""
    try:
        yield
    except (ExporterError, MemoryError):
        raise
    except Exception as error:
        failures[detector] = describe(error)


def _as_stored(state: object) -> object:
    """A copy as the store would give it back, so that a day is the same whether or not a pass ended before it."""
    return orjson.loads(orjson.dumps(state, option=orjson.OPT_SERIALIZE_NUMPY))
