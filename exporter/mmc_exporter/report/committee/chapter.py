"""Everything that the report says of one model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

from sqlalchemy import Connection

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.mmc_plus.components import GROUPS, Group
from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.accuracy import Accuracy, FindingAccuracy, accuracy_of
from mmc_exporter.explain.explanation import Explanation, explain, from_scores
from mmc_exporter.explain.label_origins import made_by_a_program
from mmc_exporter.explain.notices import Notice, alert_notice, worst_first
from mmc_exporter.explain.statistics.subgroups import Estimate, by_subgroup
from mmc_exporter.explain.timeline import Mark, Timeline, carried_on, timelines
from mmc_exporter.explain.verdict import is_stale
from mmc_exporter.report.charts import Chart, Line, drift_chart, group_charts, over_time
from mmc_exporter.report.committee import accuracy, mmd_series, population
from mmc_exporter.report.committee.coverage import Coverage
from mmc_exporter.report.committee.population import Table
from mmc_exporter.report.committee.record import Record, read_record
from mmc_exporter.store import calibrations, evaluations, image_verdicts, models, report_labels, scores, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.scores import Score, WindowPerformance
from mmc_exporter.store.status import DayStatus, require_day

SIGNIFICANCE = 0.05
MOST_FINDINGS_BY_PLACE = 3


@dataclass(frozen=True)
class DriftEpisode:
    alert: Alert
    peak: Explanation | None  # of its highest day in the period, unless its point of care has gone


@dataclass(frozen=True)
class Significance:
    """The paper's figure 8."""

    tests: mmd_series.Tests
    chart: Chart
    quiet_tests: int  # on days that were not in drift
    quiet_alarms: int


@dataclass(frozen=True, kw_only=True)
class ImageParts:
    """What needs the period's stored images."""

    first: date  # later than the period's, if older images are pruned
    cohort: Table
    shares: Mapping[str, Chart]
    subgroups: Mapping[str, Mapping[str, Estimate | None]]
    quality: Table
    gaps: Table
    last_labelled: date | None  # the day of the latest image that has a label
    significance: Significance | None


@dataclass(frozen=True, kw_only=True)
class Chapter:
    model: str
    coverage: Coverage
    site: Timeline
    chart: Chart
    summary_charts: Mapping[Scope, Chart]  # of the whole site, and of each point of care that drifted
    groups: Mapping[Group, Chart]
    points_of_care: Mapping[Scope, tuple[Timeline, Chart]]
    final: Mapping[Scope, Explanation]  # each scope on the last day
    peak: Explanation  # the whole site on the day of its highest score
    drifts: Sequence[DriftEpisode]
    other_alerts: Sequence[tuple[Alert, Notice]]  # the worst first
    newest: Mapping[Scope, Accuracy]  # each scope's figures, as they stood at the end of the period
    labels_from_reports: str | None  # the caution that a program made some of the labels behind the figures
    measure_charts: Mapping[str, Chart]
    findings: Sequence[accuracy.Finding]  # those with an AUROC
    accuracy_by_place: Mapping[Scope, accuracy.PlaceAccuracy | None]  # None for too few labels
    images: ImageParts | None
    calibrations: Sequence[Calibration]
    record: Record

    @property
    def final_site(self) -> Explanation:
        return self.final[WHOLE_SITE]

    @property
    def other_measures_by_place(self) -> list[tuple[Scope, FindingAccuracy]]:
        """The findings in each point of care that have more than an AUROC. Of many, only those with an alert."""
        rows = []
        for scope, own in self.newest.items():
            found = [f for f in own.findings if any(reading.measure != "auroc" for reading in f.measures)]
            shown = [f for f in found if len(found) <= MOST_FINDINGS_BY_PLACE or (f.state and f.state.alert)]
            rows += [(scope, finding) for finding in shown if not scope.is_whole_site]
        return rows


def read_chapter(
    connection: Connection, config: ModelConfig, period: Selection, due: date, *, failing: bool
) -> Chapter:
    """`due` is the period's last day that should be scored by now, and `failing` says that the last pass failed."""
    model, as_of = period.model, period.as_of
    latest = require_day(connection, model, None, as_of, only=WHOLE_SITE)
    history = latest.history
    lines = timelines(connection, period, history)
    if not lines:
        raise ExporterError(f"{model} has scores only from {history[0].effective_from} to {latest.day}.")
    site = lines[WHOLE_SITE]
    end = require_day(connection, model, site.last, as_of)

    @cache
    def explained(scope: Scope, day: date) -> Explanation:
        status = require_day(connection, model, day, as_of, only=WHOLE_SITE)
        return explain(connection, status, status.scores[scope], as_of)

    def at_peak(days: Sequence[Score]) -> Explanation:
        highest = max(days, key=lambda score: -math.inf if score.mmc_plus is None else score.mmc_plus)
        return explained(highest.scope, highest.day)

    def episode(alert: Alert) -> DriftEpisode:
        own = lines[alert.key.scope].scores if alert.key.scope in lines else ()
        days = [score for score in own if alert.opened <= score.day < (alert.closed or date.max)]
        return DriftEpisode(alert, at_peak(days) if days else None)

    scored = replace(period, first=site.first, last=site.last)
    episodes = evaluations.episodes(connection, scored)
    alerts = worst_first(alert for alert in episodes if alert.closed != site.first)
    drifts = [alert for alert in alerts if alert.key.alert in DRIFT_ALERTS]
    peak = at_peak(site.scores)
    top = max(score.upper or 0 for line in lines.values() for score in line.scores)
    numbers = {score.calibration_id for line in lines.values() for score in line.scores}
    used = {calibrations.by_id(history, number).decision_id for number in numbers}
    performance = list(scores.load_performance(connection, scored))
    of_site = [row for row in performance if row.scope.is_whole_site]
    newest = {scope: accuracy_of(end, scope, config) for scope in end.scores}
    record = read_record(connection, period, lines, episodes, latest.zone)
    stale = is_stale(site.last, due)
    # Years without scores would otherwise squeeze the scores into a corner.
    drawn = carried_on(connection, lines, min(due, site.last + 2 * (site.last - site.first))) if stale else lines
    return Chapter(
        model=model,
        coverage=Coverage(
            days=site.days, cut_short=stale or failing, judged=evaluations.judged_days(connection, scored)
        ),
        site=site,
        chart=drift_chart(site),
        summary_charts={
            scope: drift_chart(replace(line, marks=_marks_of_the_time(line, history, record)))
            for scope, line in drawn.items()
            if scope.is_whole_site or any(alert.key.scope == scope for alert in drifts)
        },
        groups=group_charts(site, GROUPS),
        points_of_care={
            s: (line, drift_chart(line, include=[top])) for s, line in lines.items() if not s.is_whole_site
        },
        final={scope: from_scores(end, score) for scope, score in end.scores.items()},
        peak=peak,
        drifts=[episode(alert) for alert in drifts],
        other_alerts=[(alert, alert_notice([alert])) for alert in alerts if alert not in drifts],
        newest=newest,
        labels_from_reports=_labels_from_reports(connection, config, end, of_site),
        measure_charts=accuracy.measure_charts(site, of_site, config, end.evaluation.conditions.targets),
        findings=accuracy.findings(site, of_site, history),
        accuracy_by_place={
            scope: accuracy.of_place(line, [row for row in performance if row.scope == scope])
            for scope, line in lines.items()
            if not scope.is_whole_site
        },
        images=_image_parts(connection, period, site, history, peak),
        calibrations=[calibration for calibration in history if calibration.decision_id >= min(used)],
        record=record,
    )


def _labels_from_reports(
    connection: Connection, config: ModelConfig, end: DayStatus, rows: Sequence[WindowPerformance]
) -> str | None:
    measures = [*end.newest_performance[WHOLE_SITE], *(measure for row in rows for measure in row.measures)]
    firsts = [measure.labelled_from for measure in measures if measure.labelled_from]
    if not firsts:
        return None
    return made_by_a_program(config.reports, report_labels.origins(connection, end.model, min(firsts), end.day))


def _marks_of_the_time(line: Timeline, history: Sequence[Calibration], record: Record) -> list[Mark]:
    """The summary's marks. A calibration that was made after the period, and backdated, is only pointed to."""
    backdated = {c.effective_from for c in history if record.is_later(c.recorded_at) and not c.settings.refit_of}
    pointer = "the scores have another reference from here on: see the record"
    return [replace(m, text=pointer) if m.sign == "R" and m.day in backdated else m for m in line.marks]


def _image_parts(
    connection: Connection, period: Selection, site: Timeline, history: Sequence[Calibration], peak: Explanation
) -> ImageParts | None:
    model = period.model
    pruned_before = models.load(connection, model).pruned_before or date.min
    kept = replace(site, first=max(site.first, pruned_before))
    if kept.first > kept.last:
        return None
    kept = replace(kept, marks=[mark for mark in site.marks if mark.day >= kept.first])
    used = [calibrations.by_id(history, number) for number in dict.fromkeys(s.calibration_id for s in site.scores)]
    length = max(calibration.settings.method.window_days for calibration in used)
    stored = windows.load(connection, model, window_start(kept.first, length), site.last, period.as_of)
    stored = replace(stored, images=calibrations.screened(connection, used[-1], stored.images))
    images = stored.images.window(site.last.toordinal(), len(kept.days))
    samples = {
        f"Reference\n{c.reference_from} to {c.reference_to}": calibrations.reference_images(connection, c) for c in used
    }
    scope = used[0].scope(WHOLE_SITE)
    whole = [score for score in site.scores if window_start(score.day, length) >= pruned_before]
    verdicts = image_verdicts.load(connection, model, kept.first, site.last, period.as_of)
    declared = calibrations.outputs_of_rows(connection, model, period.as_of)
    return ImageParts(
        first=kept.first,
        cohort=population.cohort(samples | {f"This period\n{kept.first} to {site.last}": images}),
        shares=population.share_charts(images, kept, scope, [ranked.component for ranked in peak.moved]),
        subgroups=by_subgroup(images, declared),
        quality=population.quality(images, verdicts, kept.days),
        gaps=population.gaps(scope, next(iter(samples.values())), images),
        last_labelled=population.last_labelled(images),
        significance=_significance(mmd_series.p_values(connection, whole, history, stored, declared), site),
    )


def _significance(tests: mmd_series.Tests, site: Timeline) -> Significance | None:
    if not tests.p_values:
        return None
    days = [score.day for score in site.scores if score.day >= min(tests.p_values)][:: tests.step_days]
    lines = [
        Line("MMD p-value", "main", [tests.p_values.get(day) for day in days]),
        Line(f"p = {SIGNIFICANCE}", "limit", [SIGNIFICANCE] * len(days)),
    ]
    chart = over_time("The MMD test's p-value by day.", days, lines, include=(0, 1), timeline=site)
    quiet = [tests.p_values[s.day] for s in site.scores if s.day in tests.p_values and not s.drift_active]
    return Significance(tests, chart, len(quiet), sum(p < SIGNIFICANCE for p in quiet))
