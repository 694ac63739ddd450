"""In a replay, a folder lists its files in the order that was recorded."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from .. import context, patch


class _Entries:
    def __init__(self, entries: list[Any]) -> None:
        self.entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self.entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.entries = iter(())


def _name(entry: Any) -> str:
    return os.fsdecode(entry if isinstance(entry, str | bytes) else entry.name)


def serve(recorded: dict[str, list[str]]) -> None:
    def ordered(original: patch.Around, path: Any = ".") -> Any:
        given = "" if isinstance(path, int) else os.fsdecode(path or ".")
        names = recorded.get(given.removeprefix(context.options.scratch))
        if names is None:
            return original(path)
        ranks = {name.rstrip("/"): rank for rank, name in enumerate(names)}
        found = sorted(
            original(path),
            key=lambda it: ranks.get(_name(it), len(ranks)),
        )
        return found if original.__name__ == "listdir" else _Entries(found)

    patch.wrap(os, "listdir", ordered)
    patch.wrap(os, "scandir", ordered)
