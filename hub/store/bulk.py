"""Writes many rows at once. PostgreSQL gets them as one JSON value, at half the cost of a call each."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    CursorResult,
    Insert,
    LargeBinary,
    Table,
    TableClause,
    Text,
    Update,
    bindparam,
    cast,
    column,
    func,
    select,
)

COPIED_AT_ONCE = 1000

Rows = Sequence[Mapping[str, Any]]
"""At least one, and all with the same keys."""


def insert_rows(connection: Connection, insert: Insert, rows: Rows) -> CursorResult[*tuple[Any, ...]]:
    """`insert` must be a cached statement. If it updates on a conflict, no two rows may share a key."""
    if connection.dialect.name == "sqlite":
        return connection.execute(insert, rows)
    return connection.execute(_inserting(insert, tuple(rows[0])), _as_json(rows))


def update_rows(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row has the `row_id` of the one that it changes."""
    if connection.dialect.name == "sqlite":
        connection.execute(table.update().where(table.c.id == bindparam("row_id")), rows)
    else:
        connection.execute(_updating(table, tuple(rows[0])), _as_json(rows))


def copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """All of them. SQLite gets plain tuples, because SQLAlchemy's work on a row costs more than its own."""
    insert, names, options = table.insert(), table.c.keys(), {"yield_per": COPIED_AT_ONCE}
    if target.dialect.name == "sqlite":
        plain = select(*(cast(each, Text) if isinstance(each.type, JSON) else each for each in table.c))
        statement = str(insert.compile(target))
        for rows in source.execute(plain, execution_options=options).partitions():
            target.exec_driver_sql(statement, list(map(tuple, rows)))
    else:
        for rows in source.execute(select(table), execution_options=options).partitions():
            insert_rows(target, insert, [dict(zip(names, row, strict=True)) for row in rows])


@cache
def _inserting(insert: Insert, names: tuple[str, ...]) -> Insert:
    return insert.from_select(names, select(*_read_from_json(insert.table, names).values()))


@cache
def _updating(table: Table, names: tuple[str, ...]) -> Update:
    values = _read_from_json(table, names)
    return table.update().where(table.c.id == values.pop("row_id")).values(values)


def _as_json(rows: Rows) -> dict[str, str]:
    return {"rows": msgspec.json.encode(rows).decode()}


def _read_from_json(table: TableClause, names: tuple[str, ...]) -> dict[str, ColumnElement[Any]]:
    types = {name: table.c["id" if name == "row_id" else name].type for name in names}
    binary = {name for name in names if isinstance(types[name], LargeBinary)}
    given = (
        func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
        .table_valued(*(column(name, Text if name in binary else types[name]) for name in names))
        .render_derived(with_types=True)
    )
    return {name: func.decode(given.c[name], "base64") if name in binary else given.c[name] for name in names}
