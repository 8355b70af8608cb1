"""What the hub sends to the broker: signed commands, and erasures."""

from collections.abc import Callable
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select

from pulsegate.gateway.protocol.commands import Command
from pulsegate.gateway.protocol.signing import sign_command
from pulsegate.gateway.protocol.topics import COMMAND, topic_for
from pulsegate.hub.commands import ECG, UNANSWERED, decode_command, record_refusal, waits_its_turn
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.schema import command_bodies, commands, deleted_names, devices, statuses

COMMAND_BYTES_PER_STEP = 2**20
COMMANDS_PER_STEP = 200
MAX_SENDS = 10

Publish = Callable[[str, bytes, bool], object]
"""Takes a topic, a payload, and whether to retain it."""


def send_commands(database: Database, key: Ed25519PrivateKey, publish: Publish) -> None:
    """Send each unanswered command once under each challenge, so that a device catches up when it returns."""

    @cache
    def load(body_id: int) -> Command:
        with database.read() as connection:
            query = select(command_bodies.c.payload).where(command_bodies.c.id == body_id)
            command: Command = decode_command(connection.execute(query).scalar_one())
        return command

    due = (
        select(commands, devices.c.name, statuses.c.challenge)
        .select_from(commands.join(devices).join(statuses))
        .where(commands.c.outcome.in_(UNANSWERED), ~devices.c.revoked, statuses.c.challenge.is_not(None))
        .where(commands.c.sent_challenge.is_distinct_from(statuses.c.challenge), ~waits_its_turn())
        .where(~commands.c.subject.startswith(ECG) | (commands.c.created_s <= database.clock()))
        .order_by(commands.c.subject.startswith("model"), commands.c.id)  # A roll-out holds nothing else up.
    )
    with database.read() as connection:
        rows = connection.execute(due.limit(COMMANDS_PER_STEP)).all()
    allowance = COMMAND_BYTES_PER_STEP
    for row in rows:
        if row.sends >= MAX_SENDS:
            with database.write() as connection:
                record_refusal(connection, row, "No answer. Is the device's hub_key that of this hub?")
            continue
        payload = sign_command(key, load(row.body_id), device=row.name, challenge=row.challenge, id=row.key)
        publish(topic_for(row.name, COMMAND), payload, False)
        allowance -= len(payload)
        values = {"sent_challenge": row.challenge, "sends": row.sends + 1}
        with database.write() as connection:
            connection.execute(commands.update().where(commands.c.id == row.id).values(values))
        if allowance <= 0:
            return


def erase_retained(database: Database, publish: Publish) -> None:
    """The broker still holds a deleted person's last level and profile."""
    with database.read() as connection:
        names = connection.scalars(
            select(deleted_names.c.name).where(deleted_names.c.name.is_not(None))
        ).all()
    for name in names:
        for leaf in ("risk", "status"):
            publish(topic_for(name, leaf), b"", True)
    if names:
        with database.write() as connection:
            connection.execute(
                deleted_names.update().where(deleted_names.c.name.in_(names)).values(name=None)
            )
        database.forget_deleted_rows()
