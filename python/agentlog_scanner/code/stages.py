"""Tells whether a script does its work at the top level.

The top-level statements of such a script, or its cells, are its stages. In any other script the
stages are the calls, and a statement only lies between them.
"""

from __future__ import annotations

import ast
import builtins
import os
import re
from typing import Any

from . import names
from .sites import Source, sources

# The stages of an agent are its model calls and its tools.
_AGENT_LIBRARIES = re.compile(
    r"openai|anthropic|litellm|ollama|langchain\w*|langgraph|pydantic_ai|agents|(fast)?mcp"
)
_READS_BY_OTHER_WAYS = re.compile(r"(import|from) __main__|sys\.modules|f_globals|@\{")


def is_main_guard(node: ast.AST) -> bool:
    """Whether it is `if __name__ == "__main__":`."""
    return isinstance(node, ast.If) and names.named_in([node.test]) == {"__name__"}


def top_level(statements: list[Any]) -> list[Any]:
    """`statements`, with those under a main guard in the place of that guard."""
    groups = (top_level(it.body + it.orelse) if is_main_guard(it) else [it] for it in statements)
    return [node for group in groups for node in group]


def is_flat(source: Source, statements: list[ast.stmt]) -> bool:
    """Whether a script without cells leaves most of its work to libraries, called at its top."""
    if any(map(_AGENT_LIBRARIES.fullmatch, _imports(statements).values())):
        return False
    own = {it.name for it in names.walk(statements) if isinstance(it, names.DEFINITIONS)}
    own |= _imported_from_user(source, statements)
    of_user = of_library = 0
    for node in top_level(statements):
        parts = () if isinstance(node, names.DEFINITIONS) else names.walk([node])
        called = {names.root_name(it.func) for it in parts if isinstance(it, ast.Call)}
        if not own.isdisjoint(called):
            of_user += 1
            # The methods of what it made are the user's code too.
            if any(isinstance(it, ast.ClassDef) and it.name in called for it in statements):
                own |= names.assigned([node])
        elif not called <= vars(builtins).keys():
            of_library += 1
    if not of_user:
        return of_library > 0 or not any(isinstance(it, names.FUNCTIONS) for it in statements)
    has_entry_point = "main" in own or any(map(is_main_guard, statements))
    return of_library > 2 * of_user and not has_entry_point


def _imports(statements: list[ast.stmt]) -> dict[str, str]:
    """For each variable that an import sets, the top-level package. A relative one is empty."""
    found: dict[str, str] = {}
    for node in names.walk(statements):
        if isinstance(node, ast.Import):
            tops = ((it.asname, it.name.partition(".")[0]) for it in node.names)
            found |= {alias or top: top for alias, top in tops}
        elif isinstance(node, ast.ImportFrom):
            package = "" if node.level else (node.module or "").partition(".")[0]
            found |= {it.asname or it.name: package for it in node.names}
    return found


def _imported_from_user(source: Source, statements: list[ast.stmt]) -> set[str]:
    """The variables that `statements` import from modules which lie beside the script."""
    folder = os.path.dirname(source.path)
    return {name for name, it in _imports(statements).items() if _is_beside(folder, it)}


def _is_beside(folder: str, package: str) -> bool:
    path = os.path.join(folder, package)
    return not package or os.path.isfile(f"{path}.py") or os.path.isfile(f"{path}/__init__.py")


def is_read_after(source: Source, statement: ast.stmt, name: str) -> bool:
    """Whether any code may read the value that the top-level `statement` leaves in `name`."""
    statements = top_level(source.statements)
    if statement not in statements or names.REACH_ALL_VARIABLES & names.named_in(statements):
        return True
    if any(_READS_BY_OTHER_WAYS.search(it.text) for it in sources.values()):
        return True
    every = [inner for node in statements for inner in ast.walk(node)]
    # A query may have been put together anywhere.
    texts = (it.value for it in every if isinstance(it, ast.Constant) and type(it.value) is str)
    if any(re.search(rf"(?i)(@|\b(from|join)\s+){name}\b", text) for text in texts):
        return True
    runs_later = (*names.FUNCTIONS, ast.Lambda, ast.GeneratorExp)
    if any(name in _free_names(it) for it in every if isinstance(it, runs_later)):
        return True
    later = statements[statements.index(statement) + 1 :]
    # A module of the user's that is yet to be loaded could reach into this one.
    return name in names.needed(later) or bool(_imported_from_user(source, later))


def _free_names(function: Any) -> set[str]:
    """The globals that a function, a lambda or a generator expression may read."""
    if not isinstance(function, names.FUNCTIONS):
        return names.named_in([function])
    declared = {
        name for it in ast.walk(function) if isinstance(it, ast.Global) for name in it.names
    }
    own = {it.arg for it in ast.walk(function.args) if isinstance(it, ast.arg)}
    own |= names.surely_assigned(it for it in names.walk(function.body) if isinstance(it, ast.stmt))
    return names.named_in(function.body) - (own - declared)
