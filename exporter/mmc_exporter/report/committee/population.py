"""The report's parts that come from single images: who was imaged, category shares, and data quality."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus.calibration import ScopeCalibration
from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS, component_title, present
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.explain.small_counts import Share, category_counts, count, share_of, shares
from mmc_exporter.explain.timeline import Timeline
from mmc_exporter.report.charts import Chart, Line, over_time
from mmc_exporter.store.image_verdicts import ImageVerdict

COHORT_FIELDS = (*(field.name for field in STANDARD_FIELDS.values() if field.describes_cohort), MODEL_VERSION)
MOST_VALUES = 6
STYLES = ("main", "second", "third", "fourth")
MOST_SHARE_CHARTS = 4
RUN_IMAGES = 230  # the fewest whose shares are given in steps of 5%


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[str]]]


def cohort(samples: Mapping[str, Images]) -> Table:
    """A table of who was imaged (the paper's table 1), with a column for each sample."""
    parts = list(samples.values())
    rows = [("Images", [count(len(images)) for images in parts])]
    ages = [age[~np.isnan(age)] for age in (images.number("patient_age") for images in parts)]
    if any(map(len, ages)):
        cells = [f"{age.mean():.1f} ± {age.std():.1f}" if len(age) >= MIN_SHOWN_IMAGES else "–" for age in ages]
        rows.append(("Age (mean ± standard deviation)", cells))
    for name in COHORT_FIELDS:
        if any(images.spellings.get(name) for images in parts):
            counts = category_counts(name, parts)
            columns, label = (
                [shares(column) for column in counts],
                "Point of care" if name == POINT_OF_CARE else component_title(name),
            )
            for value in list(counts[0])[:MOST_VALUES]:
                rows.append((f"{label}: {value}", [_cell(column.get(value)) for column in columns]))
    return Table(list(samples), rows)


def _cell(share: Share | None) -> str:
    return str(share or "–")


def _months_or_weeks(days: Sequence[date]) -> list[list[date]]:
    """Split the days into months or, in a short period, weeks. They do not overlap, so no two can be subtracted."""
    if len(days) > 120:
        runs = [list(run) for _, run in groupby(days, lambda day: (day.year, day.month))]
    else:
        runs = [list(days[start : start + 7]) for start in range(0, len(days), 7)]
    # A few days at either end would be mostly noise.
    if len(runs) > 1 and len(runs[-1]) < 7:
        runs[-2:] = [runs[-2] + runs[-1]]
    if len(runs) > 1 and len(runs[0]) < 7:
        runs[:2] = [runs[0] + runs[1]]
    return runs


def _runs(images: Images, days: Sequence[date]) -> list[list[date]]:
    """Months or weeks, joined until each run has enough images for its shares to be more than bounds."""
    runs: list[list[date]] = []
    for run in _months_or_weeks(days):
        if runs and len(_during(images, runs[-1])) < RUN_IMAGES:
            runs[-1] += run
        else:
            runs.append(run)
    if len(runs) > 1 and len(_during(images, runs[-1])) < RUN_IMAGES:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs


def _during(images: Images, days: Sequence[date]) -> Images:
    return images.window(days[-1].toordinal(), len(days))


def share_charts(images: Images, timeline: Timeline, scope: ScopeCalibration, moved: Sequence[str]) -> dict[str, Chart]:
    """Charts of the commonest values' shares over time (the paper's figure 7).

    They show the categories that moved most, or else those that vary.
    """
    fields = {n.component.name: n.component for n in scope.components if n.component.kind == "category"}
    varying = [name for name, component in fields.items() if not component.constant]
    names = [name for name in dict.fromkeys([*moved, *varying]) if name in fields and name != MISSING_FIELDS]
    runs, charts = _runs(images, timeline.days), {}
    empty = {day for part in _months_or_weeks(timeline.days) if not len(_during(images, part)) for day in part}
    for name in names[:MOST_SHARE_CHARTS]:
        by_run = [shares(counts) for counts in category_counts(name, [_during(images, run) for run in runs])]
        by_day = [{} if day in empty else found for run, found in zip(runs, by_run, strict=True) for day in run]
        if any(by_day):
            charts[name] = _share_chart(f"The shares of the values of {name}.", by_day, timeline)
    return charts


def _share_chart(label: str, by_day: Sequence[Mapping[str, Share]], timeline: Timeline) -> Chart:
    """A line for each of the commonest values. Where its share is a bound, the range that holds it is shaded."""
    known = [found for found in by_day if found]
    commonest = sorted(known[0], key=lambda value: -max(found[value].low for found in known))
    lines, legend = [], []
    for value, style in zip(commonest, STYLES, strict=False):
        own = [found.get(value) for found in by_day]
        bounds = [share if share and share.bound else None for share in own]
        lines += [
            Line("", f"range {style}", [b.high if b else None for b in bounds], [b.low if b else None for b in bounds]),
            Line(value, style, [share.percent if share and not share.bound else None for share in own]),
        ]
        legend.append((style, value))
    chart = over_time(label, timeline.days, lines, include=[0], unit="%", timeline=timeline)
    return replace(chart, legend=legend)


def last_labelled(images: Images) -> date | None:
    days = images.days[_labelled(images)]
    return date.fromordinal(int(days[-1])) if len(days) else None


def _labelled(images: Images) -> NDArray[np.bool_]:
    return np.isfinite(images.truths(tuple(images.labels))).sum(axis=1) > 0


def quality(images: Images, verdicts: Iterable[ImageVerdict], days: Sequence[date]) -> Table:
    """By month or week, the shares that had no result, had labels, were rejected and could not be read."""
    judged = Counter((verdict.day, verdict.verdict) for verdict in verdicts)
    table = {}
    for run in _runs(images, days):
        part = _during(images, run)
        outcomes = shares(
            {kind: sum(judged[day, kind] for day in run) for kind in ("accepted", "rejected", "unreadable")}
        )
        table[f"{run[0]} to {run[-1]}"] = {
            "No result from the model": share_of(~part.has_result()) if images.predictions else None,
            "Labelled": share_of(_labelled(part)) if images.labels else None,
            "Rejected as unlike the reference": outcomes.get("rejected"),
            "Unreadable": outcomes.get("unreadable"),
        }
    columns = [name for name in next(iter(table.values())) if any(row[name] for row in table.values())]
    return Table(columns, [(name, [_cell(row[column]) for column in columns]) for name, row in table.items()])


def gaps(scope: ScopeCalibration, reference: Images, period: Images) -> Table:
    """A table of the components that some images lack, with the share missing in the reference and in the period."""

    def rows() -> Iterator[tuple[str, list[str]]]:
        for component in (usual.component for usual in scope.components if usual.component.name != MISSING_FIELDS):
            lacking = [~present(component, images) for images in (reference, period)]
            if any(which.any() for which in lacking):
                yield component_title(component.name), [_cell(share_of(which)) for which in lacking]

    return Table(["Missing in the reference", "Missing in this period"], list(rows()))
