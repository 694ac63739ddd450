"""DuckDB: the tables that its calls name. Its files are seen by the watcher of native code."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Callable
from typing import Any

from .. import context, past, patch
from ..observations import lose_sight
from . import disk, effects, origin, sql, variables

_SHARED = f"memory:{os.urandom(4).hex()}"
_databases: weakref.WeakKeyDictionary[Any, tuple[str, str | None]] = weakref.WeakKeyDictionary()
_shared_has_state = False


def _note_duckdb(connection: Any, text: str, tables: sql.Tables) -> None:
    """The module's own functions use one connection, which outlasts any step."""
    global _shared_has_state
    name, path = (
        (_SHARED, None) if connection is None else _databases.get(connection, (_SHARED, None))
    )
    if frame := origin.user_frame():
        named = {variable.lower(): variable for variable in (*frame.f_globals, *frame.f_locals)}
        for word in {*tables.read, *re.findall(r"\w+", text.lower())} & named.keys():
            variables.note(frame, named[word])
    tables.changes_state |= "setseed" in text.lower()
    if name == _SHARED:
        if _shared_has_state:
            lose_sight("it used DuckDB's default connection after that was changed")
        _shared_has_state |= tables.changes_state
    if "attach" in text.lower():
        lose_sight("it attached another database")
    sql.note(name, text, tables, is_private=path is None and name != _SHARED)
    if path and tables.changes_state:
        sql.changed(path)
        if not text or sql.is_effect(text):
            past.cannot_serve("database", f"write {name}", effects.about(text), file=name)


def _in_callers_frame(function: Any, args: Any, keywords: Any) -> Any:
    """DuckDB finds a frame named in a query among the variables of whoever called it."""
    caller = next(context.callers())
    names = {**caller.f_locals, "__call": (function, args, keywords)}
    return eval(_CALL, caller.f_globals, names)


_CALL = compile("__call[0](*__call[1], **__call[2])", "<agentlog_scanner.duckdb>", "eval")


def _duckdb_call(
    owner: Any, name: str, describe: Callable[[Any], sql.Tables], is_sql: bool
) -> None:
    is_method = isinstance(owner, type)

    @context.guarded
    def note(args: Any, keywords: dict[str, Any]) -> None:
        connection = args[0] if is_method else keywords.get("connection")
        first: Any = next(iter([*args[is_method:], *keywords.values(), None]))
        if type(connection).__name__ == "DuckDBPyRelation":
            connection = _last_connection and _last_connection()
        elif connection is not None:
            _remember_last(connection)
        else:
            _remember_last(None)
        if is_sql and not isinstance(first, str):
            first = getattr(first, "query", "unknown")
        _note_duckdb(connection, first if is_sql else "", describe(first))

    def around(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
        note(args, keywords)
        return _in_callers_frame(original, args, keywords)

    patch.wrap(owner, name, around)


# A relation does not say whose it is, so it is taken for the one that was used last.
_last_connection: weakref.ref[Any] | None = None


def _remember_last(connection: Any) -> None:
    global _last_connection
    _last_connection = None if connection is None else weakref.ref(connection)


@context.guarded
def _database_named(given: Any) -> tuple[str, str | None]:
    given = os.fsdecode(given)
    if given in ("", ":memory:"):
        return f"memory:{os.urandom(4).hex()}", None
    if given.startswith((":", "md:")):
        lose_sight("it used a database that others may share")
        return _SHARED, None
    return sql.opened(given), disk.real(given)


def _duckdb_connect(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    database = _database_named(args[0] if args else keywords.get("database", ""))
    connection = original(*args, **keywords)
    _databases[connection] = database or (_SHARED, None)
    return connection


def _duckdb_cursor(original: patch.Around, connection: Any) -> Any:
    cursor = original(connection)
    _databases[cursor] = _databases.get(connection, (_SHARED, None))
    return cursor


def _changes_state(_: Any) -> sql.Tables:
    tables = sql.Tables()
    tables.changes_state = True
    return tables


def _adapt_duckdb(duckdb: Any) -> None:
    patch.wrap(duckdb, "connect", _duckdb_connect)
    for name in ("cursor", "duplicate"):
        patch.wrap(duckdb.DuckDBPyConnection, name, _duckdb_cursor)
    for owner in (duckdb, duckdb.DuckDBPyConnection):
        for name in ("sql", "query", "from_query", "execute", "executemany"):
            _duckdb_call(owner, name, sql.parse, True)
        for name in ("table", "view"):
            _duckdb_call(owner, name, lambda table: sql.named(read=table), False)
        _duckdb_call(owner, "register", lambda table: sql.named(written=table), False)
        _duckdb_call(owner, "append", lambda table: sql.named(None, table, False), False)
        for name in ("unregister", "create_function", "set_default_connection", "load_extension"):
            _duckdb_call(owner, name, _changes_state, False)
    for name in ("create", "to_table", "create_view", "to_view"):
        _duckdb_call(duckdb.DuckDBPyRelation, name, lambda table: sql.named(written=table), False)
    relation = duckdb.DuckDBPyRelation
    _duckdb_call(relation, "insert_into", lambda it: sql.named(None, it, False), False)
    for name in ("insert", "update"):
        _duckdb_call(duckdb.DuckDBPyRelation, name, _changes_state, False)


def install() -> None:
    patch.on_import("duckdb", _adapt_duckdb)
