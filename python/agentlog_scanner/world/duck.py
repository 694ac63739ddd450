"""DuckDB: what its calls name and change. Its files are seen by the watcher of native code.

The module's own functions share one connection, which outlasts any step. A step that uses it can
be reused only while nothing has changed it, and a call changes it unless it is listed here.
"""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import context, past, patch
from ..observations import label, lose_sight, observe, present
from . import disk, effects, files, mentions, origin, providers, sql, variables
from .catalog import Database

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Of the module and of a connection:
_TAKE_SQL = ("sql", "query", "from_query", "execute", "executemany")
_FETCH_ALL = _words("""
    fetchall fetchnumpy fetchdf fetch_df df pl torch tf to_arrow_table fetch_arrow_table arrow
""")
_FETCH_SOME = _words("""
    fetchone fetchmany fetch_df_chunk fetch_record_batch to_arrow_reader description rowcount
""")
_MAKE_RELATIONS = _words("""
    read_csv from_csv_auto read_json read_parquet from_parquet from_df from_arrow values aggregate
    alias distinct filter limit order project write_csv sqltype dtype type extract_statements
    get_table_names
""")
# These neither use nor change a connection.
_INDEPENDENT = re.compile(
    r"\w+Expression|CoalesceOperator|\w+_type|connect|cursor|duplicate|default_connection|version"
    r"|build_info|tokenize|query_progress|col|lit|fn|star|when|coalesce|count_all|sql_expr|rank"
    r"|dense_rank|row_number|ntile|lag|lead|first_value|last_value"
)
# Of a relation: what runs its query, and what only makes another relation.
_RUN_RELATION = _words("""
    fetchall fetchone fetchmany fetchnumpy fetchdf fetch_df_chunk df to_df pl torch tf arrow
    to_arrow_table to_arrow_reader fetch_arrow_table fetch_arrow_reader fetch_record_batch
    record_batch to_dicts iter_rows show preview execute materialize write_csv to_csv
    write_parquet to_parquet __len__ __str__ __repr__
""")
_DERIVE_RELATION = _words("""
    sql_query filter project select select_types select_dtypes set_alias order sort limit distinct
    aggregate union except_ intersect union_by_name join cross with_columns drop rename unnest
    unpivot pivot sample head offset group_by apply any_value arg_max arg_min avg mean bit_and
    bit_or bit_xor bitstring_agg bool_and bool_or count value_counts favg first fsum geomean
    histogram list last max min product string_agg sum unique median mode quantile quantile_cont
    quantile_disc stddev stddev_pop stddev_samp std var var_pop var_samp variance row_number rank
    dense_rank rank_dense percent_rank cume_dist first_value n_tile lag last_value lead nth_value
    describe explain map close
""")
_ATTACH = re.compile(
    r"(?is)\battach\s+(?:or\s+replace\s+)?(?:database\s+)?(?:if\s+not\s+exists\s+)?"
    r"'([^']*)'(?:\s+as\s+\"?(\w+))?"
)
_STORED_DEFINITIONS = """select view_name, sql from duckdb_views() where not internal
    union all select table_name, sql from duckdb_tables()
    union all select sequence_name, sql from duckdb_sequences()
    union all select function_name, 'create macro ' || function_name || '() as ' || macro_definition
        from duckdb_functions() where not internal and macro_definition is not null"""


class _Connection:
    """What the scanner knows of one connection or cursor."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.in_transaction = self.has_rows = False
        # The step that last ran a query on it or took rows from it.
        self.last_step: object = None


class _Default:
    """The connection behind the module's own functions."""

    FACT = ("duckdb", "DuckDB's default connection")
    connection = _Connection(Database(is_shared=True))
    database = connection.database
    is_changed = is_used = False

    @classmethod
    def state(cls, _: str = "") -> str:
        is_busy = cls.connection.in_transaction or cls.connection.has_rows
        if cls.is_changed or is_busy:
            return "changed"
        return "fresh, with rows fetched apart" if _fetches_apart() else "fresh"

    @classmethod
    def note_use(cls, changes_state: bool) -> None:
        observe(*cls.FACT, cls.state())
        stale = [step for step in context.enclosing() if step.facts[cls.FACT] == "changed"]
        lose_sight("it used DuckDB's default connection after that was changed", steps=stale)
        if changes_state:
            lose_sight("it changed DuckDB's default connection")
        cls.is_used, cls.is_changed = True, cls.is_changed or changes_state


_connections: weakref.WeakKeyDictionary[Any, _Connection] = weakref.WeakKeyDictionary()
_named_in_memory: dict[str, Database] = {}
# Before version 2, a relation does not say whose it is, so it is taken for the one used last.
_last_used = _Default.connection
_last_call: object = None


def _fetches_apart() -> bool:
    """Whether the script may fetch rows anywhere but straight after `execute(...)`."""
    return any(
        not names.isdisjoint(mentions.attributes_of_names) for names in (_FETCH_ALL, _FETCH_SOME)
    )


def _known(connection: Any) -> _Connection:
    global _last_used
    _last_used = _Default.connection
    if connection is not None:
        with suppress(TypeError):
            _last_used = _connections.get(connection, _last_used)
    return _last_used


def _note(connection: _Connection, text: str, tables: sql.Tables) -> None:
    database = connection.database
    for given, alias in _ATTACH.findall(text):
        database.attach((alias or os.path.basename(given).partition(".")[0]).lower(), given)
    if "attach" in tables.words:
        lose_sight("it attached another database")
    if not tables.words.isdisjoint(("read_text", "read_blob")):
        lose_sight("it asked DuckDB for files with their times")
    # The watcher of native code leaves out a file that is known to be a database.
    for given in re.findall(r"'([^'\0]*\.\w+)'", text) if files.databases else ():
        if "attach" not in tables.words and disk.real(given) in files.databases:
            lose_sight(f"it read the database {given} as a file")
            providers.use("database", disk.place(disk.real(given)))
    database.expand(tables)
    if frame := origin.user_frame():
        named = {variable.lower(): variable for variable in (*frame.f_globals, *frame.f_locals)}
        for word in {*tables.read, *tables.words} & named.keys():
            variables.note(frame, named[word])
    if database is _Default.database:
        _Default.note_use(tables.changes_state or tables.begins_transaction)
    connection.in_transaction |= tables.begins_transaction
    connection.in_transaction &= not tables.ends_transaction
    database.note(text, tables, connection.in_transaction)
    if database.path and tables.changes_state:
        sql.changed(database.path)
        if not text or sql.is_effect(text):
            name = database.name
            past.cannot_serve("database", f"write {name}", effects.about(text), file=name)


def _ran_query(connection: _Connection) -> None:
    providers.replace("rows", str(id(connection)))
    connection.last_step = step = context.innermost()
    connection.has_rows = _fetches_apart()
    if step is not None and connection is _Default.connection:
        # A later step could fetch these rows, and would find none if this one were skipped.
        step.pending.append(lambda: not connection.has_rows or _Default.is_changed)


def _fetched(connection: _Connection, is_all: bool) -> None:
    if connection.last_step is not context.innermost():
        providers.use("rows", str(id(connection)))
        providers.add("rows", str(id(connection)))
        connection.last_step = context.innermost()
        if connection is _Default.connection:
            _Default.note_use(False)
    connection.has_rows &= not is_all


def _first(args: Arguments, keywords: Keywords) -> Any:
    return next(iter([*args, *(it for key, it in keywords.items() if key != "connection")]), None)


def _describe(name: str, args: Arguments, keywords: Keywords) -> sql.Tables:
    """What a call other than a query does. One that is not known changes a setting."""
    first = _first(args, keywords)
    if name in ("table", "view"):
        return sql.named(read=first)
    if name in ("register", "unregister", "create", "to_table", "create_view", "to_view"):
        return sql.named(written=first)
    if name in ("append", "appender", "insert_into"):
        return sql.named(None, first, False)
    if name in ("begin", "commit", "rollback"):
        return sql.parse(name)
    if name in _MAKE_RELATIONS or name == "table_function":
        texts = [it for it in (*args, *keywords.values()) if isinstance(it, str)]
        return sql.parse(f"select {' '.join(texts).replace(';', ' ')}()")
    tables = sql.Tables()
    tables.changes_state = True
    if name in ("create_function", "remove_function"):
        tables.names.add(str(first))
    else:
        tables.changes_settings = True
    return tables


def _connection_called(name: str, owner: Any, args: Arguments, keywords: Keywords) -> None:
    """`owner` is None for a function of the module."""
    connection = _known(keywords.get("connection") if owner is None else owner)
    is_fetch = name in _FETCH_ALL or name in _FETCH_SOME
    if is_fetch and not (name in ("df", "arrow") and args and not isinstance(args[0], int)):
        _fetched(connection, name in _FETCH_ALL)
    elif name in _TAKE_SQL:
        query = keywords.get("query", _first(args, keywords))
        text = query if isinstance(query, str) else getattr(query, "query", "unknown")
        _note(connection, text, sql.parse(text))
        if name.startswith("execute"):
            _ran_query(connection)
    elif name in ("close", "__exit__"):
        connection.database.end_transaction(is_undone=True)
        if connection is _Default.connection:
            _Default.note_use(True)
    else:
        _note(connection, "", _describe("from_df" if is_fetch else name, args, keywords))
        if name == "set_default_connection":
            _Default.connection = _known(_first(args, keywords) or keywords.get("connection"))
            _Default.database = _Default.connection.database


def _relation_called(name: str, relation: Any, args: Arguments, keywords: Keywords) -> None:
    owner = getattr(type(relation), "_con", None) and relation._con
    connection = _last_used if owner is None else _known(owner)
    # A relation is lazy: it reads its tables now, whichever step made it.
    query = ""
    with suppress(Exception):
        query = relation.sql_query()
    source = sql.parse(query)
    if name in _RUN_RELATION:
        tables = sql.Tables()
    elif name in ("insert", "update"):
        tables = sql.named(None, next(iter(source.read), None), False)
        tables.changes_state = True
    elif name == "query":
        tables = sql.parse(str(keywords.get("sql_query", args[-1] if args else "")))
        tables.changes_state = True
    else:
        tables = _describe(name, args, keywords)
    if name.endswith("_view"):
        tables.defined = dict.fromkeys(tables.written, query)
    tables.read |= source.read
    tables.words |= source.words
    tables.recordings |= source.recordings
    if owner is None and tables.changes_state and _Default.is_used:
        _Default.note_use(True)
    _note(connection, "", tables)


def _in_callers_frame(function: Any, args: Arguments, keywords: Keywords) -> Any:
    """DuckDB finds a frame named in a query among the variables of whoever called it."""
    caller = next(context.callers())
    names = {**caller.f_locals, "__call": (function, args, keywords)}
    return eval(_CALL, caller.f_globals, names)


_CALL = compile("__call[0](*__call[1], **__call[2])", "<agentlog_scanner.duckdb>", "eval")


def _wrap(owner: Any, name: str, called: Callable[[str, Any, Arguments, Keywords], None]) -> None:
    is_method, note = isinstance(owner, type), context.guarded(called)
    is_fetch = name in _FETCH_SOME or name in _FETCH_ALL

    def around(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
        global _last_call
        call = name, args and id(args[0]), context.current.get()
        # A loop fetches row after row, and need not be noted each time.
        if call == _last_call and name in _FETCH_SOME:
            return original(*args, **keywords)
        caller = next(context.callers(), None)
        # Part of DuckDB is written in Python, and makes these calls for its own ends.
        if caller is None or context.module_of(caller).startswith("duckdb._"):
            return original(*args, **keywords)
        _last_call = call
        note(name, args[0] if is_method else None, args[is_method:], keywords)
        if is_fetch and called is _connection_called:
            return original(*args, **keywords)
        return _in_callers_frame(original, args, keywords)

    patch.wrap(owner, name, around)


@context.guarded
def _database_named(given: Any) -> Database:
    given = os.fsdecode(given)
    if given in ("", ":memory:"):
        return Database()
    if given == ":default:":
        return _Default.database
    if given.startswith((":", "md:")):
        lose_sight("it used a database that others may share")
        return _named_in_memory.setdefault(given, Database(is_shared=True))
    return Database(sql.opened(given), disk.real(given))


@context.guarded
def _read_definitions(connection: Any, database: Database) -> None:
    """Asks a file that is opened for the first time in this run for its views and macros."""
    with suppress(Exception), connection.cursor() as cursor:
        for _, text in cursor.execute(_STORED_DEFINITIONS).fetchall():
            database.definitions |= sql.parse(text or "").defined


def _connect(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    given = args[0] if args else keywords.get("database", "")
    is_path = isinstance(given, str | os.PathLike)
    database = _database_named(given) if is_path else None
    is_stored = database and database.path and _exists(database.path) and not database.definitions
    connection = original(*args, **keywords)
    if database is not None and given != ":default:":
        _connections[connection] = _Connection(database)
        if is_stored:
            _read_definitions(connection, database)
    return connection


_exists = context.guarded(os.path.exists)


def _cursor(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    cursor = original(*args, **keywords)
    _connections[cursor] = _Connection(
        _known(args[0] if args else keywords.get("connection")).database
    )
    return cursor


def _functions(owner: Any) -> list[str]:
    return [
        name
        for name, member in vars(owner).items()
        if name[0] != "_" and callable(getattr(owner, name)) and not isinstance(member, type)
    ]


def _sampled(*_: Any, **keywords: Any) -> None:
    if keywords.get("seed") is None:
        label("random")


def _adapt(duckdb: Any) -> None:
    patch.wrap(duckdb, "connect", _connect)
    for owner in (duckdb, duckdb.DuckDBPyConnection):
        for name in _functions(owner):
            if name in ("cursor", "duplicate"):
                patch.wrap(owner, name, _cursor)
            elif not _INDEPENDENT.fullmatch(name):
                _wrap(owner, name, _connection_called)
    _wrap(duckdb.DuckDBPyConnection, "__exit__", _connection_called)
    relation = duckdb.DuckDBPyRelation
    patch.before(relation, "sample", _sampled)
    for name in {*_functions(relation), *_RUN_RELATION} - _DERIVE_RELATION:
        _wrap(relation, name, _relation_called)


def install() -> None:
    present["duckdb"] = _Default.state
    patch.on_import("duckdb", _adapt)
