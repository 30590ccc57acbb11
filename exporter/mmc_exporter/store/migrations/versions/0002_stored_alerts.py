"""Each day's signals and alerts are stored. `store/upgrade.py` fills them in for the days already scored."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# One row for each episode, as the last day that lists it has it.
HISTORY_ALERTS = """
    SELECT DISTINCT ON (model, a.point_of_care, a.alert, a.subject, a.opened) model, a.*
    FROM evaluations r, json_to_recordset(r.alerts::json) AS a(
        point_of_care text, alert text, subject text, severity text, opened date, closed date, closed_because text)
    WHERE NOT EXISTS (
        SELECT FROM evaluations later WHERE (later.model, later.day) = (r.model, r.day) AND later.revision > r.revision)
    ORDER BY model, a.point_of_care, a.alert, a.subject, a.opened, r.day DESC"""
# As in format 0001, with the days of the labelled images at the end.
HISTORY_PERFORMANCE = """
    SELECT model, point_of_care, day, m.*
    FROM performance r, json_to_recordset(r.measures::json) AS m(
        finding text, measure text, value float8, labelled integer, band_lower float8, band_upper float8,
        labelled_from date, labelled_through date)
    WHERE NOT EXISTS (
        SELECT FROM performance later
        WHERE (later.model, later.day, later.point_of_care) = (r.model, r.day, r.point_of_care)
          AND later.revision > r.revision)"""


def upgrade() -> None:
    op.rename_table("baselines", "performance_bands")
    op.add_column("images", sa.Column("source_labels", sa.Text()))
    op.add_column("images", sa.Column("result_seconds", sa.Double()))
    op.create_table(
        "report_labels",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("image_id", sa.Text(), primary_key=True),
        sa.Column("checksum", sa.Integer(), nullable=False),
        sa.Column("labeller", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
    )
    op.create_table(
        "review_cases",
        sa.Column("review", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("image_id", sa.Text(), nullable=False),
    )
    op.create_table(
        "evaluations",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("revision", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("conditions", sa.Text(), nullable=False),
        sa.Column("calibration_ids", sa.Text(), nullable=False),
        sa.Column("signals", sa.Text(), nullable=False),
        sa.Column("alerts", sa.Text(), nullable=False),
        sa.Column("states", sa.Text(), nullable=False),
        sa.Column("software_version", sa.Text(), nullable=False),
        sa.Column("computed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE TRIGGER evaluations_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON evaluations "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
        op.execute(f"CREATE VIEW history_alerts AS {HISTORY_ALERTS}")
        op.execute(f"CREATE OR REPLACE VIEW history_performance AS {HISTORY_PERFORMANCE}")
        if op.get_bind().scalar(sa.text("SELECT to_regrole('mmc_dashboards') IS NOT NULL")):
            op.execute("GRANT SELECT ON history_alerts TO mmc_dashboards")
    else:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER evaluations_no_{change} BEFORE {change} ON evaluations "
                "BEGIN SELECT RAISE(ABORT, 'the audit record is append-only'); END"
            )
