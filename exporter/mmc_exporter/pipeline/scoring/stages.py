"""The three stages of scoring, in order: plan, evaluate and commit."""

import logging
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.pipeline.job import Job
from mmc_exporter.pipeline.scoring.bands import with_current_bands, with_inherited_standards
from mmc_exporter.pipeline.scoring.commit import commit
from mmc_exporter.pipeline.scoring.plan import PlannedDays, Planner
from mmc_exporter.progress import progress
from mmc_exporter.store import calibrations, models, scores

log = logging.getLogger(__name__)


@dataclass
class Scored:
    days: int = 0  # that got new scores
    rescored: list[date] = field(default_factory=list)  # those of them that had one before


def score_through(job: Job, last: date, ended: date | None = None) -> Scored:
    """Evaluate every day up to `last` whose inputs may have changed.

    Without a calibration there are no scores yet, and `ended` is the last day that the source should hold by now.
    """
    planner, scored = Planner(job, ended or last), Scored()
    monitors = _Monitors(job, planner)
    runs = planner.runs_of_days(last)
    failures: dict[tuple[str, str], date] = {}
    with progress(f"{job.name}: scoring", sum(map(len, runs))) as advance:
        for days in runs:
            planned = planner.plan(days)
            share = len(days) if planned.needs_embeddings else 0  # the workers report progress only if they measure
            run = partial(job.workers.measure, advance=advance, amount=share)
            evaluated = monitors.of(planned).evaluate(planned.stored.images, planned.plans, planned.yesterday, run)
            revised = commit(job, planned, evaluated)
            advance(len(days) - share)
            scored.days += len(revised)
            scored.rescored += [day for day in revised if (day, WHOLE_SITE) in planned.scores]
            for evaluation in evaluated.days:
                for failure in evaluation.failures.items():
                    failures.setdefault(failure, evaluation.day)

    for (detector, cause), day in failures.items():
        log.error("%s: the detector %s failed, first on %s, so it says unknown: %s", job.name, detector, day, cause)
    # Each pass tries a failed day again, for as long as it rereads that day's rows.
    retry_from = max(min(failures.values()), last - job.model.lookback_days * DAY) if failures else None
    if planner.history:
        with job.store.write() as connection:
            latest = scores.last_day(connection, job.name)  # it is after `last` only if a clock once ran ahead
            models.update(
                connection, job.name, stale_scores_from=retry_from, scored_through=latest and min(latest, last)
            )
    return scored


class _Monitors:
    """Keeps the fitted detectors from one run of days to the next, since a reference is slow to load."""

    def __init__(self, job: Job, planner: Planner) -> None:
        self._job, self._state, self._history = job, planner.state, planner.history
        self._monitor = Monitor(None)
        self._calibration_ids: list[int] = []
        self._has_embeddings = False

    def of(self, planned: PlannedDays) -> Monitor:
        ids, embeddings = [calibration.id for calibration in planned.calibrations.values()], planned.needs_embeddings
        if ids and (ids != self._calibration_ids or (embeddings and not self._has_embeddings)):
            references = {}
            for scope, calibration in planned.calibrations.items():
                with self._job.store.read() as connection:
                    frozen = calibrations.reference_of(connection, calibration, embeddings=embeddings)
                own = with_current_bands(self._job, self._state, calibration, frozen)
                references[scope] = with_inherited_standards(self._job, self._history, calibration, own)
            self._monitor = Monitor(replace(references.pop(WHOLE_SITE), overrides=references))
            self._calibration_ids, self._has_embeddings = ids, embeddings
        return self._monitor
