"""Which variables a piece of code needs, assigns and may change in place, told from its text."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)

_CHANGES_ITS_OBJECT = re.compile(
    r"(append|extend|pop)(left|item)?|add|insert|remove|discard|clear|sort|reverse|rotate|fill"
    r"|put|setdefault|subtract|(\w+_)?update|(partial_)?fit|set_params|(insert|replace)_column"
)
_CHANGES_ITS_ARGUMENT = re.compile(
    r"(set|del)attr|shuffle|heap(push|pop|ify)|insort|copyto|putmask|place|fill_diagonal"
)
# What these give holds the very objects that their arguments hold.
_PASS_ON_ITEMS = {"enumerate", "zip", "reversed", "sorted", "items", "values", "get", "list"}
# Their text can name the caller's variables, as in `df.query("x > @limit")`.
TAKE_QUERIES = {"sql", "query", "execute", "eval"}
# With these, code can reach a variable that its text does not name.
REACH_ALL_VARIABLES = {"globals", "locals", "vars", "dir", "eval", "exec"}


def walk(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """All that is evaluated with `nodes`, which leaves out the bodies of functions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        inner = ast.iter_child_nodes(node)
        is_function = isinstance(node, FUNCTIONS)
        pending += (it for it in inner if not (is_function and isinstance(it, ast.stmt)))


def callee(node: ast.Call) -> str:
    return str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))


def root_name(node: Any) -> str | None:
    """`a` for `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that `nodes` may assign or delete. Those of a comprehension are its own."""
    every = list(walk(nodes))
    targets = (it.target for it in every if isinstance(it, ast.comprehension))
    private = {id(name) for target in targets for name in ast.walk(target)}
    names = (it for it in every if isinstance(it, ast.Name) and id(it) not in private)
    stored = {it.id for it in names if not isinstance(it.ctx, ast.Load)}
    return stored.union(filter(None, map(bound_name, every)))


def bound_name(node: Any) -> str | None:
    """The variable that a definition, a pattern or a handler sets."""
    if isinstance(node, (*DEFINITIONS, ast.MatchAs, ast.MatchStar, ast.ExceptHandler)):
        return node.name
    return node.rest if isinstance(node, ast.MatchMapping) else None


def assigns_by_name(node: Any) -> bool:
    """Whether it can assign a global that it does not name, as `globals()[name] = 1` does."""
    if isinstance(node, ast.Call) and callee(node) == "exec":
        return True
    calls = (it for it in _changed_by(node) if isinstance(it, ast.Call) and not it.args)
    return any(callee(it) in REACH_ALL_VARIABLES for it in calls)


def may_change(nodes: list[Any], user_functions: Collection[str]) -> dict[str, bool]:
    """The variables whose values `nodes` may change in place, whether or not they do in one run.

    Each maps to whether the change may lie in an object that the value holds.
    """
    every = list(walk(nodes))
    targets = [target for node in every for target in _changed_by(node)]
    # A function that is called says for itself what it may change. One under a condition may not
    # get the chance to.
    for node in walk(it for it in every if isinstance(it, (ast.If, *LOOPS))):
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and callee(call) in user_functions:
            targets += [*call.args, *filter(None, [getattr(call.func, "value", None)])]
    found: dict[str, bool] = {}
    for target in targets:
        if name := root_name(target):
            found[name] = found.get(name, False) or not isinstance(target, ast.Name)
    aliases, pending = _aliases(every), list(found)
    while pending:
        for holder in aliases.pop(pending.pop(), ()):
            found[holder] = True
            pending.append(holder)
    return found


def _changed_by(node: Any) -> list[Any]:
    """The expressions whose values `node` itself changes."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return [node.value]
    if isinstance(node, ast.AugAssign):
        return [node.target]
    if not isinstance(node, ast.Call):
        return []
    keywords = {it.arg: it.value for it in node.keywords}
    is_in_place = getattr(keywords.get("inplace"), "value", "inplace" in keywords)
    changed = [keywords["out"]] if "out" in keywords else []
    if _CHANGES_ITS_ARGUMENT.fullmatch(callee(node)):
        changed += node.args[:1]
    if isinstance(node.func, ast.Attribute) and (
        is_in_place or _CHANGES_ITS_OBJECT.fullmatch(node.func.attr)
    ):
        changed.append(node.func.value)
    return changed


def _aliases(nodes: list[Any]) -> dict[str, set[str]]:
    """For each variable that is given a part of another's value: those others."""
    aliases: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.For):
            names, source = assigned([node.target]), node.iter
        elif isinstance(node, ast.Assign):
            names, source = assigned(node.targets), node.value
        else:
            continue
        for name in names:
            aliases.setdefault(name, set()).update(_holders(source))
    return aliases


def _holders(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Call) and callee(node) in _PASS_ON_ITEMS:
        for part in (getattr(node.func, "value", None), *node.args):
            yield from _holders(part)
    elif name := root_name(node):
        yield name


def surely_assigned(statements: Iterable[Any]) -> set[str]:
    """The variables that `statements` have assigned or deleted once they have run to their end."""
    targets = []
    for node in statements:
        if isinstance(node, ast.Assign | ast.Delete):
            targets += node.targets
        elif isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
            targets.append(node.target)
        elif isinstance(node, ast.With):
            targets += filter(None, [node.items[0].optional_vars])
    return assigned(targets)


def needed(statements: Iterable[Any]) -> set[str]:
    """The variables that `statements` may read before they assign them.

    A function or a generator can run at any later time, so all that it names counts.
    """
    found, ready = set[str](), set[str]()
    for node in statements:
        found |= _needed_by(node) - ready
        ready |= surely_assigned([node])
    return found


def _needed_by(node: Any) -> set[str]:
    if isinstance(node, ast.For):
        in_body = needed(node.body) - assigned([node.target])
        return named_in([node.iter, node.target]) | in_body | needed(node.orelse)
    if isinstance(node, ast.With):
        bound = assigned(filter(None, (it.optional_vars for it in node.items)))
        return named_in(node.items) | (needed(node.body) - bound)
    if isinstance(node, ast.If | ast.While):
        return named_in([node.test]) | needed(node.body) | needed(node.orelse)
    return named_in([node])


def named_in(nodes: Iterable[ast.AST]) -> set[str]:
    """Each name that `nodes` read, with the words of any query."""
    names = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign):
            names.update(filter(None, [root_name(node.target)]))
        elif isinstance(node, ast.Call) and callee(node) in TAKE_QUERIES:
            texts = (it.value for it in ast.walk(node) if isinstance(it, ast.Constant))
            names.update(word for text in texts for word in re.findall(r"\w+", str(text)))
    return names


def jump_in(nodes: Iterable[ast.AST]) -> str | None:
    """The farthest of `return`, `break` and `continue` by which control may leave `nodes`."""
    found, pending = set(), [(node, False) for node in nodes]
    while pending:
        node, is_in_loop = pending.pop()
        if isinstance(node, ast.Return) or (
            isinstance(node, ast.Break | ast.Continue) and not is_in_loop
        ):
            found.add(type(node).__name__.lower())
        if not isinstance(node, (*DEFINITIONS, ast.expr)):
            is_in_loop |= isinstance(node, LOOPS)
            pending += ((inner, is_in_loop) for inner in ast.iter_child_nodes(node))
    return next((jump for jump in ("return", "break", "continue") if jump in found), None)
