"""Paging moves into the alarm's own row, and one identity may hold messages that differ."""

from collections import defaultdict

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text, column, table, text

revision = "0002"
down_revision = "0001"

UNIQUE_KEY = "alarms_stream_id_key_key"


def upgrade() -> None:
    owed: dict[int, set[str]] = defaultdict(set)
    waiting = text("SELECT alarm_id, target FROM notifications WHERE due_s IS NOT NULL")
    for alarm_id, target in op.get_bind().execute(waiting).all():
        owed[alarm_id].add(target)
    op.drop_table("notifications")

    with op.batch_alter_table(
        "alarms", naming_convention={"uq": UNIQUE_KEY}, table_kwargs={"sqlite_autoincrement": True}
    ) as alarms:
        alarms.drop_constraint(UNIQUE_KEY, type_="unique")
        alarms.add_column(Column("raised_seq", BigInteger()))
        alarms.add_column(Column("stated_s", Double()))
        alarms.add_column(Column("owed", Text()))
        alarms.add_column(Column("revision", Integer(), nullable=False, server_default="0"))
        alarms.add_column(Column("acknowledgement", BigInteger()))
    op.create_index("alarms_by_key", "alarms", ["device_id", "key"])
    for name, indexed in (("alarms_owed", "owed"), ("alarms_acknowledged", "acknowledgement")):
        where = text(f"{indexed} IS NOT NULL")
        op.create_index(name, "alarms", [indexed], sqlite_where=where, postgresql_where=where)
    rows = table("alarms", column("id"), column("owed"))
    for alarm_id, targets in owed.items():
        op.execute(rows.update().where(rows.c.id == alarm_id).values(owed=" ".join(sorted(targets))))

    op.add_column("messages", Column("variant", Integer(), nullable=False, server_default="0"))
    op.drop_index("messages_once", "messages")
    op.create_index("messages_once", "messages", ["stream_id", "seq", "variant"], unique=True)

    op.drop_column("devices", "clock_sample_s")
    op.drop_column("devices", "clock_sample_offset_s")
    op.add_column("devices", Column("clock_stream", Text()))
    op.add_column("devices", Column("clock_began_s", Double()))
    op.add_column("devices", Column("erasure", JSON()))
    op.add_column("deleted_names", Column("streams", JSON()))
