"""The writes to a SQLite file. Nothing has happened until their commit, so that is the effect.

A kept transaction is served statement by statement, and its commit then has nothing to do.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from .. import context, past
from . import effects, sql

# A transaction of more statements than this cannot be served.
MAX_STATEMENTS = 1000
_VERB = re.compile(
    r"(?:\s|--[^\n]*|/\*.*?\*/)*(\w*)(\s+(?:transaction\s+)?to\b|\s+temp)?", re.I | re.S
)
# Before these, sqlite3 begins a transaction by itself.
_OPEN_A_TRANSACTION = ("insert", "update", "delete", "replace")
_VALUES_PER_QUERY = 900

Run = Callable[[], Any]


@lru_cache(maxsize=1000)
def _verb(text: str) -> str:
    """The first word, with a `+` after it for a savepoint's rollback or a temporary table."""
    found: Any = _VERB.match(text)
    return str(found[1].lower() + "+" * bool(found[2]))


@cache
def _served_class(base: Any) -> type:
    """The class that a cursor has while its last statement is a served one."""
    members = {
        "lastrowid": property(lambda cursor: cursor._served["lastrowid"]),
        "rowcount": property(lambda cursor: cursor._served["rowcount"]),
    }
    return type(base.__name__, (base,), {**members, "__module__": base.__module__})


class Transactions:
    """Those of one connection to the file `place`."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.effect: effects.Effect | None = None
        # What each statement of the open transaction gave; or if it is served, will give.
        self.statements: list[dict[str, Any]] = []
        self.is_too_long = False
        self.temporary: set[str] = set()
        self.served_row_id: int | None = None

    def execute(self, cursor: Any, base: Any, method: str, text: str, args: Any) -> Any:
        """Runs or serves `base.method(cursor, text, *args)`."""
        if undo := cursor.__dict__.pop("_undo", None):
            undo(cursor)
        if self.served_row_id is not None and "rowid" in text.lower():
            text = re.sub(r"(?i)last_insert_rowid\(\)", str(self.served_row_id), text)

        def run() -> Any:
            return getattr(base, method)(cursor, text, *args)

        verb, is_script = _verb(text), method == "executescript"
        if is_script:
            cursor.connection.commit()
        if verb == "create+":
            self.temporary.update(sql.parse(text).written)
        if self._is_write(text):
            return self._write(cursor, base, run, (text, args, is_script))
        if verb == "rollback":
            self.roll_back()
        return self.commit(run) if verb in ("commit", "end") else run()

    def _is_write(self, text: str) -> bool:
        if not sql.is_effect(text) or not context.observing() or not past.is_new_effect(True):
            return False
        written = sql.parse(text).written.keys() if self.temporary else None
        return not (written and written <= self.temporary)

    def _write(self, cursor: Any, base: Any, run: Run, statement: tuple[str, Any, bool]) -> Any:
        (text, args, is_script), connection = statement, cursor.connection
        if self.is_too_long and connection.in_transaction:
            return run()
        is_listed = all(isinstance(it, list | tuple | dict) for it in args)
        digests = [past.short_digest(text), past.short_digest(args if is_listed else None)]
        if self.effect is None or not (self.effect.outcome or connection.in_transaction):
            self._begin(text, digests)
        if self.effect is None:
            return run()
        if self.effect.outcome is not None:
            for values in () if is_listed else args:
                list(values)
            return self._serve(cursor, base, digests)
        self.served_row_id = None
        opens = _verb(text) in _OPEN_A_TRANSACTION and connection.isolation_level is not None
        opens &= getattr(connection, "autocommit", None) is not True and not is_script
        if connection.in_transaction or opens:
            return self._record(cursor, run, digests)
        # Rows that it returns would be read only after its end had been recorded.
        self.is_too_long = "returning" in text.lower()
        return self.commit(lambda: self._record(cursor, run, digests), is_one_step=not is_script)

    def _begin(self, text: str, digests: list[str]) -> None:
        name = f"write {self.place}"
        effect = effects.begin("database", name, text, digests[0], digests[1], self.place)
        self.effect, self.statements, self.is_too_long = effect, [], False
        if effect is not None and effect.outcome is not None:
            try:
                self.statements = effect.served()[::-1]
            except Exception:
                self.effect = None
                raise
        if effect is not None and effect.holder is not None:
            # A call that ends with its transaction open has to run again, for the commit to follow.
            effect.holder.pending.append(lambda: self.effect is not effect)

    def _record(self, cursor: Any, run: Run, digests: list[str]) -> Any:
        gave: dict[str, Any] = {"digests": digests, "rows": []}
        self.statements.append(gave)
        self.is_too_long |= len(self.statements) > MAX_STATEMENTS
        try:
            result = run()
        except Exception as error:
            gave["raised"] = past.describe_error(error)
            raise
        gave |= {"lastrowid": cursor.lastrowid, "rowcount": cursor.rowcount}
        if cursor.lastrowid is None:
            # `executemany` does not say which row it added last.
            [(gave["last_insert"],)] = (
                sys.modules["_sqlite3"]
                .Cursor(cursor.connection)
                .execute("select last_insert_rowid()")
            )
        if cursor.description:
            gave["columns"] = [column[0] for column in cursor.description]
            _copy_rows(cursor, gave)
        return result

    def _serve(self, cursor: Any, base: Any, digests: list[str]) -> Any:
        effect: Any = self.effect
        gave = self.statements.pop()
        if not self.statements:
            self.effect = None
        # In a tool call that had ended, other values are no other effect.
        compared = 1 if effect.is_by_place else 2
        if gave["digests"][:compared] != digests[:compared]:
            self._stop()
        if "raised" in gave:
            raise past.rebuilt_error(gave["raised"]) or self._stop()
        _give_rows(cursor, base, gave.get("columns", []), gave["rows"]) or self._stop()
        own_class: Any = type(cursor)
        cursor._served, cursor.__class__ = gave, _served_class(own_class)
        cursor._undo = lambda it: setattr(it, "__class__", own_class)
        self.served_row_id = gave.get("last_insert", gave["lastrowid"])
        return cursor

    def _stop(self) -> Exception:
        past.stop(f"a transaction on {self.place} began as a kept one did, and goes on differently")

    def commit(self, run: Run, is_one_step: bool = True) -> Any:
        """`run` commits. If it `is_one_step` and fails, nothing has been written."""
        effect = self.effect
        if effect is not None and effect.outcome is not None:
            self._stop()
        if effect is None or (self.statements and all("raised" in it for it in self.statements)):
            self.effect = None
            return run()
        effect.declare()
        # In Python 3.10 `executescript` itself calls `commit`, which must not end this effect.
        self.effect = None
        try:
            result = run()
        except BaseException as error:
            effects.fail(effect, error, not_done=is_one_step)
            # It may be tried again, and then needs an intent of its own.
            self.effect = (
                effect.again() if self.statements and "raised" not in self.statements[-1] else None
            )
            raise
        effects.end(effect, None if self.is_too_long else {"value": self.statements}, success=True)
        self.is_too_long = False
        return result

    def roll_back(self) -> None:
        if self.effect is not None and self.effect.outcome is not None:
            self._stop()
        self.effect, self.is_too_long = None, False


def _copy_rows(cursor: Any, gave: dict[str, Any]) -> None:
    """Adds to `gave` each row that a write returns, as the program reads it."""
    factory = cursor.row_factory

    def copying(owner: Any, row: tuple[Any, ...]) -> Any:
        gave["rows"].append(row)
        gave["rowcount"] = len(gave["rows"])
        return factory(owner, row) if factory else row

    cursor.row_factory = copying
    cursor._undo = lambda it: setattr(it, "row_factory", factory)


def _give_rows(cursor: Any, base: Any, columns: list[str], rows: list[tuple[Any, ...]]) -> bool:
    """Leaves `cursor` with `rows` to read, through its row factory. False if they are too many."""
    if len(rows) * len(columns) > _VALUES_PER_QUERY:
        return False
    query = ""
    if columns:
        quoted = (name.replace('"', '""') for name in columns)
        names = ", ".join(f'column{at} as "{name}"' for at, name in enumerate(quoted, 1))
        row = f"({', '.join('?' * len(columns))})"
        query = (
            f"select {names} from (values {', '.join([row] * max(len(rows), 1))}) limit {len(rows)}"
        )
    base.execute(cursor, query, [it for row in rows or [(None,) * len(columns)] for it in row])
    return True
