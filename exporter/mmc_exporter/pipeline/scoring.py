"""The last stage of a pass: score each day whose inputs have changed, and commit day by day."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, partial
from itertools import groupby

from mmc_exporter.detectors.answers import Checks, check, latest_version
from mmc_exporter.detectors.mmc_plus.score import Request, WindowScore, score_windows
from mmc_exporter.detectors.mmc_plus.state import DriftState, advance
from mmc_exporter.detectors.performance.measures import measure_window
from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.domain.images import Images
from mmc_exporter.pipeline.bands import baseline_of, current_baselines
from mmc_exporter.pipeline.freezing import points_of_care_in
from mmc_exporter.pipeline.gating import Gatekeeper
from mmc_exporter.pipeline.job import Job
from mmc_exporter.progress import progress
from mmc_exporter.store import calibrations, images, models, references, scores, trail, windows
from mmc_exporter.store.calibrations import Baselines, Calibration, in_force
from mmc_exporter.store.images import scope_code
from mmc_exporter.store.references import Reference
from mmc_exporter.store.schema import WHOLE_SITE
from mmc_exporter.store.scores import Performance, Score, Selection
from mmc_exporter.store.windows import MODEL_VERSION, StoredImages

log = logging.getLogger(__name__)

DAYS_PER_BATCH = 32  # measured together, so also the most work that a kill can cost


@dataclass
class _Cell:
    """One scope on one day."""

    day: date
    point_of_care: str
    calibration: Calibration
    digest: str
    old: Score | None
    fresh: Score | None = None  # newly measured, and still without its threshold and drift state


@dataclass
class Scored:
    days: int = 0  # that got new scores
    rescored: list[date] = field(default_factory=list)  # those of them that had one before


def score_through(job: Job, last: date) -> Scored:
    """Bring every score up to `last` into line with the stored rows."""
    scorer = _Scorer(job)
    days = scorer.days_to_visit(last)
    with progress(f"{job.name}: scoring", len(days)) as advance_progress:
        for batch in scorer.batches(days):
            scorer.score(batch, advance_progress)
    with job.store.write() as connection:
        models.update(connection, job.name, revisit_from=None, scored_through=scores.last_day(connection, job.name))
    return scorer.scored


class _Scorer:
    def __init__(self, job: Job) -> None:
        self.job = job
        with job.store.read() as connection:
            self.state = models.load(connection, job.name)
            self.history = calibrations.load(connection, job.name)
            self.names = images.point_of_care_names(connection, job.name)
        self.yesterday: dict[str, Score] = {}
        self.scored = Scored()
        self.reference = cache(self._reference)
        self.gatekeeper = cache(self._gatekeeper)
        self.baselines = cache(self._baselines)

    def days_to_visit(self, last: date) -> list[date]:
        """From the earliest change on. The published day is always looked at, in case a threshold was edited."""
        state = self.state
        first = min(filter(None, (state.revisit_from, state.scored_through)), default=date.min)
        first = max(first, min(calibration.effective_from for calibration in self.history))
        days = [first + offset * DAY for offset in range((last - first).days + 1)]
        days = [day for day in days if not self._is_settled(day)]
        with self.job.store.read() as connection:
            if days and (before := scores.last_day(connection, self.job.name, before=days[0])):
                found = scores.load(connection, Selection(self.job.name, before, before))
                self.yesterday = {score.point_of_care: score for score in found}
        return days

    def _is_settled(self, day: date) -> bool:
        """A day whose rows are pruned, or have since been read under other settings, keeps the score that it has."""
        state, own = self.state, in_force(self.history, WHOLE_SITE, day)
        if day > (state.scored_through or date.min):
            return False
        pruned = window_start(day, own.settings.method.window_days) < (state.pruned_before or date.min)
        return pruned or any(c.id > own.id and not c.settings.reads_like(own.settings) for c in self.history)

    def batches(self, days: list[date]) -> Iterator[list[date]]:
        """Runs of days within which no calibration takes effect."""
        for _, same in groupby(days, lambda day: [c.effective_from <= day for c in self.history]):
            run = list(same)
            yield from (run[start : start + DAYS_PER_BATCH] for start in range(0, len(run), DAYS_PER_BATCH))

    def score(self, days: list[date], advance_progress: Callable[[float], object]) -> None:
        job, site = self.job, in_force(self.history, WHOLE_SITE, days[0])
        selection = Selection(job.name, days[0], days[-1])
        with job.store.read() as connection:
            stored = windows.load(
                connection, job.name, window_start(days[0], site.settings.method.window_days), days[-1]
            )
            old = {(score.day, score.point_of_care): score for score in scores.load(connection, selection)}
            measured = {(p.day, p.point_of_care): p for p in scores.load_performance(connection, selection)}

        cells = list(self._cells(days, stored, old))
        if stale := [cell for cell in cells if self._is_stale(cell)]:
            with job.store.read() as connection:
                stored = stored.with_embeddings(connection, job.name, site.settings.embedding_length or 0)
            self._measure(stale, stored, site, partial(job.workers.measure, advance=advance_progress, amount=len(days)))
        else:
            advance_progress(len(days))
        for day, scopes in groupby(cells, lambda cell: cell.day):
            self._commit(day, list(scopes), stored.images, measured)

    def _cells(self, days: list[date], stored: StoredImages, old: dict[tuple[date, str], Score]) -> Iterator[_Cell]:
        """Each day's scopes: those that are calibrated, and any other while it has images."""
        site = in_force(self.history, WHOLE_SITE, days[0])
        length = site.settings.method.window_days
        known = {name for calibration in self.history for name in calibration.scopes}
        calibrated = {name for name in known if in_force(self.history, name, days[0]).scope(name).norms}
        carried = {name: score.calibration_id for name, score in self.yesterday.items()}
        for day in days:
            window = stored.images.window(day.toordinal(), length)
            scopes = calibrated | set(points_of_care_in(window, self.names)) | {name for d, name in old if d == day}
            for name, calibration_id in carried.items():
                # One that a new calibration drops still gets that day's row, which closes its drift.
                if in_force(self.history, name, day).id != calibration_id or window.scope_mask(scope_code(name)).any():
                    scopes.add(name)
            carried = {}
            for name in sorted(scopes):
                calibration = in_force(self.history, name, day)
                carried[name] = calibration.id
                digest = stored.window_digest(scope_code(name), day, length)
                yield _Cell(day, name, calibration, digest, old.get((day, name)))

    def _is_current(self, day: date) -> bool:
        """Edited thresholds apply from the published day on. Earlier days keep the ones that they were judged by."""
        return day >= (self.state.scored_through or day)

    def _is_stale(self, cell: _Cell) -> bool:
        if cell.old is None or (cell.old.inputs_digest, cell.old.calibration_id) != (cell.digest, cell.calibration.id):
            return True
        gate = cell.old.checks.gate
        return bool(gate and self._is_current(cell.day) and gate.set_by_hand != self.job.model.sketch_threshold)

    def _measure(self, cells: list[_Cell], stored: StoredImages, site: Calibration, run: Callable) -> None:
        scopes: dict[str, list[_Cell]] = {}
        for cell in cells:
            scopes.setdefault(cell.point_of_care, []).append(cell)
        requests = []
        for name, own in scopes.items():
            calibration, code = own[0].calibration, scope_code(name)
            reference = self.reference(calibration.origin_id).images.of_scope(code)
            days = [cell.day.toordinal() for cell in own]
            method = calibration.settings.method
            requests.append(
                Request(code, calibration.scope(name), method, reference, stored.images.of_scope(code), days)
            )

        # The checks need no distance, so they are made while the workers measure.
        with ThreadPoolExecutor(1) as aside:
            checked = aside.submit(self._check, requests, stored, site)
            results = score_windows(requests, run)
        for request, own, scored, checks in zip(requests, scopes.values(), results, checked.result(), strict=True):
            for cell, day in zip(own, request.days, strict=True):
                window = request.images.window(day, request.method.window_days)
                cell.fresh = _as_score(cell, scored[day], checks[day], window)

    def _check(self, requests: list[Request], stored: StoredImages, site: Calibration) -> list[dict[int, Checks]]:
        gatekeeper = self.gatekeeper(site.id)
        record_from = date.min if site is self.history[0] else site.effective_from
        similarities = gatekeeper.judge(stored, self.names, record_from)
        found: list[dict[int, Checks]] = []
        for request in requests:
            own = similarities[stored.images.scope_mask(request.scope)]
            found.append({})
            for day in request.days:
                span = request.images.span(day, request.method.window_days)
                window = request.images.take(span)
                checks = check(window, day, request.reference, whole_site=request.scope == scope_code(WHOLE_SITE))
                found[-1][day] = replace(checks, gate=gatekeeper.measure(window, own[span], request.scope, day))
        return found

    def _commit(
        self, day: date, cells: list[_Cell], stored: Images, measured: dict[tuple[date, str], Performance]
    ) -> None:
        job = self.job
        site_before = cells[0].old
        threshold = site_before.threshold if site_before and not self._is_current(day) else job.model.threshold
        today, revised, remeasured = {}, [], []
        for cell in cells:
            name, score = cell.point_of_care, cell.fresh or cell.old
            assert score is not None
            before = self.yesterday.get(name)
            recalibrated = before is not None and before.calibration_id != score.calibration_id
            state = advance(
                DriftState(before.drift_since if before else None), day, score.mmc_plus, threshold, recalibrated
            )
            today[name] = score = replace(score, threshold=threshold, drift_since=state.since, crossing=state.crossing)
            if score != cell.old:
                revised.append((replace(score, revision=cell.old.revision + 1 if cell.old else 1), cell.old))

            window = stored.window(day.toordinal(), cell.calibration.settings.method.window_days)
            baseline = baseline_of(self.baselines(cell.calibration.id), name)
            measures = measure_window(window.of_scope(scope_code(name)), baseline)
            last = measured.get((day, name))
            if measures != (last.measures if last else ()):
                remeasured.append(Performance(job.name, name, day, measures, last.revision + 1 if last else 1))

        self.yesterday = today
        if revised or remeasured:
            with job.store.write() as connection:
                scores.add(connection, job.name, day, [score for score, _ in revised], remeasured)
                for score, old in revised:
                    if kind := _crossing_event(score, old):
                        facts = ("day", "point_of_care", "mmc_plus", "threshold", "calibration_id")
                        trail.append(connection, kind, job.name, {fact: getattr(score, fact) for fact in facts})
        self.scored.days += bool(revised)
        if any(old for _, old in revised):
            self.scored.rescored.append(day)

    def _reference(self, origin_id: int) -> Reference:
        with self.job.store.read() as connection:
            return references.load(connection, origin_id)

    def _gatekeeper(self, calibration_id: int) -> Gatekeeper:
        calibration = calibrations.by_id(self.history, calibration_id)
        return Gatekeeper(self.job, calibration, self.reference(calibration.origin_id))

    def _baselines(self, calibration_id: int) -> Baselines:
        return current_baselines(self.job, calibrations.by_id(self.history, calibration_id), self.state)


def _as_score(cell: _Cell, result: WindowScore, checks: Checks, window: Images) -> Score:
    version = latest_version(window)
    return Score(
        cell.calibration.model,
        cell.point_of_care,
        cell.day,
        result.status,
        result.images,
        result.mmc_plus,
        result.lower,
        result.upper,
        result.outlook,
        result.groups.get("metadata"),
        result.groups.get("predictions"),
        result.groups.get("appearance"),
        threshold=0,
        drift_since=None,
        crossing=None,
        model_version=None if version is None else window.spellings[MODEL_VERSION][version],
        calibration_id=cell.calibration.id,
        inputs_digest=cell.digest,
        components=result.components,
        checks=replace(checks, week_score=result.week),
    )


def _crossing_event(score: Score, old: Score | None) -> trail.Kind | None:
    """A crossing that a later revision no longer shows stays in the trail, and is followed by word of that."""
    if score.crossing == (old.crossing if old else None):
        return None
    return {"opened": "drift_opened", "closed": "drift_closed", None: "crossing_revised"}[score.crossing]  # type: ignore[return-value]
