"""What a SQLite or DuckDB connection holds besides rows, and the edges that this gives.

A function, macro or variable is upstream of the statements that name it. Any other change, such as
a setting, is upstream of every later statement on that database.
"""

from __future__ import annotations

import os
import re

from ..observations import lose_sight
from . import disk, files, origin, providers, sql

# A query that names one of these asks about the whole database.
_ABOUT_EVERYTHING = re.compile(
    r"sqlite_(temp_)?(master|schema|sequence)|information_schema|pragma_\w+|(total_)?changes"
    r"|last_insert_rowid|duckdb_(tables|views|columns|functions|indexes|sequences|variables)"
)
# For each database, the text of its views and macros, and of tables whose columns may call them.
_definitions: dict[str, dict[str, str]] = {}


class Database:
    """A database as one connection sees it. `name` starts the names of its tables."""

    def __init__(self, name: str = "", path: str | None = None, is_shared: bool = False) -> None:
        self.name, self.path = name or f"memory:{os.urandom(4).hex()}", path
        # Whether only the steps that hold this connection can reach it.
        self.is_private = path is None and not is_shared
        self.definitions = _definitions.setdefault(self.name, {}) if path else {}
        # For each alias, the name of the database file that is attached under it.
        self.attached: dict[str, str] = {}
        self.uncommitted: set[str] = set()

    def attach(self, alias: str, given: str) -> None:
        lose_sight("it attached another database")
        if given and not given.startswith(":"):
            path = disk.real(given)
            files.databases.add(path)
            self.attached[alias] = disk.place(path)
            providers.use("file name", path)
        self.define(alias)

    def define(self, name: str) -> None:
        """The running step made or removed something that statements call by this name."""
        providers.add("sql name", f"{self.name}/{name.lower()}")
        providers.add("database", self.name)

    def configure(self) -> None:
        """The running step changed something that any later statement may depend on."""
        providers.add("database setting", self.name)
        providers.add("database", self.name)

    def read_everything(self) -> None:
        providers.use("database", self.name)

    def expand(self, tables: sql.Tables) -> sql.Tables:
        """Adds what lies behind each view and macro, for a database that does not say so itself."""
        pending, seen = list(tables.words), set(tables.defined)
        while pending:
            name = pending.pop()
            if name in seen or name not in self.definitions:
                continue
            # The default values of a table's columns matter only to a write.
            if self.definitions[name].startswith("select table") and name not in tables.written:
                continue
            seen.add(name)
            inner = sql.parse(self.definitions[name])
            tables.read |= inner.read if name in tables.written else {name: None, **inner.read}
            tables.words |= inner.words
            tables.recordings |= inner.recordings
            pending += inner.words
        if "nextval" in tables.words:
            advanced = (it for it in seen if self.definitions[it].startswith("select sequence"))
            tables.written = dict.fromkeys(advanced, False) | tables.written
        for name, is_replaced in tables.written.items():
            if is_replaced and "delete" not in tables.words and "truncate" not in tables.words:
                self.definitions.pop(name, None)
        self.definitions |= tables.defined
        return tables

    def note(self, text: str, tables: sql.Tables, in_transaction: bool) -> None:
        """Notes a statement in the running steps."""
        providers.use("database setting", self.name)
        for word in tables.words:
            providers.use("sql name", f"{self.name}/{word}")
            providers.use("table of any database", word)
        if _asks_about_everything(tables):
            self.read_everything()
        for name in tables.names:
            self.define(name)
        if tables.changes_settings:
            self.configure()
        for name in tables.written:
            # The same table may be named in another way later.
            if "." in name:
                self.define(name.rpartition(".")[2])
        for database, part in self._by_database(tables).items():
            is_own = database == self.name
            sql.note(database, text if is_own else "", part, self.is_private and is_own)
            self._link(database, part, in_transaction)
        if tables.ends_transaction:
            self.end_transaction("rollback" in tables.words, is_partial=in_transaction)

    def _by_database(self, tables: sql.Tables) -> dict[str, sql.Tables]:
        own = sql.Tables()
        own.changes_state, own.recordings = tables.changes_state, tables.recordings
        parts = {self.name: own}

        def home(name: str) -> tuple[sql.Tables, str]:
            alias, _, rest = name.partition(".")
            if not rest or alias not in self.attached:
                return own, name
            return parts.setdefault(self.attached[alias], sql.Tables()), rest.removeprefix("main.")

        for name in tables.read:
            part, name = home(name)
            part.read[name] = None
        for name, is_replaced in tables.written.items():
            part, name = home(name)
            part.written[name] = is_replaced
        return parts

    def _link(self, database: str, tables: sql.Tables, in_transaction: bool) -> None:
        for name in tables.read:
            providers.use("table commit", f"{database}/{name}")
            if "." in name:
                providers.use("table", f"{database}/{name.rpartition('.')[2]}")
        for name, is_replaced in tables.written.items():
            table = f"{database}/{name}"
            (providers.forget if is_replaced else providers.use)("table commit", table)
            providers.add("table", table)
            providers.add("database", database)
            if in_transaction:
                self.uncommitted.add(table)

    def end_transaction(self, is_undone: bool, is_partial: bool = False) -> None:
        """What the tables of a transaction hold now depends on the step that ended it."""
        for table in self.uncommitted:
            if is_undone:
                # A table that was emptied has the rows of its earlier writers again.
                providers.use("table", table)
            providers.add("table commit", table)
            providers.add("commit", self.name)
            providers.add("database", self.name)
        if not is_partial:
            self.uncommitted.clear()


def _asks_about_everything(tables: sql.Tables) -> bool:
    if not tables.lists_tables and not any(map(_ABOUT_EVERYTHING.fullmatch, tables.words)):
        return False
    # A library looks for a table before it writes one.
    return not any(it.f_code.co_name == "has_table" for it in origin.library_frames())
