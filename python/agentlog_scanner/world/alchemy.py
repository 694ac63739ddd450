"""SQLAlchemy, on any database but SQLite."""

from __future__ import annotations

from typing import Any

from .. import context, patch
from ..observations import lose_sight
from . import sql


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


def install() -> None:
    patch.on_import("sqlalchemy", _adapt_sqlalchemy)
