"""The tables that a piece of SQL reads and writes, and what that means for the running steps."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from itertools import pairwise
from typing import Any

from .. import context, past
from ..observations import label, lose_sight
from . import disk, effects, files, listeners, names, native, providers, sources

_TOKEN = r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"[^"]*"|`[^`]*`|[\w$]+|[(),.;])"""
# What in a statement reads the clock or entropy, by the label that it gives a step.
_VOLATILE = {
    "clock": re.compile(
        r"\b(now|today|(get_)?current_(local)?(time|date|timestamp)|localtime(stamp)?\b(?!')"
        r"|(transaction|statement|clock)_timestamp|uuidv7)\b|\bage ?\([^,]*\)"
        r"|\b(date|time|datetime|julianday|unixepoch) ?\(\s*\)|\bstrftime ?\(\s*'[^']*'\s*\)"
    ),
    "random": re.compile(
        r"\b(random|randomblob|uuid(v\d)?|gen_random_uuid|reservoir_quantile)\s*\("
        r"|\b(using\s+sample|tablesample)\b"
    ),
}
_QUERIES = {"select", "with", "from", "values", "describe", "show", "summarize", "explain", "table"}
_QUERIES |= {"pivot", "unpivot", "("}
_CHANGES = {"insert", "update", "delete", "merge", "create", "drop", "alter", "truncate", "replace"}
_ENDS = {"commit", "rollback", "end", "abort"}
_NEUTRAL = {"begin", "start", *_ENDS}
# A query that calls one of these changes its connection.
_IMPURE = re.compile(r"setseed|(force_)?checkpoint|(en|dis)able_\w+|dbgen|dsdgen|load_\w+")
_MODIFIERS = {
    "or",
    "replace",
    "temp",
    "temporary",
    "unique",
    "virtual",
    "recursive",
    "materialized",
}
# What `create` makes that a later statement names, as it would a table.
_DEFINITIONS = {"view", "macro", "function", "sequence", "type"}
_FILLERS = {"if", "not", "exists", "only", "table", "lateral", "overwrite", "into"}
_CLAUSES = {"where", "group", "order", "limit", "having", "union", "except", "intersect", "select"}
_CLAUSES |= {"set", "values", "window", "qualify", "returning"}
_RUNS_CODE = re.compile(r"\s*(call|do|exec|execute|grant|create( unique)? index|create trigger)\b")
_SAFE_TWICE = re.compile(r"\s*create (temp|(\w+ ){1,2}if not exists\b(?!.* as select))")
# In these, `FROM` is followed by an expression.
_FUNCTIONS = {"extract", "substring", "trim", "overlay"}


class Tables:
    def __init__(self) -> None:
        self.read: dict[str, None] = {}
        # For each, whether what it held before is gone.
        self.written: dict[str, bool] = {}
        self.changes_state = False
        # Whether it changes something that later statements depend on without naming it.
        self.changes_settings = False
        self.begins_transaction = self.ends_transaction = self.lists_tables = False
        # Every word of it, in lower case; the variables and the like that it sets.
        self.words: set[str] = set()
        self.names: set[str] = set()
        # The text of each view, macro and the like that it makes, as `select KIND ...`.
        self.defined: dict[str, str] = {}
        self.recordings: set[str] = set()


def named(read: Any = None, written: Any = None, is_replaced: bool = True) -> Tables:
    tables = Tables()
    tables.read = dict.fromkeys([read.lower()] if isinstance(read, str) else ())
    tables.written = dict.fromkeys(
        [written.lower()] if isinstance(written, str) else (), is_replaced
    )
    tables.changes_state = bool(tables.written)
    tables.words = {*tables.read, *tables.written}
    return tables


def parse(sql: str) -> Tables:
    """For databases that cannot be asked. A statement that is not understood changes state."""
    tables, statement, lower = Tables(), list[str](), sql.lower()
    tables.words = set(re.findall(r"[^\W\d]\w*", lower))
    tables.recordings = {name for name, pattern in _VOLATILE.items() if pattern.search(lower)}
    for token in [*filter(None, re.findall(_TOKEN, sql, re.DOTALL)), ";"]:
        if token != ";":
            statement.append(token)
        elif statement:
            _statement(statement, tables)
            statement = []
    return tables


def _name(tokens: list[str], at: int) -> tuple[str, int]:
    while at < len(tokens) and tokens[at].lower() in _FILLERS:
        at += 1
    parts = []
    while at < len(tokens) and tokens[at][0] not in "'(),":
        parts.append(tokens[at].strip('"`').lower())
        at += 1
        if tokens[at : at + 1] != ["."]:
            break
        at += 1
    return ".".join(parts[1:] if parts[:1] in (["main"], ["public"]) and parts[1:] else parts), at


def _other_state(tokens: list[str], words: list[str], verb: str, tables: Tables) -> None:
    """Notes what a statement changes besides tables."""
    tables.begins_transaction |= verb in ("begin", "start")
    tables.ends_transaction |= verb in _ENDS
    tables.lists_tables |= verb == "show" or (verb in ("pragma", "export") and len(words) > 1)
    calls = (name for name, following in pairwise(words) if following == "(")
    if any(map(_IMPURE.fullmatch, calls)):
        tables.changes_state = tables.changes_settings = True
    elif words[1:2] == ["variable"] or verb == "prepare":
        tables.names.add(_name(tokens, 1 + (verb != "prepare"))[0])
    elif verb in ("describe", "summarize", "pivot", "unpivot", "table") and len(words) > 1:
        if words[1] not in _QUERIES and (name := _name(tokens, 1)[0]):
            tables.read[name] = None
    elif verb not in {"", "copy", "attach", *_QUERIES, *_NEUTRAL, *_CHANGES}:
        tables.changes_settings = True


def _schema_change(tokens: list[str], words: list[str], tables: Tables) -> bool:
    """Notes a `create` or `drop`. False if it is of a table or a view, which the caller notes."""
    at = next((at for at in range(1, len(words)) if words[at] not in _MODIFIERS), 0)
    kind, (name, end) = words[at], _name(tokens, at + 1)
    has_columns = kind == "table" and words[end : end + 1] == ["("]
    if words[0] == "create" and (kind in _DEFINITIONS or has_columns):
        tables.defined[name] = " ".join(["select", kind, *tokens[end:]])
    if kind in ("index", "trigger") and "on" in words:
        tables.written.setdefault(_name(tokens, words.index("on") + 1)[0], False)
    elif kind in _DEFINITIONS - {"view"}:
        tables.written[name] = words[at + 1 : at + 3] != ["if", "not"]
    else:
        tables.changes_settings |= kind not in ("table", "view")
        return False
    return True


def _statement(tokens: list[str], tables: Tables) -> None:
    # This runs the statement that it explains.
    if [token.lower() for token in tokens[:2]] == ["explain", "analyze"] and tokens[2:]:
        tokens = tokens[2:]
    words = [token.lower() for token in tokens]
    verb = next((it for it in words if it in _CHANGES), "") if words[0] == "with" else words[0]
    is_export = verb == "copy" and "to" in words
    tables.changes_state |= verb not in {"", *_QUERIES, *_NEUTRAL} and not is_export
    aliases = {
        words[at - 1] for at in range(1, len(words) - 1) if words[at : at + 2] == ["as", "("]
    }
    target = ""
    _other_state(tokens, words, verb, tables)
    is_noted = words[0] in ("create", "drop") and _schema_change(tokens, words, tables)
    if not is_noted and (verb in _CHANGES or verb == "copy"):
        at = words.index(verb) + 1
        marks = (
            index for index in range(at, len(words)) if words[index] in ("into", "table", "view")
        )
        at = (
            at + 1
            if verb == "delete"
            else at
            if verb in ("update", "copy")
            else next(marks, at - 1) + 1
        )
        target = _name(tokens, at)[0] if "index" not in words[:3] else ""
        is_emptied = verb == "delete" and "where" not in words
        is_new = verb in ("create", "drop", "truncate") and words[at : at + 2] != ["if", "not"]
        if target and is_export:
            tables.read[target] = None
        elif target:
            tables.written[target] = is_new or is_emptied or "overwrite" in words[:2]
    if verb == "alter" and words[-3:-1] == ["rename", "to"]:
        tables.written[_name(tokens, len(tokens) - 1)[0]] = True
    # For each open bracket: whether a comma there is followed by a table, and what opened it.
    levels = [[False, ""]]
    for at, word in enumerate(words):
        if word == "(":
            levels.append([False, words[at - 1] if at else ""])
        elif word == ")" and len(levels) > 1:
            levels.pop()
        elif word in _CLAUSES:
            levels[-1][0] = False
        elif word in ("from", "join", "using") or (word == "," and levels[-1][0]):
            if levels[-1][1] in _FUNCTIONS or words[at - 1] in ("distinct", "delete"):
                continue
            levels[-1][0] = True
            name, end = _name(tokens, at + 1)
            if name and name not in aliases - {target} and words[end : end + 1] != ["("]:
                tables.read[name] = None


@lru_cache(maxsize=1000)
def is_effect(text: str) -> bool:
    """Whether it changes a database in a way that is not safe to do twice."""
    statements = " ".join(filter(None, re.findall(_TOKEN, text.lower(), re.DOTALL))).split(" ;")
    return any(
        (parse(it).written or _RUNS_CODE.match(it)) and not _SAFE_TWICE.match(it)
        for it in statements
    )


def about_to_send(database: str, text: str) -> None:
    """Call before a statement goes to a server. Its result cannot be served."""
    if is_effect(text):
        past.cannot_serve("database", f"write {database}", effects.about(text))


def note(database: str, sql: str, tables: Tables, is_private: bool = False) -> None:
    """A private database is in memory, and was made by all of the steps that can reach it."""
    steps = context.enclosing()
    if not steps:
        return
    native.drain()
    step = steps[0]
    if sql:
        step.note("sql", sql.strip())
    for recording in tables.recordings:
        label(recording)
    listeners.note_sql()
    # Rows that are added to a table join those that were there.
    kept = [name for name, is_replaced in tables.written.items() if not is_replaced]
    for name in (*tables.read, *kept):
        table = f"{database}/{name}"
        if table not in step.writes:
            step.reads.setdefault(table, {"table": table})
        for around in steps:
            around.tables[table] = None
    for name in tables.written:
        step.writes[f"{database}/{name}"] = {"table": f"{database}/{name}"}
    if (tables.changes_state or tables.written) and not is_private:
        lose_sight("it changed a database", "database" if tables.written else "")


def opened(given: str) -> str:
    """Call before a database file is opened. Returns the start of its tables' names."""
    path, steps = disk.real(given), context.enclosing()
    native.drain()
    files.databases.add(path)
    if steps:
        names.reached(steps[0], given)
        providers.use("file name", path)
    if disk.is_database_in_use(given):
        lose_sight(f"{given} was in use, so its state could not be read")
    elif steps:
        state = disk.state(path)
        files.depend(steps, "database", given, answer=state.digest)
        for step in steps:
            step.signatures.setdefault(path, state.signature)
        if state.digest == disk.ABSENT:
            lose_sight("it made a database", "database")
            # Those who open it later follow the writers of their tables, and not its maker.
            providers.add("new database", path)
            providers.add("listing", os.path.dirname(path))
        steps[0].databases.append(state.access())
    else:
        sources.opened_outside_steps(path)
    return disk.place(path)


def changed(path: str) -> None:
    """The step's last word on a database file is known only if it has closed it by its end."""
    step = context.innermost()
    entry = {"path": disk.place(path), "written": True}
    if step is None or entry in step.databases:
        return
    step.databases.append(entry)

    def settle() -> bool:
        if not disk.is_open(path, disk.open_files()):
            entry.update(disk.state(path).access())
        return True

    step.pending.append(settle)
