"""The first schema."""

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
    text,
)

revision = "0001"
down_revision = None

ID = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit_log",
        Column("id", ID, nullable=False),
        Column("time_s", Double(), nullable=False),
        Column("actor", Text(), nullable=False),
        Column("action", Text(), nullable=False),
        Column("pseudonym", Text()),
        Column("detail", Text(), nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "broker_users",
        Column("name", Text(), nullable=False),
        Column("password_hash", Text(), nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "command_bodies",
        Column("id", ID, nullable=False),
        Column("payload", LargeBinary(), nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "counters",
        Column("name", Text(), nullable=False),
        Column("value", BigInteger(), nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deleted_names",
        Column("digest", Text(), nullable=False),
        Column("name", Text()),
        PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "devices",
        Column("id", ID, nullable=False),
        Column("name", Text(), nullable=False),
        Column("pseudonym", Text(), nullable=False),
        Column("revoked", Boolean(), nullable=False),
        Column("dev_eui", Text()),
        Column("source", Text()),
        Column("link", Text()),
        Column("online", Boolean()),
        Column("stream_id", BigInteger()),
        Column("level_seq", BigInteger()),
        Column("level", Integer()),
        Column("reasons", JSON()),
        Column("measured_s", Double()),
        Column("valid_until_s", Double()),
        Column("silent_at_s", Double()),
        Column("unknown_since_s", Double()),
        Column("vitals_seq", BigInteger()),
        Column("vitals_until_s", Double()),
        Column("heart_rate_bpm", Double()),
        Column("spo2_percent", Double()),
        Column("quality", Double()),
        Column("systolic_mmhg", Double()),
        Column("diastolic_mmhg", Double()),
        Column("time_synced", Boolean()),
        Column("clock_offset_s", Double()),
        Column("clock_sample_s", Double()),
        Column("clock_sample_offset_s", Double()),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("dev_eui"),
        UniqueConstraint("name"),
        UniqueConstraint("pseudonym"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "set_aside",
        Column("id", ID, nullable=False),
        Column("received_s", Double(), nullable=False),
        Column("device", Text()),
        Column("topic", Text(), nullable=False),
        Column("reason", Text(), nullable=False),
        Column("detail", Text(), nullable=False),
        Column("payload", LargeBinary(), nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tokens",
        Column("digest", Text(), nullable=False),
        Column("kind", Text(), nullable=False),
        Column("name", Text(), nullable=False),
        Column("role", Text(), nullable=False),
        Column("expires_s", Double()),
        PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "users",
        Column("name", Text(), nullable=False),
        Column("role", Text(), nullable=False),
        Column("password_hash", Text(), nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "alarms",
        Column("id", ID, nullable=False),
        Column("device_id", BigInteger(), nullable=False),
        Column("origin", Text(), nullable=False),
        Column("stream_id", BigInteger()),
        Column("key", Text()),
        Column("kind", Text(), nullable=False),
        Column("level", Integer()),
        Column("reason", Text(), nullable=False),
        Column("source", Text(), nullable=False),
        Column("onset_s", Double(), nullable=False),
        Column("raised_s", Double(), nullable=False),
        Column("received_s", Double(), nullable=False),
        Column("cleared_s", Double()),
        Column("acknowledged_s", Double()),
        Column("acknowledged_by", Text()),
        Column("note", Text()),
        Column("page_at_s", Double()),
        Column("pages", Integer(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("stream_id", "key"),
        sqlite_autoincrement=True,
    )
    op.create_index("alarms_by_device", "alarms", ["device_id", "raised_s"])
    op.create_index("alarms_by_time", "alarms", ["raised_s"])
    op.create_index(
        "alarms_open",
        "alarms",
        ["device_id"],
        sqlite_where=text("cleared_s IS NULL"),
        postgresql_where=text("cleared_s IS NULL"),
    )
    op.create_index(
        "alarms_to_page",
        "alarms",
        ["page_at_s"],
        sqlite_where=text("page_at_s IS NOT NULL"),
        postgresql_where=text("page_at_s IS NOT NULL"),
    )
    op.create_index(
        "alarms_unseen",
        "alarms",
        ["device_id"],
        sqlite_where=text("acknowledged_s IS NULL AND level = 2"),
        postgresql_where=text("acknowledged_s IS NULL AND level = 2"),
    )
    op.create_table(
        "commands",
        Column("id", ID, nullable=False),
        Column("device_id", BigInteger(), nullable=False),
        Column("key", Text(), nullable=False),
        Column("subject", Text(), nullable=False),
        Column("summary", Text(), nullable=False),
        Column("body_id", BigInteger(), nullable=False),
        Column("revision", BigInteger()),
        Column("changes", LargeBinary()),
        Column("created_s", Double(), nullable=False),
        Column("outcome", Text(), nullable=False),
        Column("detail", Text(), nullable=False),
        Column("sent_challenge", Text()),
        Column("sends", Integer(), nullable=False),
        ForeignKeyConstraint(
            ["body_id"],
            ["command_bodies.id"],
        ),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("key"),
    )
    op.create_index("commands_by_device", "commands", ["device_id"])
    op.create_index("commands_by_outcome", "commands", ["outcome"])
    op.create_index(op.f("ix_commands_body_id"), "commands", ["body_id"])
    op.create_table(
        "messages",
        Column("id", ID, nullable=False),
        Column("device_id", BigInteger(), nullable=False),
        Column("stream_id", BigInteger(), nullable=False),
        Column("seq", BigInteger(), nullable=False),
        Column("topic", Text(), nullable=False),
        Column("time_s", Double(), nullable=False),
        Column("received_s", Double(), nullable=False),
        Column("payload", LargeBinary(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
    )
    op.create_index("messages_by_time", "messages", ["device_id", "time_s"])
    op.create_index("messages_once", "messages", ["stream_id", "seq"], unique=True)
    op.create_table(
        "pressures",
        Column("device_id", BigInteger(), nullable=False),
        Column("time_s", BigInteger(), nullable=False),
        Column("source", Text(), nullable=False),
        Column("link", Text(), nullable=False),
        Column("systolic_mmhg", Double(), nullable=False),
        Column("diastolic_mmhg", Double(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("device_id", "time_s", "source", "link"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "statuses",
        Column("device_id", BigInteger(), nullable=False),
        Column("received_s", Double(), nullable=False),
        Column("challenge", Text()),
        Column("payload", LargeBinary(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("device_id"),
    )
    op.create_table(
        "streams",
        Column("id", ID, nullable=False),
        Column("device_id", BigInteger(), nullable=False),
        Column("name", Text(), nullable=False),
        Column("last_seq", BigInteger(), nullable=False),
        Column("gaps", JSON(), nullable=False),
        Column("missing", BigInteger(), nullable=False),
        Column("lost", BigInteger(), nullable=False),
        Column("ask_at_s", Double()),
        Column("asks", Integer(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("device_id", "name"),
    )
    op.create_index(
        "streams_with_gaps",
        "streams",
        ["ask_at_s"],
        sqlite_where=text("ask_at_s IS NOT NULL"),
        postgresql_where=text("ask_at_s IS NOT NULL"),
    )
    op.create_table(
        "strips",
        Column("device_id", BigInteger(), nullable=False),
        Column("stream_id", BigInteger(), nullable=False),
        Column("alarm_key", Text(), nullable=False),
        Column("seq", BigInteger(), nullable=False),
        Column("time_s", Double(), nullable=False),
        Column("payload", LargeBinary(), nullable=False),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("device_id", "stream_id", "alarm_key", "seq"),
    )
    op.create_table(
        "trends",
        Column("device_id", BigInteger(), nullable=False),
        Column("width_s", Integer(), nullable=False),
        Column("start_s", BigInteger(), nullable=False),
        Column("source", Text(), nullable=False),
        Column("link", Text(), nullable=False),
        Column("low_minutes", BigInteger(), nullable=False),
        Column("average_minutes", BigInteger(), nullable=False),
        Column("high_minutes", BigInteger(), nullable=False),
        Column("unknown_minutes", BigInteger(), nullable=False),
        Column("heart_rate_bpm_count", Integer(), nullable=False),
        Column("heart_rate_bpm_sum", Double(), nullable=False),
        Column("heart_rate_bpm_min", Double()),
        Column("heart_rate_bpm_max", Double()),
        Column("spo2_percent_count", Integer(), nullable=False),
        Column("spo2_percent_sum", Double(), nullable=False),
        Column("spo2_percent_min", Double()),
        Column("spo2_percent_max", Double()),
        Column("rmssd_ms_count", Integer(), nullable=False),
        Column("rmssd_ms_sum", Double(), nullable=False),
        Column("rmssd_ms_min", Double()),
        Column("rmssd_ms_max", Double()),
        Column("quality_count", Integer(), nullable=False),
        Column("quality_sum", Double(), nullable=False),
        Column("quality_min", Double()),
        Column("quality_max", Double()),
        ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("device_id", "width_s", "start_s", "source", "link"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "notifications",
        Column("id", ID, nullable=False),
        Column("alarm_id", BigInteger(), nullable=False),
        Column("escalated", Boolean(), nullable=False),
        Column("target", Text(), nullable=False),
        Column("due_s", Double()),
        Column("failures", Integer(), nullable=False),
        Column("sent_s", Double()),
        ForeignKeyConstraint(["alarm_id"], ["alarms.id"], ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_notifications_alarm_id"), "notifications", ["alarm_id"])
    op.create_index(
        "notifications_due",
        "notifications",
        ["due_s"],
        sqlite_where=text("due_s IS NOT NULL"),
        postgresql_where=text("due_s IS NOT NULL"),
    )
