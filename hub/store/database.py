"""One way to reach SQLite and PostgreSQL. All that differs between the two is here and in bulk.py."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Self

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Table, create_engine, event, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, DisconnectionError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.pool import ConnectionPoolEntry

from pulsegate.common.errors import InputError
from pulsegate.hub.store.schema import counters

LOCK_WAIT_S = 15
ROWS_PER_INSERT = 25
"""Each connection to SQLite keeps a compiled statement for each number of rows, and long ones are large."""
WRITERS_LOCK = 0x70756C7365
ALARM_REVISION = "alarm_revision"
"""The counter that rises whenever an alarm changes, so that open pages know when to look."""
ALARM_WRITES = "alarm_writes"
"""The counter by which the hub notices that the database is not the one that it last wrote to."""
ACKNOWLEDGEMENTS = "acknowledgements"
RESTORE_ADVICE = "Run 'pulsegate hub restore FILE', or without a backup 'pulsegate hub restore --empty'"

_EMPTY = f"it is empty or missing, though this hub has had one. {RESTORE_ADVICE}"
_POSTGRES_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
_POSTGRES_DAMAGE = ("XX001", "XX002")
_SQLITE_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Clock = Callable[[], float]
Upsert = sqlite.Insert | postgresql.Insert


class UnavailableError(InputError):
    """The database cannot be opened now, but may be later."""


class Database:
    """A database at the current version of the schema, and the clock by which its rows are dated."""

    def __init__(self, location: str | Path, clock: Clock = time.time, *, opens_now: bool = True) -> None:
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else _parse(location)
        self.location, self.clock = location, clock
        self.file = Path(url.database) if url.drivername == "sqlite" and url.database else None
        self.is_sqlite = self.file is not None
        self.access_file: Path | None = None
        self.is_open = False
        self.is_damaged = False
        """Set by any statement that meets damage, and kept until the database is replaced."""
        self._may_be_empty = False
        self._shown_url = url.set(query={})
        options = {"timeout": LOCK_WAIT_S} if self.is_sqlite else _POSTGRES_OPTIONS
        self._engine = create_engine(
            url,
            connect_args=options,
            pool_size=10,
            max_overflow=50,
            pool_pre_ping=True,
            hide_parameters=True,
            insertmanyvalues_page_size=ROWS_PER_INSERT,
        )
        event.listen(self._engine, "handle_error", self._note_damage)
        # SQLite makes a second writer poll with growing sleeps, whereas a lock is handed over at once.
        self._one_writer: AbstractContextManager[object] = nullcontext()
        if self.is_sqlite:
            self._one_writer = threading.Lock()
            event.listen(self._engine, "do_connect", self._connect_to_file)
            event.listen(self._engine, "checkout", self._refuse_replaced_file)
        if opens_now:
            self.open()

    def open(self, *, may_be_empty: bool = True) -> None:
        """Create or migrate the tables."""
        config = Config()
        config.set_main_option("script_location", "pulsegate.hub.store:migrations")
        scripts = ScriptDirectory.from_config(config)
        try:
            self._may_be_empty = may_be_empty
            if self.file and may_be_empty and not self.file.exists():
                self.file.touch(mode=0o600)
            with self._engine.connect() as connection:
                version = MigrationContext.configure(connection).get_current_revision()
            if version not in {None, *(script.revision for script in scripts.walk_revisions())}:
                raise InputError(self._cannot_open("a newer release has written it. Upgrade pulsegate"))
            if version is None and not may_be_empty:
                raise UnavailableError(self._cannot_open(_EMPTY))
            if version != scripts.get_current_head():
                self._migrate(config)
        except (OSError, DBAPIError) as error:
            self.close()
            raise UnavailableError(self._cannot_open(describe_failure(error))) from error
        except InputError:
            self.close()
            raise
        self.is_open, self._may_be_empty = True, False

    def read(self) -> Connection:
        """Use it in a `with` block."""
        self.require_open()
        return self._engine.connect()

    def write(self, *, alone: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that is on the disk when the block ends. If `alone`, all other writers wait."""
        self.require_open()
        return self._transaction(alone)

    def require_open(self) -> None:
        if not self.is_open:
            raise UnavailableError("the database is not open")

    def forget_deleted_rows(self) -> None:
        """Empty SQLite's write-ahead log, which still holds old pages."""
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout=200")  # It holds up writers while it waits.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                connection.exec_driver_sql(f"PRAGMA busy_timeout={LOCK_WAIT_S * 1000}")

    def replace_file(self, new: Path, kept: Path) -> None:
        """Put another SQLite file in place, under a running hub too. The old one is renamed to `kept`."""
        assert self.file
        with _folder_locked(self.file.parent, fcntl.LOCK_EX):
            for suffix in ("", "-wal", "-shm"):
                Path(f"{kept}{suffix}").unlink(missing_ok=True)
                if (old := Path(f"{self.file}{suffix}")).exists():
                    old.rename(f"{kept}{suffix}")
            new.rename(self.file)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _cannot_open(self, cause: str) -> str:
        return f"cannot open the database {self._shown_url}: {cause}"

    @contextmanager
    def _transaction(self, alone: bool) -> Iterator[Connection]:
        with self._one_writer, self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")
            else:
                patience = f"set_config('lock_timeout', '{LOCK_WAIT_S}s', true)"
                connection.exec_driver_sql(f"SELECT {patience}, pg_advisory_xact_lock_shared({WRITERS_LOCK})")
            yield connection

    def _migrate(self, config: Config) -> None:
        with self._transaction(alone=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _note_damage(self, context: ExceptionContext) -> None:
        self.is_damaged |= _is_damage(context.original_exception)

    def _connect_to_file(
        self, _dialect: object, entry: ConnectionPoolEntry, arguments: list[Any], options: dict[str, Any]
    ) -> sqlite3.Connection:
        assert self.file
        # SQLite finds the log by its name, so the files must not be swapped between its opening the two.
        with _folder_locked(self.file.parent, fcntl.LOCK_SH):
            if not (self._may_be_empty or _inode_of(self.file)):
                raise UnavailableError(self._cannot_open(_EMPTY))  # SQLite would begin a new one.
            connection: sqlite3.Connection = sqlite3.connect(*arguments, **options)
            try:
                _prepare_sqlite(connection)
            except sqlite3.Error:
                connection.close()
                raise
            entry.info["inode"] = _inode_of(self.file)
        return connection

    def _refuse_replaced_file(self, _connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        if self.file and entry.info["inode"] != _inode_of(self.file):
            raise DisconnectionError("the file has been replaced")


def is_out_of_order(error: Exception) -> bool:
    """Whether the database is at fault, as opposed to the values that it was given."""
    is_refusal = isinstance(error, DataError | IntegrityError)
    return isinstance(error, DBAPIError | PoolTimeoutError | UnavailableError) and not is_refusal


def describe_failure(error: BaseException) -> str:
    """A database's message may go on to quote a row, so this is only its first line."""
    error = getattr(error, "orig", None) or error
    cause = (str(error).splitlines() or [type(error).__name__])[0]
    return f"{cause}. {RESTORE_ADVICE}" if _is_damage(error) else cause


def upsert(connection: Connection, table: Table) -> Upsert:
    """An INSERT that takes `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return _insert(connection.dialect.name, table)


@cache  # Building a statement costs more than running it.
def _insert(dialect: str, table: Table) -> Upsert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def put(connection: Connection, table: Table, *rows: Mapping[str, Any]) -> None:
    """Insert rows, in place of any with the same primary key."""
    insert = upsert(connection, table)
    values = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows)


def count_up(connection: Connection, amounts: Mapping[str, int]) -> None:
    """Add to counters. Call it last in a transaction, because every writer locks the same few rows."""
    if rows := [{"name": name, "value": amount} for name, amount in sorted(amounts.items()) if amount]:
        insert = upsert(connection, counters)
        total = {"value": counters.c.value + insert.excluded.value}
        connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=total), rows)


def set_counter(connection: Connection, name: str, value: int) -> None:
    put(connection, counters, {"name": name, "value": value})


def read_counters(connection: Connection) -> dict[str, int]:
    return {row.name: row.value for row in connection.execute(select(counters)).all()}


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("")
    if url.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InputError("write the database as postgresql://USER@HOST/NAME or sqlite:///FILE, or leave it out")


def _is_damage(error: BaseException) -> bool:
    in_sqlite = getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_DAMAGE
    return in_sqlite or getattr(error, "sqlstate", None) in _POSTGRES_DAMAGE


def _inode_of(file: Path) -> int | None:
    """None for an empty file too: an open connection would go on writing to its log, and notice nothing."""
    return file.stat().st_ino if file.exists() and file.stat().st_size else None


@contextmanager
def _folder_locked(folder: Path, kind: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def _prepare_sqlite(connection: sqlite3.Connection) -> None:
    connection.isolation_level = None  # `write` begins its own transactions.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
        "secure_delete=ON",
        "wal_autocheckpoint=4000",
    ):
        connection.execute(f"PRAGMA {pragma}")
