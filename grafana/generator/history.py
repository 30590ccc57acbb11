"""History and audit, from the store's views: by window day, in the newest revision."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard

from . import panels as p
from .accuracy import AUROC
from .drift import CONTRIBUTION_STEPS, CONTRIBUTIONS, GROUP_STYLES, GROUPS, MMC_PLUS, score_lines
from .frame import PLACE_ROW, board, source_variable, variable
from .panels import Line, Panel, Sql

# Grafana's default format doubles a single value's apostrophes. Its sqlstring format also spoils double quotes.
MODEL = "model = '$model'"
SITE = f"{MODEL} AND point_of_care = ''"
PLACE = f"{MODEL} AND point_of_care = nullif('$point_of_care', '')"
WHERE = "coalesce(nullif(point_of_care, ''), 'Whole site')"


def history() -> Dashboard:
    audit: list[Panel] = [
        p.records(
            "Periods of drift",
            "Every period in which drift was open, as the scores stand now. Times are not filtered here.",
            f"""SELECT {WHERE} AS "Where", drift_since::text AS "First day", max(day)::text AS "Last day",
                       round(max(mmc_plus)::numeric, 1)::float8 AS "Highest MMC+"
                FROM history_scores WHERE {MODEL} AND drift_active
                GROUP BY point_of_care, drift_since ORDER BY drift_since DESC, point_of_care""",
        ),
        p.records(
            "Alerts",
            "Every alert about the model, as the stored days stand now. Times are not filtered here.",
            f"""SELECT alert AS "Alert", {WHERE} AS "Where", subject AS "About", severity AS "Severity",
                       opened::text AS "Opened", closed::text AS "Closed", closed_because AS "Because"
                FROM history_alerts WHERE {MODEL} ORDER BY opened DESC, point_of_care, alert, subject""",
        ),
        p.records(
            "Calibrations",
            "Every reference that the model has had, with who chose it and why. Times are not filtered here.",
            f"""SELECT id AS "Number", {WHERE} AS "Where", reference_from || ' to ' || reference_to AS "Reference",
                       effective_from::text AS "In force from", made_by AS "By", reason AS "Reason",
                       restores AS "Puts back", recorded_at AS "Recorded"
                FROM history_calibrations WHERE {MODEL} ORDER BY id DESC""",
        ),
        p.records(
            "Audit trail",
            "The latest 1,000 events recorded in this time range, but for routine scoring. `mmc-exporter audit log` "
            "lists them all, and `mmc-exporter audit verify` shows that none was changed.",
            f"""SELECT id AS "Event", recorded_at AS "Recorded", kind AS "Kind", actor AS "By",
                       details::text AS "Details", hash AS "Hash"
                FROM history_events
                WHERE ({MODEL} OR model IS NULL) AND kind NOT IN ('scored', 'performance', 'evaluated')
                  AND $__timeFilter(recorded_at)
                ORDER BY id DESC LIMIT 1000""",
        ).height(12),
    ]
    calibrations = f"""
        SELECT effective_from::timestamp AS time, {_tag(WHERE)} AS tags,
               'Calibration ' || id || ': reference ' || reference_from || ' to ' || reference_to AS text
        FROM history_calibrations WHERE {MODEL} AND $__timeFilter(effective_from)"""
    versions = f"""
        SELECT day::timestamp AS time, {_tag("model_version")} AS tags, 'Model version' AS text
        FROM (SELECT day, model_version, lag(model_version) OVER (ORDER BY day) AS before
              FROM history_scores WHERE {SITE} AND model_version IS NOT NULL) AS days
        WHERE model_version IS DISTINCT FROM before AND $__timeFilter(day)"""
    places = f"SELECT DISTINCT point_of_care FROM history_scores WHERE {MODEL} AND point_of_care <> ''"
    rows = {"Whole site": _days(SITE), PLACE_ROW: _days(PLACE), "Audit": audit}
    return (
        board("mmc-history", "History and audit", "Every stored day, with late rows and labels counted.", rows)
        .timezone("utc")  # a day has no zone, and in any other it would be drawn beside its date
        .time("now-1y", "now")
        .refresh("")
        .with_variable(source_variable("store", p.STORE, "mmc-store"))
        .with_variable(variable("model", p.STORE, "SELECT DISTINCT model FROM history_calibrations"))
        .with_variable(variable("point_of_care", p.STORE, places))
        .annotation(_marks("Calibrations", p.GREEN, calibrations))
        .annotation(_marks("Model versions", p.PURPLE, versions))
    )


def _tag(column: str) -> str:
    """Grafana splits tags at commas."""
    return f"replace({column}, ',', ' ')"


def _marks(name: str, colour: str, sql: str) -> AnnotationQuery:
    return AnnotationQuery().name(name).datasource(p.STORE).icon_color(colour).target(Sql(sql))


def _days(scope: str) -> list[Panel]:
    days = f"{scope} AND $__timeFilter(day)"

    def scores(columns: str) -> str:
        return f"SELECT day::timestamp AS time, {columns} FROM history_scores WHERE {days} ORDER BY day"

    contributions = f"""
        SELECT day::timestamp AS time, component AS metric, contribution AS value
        FROM history_components WHERE {days} ORDER BY day, component"""
    components = p.timeline("Components", CONTRIBUTIONS, Sql(contributions, "time_series"))
    # Every stored day gets a row, so that a day without a measure is a gap.
    auroc = f"""
        SELECT day::timestamp AS time, max(value) FILTER (WHERE measure = 'auroc') AS "Measured",
               max(value) FILTER (WHERE measure = 'estimated_auroc') AS "Estimated",
               max(band_lower) FILTER (WHERE measure = 'auroc') AS "Band, lower",
               max(band_upper) FILTER (WHERE measure = 'auroc') AS "Band, upper"
        FROM (SELECT day, measure, value, band_lower, band_upper
              FROM history_performance WHERE {days} AND finding = 'macro'
              UNION ALL SELECT day, NULL, NULL, NULL, NULL FROM history_scores WHERE {days}) AS measures
        GROUP BY day ORDER BY day"""
    return [
        p.graph(
            "MMC+ by window day",
            f"{MMC_PLUS} Each score is drawn on the last day of its window. A gap is a day with no score.",
            score_lines("", "", "", "", ""),
            sql=scores(
                'mmc_plus AS "MMC+", lower AS "Band, lower", upper AS "Band, upper", outlook AS "Outlook", '
                'threshold AS "Threshold"'
            ),
        ).span(24),
        p.graph(
            "Groups",
            GROUPS,
            [Line(group.capitalize(), "", *style) for group, style in GROUP_STYLES.items()],
            sql=scores(", ".join(f'{group} AS "{group.capitalize()}"' for group in GROUP_STYLES)),
        ),
        p.graph(
            "AUROC: macro",
            AUROC,
            [Line("Measured"), Line("Estimated", "", p.ORANGE, p.DOTTED), *p.band("Band")],
            sql=auroc,
        ).decimals(3),
        # An unscored day has no rows, and would otherwise take the colour of the day before.
        p.levels(components, *CONTRIBUTION_STEPS).insert_nulls(24 * 3600 * 1000),
        p.records(
            "Measures against labels",
            "Each finding's measures in the last window of each month, with the days of its labelled images. Late "
            "labels are counted, and a program may have made them from reports. The export has every day.",
            f"""SELECT DISTINCT ON (date_trunc('month', day), finding, measure)
                       day::text AS "Day", finding AS "Finding", measure AS "Measure",
                       round(value::numeric, 3)::float8 AS "Value",
                       round(((band_lower + band_upper) / 2)::numeric, 3)::float8 AS "Reference",
                       labelled AS "Labelled images", labelled_from::text AS "First day",
                       labelled_through::text AS "Last day"
                FROM history_performance WHERE {days} AND measure <> 'estimated_auroc'
                ORDER BY date_trunc('month', day) DESC, finding, measure, day DESC""",
        ),
        p.records(
            "Scores and where they came from",
            "Each day's score, with its calibration, software and a digest of its inputs. A revision above 1 was "
            "rescored after late or changed rows; `mmc-exporter export scores --as-of` gives the earlier ones.",
            f"""SELECT day::text AS "Day", status AS "Status", images AS "Images",
                       round(mmc_plus::numeric, 2)::float8 AS "MMC+", drift_since::text AS "Drift since",
                       calibration_id AS "Calibration", revision AS "Revision", computed_at AS "Computed",
                       software_version AS "Software", inputs_digest AS "Inputs"
                FROM history_scores WHERE {days} ORDER BY day DESC""",
        ),
    ]
