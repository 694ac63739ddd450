"""What the user's modules say about libraries, read from their text before any of it runs.

Names are not told apart by scope or by module. That can only make more of a library watched.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..code.references import Chain

# How many times a name is followed from one alias to the next.
_MAX_ALIASES = 3
_COLLECTS = frozenset({"append", "add", "extend", "update", "write"})


class Mention(NamedTuple):
    """A name with the attributes that are taken from it, and whether the last one is assigned."""

    chain: Chain
    is_assigned: bool


attributes: set[str] = set()
# Those of them that are taken from a name, as in `a.b`, and not from a result, as in `a().b`.
attributes_of_names: set[str] = set()
# The last name of each function that is called, and the calls whose result is thrown away.
called: set[str] = set()
called_for_effect: set[Chain] = set()
# For the last name of a function: the variables that the callbacks which it is given refer to.
callback_variables: dict[str, set[str]] = {}
# Each is told once of each mention that starts at an import. Its chain starts with that module.
watchers: list[Callable[[Mention], None]] = []

_imports: dict[str, set[Chain]] = {}
_aliases: dict[str, set[Chain]] = {}
_star_imports: set[str] = set()
_mentions: dict[str, set[Mention]] = {}
_told: set[Mention] = set()


def read(text: bytes | str) -> None:
    """Call with each module of the user, before it runs."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return
    names = set(_walk(tree))
    for mention in [it for name in sorted(names) for it in _mentions.get(name, ())]:
        for chain in imported(mention.chain):
            if (found := Mention(chain, mention.is_assigned)) not in _told:
                _told.add(found)
                for watch in watchers:
                    watch(found)


def imported(chain: Chain, depth: int = _MAX_ALIASES) -> set[Chain]:
    """What `chain` may stand for, each as a module's full name and the attributes taken from it."""
    name, rest = chain[0], chain[1:]
    if name.startswith("+"):
        return {(name[1:], *rest)}
    found = {(*start, *rest) for start in _imports.get(name, ())}
    for start in _aliases.get(name, ()) if depth else ():
        found |= imported((*start, *rest), depth - 1)
    return found or {(module, *chain) for module in _star_imports}


def _walk(tree: ast.AST) -> Iterator[str]:
    """Notes all that the module says. Gives each name that it mentions or imports."""
    pending: list[Any] = [tree]
    while pending:
        node = pending.pop()
        if chain := _chain(node):
            attributes.update(chain[1:])
            attributes_of_names.update(chain[1:])
            is_assigned = not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            _mentions.setdefault(chain[0], set()).add(Mention(chain, is_assigned))
            yield chain[0]
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from _note_import(node)
        elif isinstance(node, ast.Attribute):
            attributes.add(node.attr)
        elif isinstance(node, ast.Call):
            _note_call(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called_for_effect.update(filter(None, [_chain(node.value.func)]))
        elif isinstance(node, ast.Assign) and (value := _chain(node.value)):
            for target in node.targets:
                if isinstance(target, ast.Name):
                    _aliases.setdefault(target.id, set()).add(value)
        pending += ast.iter_child_nodes(node)


def _note_import(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.Import):
            _imports.setdefault(name, set()).add((alias.name if alias.asname else name,))
        elif node.level:
            # The other module of the user has the import that this name comes from.
            _aliases.setdefault(name, set()).add((alias.name,))
        elif alias.name == "*":
            _star_imports.add(node.module or "")
        else:
            _imports.setdefault(name, set()).add((node.module or "", alias.name))
        yield name


def _note_call(call: ast.Call) -> None:
    name = _last_name(call.func)
    called.add(name)
    for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
        is_method = isinstance(argument, ast.Attribute) and argument.attr in _COLLECTS
        if is_method or isinstance(argument, ast.Lambda):
            used = (it.id for it in ast.walk(argument) if isinstance(it, ast.Name))
            callback_variables.setdefault(name, set()).update(used)
        elif isinstance(argument, ast.Call) and _last_name(argument.func) == "getcontext":
            # To print decimal's context is to read its flags.
            attributes.add("flags")


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _chain(node: ast.AST) -> Chain | None:
    """For `a.b.c`, and for `getattr(a.b, "c")`, `vars(a.b)` and `sys.modules["a"].b`."""
    rest: list[str] = []
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.Attribute):
            rest.append(node.attr)
            node = node.value
            continue
        if rest and (module := _module_named(node)):
            return (f"+{module}", *reversed(rest))
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            return None
        name = getattr(node.args[1], "value", None) if len(node.args) == 2 else None
        if node.func.id == "getattr" and isinstance(name, str):
            rest.append(name)
        elif node.func.id == "vars" and len(node.args) == 1:
            rest.append("__dict__")
        else:
            return None
        node = node.args[0]
    return (node.id, *reversed(rest))


def _module_named(node: ast.AST) -> str | None:
    """The module that `node` finds by a constant name."""
    name: object = None
    if isinstance(node, ast.Subscript) and _last_name(node.value) == "modules":
        name = getattr(node.slice, "value", None)
    elif isinstance(node, ast.Call) and _last_name(node.func) in ("import_module", "__import__"):
        name = getattr(node.args[0], "value", None) if node.args else None
    return name if isinstance(name, str) else None
