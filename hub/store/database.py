"""One way to reach SQLite and PostgreSQL. All that differs between the two is in this file."""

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
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from pulsegate.common.errors import InputError
from pulsegate.hub.store.schema import counters

LOCK_WAIT_S = 15
MIGRATION_LOCK = 0x70756C7365
ALARM_REVISION = "alarm_revision"
"""The counter that rises whenever an alarm changes, so that open pages know when to look."""

Clock = Callable[[], float]
Upsert = sqlite.Insert | postgresql.Insert


class Database:
    """An open database at the current version of the schema, and the clock by which its rows are dated."""

    def __init__(self, location: str | Path, clock: Clock = time.time) -> None:
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else _parse(location)
        self.clock = clock
        self.is_sqlite = url.drivername == "sqlite"
        options = {"timeout": LOCK_WAIT_S} if self.is_sqlite else {"connect_timeout": 5}
        self._engine = create_engine(
            url, connect_args=options, pool_size=10, max_overflow=50, pool_pre_ping=True, hide_parameters=True
        )
        # SQLite makes a second writer poll with growing sleeps, whereas a lock is handed over at once.
        self._one_writer: AbstractContextManager[object] = nullcontext()
        if self.is_sqlite:
            self._one_writer = threading.Lock()
            event.listen(self._engine, "connect", _prepare_sqlite)
        try:
            if self.is_sqlite and url.database:
                Path(url.database).touch(mode=0o600)
            self._migrate()
        except (OSError, DBAPIError, CommandError) as error:
            self.close()
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            if isinstance(error, CommandError):
                cause = "a newer release of pulsegate has written it. Upgrade pulsegate"
            raise InputError(f"cannot open the database {url.set(query={})}: {cause}") from error

    def read(self) -> Connection:
        """Use it in a `with` block."""
        return self._engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on the disk when the block ends."""
        with self._one_writer, self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def forget_deleted_rows(self) -> None:
        """Empty SQLite's write-ahead log, which still holds old pages."""
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout=200")  # It holds up writers while it waits.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                connection.exec_driver_sql(f"PRAGMA busy_timeout={LOCK_WAIT_S * 1000}")

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _migrate(self) -> None:
        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "pulsegate.hub.store:migrations")
            command.upgrade(config, "head")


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


def read_counters(connection: Connection) -> dict[str, int]:
    return {row.name: row.value for row in connection.execute(select(counters))}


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


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `write` begins its own transactions.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
        "secure_delete=ON",
        "wal_autocheckpoint=4000",
    ):
        connection.execute(f"PRAGMA {pragma}")
