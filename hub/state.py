"""The hub's state folder: its database, its keys, and the broker's password and ACL files."""

import base64
import fcntl
import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import msgspec
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import replace_file
from pulsegate.gateway.protocol import topics
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC
from pulsegate.gateway.protocol.signing import create_signing_key, load_signing_key, public_key_text
from pulsegate.hub.config import HubConfig
from pulsegate.hub.ingest.lorawan import RECEIPT_FILTERS, TOPIC_FILTERS
from pulsegate.hub.store.access import Access, reconcile_access, save_access
from pulsegate.hub.store.database import Clock, Database, UnavailableError, describe_failure, put
from pulsegate.hub.store.people import digest
from pulsegate.hub.store.schema import broker_users

KEY_FILE = "signing-key.pem"
PASSWORD_FILE = "broker-password"
HUB_USER = "_hub"
BRIDGE_PREFIX = "_bridge-"
"""No device's name can start with an underscore."""
DEVICE_LEAVES = (*BODY_BY_TOPIC, "status", "live", "dropped", topics.HOME_ASSISTANT)
PBKDF2_ROUNDS = 101
"""Mosquitto's default. The passwords are 192 random bits, so more rounds would only slow the broker."""


class AlreadyRunningError(InputError):
    pass


class HubState:
    """Opens the state folder, and makes whatever it lacks.

    Unless it `needs_database`, a database that is unavailable stays closed until `open_database` succeeds.
    """

    def __init__(
        self, folder: Path, config: HubConfig, clock: Clock = time.time, *, needs_database: bool = True
    ) -> None:
        self.folder, self.config = folder, config
        key_file, self._password_file = folder / KEY_FILE, folder / PASSWORD_FILE
        prepare_folder(folder)
        with _using(folder):
            self.key = load_signing_key(key_file) if key_file.exists() else create_signing_key(key_file)
            if not self._password_file.exists():
                replace_file(self._password_file, new_password().encode())
            hub_password = self._password_file.read_text().strip()
        self.public_key = public_key_text(self.key)
        self.id = digest(self.public_key)[:10]
        self._hub_password_hash = hash_broker_password(hub_password, salt=self.id.encode().ljust(12))
        self._elsewhere_marker = folder / "database-is-elsewhere"
        if not config.database and self._elsewhere_marker.exists():
            raise InputError(
                f"the hub in {folder} has its database elsewhere. Give the same `config=` or `database=` as "
                f"the hub has, or delete {self._elsewhere_marker} to use SQLite in that folder"
            )
        self.database = Database(config.database or folder / "hub.db", clock, opens_now=False)
        # Named for the key, so that another hub's files that are copied in here do not fall under it.
        self.access_file = self.database.access_file = folder / f"access-{self.id}.json"
        try:
            self.open_database()
        except UnavailableError:
            if needs_database:
                self.database.close()
                raise

    def open_database(self, *, may_be_empty: bool = False) -> None:
        """An empty one is taken for a new one only where this hub has had none before."""
        is_moving = bool(self.config.database) and not self._elsewhere_marker.exists()
        is_first = is_moving or not (self.folder / "broker/passwords").exists()
        self.database.open(may_be_empty=may_be_empty or is_first)
        try:
            with self.database.write() as connection:
                self._write_broker_files(reconcile_access(self.database, connection))
            if is_moving:
                self._elsewhere_marker.touch()
        except (OSError, InputError, DBAPIError) as error:
            self.database.is_open = False
            raise UnavailableError(f"cannot use the database: {describe_failure(error)}") from error

    @property
    def broker(self) -> BrokerConfig:
        mqtt = self.config.mqtt
        if mqtt.username == HUB_USER and not mqtt.password_file:
            return msgspec.structs.replace(mqtt, password_file=self._password_file)
        return mqtt

    def admit_to_broker(self, connection: Connection, user: str, password: str) -> None:
        password_hash = hash_broker_password(password, salt=secrets.token_bytes(12))
        put(connection, broker_users, {"name": user, "password_hash": password_hash})
        self.save_access(connection)

    def save_access(self, connection: Connection) -> None:
        """Call it last in each transaction that admits a device or shuts one out."""
        self._write_broker_files(save_access(self.database, connection))

    def read_broker_logins(self) -> dict[str, str]:
        """The password hashes of the devices and bridges that the broker's file admits."""
        path = self.folder / "broker/passwords"
        lines = [line.partition(":") for line in path.read_text().splitlines()] if path.exists() else []
        return {user: password_hash for user, _, password_hash in lines if user != HUB_USER}

    def _write_broker_files(self, access: Access) -> None:
        hashes = {HUB_USER: self._hub_password_hash} | access.broker_users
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


def prepare_folder(folder: Path) -> None:
    with _using(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.geteuid():
            raise InputError(
                f"{folder} belongs to another user, who could not read what this command writes. "
                f"Put 'sudo -u \"#{folder.stat().st_uid}\"' before the command"
            )
        (folder / "broker").mkdir(exist_ok=True)


@contextmanager
def only_hub_in(folder: Path) -> Iterator[None]:
    """Held by a running hub."""
    with (folder / "hub.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise AlreadyRunningError(
                f"a hub is already running in {folder}. Stop it, or give another `state=`"
            ) from error
        yield


@contextmanager
def _using(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot use the state folder {folder}: {error.strerror}") from error


def _rules(user: str) -> list[str]:
    if user == HUB_USER:
        return [
            f"readwrite {topics.PREFIX}/#",
            *(f"read {uplinks}" for uplinks in TOPIC_FILTERS),
            *(f"write {receipts}" for receipts in RECEIPT_FILTERS),
        ]
    if user.startswith(BRIDGE_PREFIX):
        return [f"write {topics.topic_for('+', 'lora')}"]
    return [
        *(f"write {topics.topic_for(user, leaf)}" for leaf in DEVICE_LEAVES),
        f"read {topics.topic_for(user, topics.COMMAND)}",
        f"write {topics.discovery_topic(user)}",
        f"read {topics.HOME_ASSISTANT_BIRTH}",
    ]
