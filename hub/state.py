"""The hub's state folder: its database, its signing key, and the broker's password and ACL files."""

import base64
import hashlib
import os
import secrets
import time
from pathlib import Path
from typing import Self

import msgspec
from sqlalchemy import Connection, select

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import replace_file
from pulsegate.gateway.protocol import topics
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC
from pulsegate.gateway.protocol.signing import create_signing_key, load_signing_key, public_key_text
from pulsegate.hub.config import HubConfig
from pulsegate.hub.ingest.lorawan import TOPIC_FILTERS
from pulsegate.hub.store.database import Clock, Database, count_up, put
from pulsegate.hub.store.people import digest
from pulsegate.hub.store.schema import broker_users

HUB_USER = "_hub"
BRIDGE_PREFIX = "_bridge-"
"""No device's name can start with an underscore."""
DEVICE_LEAVES = (*BODY_BY_TOPIC, "status", "live", "dropped", topics.HOME_ASSISTANT)
PBKDF2_ROUNDS = 101
"""Mosquitto's default. The passwords are 192 random bits, so more rounds would only slow the broker."""


class HubState:
    """Opens the state folder, and makes whatever it lacks."""

    def __init__(self, folder: Path, config: HubConfig, clock: Clock = time.time) -> None:
        self.folder, self.config = folder, config
        key_file, self._password_file = folder / "signing-key.pem", folder / "broker-password"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.stat().st_uid != os.geteuid():
                raise InputError(
                    f"{folder} belongs to another user, who could not read what this command writes. "
                    f"Put 'sudo -u \"#{folder.stat().st_uid}\"' before the command"
                )
            (folder / "broker").mkdir(exist_ok=True)
            self.key = load_signing_key(key_file) if key_file.exists() else create_signing_key(key_file)
            if not self._password_file.exists():
                replace_file(self._password_file, new_password().encode())
            hub_password = self._password_file.read_text().strip()
        except OSError as error:
            raise InputError(f"cannot use the state folder {folder}: {error.strerror}") from error
        self.public_key = public_key_text(self.key)
        self.id = digest(self.public_key)[:10]
        self._hub_password_hash = hash_broker_password(hub_password, salt=self.id.encode().ljust(12))
        self.database = _open_database(folder, config.database, clock)
        with self.database.write() as connection:
            self.write_broker_files(connection)

    @property
    def broker(self) -> BrokerConfig:
        mqtt = self.config.mqtt
        if mqtt.username == HUB_USER and not mqtt.password_file:
            return msgspec.structs.replace(mqtt, password_file=self._password_file)
        return mqtt

    def admit_to_broker(self, connection: Connection, user: str, password: str) -> None:
        password_hash = hash_broker_password(password, salt=secrets.token_bytes(12))
        put(connection, broker_users, {"name": user, "password_hash": password_hash})
        self.write_broker_files(connection)

    def write_broker_files(self, connection: Connection) -> None:
        count_up(connection, {"broker_files_revision": 1})  # Its row lock keeps two writers in order.
        rows = connection.execute(select(broker_users).order_by(broker_users.c.name))
        hashes = {HUB_USER: self._hub_password_hash} | {row.name: row.password_hash for row in rows}
        files = {
            "acl": "".join(
                f"user {user}\n" + "".join(f"topic {rule}\n" for rule in _rules(user)) + "\n"
                for user in hashes
            ),
            "passwords": "".join(f"{user}:{password_hash}\n" for user, password_hash in hashes.items()),
        }
        for name, text in files.items():
            path = self.folder / "broker" / name
            if not path.exists() or path.read_text() != text:
                replace_file(path, text.encode(), 0o640)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()


def new_password() -> str:
    return secrets.token_urlsafe(24)


def hash_broker_password(password: str, salt: bytes) -> str:
    """As `mosquitto_passwd` writes it."""
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, PBKDF2_ROUNDS)
    return f"$7${PBKDF2_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"


def _open_database(folder: Path, url: str | None, clock: Clock) -> Database:
    """A forgotten option must not open an empty database, which would also empty the broker's files."""
    marker = folder / "database-is-elsewhere"
    if not url and marker.exists():
        raise InputError(
            f"the hub in {folder} has its database elsewhere. Give the same `config=` or `database=` as "
            f"the hub has, or delete {marker} to use SQLite in that folder"
        )
    database = Database(url or folder / "hub.db", clock)
    if url:
        marker.touch()
    return database


def _rules(user: str) -> list[str]:
    if user == HUB_USER:
        return [f"readwrite {topics.PREFIX}/#", *(f"read {uplinks}" for uplinks in TOPIC_FILTERS)]
    if user.startswith(BRIDGE_PREFIX):
        return [f"write {topics.topic_for('+', 'lora')}"]
    return [
        *(f"write {topics.topic_for(user, leaf)}" for leaf in DEVICE_LEAVES),
        f"read {topics.topic_for(user, topics.COMMAND)}",
        f"write {topics.discovery_topic(user)}",
        f"read {topics.HOME_ASSISTANT_BIRTH}",
    ]
