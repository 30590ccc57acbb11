"""The tables. A change here needs a migration. In every table, an empty `point_of_care` is the whole site."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

FORMAT = "0002"  # the newest migration
VERSION_TABLE = "store_format"


class Instant(TypeDecorator[datetime]):
    """A moment in UTC, also on SQLite, which keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _serial() -> Column:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _scope_day_revision() -> list[Column]:
    return [
        Column("model", Text, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("point_of_care", Text, primary_key=True),
        Column("revision", Integer, primary_key=True, autoincrement=False),
    ]


metadata = MetaData()

# Where each model's work stands, and how its last pass went.
models = Table(
    "models",
    metadata,
    Column("model", Text, primary_key=True),
    Column("state", Text, nullable=False),
)

points_of_care = Table(
    "points_of_care",
    metadata,
    Column("model", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

# Every revision of every source row. The current one has no `superseded_at`.
images = Table(
    "images",
    metadata,
    _serial(),
    Column("model", Text, nullable=False),
    Column("image_id", Text, nullable=False),
    Column("acquired_at", Instant, nullable=False),
    Column("day", Date, nullable=False),
    Column("content", Text, nullable=False),
    Column("labels", Text, nullable=False),
    Column("embedding", Text),
    Column("digest", Text, nullable=False),
    Column("recorded_at", Instant, nullable=False),
    Column("superseded_at", Instant),
    Column("source_labels", Text),  # those of `labels` that are not from a report. It is NULL if that is all of them
    Column("result_seconds", Double),  # from `acquired_at` to `result_at`. Like the labels, it is outside the digest
    Index("images_by_day", "model", "day"),
    Index(
        "images_current",
        "model",
        "image_id",
        unique=True,
        postgresql_where=text("superseded_at IS NULL"),
        sqlite_where=text("superseded_at IS NULL"),
    ),
)

# Vectors by their digest, so that a row's revisions share one copy.
embeddings = Table(
    "embeddings",
    metadata,
    Column("model", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),  # little-endian float32
)

encoders = Table(
    "encoders",
    metadata,
    _serial(),
    Column("model", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("weights", Text, nullable=False),
    Column("preprocessing", Text, nullable=False),
    Column("matches_source", Boolean, nullable=False),
    Column("recorded_at", Instant, nullable=False),
)

# What was read from each image file, so that none is read twice.
files = Table(
    "files",
    metadata,
    Column("model", Text, primary_key=True),
    Column("image_path", Text, primary_key=True),
    Column("day", Date, nullable=False),
    Column("header", Text, nullable=False),
    Column("header_fields", Text, nullable=False),
    Column("embedding", Text),
    Column("encoder_id", BigInteger, ForeignKey("encoders.id")),
)

# What the labeller made of each image's report, so that none is labelled twice. The id is as the source gives it.
report_labels = Table(
    "report_labels",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("image_id", Text, primary_key=True),
    Column("checksum", Integer, nullable=False),
    Column("labeller", Text, nullable=False),
    Column("labels", Text, nullable=False),
)

# Which image each case of a review is. All else about a review is in the trail, by the case's number.
review_cases = Table(
    "review_cases",
    metadata,
    Column("review", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("model", Text, nullable=False),
    Column("day", Date, nullable=False),
    Column("image_id", Text, nullable=False),
)

# What the sketch gate made of each image.
verdicts = Table(
    "verdicts",
    metadata,
    _serial(),
    Column("model", Text, nullable=False),
    Column("image_id", Text, nullable=False),
    Column("day", Date, nullable=False),
    Column("point_of_care", Text, nullable=False),
    Column("calibration_id", Integer, nullable=False),
    Column("embedding", Text),
    Column("similarity", Double),
    Column("verdict", Text, nullable=False),
    Column("reason", Text),
    Column("recorded_at", Instant, nullable=False),
    Index("verdicts_by_day", "model", "day"),
    Index("verdicts_by_image", "model", "image_id"),
)

# Counts of first verdicts. They outlive the rows that they count.
tallies = Table(
    "tallies",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("point_of_care", Text, primary_key=True),
    Column("verdict", Text, primary_key=True),
    Column("images", Integer, nullable=False),
)

# The tables below are append-only, and an event of the hash chain seals each of their rows but the bands'.
events = Table(
    "events",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("recorded_at", Instant, nullable=False),
    Column("kind", Text, nullable=False),
    Column("model", Text),
    Column("actor", Text),
    Column("details", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Index("events_by_kind", "kind", "model", "id"),
)

calibrations = Table(
    "calibrations",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("model", Text, nullable=False),
    Column("point_of_care", Text, nullable=False),
    Column("reference_from", Date, nullable=False),
    Column("reference_to", Date, nullable=False),
    Column("effective_from", Date, nullable=False),
    Column("made_by", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("origin_id", Integer, nullable=False),  # its own id, or that of the calibration which it puts back
    Column("settings", Text, nullable=False),
    Column("scopes", Text, nullable=False),
    Column("reference_digest", Text, nullable=False),
    Column("recorded_at", Instant, nullable=False),
    Column("event_id", BigInteger, nullable=False),
)

# A calibration's reference as NumPy arrays, without identifiers, in parts that fit any database's limit on a value.
reference_parts = Table(
    "reference_parts",
    metadata,
    Column("calibration_id", Integer, primary_key=True, autoincrement=False),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)

performance_bands = Table(
    "performance_bands",
    metadata,
    _serial(),
    Column("calibration_id", Integer, ForeignKey("calibrations.id"), nullable=False),
    Column("inputs_digest", Text, nullable=False),
    Column("scopes", Text, nullable=False),
    Column("recorded_at", Instant, nullable=False),
)

scores = Table(
    "scores",
    metadata,
    *_scope_day_revision(),
    Column("status", Text, nullable=False),
    Column("images", Integer, nullable=False),
    *(Column(name, Double) for name in ("mmc_plus", "lower", "upper", "outlook")),
    *(Column(name, Double) for name in ("metadata", "predictions", "appearance")),
    Column("threshold", Double, nullable=False),
    Column("drift_since", Date),
    Column("crossing", Text),
    Column("model_version", Text),
    Column("components", Text, nullable=False),
    Column("checks", Text, nullable=False),  # the last week's figures
    Column("calibration_id", Integer, ForeignKey("calibrations.id"), nullable=False),
    Column("inputs_digest", Text, nullable=False),
    Column("software_version", Text, nullable=False),
    Column("computed_at", Instant, nullable=False),
    Column("event_id", BigInteger, nullable=False),
)

performance = Table(
    "performance",
    metadata,
    *_scope_day_revision(),
    Column("measures", Text, nullable=False),
    Column("computed_at", Instant, nullable=False),
    Column("event_id", BigInteger, nullable=False),
)

# Each day's signals and alerts, for all of a model's scopes. The five text columns hold JSON.
evaluations = Table(
    "evaluations",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    *(Column(name, Text, nullable=False) for name in ("conditions", "calibration_ids", "signals", "alerts", "states")),
    Column("software_version", Text, nullable=False),
    Column("computed_at", Instant, nullable=False),  # in a row that a migration added, that of the scores behind it
    Column("event_id", BigInteger, nullable=False),
)
