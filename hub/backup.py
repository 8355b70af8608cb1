"""Backing up and restoring, while the hub runs.

Whatever the hub's database, a backup is one SQLite file: the hub's tables, and one more for its keys.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError, OperationalError

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import replace_file, sync_folder
from pulsegate.hub.alarms.logbook import LOGBOOK_FILE
from pulsegate.hub.commands import SETTINGS, UNANSWERED
from pulsegate.hub.config import HubConfig
from pulsegate.hub.state import KEY_FILE, PASSWORD_FILE, HubState, only_hub_in, prepare_folder
from pulsegate.hub.store.access import Access, impose_access, read_access, read_access_file
from pulsegate.hub.store.bulk import copy_rows
from pulsegate.hub.store.database import (
    ALARM_REVISION,
    ALARM_WRITES,
    Database,
    count_up,
    set_counter,
)
from pulsegate.hub.store.people import audit
from pulsegate.hub.store.schema import commands, devices, messages, metadata

FORMAT_VERSION = 1
LOCK_TRIES = 200
REPLACED_FILE = "before-restore.db"


class Restored(NamedTuple):
    people: int
    messages: int
    knows_later_changes: bool
    """Whether the state folder could say who was revoked or deleted after the backup."""
    replaced: Path | None
    """Where the database that was there is kept."""


def back_up(state: HubState, out: Path, actor: str) -> None:
    if out.exists():
        raise InputError(f"{out} exists. Name a new file")
    _write_backup(state, out)
    with suppress(DBAPIError), state.database.write() as connection:  # A full disk must not stop a backup.
        audit(state.database, connection, actor, "back up", None)


def restore(folder: Path, config: HubConfig, backup: Path | None, actor: str) -> Restored:
    """Without a backup, the database starts empty. Nothing changes until the new one is known to be whole."""
    prepare_folder(folder)
    keys = _read_keys(backup) if backup else {}
    with (
        _failing_as("cannot restore"),
        tempfile.TemporaryDirectory(dir=_database_folder(folder, config)) as scratch,
    ):
        draft = Path(scratch, "draft.db")
        if backup:
            with closing(_open_read_only(backup)) as source:
                source.execute("VACUUM INTO ?", [str(draft)])
            draft.chmod(0o600)
        with Database(draft) as prepared:
            is_own_folder = _take_keys(folder, keys)
            with HubState(folder, config, needs_database=False) as state:
                outcome = _prepare(prepared, state, actor)
                replaced = _put_in_place(prepared, state)
                state.open_database()
    return outcome._replace(replaced=replaced if is_own_folder else None)


def remove_replaced_databases(state: HubState) -> None:
    for path in _database_folder(state.folder, state.config).glob(f"{REPLACED_FILE}*"):
        path.unlink()


def _write_backup(state: HubState, out: Path) -> None:
    database = state.database
    with _failing_as(f"cannot back up to {out}"), tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        draft = Path(scratch, "draft.db")
        with database.read() as source:
            if database.is_sqlite:
                source.exec_driver_sql("VACUUM INTO ?", (str(draft),))
            else:
                source.execution_options(isolation_level="REPEATABLE READ")  # One moment, for all tables.
                with Database(draft) as copy, copy.write() as target:
                    _copy_tables(source, target)
        with closing(sqlite3.connect(draft)) as file:
            file.execute("PRAGMA journal_mode = DELETE")
            file.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            file.execute("CREATE TABLE keys (name TEXT PRIMARY KEY, content BLOB)")
            keys = [(name, (state.folder / name).read_bytes()) for name in (KEY_FILE, PASSWORD_FILE)]
            file.executemany("INSERT INTO keys VALUES (?, ?)", keys)
            file.commit()
        draft.chmod(0o600)
        draft.replace(out)
        sync_folder(out.parent)


def _read_keys(backup: Path) -> dict[str, bytes]:
    """A plain copy of `hub.db` serves too, and has none."""
    with _failing_as(f"cannot read {backup}"):  # SQLite would not name the cause.
        backup.open("rb").close()
    with _failing_as(f"{backup} is no usable backup"), closing(_open_read_only(backup)) as file:
        (version,) = file.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(f"a newer release of pulsegate has written {backup}. Upgrade pulsegate")
        if not file.execute("SELECT 1 FROM sqlite_master WHERE name = 'broker_users'").fetchone():
            raise InputError(f"{backup} is no backup of a hub. 'pulsegate hub backup FILE' writes one")
        if file.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise InputError(f"{backup} is damaged. Use another backup")
        keys = dict(file.execute("SELECT name, content FROM keys")) if version else {}
    return {name: keys[name] for name in (KEY_FILE, PASSWORD_FILE) if name in keys}


def _take_keys(folder: Path, keys: dict[str, bytes]) -> bool:
    """Returns whether the folder was this hub's already. Otherwise it must be new, and becomes this hub's."""
    key_file, passwords = folder / KEY_FILE, folder / "broker/passwords"
    if key_file.exists() and keys.get(KEY_FILE) in (None, key_file.read_bytes()):
        return True
    if passwords.exists() and len(passwords.read_text().splitlines()) > 1:
        raise InputError(f"the backup is of another hub than the one in {folder}. Give another `state=`")
    with only_hub_in(folder):  # It would go on with the keys that it has read.
        (folder / LOGBOOK_FILE).unlink(missing_ok=True)
        for name, content in keys.items():
            replace_file(folder / name, content)
    return False


def _prepare(draft: Database, state: HubState, actor: str) -> Restored:
    in_file = read_access_file(state.access_file) or Access()
    with draft.write() as connection:
        connection.exec_driver_sql("DROP TABLE IF EXISTS keys")
        connection.exec_driver_sql("PRAGMA user_version = 0")
        access = read_access(connection)
        has_every_device = in_file.devices or in_file.deleted or not access.devices
        knows_later_changes = in_file != Access() and in_file.revision >= access.revision and has_every_device
        if not knows_later_changes:
            logins = state.read_broker_logins() or access.broker_users
            in_file = replace(
                access, broker_users=logins, revision=max(access.revision, in_file.revision) + 1
            )
        impose_access(connection, in_file)
        # A later roll-out may have followed. Settings carry a revision, by which the device can tell.
        is_stale = commands.c.outcome.in_(UNANSWERED) & (commands.c.subject != SETTINGS)
        connection.execute(commands.update().where(is_stale).values(outcome="replaced"))
        audit(draft, connection, actor, "restore", None)
        set_counter(connection, ALARM_WRITES, -1)
        count_up(connection, {ALARM_REVISION: 1})
        counts = [
            connection.execute(select(func.count(table.c.id))).scalar_one() for table in (devices, messages)
        ]
    return Restored(counts[0], counts[1], bool(knows_later_changes), None)


def _put_in_place(draft: Database, state: HubState) -> Path | None:
    database, kept = state.database, _database_folder(state.folder, state.config) / REPLACED_FILE
    assert draft.file
    if database.is_sqlite:
        draft.close()  # Which folds its log into the file.
        database.replace_file(draft.file, kept)
        sync_folder(kept.parent)
        return kept if kept.exists() else None
    database.open()
    kept.unlink(missing_ok=True)
    with suppress(InputError):  # It may be damaged, and that may be why it is being replaced.
        _write_backup(state, kept)
    with draft.read() as source, database.write(alone=True) as target:
        _empty_tables(target)
        _copy_tables(source, target)
        for table in metadata.sorted_tables:
            if table.autoincrement_column is not None:
                next_id = select(func.coalesce(func.max(table.c.id), 0) + 1).scalar_subquery()
                target.execute(
                    select(func.setval(func.pg_get_serial_sequence(table.name, "id"), next_id, False))
                )
    return kept if kept.exists() else None


def _empty_tables(connection: Connection) -> None:
    """A reader may lock tables in another order, so this gives way before a deadlock can pick it."""
    connection.exec_driver_sql("SET LOCAL lock_timeout = '300ms'")
    for tries_left in reversed(range(LOCK_TRIES)):
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"TRUNCATE {', '.join(metadata.tables)}")
            return
        except OperationalError:
            if not tries_left:
                raise


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in metadata.sorted_tables:
        copy_rows(source, target, table)


def _database_folder(folder: Path, config: HubConfig) -> Path:
    """Where a file can be renamed into the database's place."""
    with Database(config.database or folder / "hub.db", opens_now=False) as database:
        return database.file.parent if database.file else folder


def _open_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{what}: {error.strerror}") from error
    except (sqlite3.Error, DBAPIError) as error:
        raise InputError(f"{what}: {str(getattr(error, 'orig', error)).splitlines()[0]}") from error
