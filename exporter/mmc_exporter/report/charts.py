"""The geometry of the pages' and the report's charts. `templates/chart.html` draws it.

Everything is placed in percent of the plot, so a chart stretches to any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from mmc_exporter.detectors.mmc_plus.components import Group
from mmc_exporter.domain.days import DAY
from mmc_exporter.explain.image_gaps import ImageGap
from mmc_exporter.explain.timeline import Mark, Timeline
from mmc_exporter.store.scores import Score

Scale = Callable[[float], float]
Placed = tuple[float, str]


@dataclass(frozen=True)
class Line:
    """A series. A value of None is a gap. With `lower` it is a band, from there up to `values`."""

    name: str  # for the legend; empty leaves it out
    style: str  # a class in the style sheet
    values: Sequence[float | None]
    lower: Sequence[float | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Chart:
    label: str  # what it shows, for those who cannot see it
    x_ticks: Sequence[Placed]
    y_ticks: Sequence[Placed]
    paths: Sequence[tuple[str, str]]  # style and outline
    legend: Sequence[tuple[str, str]]  # style and name
    marks: Sequence[tuple[float, Mark]] = ()
    spans: Sequence[tuple[float, float]] = ()  # left and width
    gaps: Sequence[tuple[float, float, ImageGap]] = ()  # left, width and which
    links: Sequence[tuple[float, float, str, str]] = ()  # left, width, address and tip
    cursor: float | None = None


def over_time(
    label: str,
    days: Sequence[date],
    lines: Sequence[Line],
    *,
    include: Sequence[float] = (),
    unit: str = "",
    timeline: Timeline | None = None,
) -> Chart:
    """A chart of lines by day, on an axis that also reaches the values in `include`.

    A timeline gives the period and its marks.
    """
    first, last = (timeline.first, timeline.last) if timeline else (days[0], days[-1])
    x = _day_scale(first, last)
    values = [v for line in lines for v in (*line.values, *(line.lower or ())) if v is not None]
    y, y_ticks = _axis([*values, *include], unit, upward=True)
    xs = [x(day.toordinal()) for day in days]
    return Chart(
        label=label,
        x_ticks=[(x(day.toordinal()), text) for day, text in _date_ticks(first, last)],
        y_ticks=y_ticks,
        paths=[(line.style, _svg_path(xs, line, y)) for line in lines],
        legend=[(line.style, line.name) for line in lines if line.name and any(v is not None for v in line.values)],
        marks=[(x(mark.day.toordinal()), mark) for mark in timeline.marks] if timeline else (),
    )


def drift_chart(
    timeline: Timeline,
    *,
    outlook: bool = False,
    include: Sequence[float] = (),
    link: Callable[[date], str] | None = None,
    cursor: date | None = None,
) -> Chart:
    """A chart of MMC+ with its band and threshold, drawn over the reference periods."""
    x = _day_scale(timeline.first, timeline.last)
    lines = [
        Line("Its uncertainty", "band", timeline.series("upper"), timeline.series("lower")),
        Line("Alarm level", "limit", timeline.series("threshold")),
        *([Line("Outlook, if the last week persists", "faint", timeline.series("outlook"))] if outlook else []),
        Line("Drift score (MMC+)", "main", timeline.series("mmc_plus")),
    ]
    scored = [score for score in timeline.scores if score.mmc_plus is not None]
    label = "No day has a drift score."
    if scored:
        peak = max(scored, key=lambda score: score.mmc_plus or 0)
        label = f"Drift score from {timeline.first} to {timeline.last}, highest on {peak.day} at {peak.mmc_plus:.1f}."
    chart = over_time(label, timeline.days, lines, include=(0, *include), timeline=timeline)
    spans = [(x(first.toordinal()), x(last.toordinal())) for first, last in timeline.references]
    gaps = [
        (x(max(gap.last_image, timeline.first).toordinal()), x((gap.resumed or timeline.last).toordinal()), gap)
        for gap in timeline.gaps
    ]
    width = 100 / max(1, (timeline.last - timeline.first).days)
    return replace(
        chart,
        legend=[*reversed(chart.legend), *([("span", "Reference period")] if spans else [])],
        spans=[(left, round(right - left, 2)) for left, right in spans],
        gaps=[(left, round(right - left, 2), gap) for left, right, gap in gaps],
        links=[
            (round(x(s.day.toordinal()) - width / 2, 2), round(width, 2), link(s.day), _tooltip(s))
            for s in timeline.scores
            if link
        ],
        cursor=x(cursor.toordinal()) if cursor and cursor < timeline.last else None,
    )


def group_charts(timeline: Timeline, groups: Iterable[Group]) -> dict[Group, Chart]:
    """A chart for each group that has a score, all on one scale."""
    series = {group: timeline.series(group) for group in groups}
    known = [value for values in series.values() for value in values if value is not None]
    return {
        group: over_time(
            f"The {group} score by day.",
            timeline.days,
            [Line("", "main", values)],
            include=(min(0, *known), max(5, *known)),
            timeline=timeline,
        )
        for group, values in series.items()
        if any(value is not None for value in values)
    }


def scatter(
    label: str,
    clouds: Sequence[tuple[str, str, Sequence[tuple[float, float]]]],
    x_rule: float,
    y_rules: Sequence[float],
) -> Chart:
    """A scatter plot of clouds of points, each with its name and style, with one vertical rule and some horizontal."""
    points = [point for _, _, cloud in clouds for point in cloud]
    x, x_ticks = _axis([0, 1.2 * x_rule, *(point[0] for point in points)], "", upward=False)
    y, y_ticks = _axis([*(1.2 * rule for rule in y_rules), *(point[1] for point in points)], "", upward=True)
    paths = [(style, "".join(f"M{x(a)} {y(b)}h.01" for a, b in cloud)) for _, style, cloud in clouds]
    paths += [("limit", f"M{x(x_rule)} 0V100"), ("faint", "".join(f"M0 {y(rule)}H100" for rule in y_rules))]
    return Chart(
        label=label, x_ticks=x_ticks, y_ticks=y_ticks, paths=paths, legend=[(style, name) for name, style, _ in clouds]
    )


def _tooltip(score: Score) -> str:
    return f"{score.day}: {'no score' if score.mmc_plus is None else f'{score.mmc_plus:.1f}'}"


def _day_scale(first: date, last: date) -> Scale:
    days = (last - first).days
    return lambda day: round(100 * (day - first.toordinal()) / days, 2) if days else 50


def _axis(values: Sequence[float], unit: str, *, upward: bool) -> tuple[Scale, list[Placed]]:
    """A scale that holds the values, and three to six round ticks on it."""
    low, high = min(values, default=0), max(values, default=1)
    high = high if high > low else low + 1
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 5)
    low, high = low - 0.03 * (high - low), high + 0.05 * (high - low)

    def scale(value: float) -> float:
        return round(100 * ((high - value) if upward else (value - low)) / (high - low), 1)

    ticks = (number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1))
    return scale, [(scale(tick), f"{tick:g}{unit}".replace("-", "−")) for tick in ticks]


def _date_ticks(first: date, last: date) -> list[tuple[date, str]]:
    """The ticks of a date axis: at most six, on round days."""
    days = [first + offset * DAY for offset in range((last - first).days + 1)]
    if len(days) < 75:
        return [(day, f"{day.day} {day:%b}") for day in days[:: math.ceil(len(days) / 5)]]
    months = next((step for step in (1, 2, 3, 6, 12, 24) if len(days) / (30.4 * step) <= 5.5), 60)
    starts = [day for day in days if day.day == 1 and (12 * day.year + day.month - 1) % months == 0]
    return [(day, f"{day:%Y}" if months >= 12 else f"{day:%b} ’{day:%y}") for day in starts]


def _svg_path(xs: Sequence[float], line: Line, y: Scale) -> str:
    pieces = []
    rows = zip(xs, line.values, line.lower or line.values, strict=True)
    for known, run in groupby(rows, lambda row: None not in row):
        if known:
            points = [(x, y(top or 0), y(bottom or 0)) for x, top, bottom in run]
            back = [f"{x} {bottom}" for x, _, bottom in reversed(points)] if line.lower else []
            # The last step makes a lone day a dot.
            pieces.append("M" + "L".join([f"{x} {top}" for x, top, _ in points] + back) + "h.01")
    return "".join(pieces)
