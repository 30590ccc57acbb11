"""Everything that the report says of one model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import GROUPS, Group
from mmc_exporter.domain.days import window_start
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain import notices
from mmc_exporter.explain.differences import comparable
from mmc_exporter.explain.explanation import Explanation, explain, find_day, find_scope, from_scores
from mmc_exporter.explain.notices import LEVELS, Notice
from mmc_exporter.explain.statistics.subgroups import Estimate, by_subgroup
from mmc_exporter.explain.timeline import Episode, Timeline, timelines
from mmc_exporter.report.charts import Chart, Line, drift_chart, group_charts, over_time
from mmc_exporter.report.committee import accuracy, mmd_series, population
from mmc_exporter.report.committee.population import Table
from mmc_exporter.report.committee.record import Record, read_record
from mmc_exporter.store import calibrations, image_verdicts, models, references, scores, windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.scores import Performance, Selection

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Warned:
    """One kind of warning in one scope."""

    point_of_care: str
    notice: Notice  # as it read on the last of its days
    first: date
    last: date
    days: int


@dataclass(frozen=True)
class Significance:
    """The paper's figure 8."""

    tests: mmd_series.Tests
    chart: Chart
    quiet_tests: int  # on days that were not in drift
    quiet_alarms: int


@dataclass(frozen=True)
class ImageParts:
    """What needs the period's stored images."""

    first: date  # later than the period's, if older images are pruned
    cohort: Table
    shares: Mapping[str, Chart]
    subgroups: Mapping[str, Mapping[str, Estimate | None]]
    quality: Table
    gaps: Table
    significance: Significance | None


@dataclass(frozen=True)
class Chapter:
    model: str
    site: Timeline
    chart: Chart
    groups: Mapping[Group, Chart]
    places: Mapping[str, tuple[Timeline, Chart]]
    final: Mapping[str, Explanation]  # each scope on the last day
    peak: Explanation  # the whole site on the day of its highest score
    episodes: Sequence[tuple[Episode, Explanation]]
    warned: Sequence[Warned]
    findings: Sequence[accuracy.Finding]
    images: ImageParts | None
    calibrations: Sequence[Calibration]
    record: Record


def read_chapter(connection: Connection, period: Selection) -> Chapter:
    model, as_of = period.model, period.as_of
    latest = find_day(connection, model, None, as_of)
    history = latest.history
    lines = timelines(connection, period, history)
    if not lines:
        raise ExporterError(f"{model} has scores only from {history[0].effective_from} to {latest.day}.")
    site, end = lines[""], find_day(connection, model, lines[""].last, as_of)

    def explained(point_of_care: str, day: date) -> Explanation:
        status = find_day(connection, model, day, as_of)
        return explain(connection, status, find_scope(status, point_of_care), as_of)

    episodes = [(e, explained(name, e.peak.day)) for name, line in lines.items() for e in line.episodes()]
    highest = max(site.scores, key=lambda score: -float("inf") if score.mmc_plus is None else score.mmc_plus)
    peak = next((found for episode, found in episodes if episode.peak is highest), None) or explained("", highest.day)
    performance = list(scores.load_performance(connection, period))
    top = max(score.upper or 0 for line in lines.values() for score in line.scores)
    used = {score.calibration_id for line in lines.values() for score in line.scores}
    return Chapter(
        model,
        site,
        drift_chart(site),
        group_charts(site, GROUPS),
        {name: (line, drift_chart(line, include=[top])) for name, line in lines.items() if name},
        {score.point_of_care: from_scores(end, score) for score in end.scores},
        peak,
        episodes,
        sorted(_warned(connection, period, history, performance), key=lambda w: LEVELS.index(w.notice.level)),
        accuracy.findings(site, [row for row in performance if not row.point_of_care], history),
        _image_parts(connection, period, site, history, peak),
        [calibration for calibration in history if calibration.id >= min(used)],
        read_record(connection, model, lines, latest.zone, as_of),
    )


def _warned(
    connection: Connection, period: Selection, history: Sequence[Calibration], performance: Sequence[Performance]
) -> Iterator[Warned]:
    measures = {(row.day, row.point_of_care): row.measures for row in performance}
    days: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], date] = {}
    last: dict[tuple[str, str], tuple[date, Notice]] = {}
    for score in scores.load(connection, period):
        scope = calibrations.by_id(history, score.calibration_id).scope(score.point_of_care)
        for notice in notices.warnings(score, scope, measures.get((score.day, score.point_of_care), ())):
            key = score.point_of_care, notice.kind
            days[key] += 1
            first.setdefault(key, score.day)
            last[key] = score.day, notice
    for key in sorted(days, key=lambda key: (key[0], first[key])):
        yield Warned(key[0], last[key][1], first[key], last[key][0], days[key])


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
    images = comparable(stored).window(site.last.toordinal(), len(kept.days))
    samples = {
        f"Reference\n{c.reference_from} to {c.reference_to}": references.load(
            connection, c.origin_id, embeddings=False
        ).images
        for c in used
    }
    scope = used[0].scope("")
    whole = [score for score in site.scores if window_start(score.day, length) >= pruned_before]
    return ImageParts(
        kept.first,
        population.cohort(samples | {f"This period\n{kept.first} to {site.last}": images}),
        population.share_charts(images, kept, scope, [movement.component for movement in peak.moved]),
        by_subgroup(images),
        population.quality(
            images, image_verdicts.load(connection, model, kept.first, site.last, period.as_of), kept.days
        ),
        population.gaps(scope, next(iter(samples.values())), images),
        _significance(mmd_series.p_values(connection, whole, history, stored), site),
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
