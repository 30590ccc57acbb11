"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

APPEND_ONLY = ("events", "calibrations", "reference_parts", "baselines", "scores", "performance")

NEWEST = """NOT EXISTS (
    SELECT FROM {table} later
    WHERE (later.model, later.day, later.point_of_care) = (r.model, r.day, r.point_of_care)
      AND later.revision > r.revision)"""

# What dashboards read. None holds an image id or path.
VIEWS = {
    "history_scores": f"""
        SELECT model, point_of_care, day, status, images, mmc_plus, lower, upper, outlook,
               metadata, predictions, appearance, threshold, drift_since IS NOT NULL AS drift_active, drift_since,
               model_version, calibration_id, revision, software_version, inputs_digest, computed_at
        FROM scores r WHERE {NEWEST.format(table="scores")}""",
    "history_components": f"""
        SELECT model, point_of_care, day, c.component, c."group", c.distance, c.score, c.lower, c.upper, c.weight,
               c.contribution, c.effect_size, coalesce(c.drifted, false) AS drifted
        FROM scores r, json_to_recordset(r.components::json) AS c(
            component text, "group" text, distance float8, score float8, lower float8, upper float8, weight float8,
            contribution float8, effect_size float8, drifted boolean)
        WHERE {NEWEST.format(table="scores")}""",
    "history_performance": f"""
        SELECT model, point_of_care, day, m.*
        FROM performance r, json_to_recordset(r.measures::json) AS m(
            finding text, measure text, value float8, labelled integer, band_lower float8, band_upper float8)
        WHERE {NEWEST.format(table="performance")}""",
    "history_calibrations": """
        SELECT id, model, point_of_care, reference_from, reference_to, effective_from, made_by, reason,
               nullif(origin_id, id) AS restores, recorded_at
        FROM calibrations""",
    "history_events": """
        SELECT id, recorded_at, kind, model, actor, details::jsonb - 'seals' AS details, hash FROM events""",
}


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "postgresql":
        _finish_postgresql()
    else:
        _finish_sqlite()


def _finish_postgresql() -> None:
    op.execute("""
        CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE EXCEPTION 'the audit record is append-only'; END $$""")
    for table in APPEND_ONLY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
    # Floats do not compress, and trying is most of the cost of storing them.
    op.execute("ALTER TABLE embeddings ALTER vector SET STORAGE EXTERNAL")
    op.execute("ALTER TABLE reference_parts ALTER content SET STORAGE EXTERNAL")
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
    if op.get_bind().scalar(sa.text("SELECT to_regrole('mmc_dashboards') IS NOT NULL")):
        op.execute(f"GRANT SELECT ON {', '.join(VIEWS)} TO mmc_dashboards")


def _finish_sqlite() -> None:
    for table in APPEND_ONLY:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'the audit record is append-only'); END"
            )


def _create_tables() -> None:
    op.create_table(
        "calibrations",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("point_of_care", sa.Text(), nullable=False),
        sa.Column("reference_from", sa.Date(), nullable=False),
        sa.Column("reference_to", sa.Date(), nullable=False),
        sa.Column("effective_from", sa.Date(), nullable=False),
        sa.Column("made_by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("origin_id", sa.Integer(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("scopes", sa.Text(), nullable=False),
        sa.Column("reference_digest", sa.Text(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "embeddings",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("model", "digest"),
    )
    op.create_table(
        "encoders",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("preprocessing", sa.Text(), nullable=False),
        sa.Column("matches_source", sa.Boolean(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("actor", sa.Text()),
        sa.Column("details", sa.Text(), nullable=False),
        sa.Column("previous", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("events_by_kind", "events", ["kind", "model", "id"])
    op.create_table(
        "images",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("image_id", sa.Text(), nullable=False),
        sa.Column("acquired_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("embedding", sa.Text()),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("superseded_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("images_by_day", "images", ["model", "day"])
    op.create_index(
        "images_current",
        "images",
        ["model", "image_id"],
        unique=True,
        postgresql_where=sa.text("superseded_at IS NULL"),
        sqlite_where=sa.text("superseded_at IS NULL"),
    )
    op.create_table(
        "models",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("model"),
    )
    op.create_table(
        "performance",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("point_of_care", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("measures", sa.Text(), nullable=False),
        sa.Column("computed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("model", "day", "point_of_care", "revision"),
    )
    op.create_table(
        "points_of_care",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("model", "key"),
    )
    op.create_table(
        "reference_parts",
        sa.Column("calibration_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("part", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("calibration_id", "part"),
    )
    op.create_table(
        "tallies",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("point_of_care", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("model", "day", "point_of_care", "verdict"),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("image_id", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("point_of_care", sa.Text(), nullable=False),
        sa.Column("calibration_id", sa.Integer(), nullable=False),
        sa.Column("embedding", sa.Text()),
        sa.Column("similarity", sa.Double()),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("verdicts_by_day", "verdicts", ["model", "day"])
    op.create_index("verdicts_by_image", "verdicts", ["model", "image_id"])
    op.create_table(
        "baselines",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("calibration_id", sa.Integer(), nullable=False),
        sa.Column("inputs_digest", sa.Text(), nullable=False),
        sa.Column("scopes", sa.Text(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["calibration_id"],
            ["calibrations.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "files",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("image_path", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("header", sa.Text(), nullable=False),
        sa.Column("header_fields", sa.Text(), nullable=False),
        sa.Column("embedding", sa.Text()),
        sa.Column("encoder_id", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["encoder_id"],
            ["encoders.id"],
        ),
        sa.PrimaryKeyConstraint("model", "image_path"),
    )
    op.create_table(
        "scores",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("point_of_care", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("mmc_plus", sa.Double()),
        sa.Column("lower", sa.Double()),
        sa.Column("upper", sa.Double()),
        sa.Column("outlook", sa.Double()),
        sa.Column("metadata", sa.Double()),
        sa.Column("predictions", sa.Double()),
        sa.Column("appearance", sa.Double()),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("drift_since", sa.Date()),
        sa.Column("crossing", sa.Text()),
        sa.Column("model_version", sa.Text()),
        sa.Column("components", sa.Text(), nullable=False),
        sa.Column("checks", sa.Text(), nullable=False),
        sa.Column("calibration_id", sa.Integer(), nullable=False),
        sa.Column("inputs_digest", sa.Text(), nullable=False),
        sa.Column("software_version", sa.Text(), nullable=False),
        sa.Column("computed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["calibration_id"],
            ["calibrations.id"],
        ),
        sa.PrimaryKeyConstraint("model", "day", "point_of_care", "revision"),
    )
