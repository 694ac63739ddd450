"""DuckDB, SQLAlchemy and Spark: the tables and files that their calls name."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import context, patch
from ..activity import lose_sight
from . import disk, origin, sql

# Given by `steps`: each makes a variable that a query names an input of the running steps.
variable_watchers: list[Callable[[FrameType, str], None]] = []

_SHARED = f"memory:{os.urandom(4).hex()}"
_databases: weakref.WeakKeyDictionary[Any, tuple[str, str | None]] = weakref.WeakKeyDictionary()
_shared_has_state = False


def note_variable(frame: FrameType, name: str) -> None:
    for watch in variable_watchers:
        watch(frame, name)


def _tables(read: Any = None, written: Any = None, is_replaced: bool = True) -> sql.Tables:
    tables = sql.Tables()
    tables.read = dict.fromkeys([read.lower()] if isinstance(read, str) else ())
    tables.written = dict.fromkeys(
        [written.lower()] if isinstance(written, str) else (), is_replaced
    )
    tables.changes_state = bool(tables.written)
    return tables


def _note_duckdb(connection: Any, text: str, tables: sql.Tables) -> None:
    """The module's own functions use one connection, which outlasts any step."""
    global _shared_has_state
    name, path = (
        (_SHARED, None) if connection is None else _databases.get(connection, (_SHARED, None))
    )
    if frame := origin.user_frame():
        variables = {variable.lower(): variable for variable in (*frame.f_globals, *frame.f_locals)}
        for table in [it for it in tables.read if it in variables]:
            note_variable(frame, variables[table])
    if name == _SHARED:
        if _shared_has_state:
            lose_sight("it used DuckDB's default connection after that was changed")
        _shared_has_state |= tables.changes_state
    if "attach" in text.lower():
        lose_sight("it attached another database")
    sql.note(name, text, tables, is_private=path is None and name != _SHARED)
    if path and tables.changes_state:
        sql.changed(path)


def _in_callers_frame(function: Any, args: Any, keywords: Any) -> Any:
    """DuckDB finds a frame named in a query among the variables of whoever called it."""
    caller = next(context.callers())
    variables = {**caller.f_locals, "__call": (function, args, keywords)}
    return eval(_CALL, caller.f_globals, variables)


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
            _duckdb_call(owner, name, lambda table: _tables(read=table), False)
        _duckdb_call(owner, "register", lambda table: _tables(written=table), False)
        _duckdb_call(owner, "append", lambda table: _tables(None, table, False), False)
        for name in ("unregister", "create_function", "set_default_connection", "load_extension"):
            _duckdb_call(owner, name, _changes_state, False)
    for name in ("create", "to_table", "create_view", "to_view"):
        _duckdb_call(duckdb.DuckDBPyRelation, name, lambda table: _tables(written=table), False)
    _duckdb_call(duckdb.DuckDBPyRelation, "insert_into", lambda it: _tables(None, it, False), False)
    for name in ("insert", "update"):
        _duckdb_call(duckdb.DuckDBPyRelation, name, _changes_state, False)


def _adapt_sqlalchemy(sqlalchemy: Any) -> None:
    @context.guarded
    def executing(connection: Any, cursor: Any, text: str, *_: Any) -> None:
        url = connection.engine.url
        # sqlite3 reports for itself, and more exactly.
        if not hasattr(getattr(cursor, "connection", None), "_agentlog"):
            lose_sight("it used a database server, whose state the scanner cannot see")
            server = f"{url.host or ''}{f':{url.port}' if url.port else ''}"
            sql.note(
                f"{url.get_backend_name()}://{server}/{url.database or ''}", text, sql.parse(text)
            )

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", executing)


def _spark_paths(is_write: bool) -> patch.Around:
    """The files are read and written by Java, so only their names are known."""

    @context.guarded
    def note(paths: list[Any]) -> None:
        lose_sight("it used Spark")
        step = context.innermost()
        for given in paths if step else ():
            given = os.fsdecode(given).removeprefix("file://").removeprefix("file:")
            local = [] if "://" in given else sys.modules["glob"].glob(given)
            inside = [
                os.path.join(at, it) for top in local for at, _, all in os.walk(top) for it in all
            ]
            parts = [it for it in inside if not os.path.basename(it).startswith((".", "_"))]
            for path in [*map(disk.real, local + parts)] or [given]:
                if step is not None:
                    (step.writes if is_write else step.reads)[path] = {"path": disk.place(path)}

    def around(original: patch.Around, owner: Any, /, *args: Any, **keywords: Any) -> Any:
        result = original(owner, *args, **keywords)
        given = list(args if original.__name__ == "parquet" and not is_write else args[:1])
        given = given or [keywords.get("path") or keywords.get("paths")]
        paths = [it for one in given for it in (one if isinstance(one, list) else [one])]
        note([path for path in paths if isinstance(path, str | os.PathLike)])
        return result

    return around


def _spark_tables(owner: Any, name: str, describe: Callable[[Any], sql.Tables]) -> None:
    def note(_: Any, first: Any = None, *rest: Any, **keywords: Any) -> None:
        first = first or next(iter(keywords.values()), "")
        lose_sight("it used Spark")
        sql.note("spark", first if name == "sql" else "", describe(first))

    patch.before(owner, name, note)


def _adapt_spark(spark: Any) -> None:
    __import__("glob")
    for name in ("load", "save", "csv", "json", "parquet", "orc", "text", "xml"):
        patch.wrap(spark.DataFrameReader, name, _spark_paths(is_write=False))
        patch.wrap(spark.DataFrameWriter, name, _spark_paths(is_write=True))
    _spark_tables(spark.SparkSession, "sql", sql.parse)
    for owner in (spark.SparkSession, spark.DataFrameReader):
        _spark_tables(owner, "table", lambda table: _tables(read=table))
    for name in ("saveAsTable", "insertInto"):
        _spark_tables(spark.DataFrameWriter, name, lambda table: _tables(None, table, False))


def _adapt_spark_frame(module: Any) -> None:
    for name in ("createTempView", "createOrReplaceTempView"):
        _spark_tables(module.DataFrame, name, lambda table: _tables(written=table))


def _pandas_query(scope: Any, key: str, is_local: bool) -> None:
    if frame := origin.user_frame():
        note_variable(frame, key.removeprefix("__pd_eval_local_"))


def install() -> None:
    patch.on_import("duckdb", _adapt_duckdb)
    patch.on_import("sqlalchemy", _adapt_sqlalchemy)
    patch.on_import("pyspark.sql", _adapt_spark)
    for module in ("pyspark.sql.dataframe", "pyspark.sql.classic.dataframe"):
        patch.on_import(module, _adapt_spark_frame)
    patch.on_import(
        "pandas.core.computation.scope", lambda it: patch.before(it.Scope, "resolve", _pandas_query)
    )
