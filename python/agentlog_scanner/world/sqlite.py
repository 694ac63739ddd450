"""sqlite3. Its authorizer names the tables of each statement, views and triggers included."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from .. import context, patch
from ..observations import lose_sight
from . import disk, mentions, origin, providers, sql
from .catalog import Database
from .transactions import Transactions

# The authorizer's action codes.
_READ, _PRAGMA, _ALTER, _ATTACH, _REINDEX, _FUNCTION = 20, 19, 26, 24, 27, 31
_ADDS = {9, 18, 23}
_REPLACES = {2, 4, 6, 8, 11, 13, 15, 17}
# These make or drop an index or a trigger, and name its table second.
_BELONGS_TO_TABLE = {1, 3, 5, 7, 10, 12, 14, 16}
_HARMLESS = {21, 22, 32, 33}
_DESCRIBES = re.compile(r"table_|index_|foreign_key_")
_TAKE_NOW = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")
_MAX_REMEMBERED = 1000
_SHARED_MEMORY = f"memory:{os.urandom(4).hex()}"
# The methods of a connection that define something by name, and those that set something else.
_DEFINERS = ("create_function", "create_aggregate", "create_window_function")
_SETTERS = ("create_collation", "setlimit", "setconfig", "set_progress_handler")
_SETTINGS = ("row_factory", "text_factory", "isolation_level", "autocommit")


class _Watch:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.transactions = Transactions(database.name) if database.path else None
        self.own_authorizer: Any = None
        self.tables = sql.Tables()
        self.has_attached = self.has_trigger = False
        # A statement is prepared, and so authorized, only the first time that it runs.
        self.known: dict[str, sql.Tables] = {}
        self.last: tuple[object, str] | None = None

    def authorize(self, action: int, first: Any, second: Any, schema: Any, inside: Any) -> Any:
        """`inside` names the view or trigger on whose behalf SQLite is asking."""
        tables = self.tables
        table = str(second if action == _ALTER or action in _BELONGS_TO_TABLE else first).lower()
        if inside:
            tables.words.add(inside.lower())
            self.has_trigger |= action in _ADDS
        if table.startswith("sqlite_") or str(first).startswith("sqlite_autoindex"):
            table = ""
        elif schema not in (None, "main", "temp") and action != _ALTER:
            table = f"{schema.lower()}.{table}"
        if not table or action in _HARMLESS:
            pass
        elif action == _READ:
            tables.read[table] = None
        elif action == _FUNCTION:
            # The statement's own text names the others.
            if inside:
                tables.words.add(second.lower())
            # What a view passes to it is not known, and may be 'now'.
            if inside and second.lower() in _TAKE_NOW:
                tables.words.add("now")
        elif action in _ADDS or action == _ALTER or action in _BELONGS_TO_TABLE:
            tables.written.setdefault(table, False)
        elif action in _REPLACES:
            tables.written[table] = True
        elif action == _ATTACH:
            lose_sight("it attached another database")
            self.has_attached = True
        elif action == _PRAGMA and (second is None or _DESCRIBES.match(first.lower())):
            tables.lists_tables = second is not None or first.lower() == "table_list"
        else:
            tables.changes_state = True
            tables.changes_settings |= action != _REINDEX
        if self.own_authorizer:
            return self.own_authorizer(action, first, second, schema, inside)
        return 0

    def ran(self, text: str, connection: Any) -> None:
        tables, self.tables = self.tables, sql.Tables()
        if tables.read or tables.written or tables.changes_state or text not in self.known:
            self._add_from_text(tables, text)
            if len(self.known) > _MAX_REMEMBERED:
                del self.known[next(iter(self.known))]
        else:
            tables = self.known.pop(text)
        self.known[text] = tables
        if self.has_attached:
            self._find_attached(connection)
        self.database.note(text, tables, _is_in_transaction(connection))
        if self.database.path and (tables.written or tables.changes_state):
            sql.changed(self.database.path)

    def _add_from_text(self, tables: sql.Tables, text: str) -> None:
        parsed = sql.parse(text)
        # The authorizer cannot tell a table that was emptied, or one that was there already.
        for name, is_replaced in parsed.written.items():
            if name in tables.written or "rename" in parsed.words:
                tables.written[name] = is_replaced and not self.has_trigger
            elif not tables.written:
                # It is not even asked about a statement that finds nothing to do.
                tables.names.add(name)
        if "view" in parsed.words:
            tables.names |= parsed.defined.keys()
        # It names the functions that views and triggers call, but not their arguments.
        called = " ".join(f"{word}(x)" for word in tables.words)
        tables.recordings = parsed.recordings | sql.parse(called).recordings
        tables.words |= parsed.words
        tables.ends_transaction, self.has_trigger = parsed.ends_transaction, False

    def _find_attached(self, connection: Any) -> None:
        self.has_attached = False
        cursor = sys.modules["_sqlite3"].Cursor(connection)
        for _, alias, path in cursor.execute("pragma database_list").fetchall()[1:]:
            if alias != "temp":
                self.database.attach(os.fsdecode(alias).lower(), os.fsdecode(path))
        self.tables = sql.Tables()

    def ended(self, is_commit: bool, is_explicit: bool) -> None:
        step = context.innermost()
        is_empty = not self.database.uncommitted and not (step and step.writes)
        if is_commit and is_explicit and is_empty and not origin.library_frames():
            # Perhaps it should have written something, and no table says what.
            self.database.configure()
        self.database.end_transaction(is_undone=not is_commit)


def _is_in_transaction(connection: Any) -> bool:
    try:
        return bool(connection.in_transaction)
    except sys.modules["_sqlite3"].Error:
        return False


_ended = context.guarded(_Watch.ended)
_ran = context.guarded(_Watch.ran)


def _running(base: type, name: str) -> Any:
    def method(self: Any, text: Any, /, *args: Any) -> Any:
        watch = getattr(self, "connection", self)._agentlog
        if self.__dict__.get("_step") is not context.current.get():
            _own_rows(self)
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
                _ran(watch, text, getattr(self, "connection", self))

    return method


def _subclass(base: type, members: dict[str, Any]) -> type:
    members |= {name: _running(base, name) for name in ("execute", "executemany", "executescript")}
    return type(base.__name__, (base,), {**members, "__module__": base.__module__})


@context.guarded
def _own_rows(cursor: Any) -> None:
    """The rows that are left in the cursor now depend on the running step."""
    cursor.__dict__["_step"] = context.current.get()
    providers.replace("rows", str(id(cursor)))


@context.guarded
def _take_rows(cursor: Any) -> None:
    if "_step" in cursor.__dict__:
        providers.use("rows", str(id(cursor)))
        providers.add("rows", str(id(cursor)))
        cursor.__dict__["_step"] = context.current.get()


def _fetching(function: Any) -> Any:
    current = context.current.get

    def method(self: Any, /, *args: Any, **keywords: Any) -> Any:
        if self.__dict__.get("_step") is not current():
            _take_rows(self)
        try:
            return function(self, *args, **keywords)
        except BaseException as error:
            patch.hide_frames(error)
            raise

    return method


@cache
def _cursor_class(base: Any) -> type:
    fetchers = ["fetchone", "fetchmany", "fetchall", "__iter__"]
    # Wrapping `__next__` slows down every row of every loop.
    fetchers += ["__next__"] * ("next" in mentions.called)
    members = {name: _fetching(getattr(base, name)) for name in fetchers}
    for name in ("description", "rowcount", "lastrowid"):
        if hasattr(field := getattr(base, name), "__objclass__"):
            members[name] = property(_fetching(field.__get__))
    return _subclass(base, members)


@cache
def _connection_class(base: Any) -> type:
    def cursor(self: Any, factory: Any = None) -> Any:
        factory = factory or sys.modules["_sqlite3"].Cursor
        if not isinstance(factory, type):
            lose_sight("it made a cursor that the scanner cannot follow")
        return base.cursor(self, _cursor_class(factory) if isinstance(factory, type) else factory)

    def set_authorizer(self: Any, authorizer_callback: Any) -> None:
        self._agentlog.own_authorizer = authorizer_callback
        context.guarded(_configured)(self)
        base.set_authorizer(self, self._agentlog.authorize)

    def executes(name: str) -> Any:
        return lambda self, *args: getattr(cursor(self), name)(*args)

    def ending(name: str, is_commit: Callable[..., bool]) -> Any:
        def method(self: Any, /, *args: Any) -> Any:
            transactions, run = (
                self._agentlog.transactions,
                partial(getattr(base, name), self, *args),
            )
            _ended(self._agentlog, is_commit(*args), name == "commit")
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

    def set_attribute(self: Any, name: str, value: Any) -> None:
        base.__setattr__(self, name, value)
        if name in _SETTINGS and "_agentlog" in self.__dict__:
            context.guarded(_configured)(self)

    members = {name: ending(name, lambda: False) for name in ("rollback", "close")}
    members["__setattr__"] = set_attribute
    members["commit"] = ending("commit", lambda: True)
    members["__exit__"] = ending("__exit__", lambda raised, *_: raised is None)
    kind = _subclass(base, {**members, "cursor": cursor, "set_authorizer": set_authorizer})
    for name in ("execute", "executemany", "executescript"):
        if not hasattr(getattr(base, name), "__code__"):
            setattr(kind, name, executes(name))
    for name in ("blobopen", "deserialize", "load_extension"):
        patch.before(kind, name, _changed_unseen)
    for name in _DEFINERS:
        patch.before(kind, name, _defined)
    for name in _SETTERS:
        patch.before(kind, name, _configured)
    patch.before(kind, "backup", _backed_up)
    patch.before(kind, "serialize", lambda it, **_: it._agentlog.database.read_everything())
    return kind


def _defined(connection: Any, name: object = "", *_: Any, **__: Any) -> None:
    connection._agentlog.database.define(str(name))


def _configured(connection: Any, *_: Any, **__: Any) -> None:
    # What a library sets, it sets for its own statements.
    if not origin.library_frames():
        connection._agentlog.database.configure()


def _changed_unseen(connection: Any, *_: Any, **__: Any) -> None:
    lose_sight("it changed a database")
    connection._agentlog.database.read_everything()
    connection._agentlog.database.configure()


def _backed_up(source: Any, target: Any = None, **_: Any) -> None:
    lose_sight("it changed a database")
    source._agentlog.database.read_everything()
    if watch := getattr(target, "_agentlog", None):
        watch.database.configure()


@context.guarded
def _watch(database: Any, is_uri: bool) -> _Watch:
    from urllib.parse import unquote, urlsplit

    given = os.fsdecode(database)
    if given.startswith("file:") and not is_uri:
        lose_sight(f"whether {given} is a URI depends on how SQLite was built")
    elif given.startswith("file:"):
        path = unquote(urlsplit(given).path)
        if path == ":memory:" or re.search(r"mode=memory|vfs=memdb", given):
            lose_sight("it used a database that others in the process may share")
            return _Watch(Database(f"{_SHARED_MEMORY}:{path}"))
        given = path
    if given in ("", ":memory:"):
        return _Watch(Database())
    return _Watch(Database(sql.opened(given), disk.real(given)))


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


def _inserting_frame(table: Any, *_: Any, **__: Any) -> None:
    """For an empty frame, pandas runs no statement that would name the table."""
    if not len(table.frame):
        providers.add("table of any database", str(table.name).lower())


def install() -> None:
    patch.on_import(
        "pandas.io.sql", lambda it: patch.before(it.SQLTable, "insert", _inserting_frame)
    )
    patch.on_import("sqlite3.dbapi2", lambda module: patch.wrap(module, "connect", _connect))
    # The package has taken its own reference if it was loaded before the scanner.
    if package := sys.modules.get("sqlite3"):
        package.connect = package.dbapi2.connect  # type: ignore[attr-defined]
