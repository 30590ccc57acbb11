"""A stream replayed through the product's own functions, without a store, down to the alerts that a person gets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from benchmarks.detection.streams import Stream
from mmc_exporter.config import Config
from mmc_exporter.detectors.answers import Checks, GateMeasures, check
from mmc_exporter.detectors.gate.sketch import build_gate
from mmc_exporter.detectors.mmc_plus.calibration import Method, ScopeCalibration, calibrate, usable_windows
from mmc_exporter.detectors.mmc_plus.components import findings_of
from mmc_exporter.detectors.mmc_plus.distances import Runner
from mmc_exporter.detectors.mmc_plus.score import Request, WindowScore, outlook_is_high, score_windows
from mmc_exporter.detectors.mmc_plus.state import DriftState, advance
from mmc_exporter.detectors.performance.measures import Measure, fit_baseline, measure_window
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.domain.images import SCOPE_FIELD
from mmc_exporter.pipeline.gating import Inspector
from mmc_exporter.store import Store, calibrations, scores
from mmc_exporter.store.images import scope_code
from mmc_exporter.store.references import Reference, compact

METHOD = Method(STANDARD_FIELDS)
THRESHOLD = 10
PAGES = ("drift", "results_missing", "stuck")

Scorer = Callable[[Sequence[Request]], list[dict[int, WindowScore]]]


@dataclass(frozen=True)
class Alert:
    kind: str
    point_of_care: str = ""
    subject: str = ""  # a component or finding
    mentions: tuple[str, ...] = field(default=(), compare=False)  # the three that a drift page says changed most


class Monitor:
    """A calibrated site."""

    def __init__(self, stream: Stream, calibrated: dict[int, ScopeCalibration], scorer: Scorer) -> None:
        reference, period = compact(stream.reference), stream.reference_days
        self.names = {scope_code(name): name for name in ("", *sorted(reference.spellings[SCOPE_FIELD].values()))}
        self.calibrated, self.scorer = calibrated, scorer
        self.references = {scope: reference.of_scope(scope) for scope in self.names}
        self.baselines = {}
        for scope, images in self.references.items():
            ends = usable_windows(images.days, period[0], period[-1], METHOD.window_days).tolist()
            self.baselines[scope] = fit_baseline(images, findings_of(reference), {}, ends, METHOD.window_days)
        frozen = Reference(reference)
        which, embeddings = reference.embedded()
        if len(which):
            gate, held_out = build_gate(embeddings, reference.days[which], reference.keys[which], METHOD.seed)
            frozen = Reference(reference, gate.to_arrays(), held_out)
        self.inspector = Inspector(frozen)

    @classmethod
    def measuring(cls, stream: Stream, run: Runner) -> "Monitor":
        scopes = [scope_code(""), *stream.images.spellings[SCOPE_FIELD]]
        period = stream.reference_days
        calibrated = calibrate(stream.reference, period[0], period[-1], scopes, METHOD, run)
        return cls(stream, calibrated, lambda requests: score_windows(requests, run))

    @classmethod
    def from_store(cls, stream: Stream, config: Config) -> "Monitor":
        """Takes the scores from a store that has them for this very stream."""
        (model,) = config.models
        with Store(config.store).read() as connection:
            (calibration,) = calibrations.load(connection, model)
            stored = {
                (scope_code(s.point_of_care), s.day.toordinal()): WindowScore(
                    s.status, s.images, s.mmc_plus, s.lower, s.upper, s.outlook, s.checks.week_score, {}, s.components
                )
                for s in scores.load(connection, scores.Selection(model))
            }
        calibrated = {scope_code(name): scope for name, scope in calibration.scopes.items()}
        return cls(stream, calibrated, lambda requests: [{d: stored[r.scope, d] for d in r.days} for r in requests])

    def replay(self, stream: Stream, batch_days: int) -> Iterator[tuple[WindowScore, set[Alert]]]:
        """For each watched day, the whole site's score and the alerts that are open."""
        states = dict.fromkeys(self.names, DriftState())
        for start in range(0, len(stream.watched), batch_days):
            days = stream.watched[start : start + batch_days]
            images = stream.images.window(days[-1], len(days) + METHOD.window_days)
            similarities = self.inspector.similarities(images) if images.embeddings.size else np.empty(len(images))
            requests = [
                Request(scope, self.calibrated[scope], METHOD, reference, images.of_scope(scope), days)
                for scope, reference in self.references.items()
            ]
            results = self.scorer(requests)
            for day in days:
                alerts: set[Alert] = set()
                for request, by_day in zip(requests, results, strict=True):
                    scope, score, name = request.scope, by_day[day], self.names[request.scope]
                    states[scope] = advance(states[scope], date.fromordinal(day), score.mmc_plus, THRESHOLD, False)
                    span = request.images.span(day, METHOD.window_days)
                    window, seen = request.images.take(span), similarities[images.scope_mask(scope)][span]
                    checks = check(window, day, request.reference, whole_site=not name)
                    gate = GateMeasures(0, None, self.inspector.rejections(window, seen, scope, day))
                    baseline = self.baselines[scope]
                    measures = measure_window(window, baseline) if baseline.bands else ()
                    found = _firing(score, states[scope], replace(checks, gate=gate), measures, request.calibration)
                    alerts |= {replace(alert, point_of_care=name) for alert in found}
                yield results[0][day], {alert for alert in alerts if not _inhibited(alert, alerts)}


def _firing(
    score: WindowScore, state: DriftState, checks: Checks, measures: Sequence[Measure], scope: ScopeCalibration
) -> Iterator[Alert]:
    """The rules of alerting/rules, for one scope."""
    if state.active:
        ranked = sorted(score.components, key=lambda entry: -(entry.contribution or 0))
        yield Alert("drift", mentions=tuple(entry.component for entry in ranked[:3]))
    rates = {
        "results_missing": checks.results_missing,
        "unreadable": checks.unreadable,
        "rejections": checks.gate and checks.gate.rejections,
    }
    flags = {kind: rate and rate.high for kind, rate in rates.items()} | {
        "stuck": checks.stuck,
        "outlook": outlook_is_high(score.outlook, score.week, THRESHOLD) and not state.active,
        "version_changed": checks.version_changed,
        "silent": scope.norms and not checks.recent_images,
    }
    yield from (Alert(kind) for kind, flag in flags.items() if flag)
    for entry in score.components:
        if entry.score is None or entry.drifted:
            yield Alert("no_value" if entry.score is None else "drifted", subject=entry.component)
    yield from (Alert("auroc_low", subject=measure.finding) for measure in measures if measure.low)


def _inhibited(alert: Alert, firing: set[Alert]) -> bool:
    """The inhibit rules of alerting/alertmanager.yml. A point of care's page stays: the whole site's page lists it."""
    if alert.kind in ("outlook", "drifted") and firing & {Alert("drift"), Alert("drift", alert.point_of_care)}:
        return True
    if alert.subject == "predictions" and firing & {Alert("stuck"), Alert("results_missing")}:
        return True
    return alert.kind != "drift" and bool(alert.point_of_care) and replace(alert, point_of_care="") in firing
