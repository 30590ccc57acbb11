"""From pass to pass: which days' reports are still to be labelled, and when a new labeller takes over."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from mmc_exporter.domain.days import days_between
from mmc_exporter.inputs.reports.setup import set_up_labeller
from mmc_exporter.inputs.tables import Layout
from mmc_exporter.pipeline.ingest.reports import ReportLabelling
from mmc_exporter.pipeline.job import Job
from mmc_exporter.store import calibrations, models, report_labels
from mmc_exporter.store.models import ModelState, ReportProgress

log = logging.getLogger(__name__)

WAITING_SHARE = 0.1  # of the reference's and the recent reports. With more unlabelled, a new labeller is not used yet


@dataclass(frozen=True, kw_only=True)
class Backlog:
    job: Job
    labelling: ReportLabelling
    progress: ReportProgress  # before this pass
    reference_days: set[date]
    recent_from: date  # the first day of `label_lookback_days`

    def days(self, oldest: date, newest: date) -> set[date]:
        """The days whose reports are read however old they are, in a store that has `oldest` to `newest`."""
        unseen = days_between(self.progress.read_through or oldest, newest)
        return unseen | self.reference_days | set(self.progress.waiting_days)

    @cached_property
    def takes_effect(self) -> bool:
        """Once the reports are read, whether the images get their labels. If not, they keep those that they have.

        A new labeller takes over on all days at once. Otherwise its way of reading would pass for a changed model.
        """
        seen, waiting = self.labelling.seen, self.labelling.failed + self.labelling.postponed
        needed = [day for day in seen if day >= self.recent_from or day in self.reference_days]
        is_ready = sum(waiting[day] for day in needed) <= WAITING_SHARE * sum(seen[day] for day in needed)
        return not self.progress.relabelling or (bool(seen) and is_ready)

    def finish(self, due: date) -> Counter[str]:
        """Once the labels are stored, note how far the labelling has come. Returns the counts of what is left."""
        job, labelling = self.job, self.labelling
        if failed := labelling.failed.total():
            cause = labelling.failure
            log.warning("%s: %d reports could not be labelled, and each pass tries again: %s", job.name, failed, cause)
        if postponed := labelling.postponed.total():
            log.warning("%s: reports.minutes_per_pass is spent, so %d reports wait for later", job.name, postponed)
        if self.takes_effect:
            if self.progress.relabelling:
                self._warn_of_old_labels()
            waiting = tuple(sorted(labelling.failed + labelling.postponed))
            done = replace(self.progress, read_through=due, waiting_days=waiting, relabelling=False)
            with job.store.write() as connection:
                models.update(connection, job.name, reports=done)
        else:
            log.warning(
                "%s: the labeller has changed. Until it has labelled the reference and the recent days, the stored "
                "labels stay, and new reports give none.",
                job.name,
            )
        return Counter(failed_report=failed, postponed_report=postponed)

    def _warn_of_old_labels(self) -> None:
        job = self.job
        with job.store.read() as connection:
            labelled = report_labels.images_by_day(connection, job.name)
            pruned_before = models.load(connection, job.name).pruned_before or date.min
        if unread := {day: count for day, count in labelled.items() if day not in self.labelling.seen}:
            log.warning(
                "%s: %d images of %s to %s keep the earlier labeller's labels: their reports cannot be read again",
                *(job.name, sum(unread.values()), min(unread), max(unread)),
            )
        if min(self.reference_days) < pruned_before or self.reference_days & unread.keys():
            log.warning(
                "%s: the reference keeps the earlier labeller's labels, so a change in performance may be the "
                "labeller's. Choose a later reference with `mmc-exporter calibrate`.",
                job.name,
            )


def open_backlog(job: Job, layout: Layout, state: ModelState, recent_from: date) -> Backlog | None:
    """None if this pass labels no report. A changed labeller is recorded at once, and starts again from nothing."""
    config, progress = job.model.reports, state.reports
    if config is None:
        return None
    # A column of answers that vanishes for a while must not make this another labeller.
    findings = tuple(sorted({*progress.findings, *(output.finding for output in layout.outputs)}))
    labeller, remarks = set_up_labeller(job.model, layout, findings)
    for remark in remarks:
        log.warning("%s: %s", job.name, remark)
    if labeller is None:
        return None
    labelling = ReportLabelling(job, labeller, 60 * config.minutes_per_pass)
    if labelling.labeller_id != progress.labeller:
        with job.store.write() as connection:
            relabelling = bool(report_labels.images_by_day(connection, job.name))
            progress = ReportProgress(labeller=labelling.labeller_id, findings=findings, relabelling=relabelling)
            models.update(connection, job.name, reports=progress)
    return Backlog(
        job=job, labelling=labelling, progress=progress, reference_days=_reference_days(job), recent_from=recent_from
    )


def _reference_days(job: Job) -> set[date]:
    with job.store.read() as connection:
        in_force = calibrations.all_in_force(calibrations.load(connection, job.name), date.max).values()
    periods = [(calibration.reference_from, calibration.reference_to) for calibration in in_force]
    configured = job.model.reference.first, job.model.reference.last
    return {day for period in periods or [configured] for day in days_between(*period)}
