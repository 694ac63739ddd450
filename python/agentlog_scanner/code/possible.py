"""What a piece of code may do, with the user's functions that it calls, told from its text.

A step that could have done any of it, and did not, may have been wrong not to.
"""

from __future__ import annotations

import ast
import re
from functools import cache
from typing import Any

from . import names
from .sites import Site, Source, function_names, sources

_WRITES_FILE = re.compile(
    r"to_(csv|parquet|json|excel|pickle|feather|hdf|orc)|(write|sink)_\w+|save\w*|dump"
    r"|mkdir|makedirs|unlink|rmdir|rmtree|touch|symlink(_to)?|copyfile|copy2|copytree|urlretrieve"
)
# Lists and frames have methods of these names too.
_WRITES_FILE_IN_OS = {"remove", "rename", "replace", "copy", "move"}
_WRITES_DATABASE = re.compile(r"execute(many|script)?|sql|to_sql")
_QUERY = re.compile(r"(?i)\s*(select|with|from)\b")
_SETS_PROCESS = re.compile(
    r"set_\w*(options?|config)|chdir|setlocale|seterr|putenv|load_dotenv|[gs]etcontext"
)


class Possible:
    """For `nodes` of `source`. The variables of other modules are left out."""

    def __init__(self, source: Source, nodes: list[Any]) -> None:
        self.assigns = names.assigned(nodes)
        # As `names.may_change` gives it.
        self.changes = names.may_change(nodes, function_names)
        # Which of `files`, `database` and `process` it may change.
        self.writes = set(filter(None, map(_written_by, names.walk(nodes))))
        for site in _called_by(nodes):
            inner = of_function(site)
            self.writes |= inner.writes
            if site.source is source:
                self.assigns |= inner.globals_assigned
                self.changes = inner.globals_changed | self.changes


class Function:
    """What the body of one function may do by itself."""

    def __init__(self, site: Site) -> None:
        body, every = site.node.body, list(names.walk(site.node.body))
        assigned = names.assigned(body)
        self.globals_assigned = assigned & _declared(every, ast.Global)
        self.nonlocals_assigned = assigned & _declared(every, ast.Nonlocal)
        self.assigns_by_name = any(map(names.assigns_by_name, every))
        self.changes = names.may_change(body, function_names)
        own = {*site.code.co_varnames, *site.code.co_cellvars, *site.code.co_freevars}
        self.globals_changed = {name: it for name, it in self.changes.items() if name not in own}
        self.writes = set(filter(None, map(_written_by, every)))


of_function = cache(Function)


@cache
def writes_of(site: Site) -> set[str]:
    """What a call of it may change outside values, also through the functions that it calls."""
    return Possible(site.source, site.node.body).writes


def _declared(nodes: list[Any], kind: type) -> set[str]:
    return {name for node in nodes if type(node) is kind for name in vars(node)["names"]}


def _called_by(nodes: list[Any]) -> list[Site]:
    """The user's functions that `nodes` may call at any depth, going by names alone."""
    found: dict[Site, None] = {}
    pending = [nodes]
    while pending:
        calls = (it for it in names.walk(pending.pop()) if isinstance(it, ast.Call))
        called = set(map(names.callee, calls)) & function_names
        for source in sources.values() if called else ():
            for site in source.sites.values():
                if site.short_name in called and site not in found and hasattr(site, "code"):
                    found[site] = None
                    pending.append(site.node.body)
    return list(found)


def _written_by(node: Any) -> str | None:
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        holder = getattr(node.value, "attr", None) or getattr(node.value, "id", None)
        return "process" if holder == "environ" else None
    if not isinstance(node, ast.Call):
        return None
    name, given = names.callee(node), [*node.args, *(it.value for it in node.keywords)]
    texts = [it.value for it in given if isinstance(it, ast.Constant) and type(it.value) is str]
    is_opened = name == "open" and any(re.fullmatch(r"[bt+]*[wax][bt+]*", it) for it in texts)
    is_by_os = name in _WRITES_FILE_IN_OS and names.root_name(node.func) in ("os", "shutil")
    if is_opened or is_by_os or _WRITES_FILE.fullmatch(name):
        return "files"
    if _WRITES_DATABASE.fullmatch(name):
        return None if any(map(_QUERY.match, texts[:1])) else "database"
    return "process" if _SETS_PROCESS.fullmatch(name) else None
