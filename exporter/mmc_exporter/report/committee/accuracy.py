"""The report's parts that need labels: each measure over time, and AUROC against MMC+ and by point of care."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.performance.measures import AVERAGES, BAND_DEVIATIONS, ESTIMATE, Measure
from mmc_exporter.domain.targets import Targets
from mmc_exporter.explain.measure_words import MEASURES
from mmc_exporter.explain.notices import finding_title
from mmc_exporter.explain.timeline import Timeline
from mmc_exporter.report.charts import Chart, Line, over_time, scatter
from mmc_exporter.store import calibrations
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.newest_measures import is_telling
from mmc_exporter.store.scores import Score, WindowPerformance

MeasuresByDay = Mapping[date, Mapping[str, Measure]]

# The charts beside AUROC's: each one's measures, and what its axis must reach.
# Concordance and agreement have none, since a line would show a share too finely.
_CHARTS = {
    "sensitivity and specificity": (("sensitivity", "specificity"), (0.5, 1)),
    "kappa": (("weighted_kappa",), (0.5, 1)),
    "mean error": (("mae",), (0,)),
    "bias": (("bias",), (0,)),
}


@dataclass(frozen=True)
class Side:
    """How the model did on the days on one side of the alarm level."""

    days: int
    in_band: float | None  # the share of them with AUROC in its normal range
    mean: float | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    name: str
    over_time: Chart  # the paper's figure 4
    against_drift: Chart | None  # figure 5
    under: Side  # table 3
    over: Side
    low_days: int


@dataclass(frozen=True, kw_only=True)
class PlaceFinding:
    """One finding's AUROC in one point of care."""

    latest: Measure
    latest_day: date  # its window's last
    lowest: float
    low_days: int


@dataclass(frozen=True)
class PlaceAccuracy:
    chart: Chart  # of the first of `findings`
    findings: Sequence[PlaceFinding]  # all findings pooled, and then each that was ever clearly low


def findings(timeline: Timeline, rows: Iterable[WindowPerformance], history: Sequence[Calibration]) -> list[Finding]:
    """The charts and figures of each finding that has an AUROC on some day. The averages come first."""
    # The reference's own days made the band, so they would flatter the table.
    later = [s for s in timeline.scores if s.day > calibrations.by_id(history, s.calibration_id).reference_to]
    return [_finding(name, days, timeline, later) for name, days in _by_finding(rows).items()]


def of_place(timeline: Timeline, rows: Iterable[WindowPerformance]) -> PlaceAccuracy | None:
    """A point of care's accuracy, or None if none of its windows had enough labels."""
    measured = _by_finding(rows)
    if not measured:
        return None
    summaries = {}
    for name, days in measured.items():
        aurocs = _aurocs(days)
        summaries[name] = PlaceFinding(
            latest=aurocs[max(aurocs)],
            latest_day=max(aurocs),
            lowest=min(measure.value for measure in aurocs.values()),
            low_days=sum(measure.low for measure in aurocs.values()),
        )
    leading = "micro" if "micro" in measured else next(iter(measured))
    low = [summary for name, summary in summaries.items() if summary.low_days and name != leading]
    return PlaceAccuracy(_auroc_chart(leading, measured[leading], timeline, (0.5, 1)), [summaries[leading], *low])


def measure_charts(
    timeline: Timeline, rows: Iterable[WindowPerformance], model: ModelConfig, targets: Targets
) -> dict[str, Chart]:
    """A chart, by its title, for each finding's measures other than AUROC, with their normal ranges and targets."""
    charts = {}
    for finding, days in sorted(_telling(rows).items()):
        output = model.output(finding)
        for what, (names, reach) in _CHARTS.items():
            if any(name in measures for measures in days.values() for name in names):
                title = f"{output.title}: {what}{f' ({output.unit})' if output.unit else ''}"
                lines = list(_measure_lines(names, days, timeline, targets.get(finding, {})))
                charts[title] = over_time(f"{title}, by day.", timeline.days, lines, include=reach, timeline=timeline)
    return charts


def _measure_lines(
    names: Sequence[str], days: MeasuresByDay, timeline: Timeline, targets: Mapping[str, float]
) -> Iterator[Line]:
    for name, style in zip(names, ("main", "third"), strict=False):
        upper, lower = (_series(days, timeline, name, edge) for edge in ("band_upper", "band_lower"))
        yield Line("Normal range" if name == names[0] else "", "normal", upper, lower)
        yield Line(MEASURES[name].title, style, _series(days, timeline, name, "value"))
    levels = [targets[name] for name in names if name in targets]
    yield from (Line("" if at else "Target", "limit", [level] * len(timeline.days)) for at, level in enumerate(levels))


def _series(days: MeasuresByDay, timeline: Timeline, name: str, figure: str) -> list[float | None]:
    """One figure of a measure by day. A normal range is cut off where the measure cannot go."""
    least, most = MEASURES[name].limits
    values = (getattr(days.get(day, {}).get(name), figure, None) for day in timeline.days)
    return [value and min(most, max(least, value)) for value in values]


def _telling(rows: Iterable[WindowPerformance]) -> dict[str, MeasuresByDay]:
    """Each finding's measures, but for the windows that still wait for most of their labels."""
    measured: dict[str, dict[date, dict[str, Measure]]] = {}
    for row in rows:
        for measure in row.measures:
            if is_telling(measure):
                measured.setdefault(measure.finding, {}).setdefault(row.day, {})[measure.measure] = measure
    return dict(measured)


def _by_finding(rows: Iterable[WindowPerformance]) -> dict[str, MeasuresByDay]:
    """The measures of each finding that has an AUROC, after the averages. A lone finding is its own average."""
    measured = {
        name: days
        for name, days in _telling(rows).items()
        if any({"auroc", ESTIMATE} & measures.keys() for measures in days.values())
    }
    names = sorted((name for name in measured if _aurocs(measured[name])), key=lambda n: (n not in AVERAGES, n))
    own = [name for name in names if name not in AVERAGES]
    if len(own) == 1 and len(measured.keys() - set(AVERAGES)) == 1:
        names = own
    return {name: measured[name] for name in names}


def _aurocs(days: MeasuresByDay) -> dict[date, Measure]:
    return {day: measures["auroc"] for day, measures in days.items() if "auroc" in measures}


def _auroc_chart(name: str, days: MeasuresByDay, timeline: Timeline, include: Sequence[float] = ()) -> Chart:
    series = partial(_series, days, timeline)
    lines = [
        Line("Normal range", "normal", series("auroc", "band_upper"), series("auroc", "band_lower")),
        Line("Estimated without labels", "faint", series(ESTIMATE, "value")),
        Line("AUROC", "main", series("auroc", "value")),
    ]
    return over_time(f"{finding_title(name)}: AUROC by day.", timeline.days, lines, include=include, timeline=timeline)


def _finding(name: str, days: MeasuresByDay, timeline: Timeline, later: Sequence[Score]) -> Finding:
    aurocs = _aurocs(days)
    points = list(_points(aurocs, later))
    under, over = ([p for p in points if ((p[0].mmc_plus or 0) >= p[0].threshold) is side] for side in (False, True))
    clouds = [
        (label, style, [(score.mmc_plus or 0, deviations) for score, _, deviations in side])
        for label, style, side in (("Under the alarm level", "dots", under), ("At or over it", "squares", over))
    ]
    label, bands = finding_title(name), (-BAND_DEVIATIONS, BAND_DEVIATIONS)
    return Finding(
        name=name,
        over_time=_auroc_chart(name, days, timeline),
        against_drift=scatter(f"{label}: AUROC against the drift score.", clouds, later[-1].threshold, bands)
        if points
        else None,
        under=_side(under),
        over=_side(over),
        low_days=sum(measure.low for measure in aurocs.values()),
    )


def _points(aurocs: Mapping[date, Measure], scores: Sequence[Score]) -> Iterator[tuple[Score, float, float]]:
    """Each day's score, AUROC, and AUROC in standard deviations from the reference's mean."""
    for score in scores:
        measure = aurocs.get(score.day)
        if score.mmc_plus is None or measure is None or measure.band_lower is None or measure.band_upper is None:
            continue
        if half := (measure.band_upper - measure.band_lower) / 2:
            yield score, measure.value, BAND_DEVIATIONS * (measure.value - measure.band_lower - half) / half


def _side(points: Sequence[tuple[Score, float, float]]) -> Side:
    if not points:
        return Side(0, None, None)
    inside = sum(abs(deviations) <= BAND_DEVIATIONS for _, _, deviations in points)
    return Side(len(points), inside / len(points), sum(value for _, value, _ in points) / len(points))
