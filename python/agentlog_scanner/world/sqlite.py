"""sqlite3. Its authorizer names the tables of each statement, views and triggers included."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from .. import context, patch
from ..observations import lose_sight
from . import disk, sql
from .transactions import Transactions

# The authorizer's action codes.
_READ, _PRAGMA, _ALTER, _ATTACH = 20, 19, 26, 24
_ADDS = {9, 18, 23}
_REPLACES = {2, 4, 6, 8, 11, 13, 15, 17}
_HARMLESS = {_READ, 21, 22, 31, 32, 33}
_MAX_REMEMBERED = 1000


class _Watch:
    def __init__(self, name: str, path: str | None) -> None:
        self.name, self.path = name, path
        self.transactions = Transactions(name) if path else None
        self.own_authorizer: Any = None
        self.tables = sql.Tables()
        # A statement is prepared, and so authorized, only the first time that it runs.
        self.known: dict[str, sql.Tables] = {}
        self.last: tuple[object, str] | None = None

    def authorize(self, action: int, first: Any, second: Any, *rest: Any) -> Any:
        table = str(second if action == _ALTER else first).lower()
        if table.startswith("sqlite_"):
            pass
        elif action == _READ:
            self.tables.read[table] = None
        elif action in _ADDS or action == _ALTER:
            self.tables.written.setdefault(table, False)
        elif action in _REPLACES:
            self.tables.written[table] = True
        elif action == _ATTACH:
            lose_sight("it attached another database")
        elif action not in _HARMLESS:
            is_question = second is None or table.startswith(("table_", "index_", "foreign_key_"))
            self.tables.changes_state |= not (action == _PRAGMA and is_question)
        return self.own_authorizer(action, first, second, *rest) if self.own_authorizer else 0

    def ran(self, text: str) -> None:
        tables, self.tables = self.tables, sql.Tables()
        if tables.read or tables.written or tables.changes_state:
            # The authorizer cannot tell a table that was emptied, or one that was there already.
            for name, is_replaced in sql.parse(text).written.items():
                if name in tables.written or "rename" in text.lower():
                    tables.written[name] = is_replaced
            if len(self.known) > _MAX_REMEMBERED:
                del self.known[next(iter(self.known))]
        else:
            tables = self.known.pop(text, tables)
        self.known[text] = tables
        sql.note(self.name, text, tables, is_private=self.path is None)
        if self.path and (tables.written or tables.changes_state):
            sql.changed(self.path)


_ran = context.guarded(_Watch.ran)


def _running(base: type, name: str) -> Any:
    def method(self: Any, text: Any, /, *args: Any) -> Any:
        watch = getattr(self, "connection", self)._agentlog
        try:
            if (
                watch.transactions is None
                or not isinstance(text, str)
                or not hasattr(self, "connection")
            ):
                return getattr(base, name)(self, text, *args)
            return watch.transactions.execute(self, base, name, text, args)
        except BaseException as error:
            patch.hide_frames(error)
            raise
        finally:
            # A loop of inserts repeats one statement, and need not be noted each time.
            now = (context.current.get(), text)
            if now != watch.last and isinstance(text, str):
                watch.last = now
                _ran(watch, text)

    return method


def _subclass(base: type, members: dict[str, Any]) -> type:
    members |= {name: _running(base, name) for name in ("execute", "executemany", "executescript")}
    return type(base.__name__, (base,), {**members, "__module__": base.__module__})


@cache
def _cursor_class(base: type) -> type:
    return _subclass(base, {})


@cache
def _connection_class(base: Any) -> type:
    def cursor(self: Any, factory: Any = None) -> Any:
        factory = factory or sys.modules["_sqlite3"].Cursor
        if not isinstance(factory, type):
            lose_sight("it made a cursor that the scanner cannot follow")
        return base.cursor(self, _cursor_class(factory) if isinstance(factory, type) else factory)

    def set_authorizer(self: Any, authorizer_callback: Any) -> None:
        self._agentlog.own_authorizer = authorizer_callback
        base.set_authorizer(self, self._agentlog.authorize)

    def executes(name: str) -> Any:
        return lambda self, *args: getattr(cursor(self), name)(*args)

    def ending(name: str, is_commit: Callable[..., bool]) -> Any:
        def method(self: Any, /, *args: Any) -> Any:
            transactions, run = (
                self._agentlog.transactions,
                partial(getattr(base, name), self, *args),
            )
            try:
                if transactions is not None and is_commit(*args):
                    return transactions.commit(run)
                if transactions is not None:
                    transactions.roll_back()
                return run()
            except BaseException as error:
                patch.hide_frames(error)
                raise

        return method

    members = {name: ending(name, lambda: False) for name in ("rollback", "close")}
    members["commit"] = ending("commit", lambda: True)
    members["__exit__"] = ending("__exit__", lambda raised, *_: raised is None)
    kind = _subclass(base, {**members, "cursor": cursor, "set_authorizer": set_authorizer})
    for name in ("execute", "executemany", "executescript"):
        if not hasattr(getattr(base, name), "__code__"):
            setattr(kind, name, executes(name))
    for name in ("backup", "blobopen", "deserialize", "load_extension"):
        patch.before(kind, name, lambda *_, **__: lose_sight("it changed a database"))
    return kind


@context.guarded
def _watch(database: Any, is_uri: bool) -> _Watch:
    from urllib.parse import unquote, urlsplit

    given = os.fsdecode(database)
    if is_uri and given.startswith("file:"):
        if "memory" in given:
            lose_sight("it used a database that others in the process may share")
        given = "" if "memory" in given else unquote(urlsplit(given).path)
    if given in ("", ":memory:"):
        return _Watch(f"memory:{os.urandom(4).hex()}", None)
    return _Watch(sql.opened(given), disk.real(given))


def _connect(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    database = args[0] if args else keywords.get("database")
    factory = keywords.get("factory", sys.modules["_sqlite3"].Connection)
    is_usual = isinstance(database, str | bytes | os.PathLike) and isinstance(factory, type)
    watch = _watch(database, bool(keywords.get("uri"))) if is_usual and len(args) < 6 else None
    if watch is None:
        lose_sight("it opened a database in a way that the scanner cannot follow")
        return original(*args, **keywords)
    kind: Any = _connection_class(factory)
    connection = original(*args, **{**keywords, "factory": kind})
    connection._agentlog = watch
    factory.set_authorizer(connection, watch.authorize)
    return connection


def install() -> None:
    patch.on_import("sqlite3.dbapi2", lambda module: patch.wrap(module, "connect", _connect))
    # The package has taken its own reference if it was loaded before the scanner.
    if package := sys.modules.get("sqlite3"):
        package.connect = package.dbapi2.connect  # type: ignore[attr-defined]
