"""Database servers: any under SQLAlchemy, and PostgreSQL under psycopg, which is native."""

from __future__ import annotations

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


def install() -> None:
    patch.on_import("sqlalchemy", _adapt_sqlalchemy)
    patch.on_import("psycopg", _adapt_psycopg)
