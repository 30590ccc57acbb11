"""What surrounds the panels: variables, annotations, links and rows."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard, prometheus
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef

from .panels import GREEN, PROMETHEUS, PURPLE, Panel
from .promql import MODEL, PLACES, appearances

TAG = "mmc-exporter"
PLACE_ROW = "Point of care: $point_of_care"

Rows = Mapping[str, Sequence[Panel]]


def board(uid: str, title: str, description: str, rows: Rows) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Model drift").type(models.DashboardLinkType.DASHBOARDS).tags([TAG])
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags([TAG])
        .time("now-180d", "now")
        .refresh("15m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(False))
    )
    numbers = count(1)
    for name, panels in rows.items():
        row = dashboard.Row(name).id(next(numbers))
        built.with_row(row.repeat("point_of_care") if "$point_of_care" in name else row)
        for panel in panels:
            built.with_panel(panel.id(next(numbers)))
    return built


def source_variable(name: str, source: DataSourceRef, uid: str) -> dashboard.DatasourceVariable:
    variable = dashboard.DatasourceVariable(name).label("Data source").type(str(source.type_val))
    return variable.current(models.VariableOption(text=uid, value=uid))


def variable(name: str, source: DataSourceRef, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.replace("_", " ").capitalize())
        .datasource(source)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_CASE_INSENSITIVE_ASC)
        .allow_custom_value(False)
    )


def prometheus_board(uid: str, title: str, description: str, rows: Rows) -> dashboard.Dashboard:
    # A model that has never had a pass has only the first series, and a backfill has only the second.
    either = '{__name__=~"mmc_model_info|mmc_window_end_timestamp_seconds"}'
    place = variable("point_of_care", PROMETHEUS, f"label_values(mmc_window_images{{{PLACES}}}, point_of_care)")
    place.multi(True)
    if PLACE_ROW not in rows:
        place.hide(models.VariableHide.HIDE_VARIABLE)  # it is still carried to the next dashboard
    period = "Calibration {{calibration_id}}: reference {{reference_from}} to {{reference_to}}"
    facts = "calibration_id, reference_from, reference_to, point_of_care"
    return (
        board(uid, title, description, rows)
        .with_variable(source_variable("datasource", PROMETHEUS, "mmc-prometheus"))
        .with_variable(variable("model", PROMETHEUS, f"label_values({either}, model)"))
        .with_variable(place)
        .annotation(_marks("Calibrations", GREEN, "mmc_calibration_info", facts, period, "point_of_care"))
        .annotation(
            _marks(
                "Model versions", PURPLE, "mmc_model_version_info", "model_version", "Model version", "model_version"
            )
        )
    )


def _marks(name: str, colour: str, metric: str, by: str, text: str, tag: str) -> dashboard.AnnotationQuery:
    """Grafana renders an annotation's text as HTML, so a site's own words go in its tags, which stay text."""
    query = appearances(f"{metric}{{{MODEL}}}", by)
    marks = dashboard.AnnotationQuery().name(name).datasource(PROMETHEUS).icon_color(colour)
    # Grafana 12 reads the target, and earlier versions the annotation's own fields.
    marks.target(prometheus.Dataquery().ref_id("Anno").expr(query).interval("1h")).expr(query).step("1h")
    return marks.text_format(text).tag_keys(tag)
