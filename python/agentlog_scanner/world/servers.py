"""Database servers: any under SQLAlchemy, and PostgreSQL under psycopg or psycopg2.

Those two are native, so the scanner sees none of their sockets.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from .. import context, patch
from ..observations import lose_sight
from . import origin, sql


def _note(system: str, host: object, port: object, database: object, text: str) -> None:
    lose_sight("it used a database server, whose state the scanner cannot see")
    name = f"{system}://{host or ''}{f':{port}' if port else ''}/{database or ''}"
    sql.about_to_send(name, text)
    sql.note(name, text, sql.parse(text))


def _adapt_sqlalchemy(sqlalchemy: Any) -> None:
    @context.guarded
    def executing(connection: Any, cursor: Any, text: str, *_: Any) -> None:
        url = connection.engine.url
        # sqlite3 reports for itself, and more exactly.
        if (
            not hasattr(getattr(cursor, "connection", None), "_agentlog")
            and url.get_driver_name() != "aiosqlite"
        ):
            _note(url.get_backend_name(), url.host, url.port, url.database, text)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", executing)


def _psycopg_executing(cursor: Any, query: Any = "", *_: Any, **__: Any) -> None:
    if "sqlalchemy" not in origin.modules(origin.library_frames()):
        server = cursor.connection.info
        text = query.as_string(cursor) if hasattr(query, "as_string") else query
        text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        _note("postgresql", server.host, server.port, server.dbname, text)


def _adapt_psycopg(psycopg: Any) -> None:
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor):
        for name in ("execute", "executemany", "stream", "copy"):
            patch.before(cursor, name, _psycopg_executing)


@cache
def _noting_cursor(base: type) -> type:
    """psycopg2's classes cannot be patched, so its connections and cursors are of subclasses."""
    cursor = type(base.__name__, (base,), {"__module__": base.__module__})
    for name in ("execute", "executemany", "copy_expert"):
        patch.before(cursor, name, _psycopg_executing)
    patch.before(cursor, "callproc", lambda it, name, *_: _psycopg_executing(it, f"call {name}"))
    patch.before(
        cursor,
        "copy_from",
        lambda it, file, table, *_, **__: _psycopg_executing(it, f"copy {table} from stdin"),
    )
    return cursor


def _adapt_psycopg2(psycopg2: Any) -> None:
    @cache
    def noting_connection(base: Any) -> type:
        def cursor(
            self: Any, name: Any = None, cursor_factory: Any = None, *more: Any, **options: Any
        ) -> Any:
            # Only the connection knows which class of cursor it would make.
            given = {"cursor_factory": cursor_factory} if cursor_factory else {}
            kind: Any = type(base.cursor(self, **given))
            options |= dict(zip(("withhold", "scrollable"), more, strict=False))
            return base.cursor(self, name, cursor_factory=_noting_cursor(kind), **options)

        return type(base.__name__, (base,), {"__module__": base.__module__, "cursor": cursor})

    def connect(
        original: patch.Around, /, dsn: Any, connection_factory: Any = None, **keywords: Any
    ) -> Any:
        base = connection_factory or psycopg2.extensions.connection
        factory = noting_connection(base) if isinstance(base, type) else base
        return original(dsn, connection_factory=factory, **keywords)

    patch.wrap(psycopg2, "_connect", connect)


def install() -> None:
    patch.on_import("psycopg2", _adapt_psycopg2)
    patch.on_import("sqlalchemy", _adapt_sqlalchemy)
    patch.on_import("psycopg", _adapt_psycopg)
