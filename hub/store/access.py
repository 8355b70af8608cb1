"""Who may connect, who may log in, and who is shut out: a copy in a file beside the database.

The hub needs it to page while the database is away. And a database that is older than the file, such as a
restored one, is brought up to it, so that no revoked login and no deleted person comes back.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Table, delete, or_, select

from pulsegate.common.errors import InputError, writing_to
from pulsegate.common.state_file import write_state
from pulsegate.hub.store.database import Database, count_up, put, read_counters, set_counter
from pulsegate.hub.store.erasure import Erasure
from pulsegate.hub.store.people import add_people, digest
from pulsegate.hub.store.removal import erase_rows, forget_set_aside
from pulsegate.hub.store.schema import broker_users, counters, deleted_names, devices, tokens, users

REVISION = "access_revision"


class Standing(Struct, frozen=True, omit_defaults=True):
    """Of a device that is or was enrolled."""

    pseudonym: str
    revoked: bool = False
    dev_eui: str | None = None
    erasure: Erasure | None = None


class Access(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    revision: int = 0
    broker_users: dict[str, str] = {}
    devices: dict[str, Standing] = {}
    deleted: dict[str, dict[str, int] | None] = {}
    """Digests of names and DevEUIs, each with what `Erasure.streams` will need."""
    users: list[dict[str, Any]] = []
    api_tokens: list[dict[str, Any]] = []


def read_access_file(path: Path) -> Access | None:
    """None where there is none. The database can make good a damaged one, so that counts as none too."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Access)
    except msgspec.ValidationError as error:
        if "$.version" in str(error):
            raise InputError(f"a newer release of pulsegate has written {path}. Upgrade pulsegate") from error
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        pass
    return None


class AccessFollower:
    """Tells of each new version of the file, which a command in another process may have written."""

    def __init__(self, path: Path, tell: Callable[[Access], None]) -> None:
        self._path, self._tell = path, tell
        self._seen: tuple[int, int] | None = None

    def look(self) -> None:
        with suppress(FileNotFoundError):
            status = self._path.stat()
            if (version := (status.st_ino, status.st_mtime_ns)) != self._seen:
                self._seen = version
                if access := read_access_file(self._path):
                    self._tell(access)


def read_access(connection: Connection) -> Access:
    def rows(table: Table, *conditions: Any) -> list[dict[str, Any]]:
        found = connection.execute(select(table).where(*conditions).order_by(*table.primary_key))
        return [dict(row) for row in found.mappings().all()]

    is_enrolled = or_(devices.c.revoked, devices.c.name.in_(select(broker_users.c.name)))
    standing = select(devices.c.name, *(devices.c[name] for name in Standing.__struct_fields__))
    return Access(
        revision=read_counters(connection).get(REVISION, 0),
        broker_users={row["name"]: row["password_hash"] for row in rows(broker_users)},
        devices={
            row.name: msgspec.convert(row, Standing, from_attributes=True)
            for row in connection.execute(standing.where(is_enrolled)).all()
        },
        deleted={row["digest"]: row["streams"] for row in rows(deleted_names)},
        users=rows(users),
        api_tokens=rows(tokens, tokens.c.kind == "api"),
    )


def save_access(database: Database, connection: Connection) -> Access:
    """Call it last in each transaction that changes any of this."""
    count_up(connection, {REVISION: 1})  # Its row lock keeps two writers in order.
    return _write_file(database, read_access(connection))


def reconcile_access(database: Database, connection: Connection) -> Access:
    """Bring the older of the file and the database up to the newer."""
    connection.execute(select(counters).where(counters.c.name == REVISION).with_for_update())
    in_file = read_access_file(database.access_file) if database.access_file else None
    if in_file and in_file.revision > read_counters(connection).get(REVISION, 0):
        impose_access(connection, in_file)
    in_database = read_access(connection)
    return in_database if in_database == in_file else _write_file(database, in_database)


def impose_access(connection: Connection, access: Access) -> None:
    """Every session ends, because nothing says which were ended since."""
    for table in (broker_users, users, tokens, deleted_names):
        connection.execute(delete(table))
    for table, rows in (
        (broker_users, [{"name": name, "password_hash": text} for name, text in access.broker_users.items()]),
        (users, access.users),
        (tokens, access.api_tokens),
        (deleted_names, [{"digest": key, "streams": streams} for key, streams in access.deleted.items()]),
    ):
        if rows:
            put(connection, table, *rows)
    for person in connection.execute(select(devices)).all():
        standing = access.devices.get(person.name)
        is_succeeded = standing and standing.erasure and standing.pseudonym != person.pseudonym
        if is_succeeded or digest(person.name) in access.deleted:
            erase_rows(connection, person)
    forget_set_aside(connection, access.deleted.keys())
    connection.execute(devices.update().values(dev_eui=None))
    if access.devices:
        add_people(connection, access.devices)
    for name, standing in access.devices.items():
        values = msgspec.to_builtins(msgspec.structs.asdict(standing))
        connection.execute(devices.update().where(devices.c.name == name).values(values))
    set_counter(connection, REVISION, access.revision)


def _write_file(database: Database, access: Access) -> Access:
    if database.access_file:
        with writing_to(database.access_file):
            write_state(database.access_file, access)
    return access
