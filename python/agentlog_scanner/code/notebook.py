"""A Jupyter notebook as a module, in which each code cell is a `# %%` cell. It needs no IPython."""

from __future__ import annotations

import ast
import json
import re
import sys
from bisect import bisect_right
from types import CodeType
from typing import Any

from .sites import Source

# These magics set the notebook's own display or tools up, or only measure.
_PASSED_OVER = {"matplotlib", "config", "load_ext", "reload_ext", "autoreload", "aimport", "xmode"}
_PASSED_OVER |= {"timeit", "pip", "conda"}
# Cells with these magics are shown or measured, and set no variable.
_NOT_CODE = {"markdown", "html", "latex", "svg", "javascript", "js", "timeit"}
# These ask for help on a name, or for what Python 3 does anyway.
_NO_CODE = re.compile(r"\?{1,2}[\w.]+|[\w.]+\?{1,2}|from __future__ import (?!annotations).*")
_MAGIC = re.compile(r"(?P<indent>\s*)(?P<sign>%%|%|!)(?P<name>[\w./]*)(?P<rest>.*)")
# What a cell's last expression is passed to. A notebook shows its value, unless that is None.
_SHOW = "lambda value: value is None or print(f'{value!r}')"


class Unsupported(Exception):
    """Its argument says what a notebook holds that cannot be run."""


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def display(*values: object, **_: object) -> None:
    """Stands in for the function of that name which a notebook has without an import."""
    for value in values:
        print(repr(value))


def _code_cells(data: bytes) -> list[str]:
    try:
        notebook = json.loads(data)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = ["".join(it["source"]) for it in notebook["cells"] if it["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unsupported("it is not a notebook of format 4; save it again in Jupyter") from None
    if not str(language).lower().startswith("python"):
        raise Unsupported(f"its language is {language}, and only Python can be run")
    return cells


def _is_complete(lines: list[str]) -> bool:
    """Whether a statement can start after `lines`: no bracket, string or backslash is open."""
    import tokenize

    try:
        list(tokenize.generate_tokens(iter([f"{line}\n" for line in lines] + [""]).__next__))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _as_python(cell: str, number: int) -> list[str]:
    """The lines of a cell, with each magic replaced by a line of Python."""
    import textwrap

    lines: list[str] = []
    for line in textwrap.dedent(re.sub(r"\r\n?", "\n", cell)).split("\n"):
        if _NO_CODE.fullmatch(line.rstrip()) and _is_complete(lines):
            line = "pass"
        magic = _MAGIC.fullmatch(line)
        if magic is None or not _is_complete(lines):
            lines.append(line)
            continue
        indent, sign, name, rest = magic.groups()
        if sign == "%%" and name in _NOT_CODE:
            return []
        if sign == "!" and not re.search(r"[{$]", rest):
            lines.append(f"{indent}_ = __import__('os').system({name + rest!r})")
        elif (sign, name) == ("%", "time") and rest.strip():
            lines.append(indent + rest.strip())
        elif (sign == "%" and name in _PASSED_OVER) or (sign, name) == ("%%", "time"):
            lines.append(f"{indent}pass")
        else:
            raise Unsupported(f"cell {number} has `{line.strip()[:60]}`, which needs IPython")
    return lines


class Notebook(Source):
    """Its text is that of its code cells, one after another. Those are numbered from 1."""

    def __init__(self, path: str, data: bytes, place: str) -> None:
        lines: list[str] = []
        # The line of the marker that begins each cell.
        self.markers: list[int] = []
        for number, cell in enumerate(_code_cells(data), 1):
            lines.append(f"# %% cell {number}")
            self.markers.append(len(lines))
            lines += _as_python(cell, number)
        # A traceback would otherwise show lines of the JSON.
        super().__init__("__main__", f"{path} (cells)", "\n".join(lines) + "\n", place)
        self.label = path.rpartition("/")[2]

    def cell_starts(self) -> list[int]:
        return self.markers

    def name_of_line(self, line: int) -> str:
        number = bisect_right(self.markers, line)
        return f"{self.label}:cell-{number}:{line - self.markers[number - 1]}"

    def after_stage(self) -> None:
        """A notebook shows its figures after each cell, and the next cell begins new ones."""
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")

    def plain_code(self) -> CodeType:
        """Its code without the scanner's hooks."""
        try:
            return compile(self.parse(), self.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            place = self.name_of_line(error.lineno or 1)
            line = self.lines(error.lineno or 1, error.lineno or 1)[:60]
            raise Unsupported(f"`{line}` at {place} is not plain Python: {error.msg}") from None

    def parse(self) -> ast.Module:
        tree = super().parse()
        last_of_cell = {bisect_right(self.markers, it.lineno): it for it in tree.body}
        for node in last_of_cell.values():
            rest = self._lines[(node.end_lineno or 1) - 1].encode()[node.end_col_offset :]
            is_hidden = rest.lstrip().startswith(b";")
            if isinstance(node, ast.Expr) and not is_hidden:
                show: Any = ast.parse(_SHOW, mode="eval").body
                for part in ast.walk(show):
                    ast.copy_location(part, node)
                node.value = ast.copy_location(ast.Call(show, [node.value], []), node)
        return tree
