"""Planning: which days and scopes to evaluate, what has changed in them, and loading all that they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from mmc_exporter.detectors.detector import AwaitedReference, DayPlan
from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.detectors.mmc_plus.detector import MMCPlus
from mmc_exporter.detectors.monitor import scopes_of
from mmc_exporter.detectors.registry import DETECTORS
from mmc_exporter.domain.days import DAY, window_start
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import calibrations, evaluations, image_verdicts, models, scores, windows
from mmc_exporter.store.calibrations import Calibration, all_in_force, as_refitted, in_force
from mmc_exporter.store.image_verdicts import ImageVerdict
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score, WindowPerformance
from mmc_exporter.store.windows import StoredImages

DAYS_PER_RUN = 32  # they are measured and committed together, so this is also the most work that a kill can cost


@dataclass(frozen=True, kw_only=True)
class PlannedDays:
    """A run of days under the same calibrations, with what the store already holds of them."""

    plans: Sequence[DayPlan]
    yesterday: Evaluation | None
    calibrations: Mapping[Scope, Calibration]  # the whole site's, and those of single points of care
    stored: StoredImages  # of all the windows
    digests: Mapping[tuple[date, Scope], str]  # of each window
    scores: Mapping[tuple[date, Scope], Score]
    performance: Mapping[tuple[date, Scope], WindowPerformance]
    needs_embeddings: bool = False
    image_verdicts: Mapping[str, ImageVerdict] | None = None  # by image id, and loaded only with the embeddings
    verdicts_from: date = date.min  # earlier images keep the verdicts of an earlier calibration


class Planner:
    def __init__(self, job: Job, ended: date) -> None:
        """`ended` is the last day that the source should hold by now."""
        self._job, self._ended = job, ended
        with job.store.read() as connection:
            self.state = models.load(connection, job.name)
            self.history = calibrations.load(connection, job.name)
            self._last_evaluated = evaluations.last_day(connection, job.name)

    def runs_of_days(self, last: date) -> list[list[date]]:
        """The days from the earliest change on, split wherever a calibration takes effect.

        The published day is always among them, in case a threshold was edited.
        """
        state = self.state
        if self.history:
            first = min(filter(None, (state.stale_scores_from, state.scored_through)), default=date.min)
            first = max(first, min(calibration.effective_from for calibration in self.history))
        else:
            first = min(self._last_evaluated or last, last)
        days = (first + offset * DAY for offset in range((last - first).days + 1))

        def stretch(day: date) -> tuple[bool, list[bool]]:
            return self._is_final(day), [calibration.effective_from <= day for calibration in self.history]

        stretches = [list(same) for (final, _), same in groupby(days, stretch) if not final]
        return [same[at : at + DAYS_PER_RUN] for same in stretches for at in range(0, len(same), DAYS_PER_RUN)]

    def plan(self, days: Sequence[date]) -> PlannedDays:
        model, selection = self._job.name, Selection(self._job.name, days[0], days[-1])
        active = all_in_force(self.history, days[0])
        length = (
            active[WHOLE_SITE].settings.method.window_days if active else self._awaited(days[-1]).days_seen(days[-1])
        )
        with self._job.store.read() as connection:
            yesterday = evaluations.of_day(connection, model, evaluations.last_day(connection, model, before=days[0]))
            yesterday = yesterday and self._as_refitted(yesterday)
            earlier = {evaluation.day: evaluation for evaluation in evaluations.load(connection, selection)}
            old = {(score.day, score.scope): score for score in scores.load(connection, selection)}
            performance = {(row.day, row.scope): row for row in scores.load_performance(connection, selection)}
            stored = windows.load(connection, model, window_start(days[0], length), days[-1])

            plans = []
            digests: dict[tuple[date, Scope], str] = {}
            for day, scopes in self._scopes_by_day(days, stored, length, yesterday, old).items():
                digests |= {(day, scope): stored.window_digest(scope, day, length) for scope in scopes}
                scored = {scope: old[day, scope] for scope in scopes if (day, scope) in old}
                plans.append(self._day_plan(day, scopes, earlier.get(day), scored, digests))
            planned = PlannedDays(
                plans=plans,
                yesterday=yesterday,
                calibrations=active,
                stored=stored,
                digests=digests,
                scores=old,
                performance=performance,
            )
            return self._with_embeddings(connection, planned) if active and _need_embeddings(plans) else planned

    def _as_refitted(self, evaluation: Evaluation) -> Evaluation:
        """A day that could not be rescored keeps its old calibration, whose refit is no recalibration to the next."""
        ids = {scope: as_refitted(self.history, number).id for scope, number in evaluation.calibration_ids.items()}
        return replace(evaluation, calibration_ids=ids)

    def _is_final(self, day: date) -> bool:
        """A scored day whose rows are pruned, or have since been read under other settings, keeps what it has."""
        if day > (self.state.scored_through or date.min):
            return False
        own = in_force(self.history, WHOLE_SITE, day)
        pruned = window_start(day, own.settings.method.window_days) < (self.state.pruned_before or date.min)
        later = (calibration for calibration in self.history if calibration.decision_id > own.decision_id)
        return pruned or any(not calibration.settings.reads_like(own.settings) for calibration in later)

    def _scopes_by_day(
        self,
        days: Sequence[date],
        stored: StoredImages,
        length: int,
        yesterday: Evaluation | None,
        old: Mapping[tuple[date, Scope], Score],
    ) -> dict[date, list[Scope]]:
        if not self.history:
            return {day: [WHOLE_SITE] for day in days}
        known = {scope for calibration in self.history for scope in calibration.scopes}
        calibrated = {scope for scope in known if in_force(self.history, scope, days[0]).scope(scope).components}
        before = yesterday.calibration_ids if yesterday else {}
        # A scope that a new calibration drops still gets that day's score, which shows that its drift has closed.
        dropped = {scope for scope, number in before.items() if in_force(self.history, scope, days[0]).id != number}
        scopes, by_day = set(before), {}
        for day in days:
            scopes = scopes_of(stored.images.window(day.toordinal(), length), calibrated, scopes)
            scopes |= {scope for scored, scope in old if scored == day} | (dropped if day == days[0] else set())
            by_day[day] = sorted(scopes)
        return by_day

    def _day_plan(
        self,
        day: date,
        scopes: Sequence[Scope],
        earlier: Evaluation | None,
        scored: Mapping[Scope, Score],
        digests: Mapping[tuple[date, Scope], str],
    ) -> DayPlan:
        conditions = self._conditions(day, earlier)
        if not self.history:
            return DayPlan(date=day, scopes=scopes, conditions=conditions, earlier=earlier, awaited=self._awaited(day))
        if earlier is None:
            return DayPlan(date=day, scopes=scopes, conditions=conditions)
        unchanged = frozenset(
            scope
            for scope, score in scored.items()
            if (score.inputs_digest, score.calibration_id)
            == (digests[day, scope], in_force(self.history, scope, day).id)
            and earlier.conditions.sketch_threshold == conditions.sketch_threshold
        )
        earlier = replace(earlier, measurements={MMCPlus.name: scored})
        return DayPlan(date=day, scopes=scopes, conditions=conditions, earlier=earlier, unchanged=unchanged)

    def _awaited(self, day: date) -> AwaitedReference:
        model, today = self._job.model, max(day, self._ended) if day == self.state.stored_through else day
        return AwaitedReference(
            first=model.reference.first, last=model.reference.last, window_days=model.window_days, today=today
        )

    def _conditions(self, day: date, earlier: Evaluation | None) -> DayConditions:
        """Edited thresholds apply from the published day on, and earlier days keep their own."""
        if earlier and day < (self.state.scored_through or date.min):
            return earlier.conditions
        # Dropped rows belong to no day, so they count on the day of their read. That there were none holds for all.
        dropped = self.state.dropped_share
        if day != self.state.stored_through:
            dropped = earlier.conditions.dropped_share if earlier else 0.0 if dropped == 0 else None
        model = self._job.model
        return DayConditions(
            threshold=model.threshold,
            sketch_threshold=model.sketch_threshold,
            dropped_share=dropped,
            targets=model.targets,
            labels_arrived={finding: min(day, then).toordinal() for finding, then in self.state.labels_arrived.items()},
        )

    def _with_embeddings(self, connection: Connection, planned: PlannedDays) -> PlannedDays:
        """Add the embeddings, and the similarities that the gate has already worked out for them."""
        model, site = self._job.name, planned.calibrations[WHOLE_SITE]
        stored = planned.stored.with_embeddings(connection, model, site.settings.embedding_length or 0)
        first, last = window_start(planned.plans[0].date, site.settings.method.window_days), planned.plans[-1].date
        verdicts = {verdict.image_id: verdict for verdict in image_verdicts.load(connection, model, first, last)}
        similarities = [
            old.similarity if old and (old.calibration_id, old.embedding) == (site.id, embedding) else None
            for old, embedding in zip(map(verdicts.get, stored.ids), stored.embedding_digests, strict=True)
        ]
        return replace(
            planned,
            stored=replace(stored, images=replace(stored.images, similarities=np.array(similarities, np.float64))),
            needs_embeddings=True,
            image_verdicts=verdicts,
            verdicts_from=date.min if site.decision_id == self.history[0].id else site.effective_from,
        )


def _need_embeddings(plans: Sequence[DayPlan]) -> bool:
    return any(detector.always_needs_embeddings for detector in DETECTORS) or any(
        not plan.earlier or plan.earlier.failures or not plan.unchanged.issuperset(plan.scopes) for plan in plans
    )
