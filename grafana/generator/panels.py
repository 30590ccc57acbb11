"""The kinds of panel, and the one look that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from . import promql

# Okabe and Ito's palette, which the colour-blind can tell apart. No colour is the only sign of anything.
BLUE, SKY, GREEN, ORANGE, VERMILION, PURPLE = "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7"
GREY = "#808080"
DATE = "time:YYYY-MM-DD"

PROMETHEUS = options.DataSourceRef("prometheus", "${datasource}")
STORE = options.DataSourceRef("grafana-postgresql-datasource", "${store}")

Panel = timeseries.Panel | stat.Panel | table.Panel | statetimeline.Panel
AnyPanel = TypeVar("AnyPanel", timeseries.Panel, stat.Panel, table.Panel, statetimeline.Panel)
Words = Mapping[int, tuple[str, str]]  # a value → its text and colour

STATES: Words = {
    state.code: (state.text, colour)
    for state, colour in (
        *((promql.CALM, BLUE), (promql.RISING, ORANGE), (promql.DRIFT, VERMILION)),
        *((promql.UNCALIBRATED, GREY), (promql.UNSCORED, GREY), (promql.STALE, PURPLE)),
    )
}
ALARM: Words = {0: ("No", BLUE), 1: ("Yes", VERMILION)}
WORKING: Words = {0: ("Failing", VERMILION), 1: ("OK", BLUE)}


@dataclass(frozen=True)
class Sql(Builder[UnknownDataquery]):
    """The SDK has no builder for PostgreSQL queries."""

    text: str
    shape: str = "table"

    def build(self) -> UnknownDataquery:
        query = {"rawSql": " ".join(self.text.split()), "format": self.shape}
        return UnknownDataquery({"refId": "A", "rawQuery": True, "editorMode": "code", **query})


@dataclass(frozen=True)
class Line:
    name: str
    query: str = ""  # empty where the line is a column of the panel's SQL
    colour: str = BLUE
    dash: Sequence[int] = ()
    width: int = 2
    fill_to: str = ""

    def style(self) -> list[models.DynamicConfigValue]:
        style: dict[str, Any] = {"color": _fixed(self.colour).build(), "custom.lineWidth": self.width}
        if self.dash:
            style["custom.lineStyle"] = options.LineStyle("dash", list(self.dash))
        if self.fill_to:
            style |= {"custom.fillBelowTo": self.fill_to, "custom.fillOpacity": 20}
        return _properties(style)


DASHED, DOTTED = (10, 8), (2, 5)


def band(name: str, lower: str = "", upper: str = "", colour: str = SKY) -> list[Line]:
    low = f"{name}, lower"
    return [Line(f"{name}, upper", upper, colour, width=0, fill_to=low), Line(low, lower, colour, width=0)]


@dataclass(frozen=True)
class Column:
    name: str
    query: str
    unit: str = "none"
    decimals: int | None = 1
    words: Words = field(default_factory=dict)


def graph(
    title: str, description: str, lines: Sequence[Line], unit: str = "none", sql: str = "", step: str = "1h"
) -> timeseries.Panel:
    queries = [Sql(sql)] if sql else [_range(line.query, line.name) for line in lines]
    panel = (
        _panel(timeseries.Panel(), title, description, unit, queries)
        .interval(step)
        .line_interpolation(options.LineInterpolation.STEP_AFTER)
        .show_points(options.VisibilityMode.AUTO)
        .span_nulls(False)
        .legend(_legend())
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    )
    for line in lines:
        panel.override_by_name(line.name, line.style())
    return panel


def timeline(title: str, description: str, query: str | Sql, name: str = "") -> statetimeline.Panel:
    """A labelled row for each series. It suits many series, which no palette could tell apart as lines."""
    queries = [query if isinstance(query, Sql) else _range(query, name)]
    return (
        _panel(statetimeline.Panel(), title, description, "none", queries)
        .interval("1h")
        .merge_values(True)
        .show_value(options.VisibilityMode.AUTO)
        .fill_opacity(90)
        .legend(_legend())
        .span(24)
        .height(12)
    )


def states(title: str, description: str, query: str, name: str, words: Words) -> statetimeline.Panel:
    return timeline(title, description, query, name).mappings(_mappings(words)).color_scheme(_fixed(GREY))


def levels(panel: statetimeline.Panel, *steps: float) -> statetimeline.Panel:
    """Colours a timeline by three rising steps."""
    colours = zip((None, *steps), (BLUE, SKY, ORANGE, VERMILION), strict=True)
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    panel.thresholds(thresholds.steps([models.Threshold(value, colour) for value, colour in colours]))
    return panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))


def figure(
    title: str, description: str, query: str, unit: str = "none", words: Words | None = None, name: str = ""
) -> stat.Panel:
    """One current value or, with `name`, one label of it."""
    return (
        _panel(stat.Panel(), title, description, unit, [_instant(query).legend_format(name or title)])
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode.BACKGROUND_SOLID if words else options.BigValueColorMode.NONE)
        .text_mode(options.BigValueTextMode.NAME if name else options.BigValueTextMode.VALUE)
        .color_scheme(_fixed(GREY))
        .mappings(_mappings(words or {}))
        .no_value("No value")
        .span(4)
        .height(4)
    )


def listing(title: str, description: str, labels: Mapping[str, str], columns: Sequence[Column], by: str) -> table.Panel:
    """Current values: a row for each value of `labels`, with the largest of column `by` first."""
    queries = [_instant(column.query).format(PromQueryFormat.TABLE) for column in columns]
    values = [f"Value #{letter}" for letter in ascii_uppercase] if len(columns) > 1 else ["Value"]
    names = {**labels, **{value: column.name for value, column in zip(values, columns, strict=False)}}
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(names)},
        "renameByName": names,
    }
    panel = (
        _panel(table.Panel(), title, description, "none", queries)
        .with_transformation(models.DataTransformerConfig("merge", options={}))
        .with_transformation(models.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(by).desc(True)])
        .color_scheme(_fixed("transparent"))
        .span(24)
    )
    for label in labels.values():
        # Otherwise a room named 007 is shown as 7.
        panel.override_by_name(label, _properties({"unit": "string"}))
    for column in columns:
        style: dict[str, Any] = {"unit": column.unit, "decimals": column.decimals}
        if column.words:
            style |= {"mappings": _mappings(column.words), "custom.cellOptions": {"type": "color-background"}}
        panel.override_by_name(column.name, _properties(style))
    return panel


def records(title: str, description: str, sql: str) -> table.Panel:
    panel = _panel(table.Panel(), title, description, "none", [Sql(sql)]).filterable(True).inspect(True).span(24)
    return panel.override_by_field_type("string", _properties({"unit": "string"}))


def worded(panel: table.Panel, column: str, words: Mapping[str, str]) -> table.Panel:
    """Shows a column's label values in words."""
    results = {value: models.ValueMappingResult(text) for value, text in words.items()}
    return panel.override_by_name(column, _properties({"mappings": [models.ValueMap(results)]}))


def link_to_place(panel: table.Panel) -> table.Panel:
    """Makes each name in the column "Point of care" open its drill-down."""
    url = (
        "/d/mmc-point-of-care?${datasource:queryparam}&${model:queryparam}"
        "&var-point_of_care=${__value.raw:percentencode}&${__url_time_range}"
    )
    links = [{"title": "Open this point of care", "url": url}]
    return panel.override_by_name("Point of care", _properties({"links": links}))


def _panel(panel: AnyPanel, title: str, description: str, unit: str, queries: Sequence[Any]) -> AnyPanel:
    for letter, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query if isinstance(query, Sql) else query.ref_id(letter))
    source = STORE if isinstance(queries[0], Sql) else PROMETHEUS
    return panel.title(title).description(description).unit(unit).datasource(source).span(12).height(9)


def _range(query: str, name: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(query).legend_format(name).range()


def _instant(query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(query).instant()


def _legend() -> common.VizLegendOptions:
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    return legend.placement(options.LegendPlacement.BOTTOM)


def _fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(colour)


def _mappings(words: Words) -> list[models.ValueMapping]:
    results = {str(value): models.ValueMappingResult(text, colour) for value, (text, colour) in words.items()}
    return [models.ValueMap(results)] if words else []


def _properties(style: Mapping[str, Any]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(name, value) for name, value in style.items() if value is not None]
