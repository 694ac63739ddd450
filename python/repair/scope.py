"""Finds a function or statement in a module, and replaces it and nothing else.

It runs in the interpreter that the module is for, as only that knows what parses. It reads one
request on standard input, and prints the answer or a `problem`. None of the module is executed.
"""

from __future__ import annotations

import ast
import io
import json
import re
import sys
import tokenize
import warnings
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
MAX_OUTLINE_LINES = 80
CELL_MARK = re.compile(r"#\s*%%")


class Problem(Exception):
    pass


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def indent_of(text: str) -> str:
    """That of its first line of code."""
    found = re.search(r"^([ \t]*)[^\s#]", text, re.MULTILINE)
    return found[1] if found else ""


def statements(text: str) -> list[ast.stmt]:
    """Parses a block at any indentation."""
    if not indent_of(text):
        return ast.parse(text).body
    try:
        block, *outside = ast.parse(f"if 1:\n{text}").body
    except SyntaxError as error:
        error.lineno = (error.lineno or 2) - 1
        raise
    if outside or not isinstance(block, ast.If) or block.orelse:
        raise Problem(
            "part of it is indented less than its first line, and so lies outside the scope"
        )
    return block.body


def first_line(node: ast.stmt) -> int:
    return min(it.lineno for it in [node, *getattr(node, "decorator_list", ())])


def find(source: str, line: int, is_statement: bool) -> tuple[int, int]:
    """The slice of lines of the smallest such scope around `line` that parses by itself."""
    lines, wanted = lines_of(source), ast.stmt if is_statement else FUNCTIONS
    nodes = [it for it in ast.walk(ast.parse(source)) if isinstance(it, wanted)]
    spans = [(first_line(it) - 1, it.end_lineno or it.lineno) for it in nodes]
    for start, end in sorted(spans, key=lambda it: it[1] - it[0]):
        try:
            if start < line <= end and statements("".join(lines[start:end])):
                return start, end
        except (SyntaxError, Problem):
            continue
    raise Problem(f"line {line} is in no scope that can be replaced")


def find_cell(source: str, line: int) -> tuple[int, int]:
    """The slice of lines of the statements between the `# %%` at or above `line` and the next."""
    lines, body = lines_of(source), ast.parse(source).body
    marks = [
        number
        for number, text in enumerate(lines, 1)
        if CELL_MARK.match(text)
        and not any(first_line(it) <= number <= (it.end_lineno or 0) for it in body)
    ]
    above = max((it for it in marks if it <= line), default=0)
    below = min((it for it in marks if it > line), default=len(lines) + 1)
    inside = [it for it in body if above < first_line(it) < below]
    if not inside:
        raise Problem(f"the cell at line {line} has no statement")
    return first_line(inside[0]) - 1, inside[-1].end_lineno or inside[-1].lineno


def reindented(text: str, indent: str) -> list[str]:
    """The lines inside a string are left as they are."""
    old, inside = indent_of(text), set[int]()
    opened: list[int] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            opened.append(token.start[0])
        elif kind == "STRING" or kind.endswith("STRING_END"):
            start = token.start[0] if kind == "STRING" else opened.pop()
            inside.update(range(start, token.end[0]))
    return [
        line if at in inside or not line.strip() else indent + line.removeprefix(old)
        for at, line in enumerate(lines_of(text))
    ]


def replace(source: str, start: int, end: int, replacement: str, is_statement: bool) -> str:
    lines = lines_of(source)
    text = re.sub(r"\r\n?", "\n", replacement).strip("\n").rstrip() + "\n"
    before, after = statements("".join(lines[start:end])), statements(text)
    old, new = ([it.name for it in side if isinstance(it, DEFINITIONS)] for side in (before, after))
    if not is_statement and (
        len(after) != 1 or new != old or type(after[0]) is not type(before[0])
    ):
        raise Problem(f"it must be the one function `{old[0]}`, with nothing outside it")
    if not after or not set(new) <= set(old):
        raise Problem("it must be statements that define no new function or class")
    if list(map(ast.dump, before)) == list(map(ast.dump, after)):
        raise Problem("it changes nothing")
    ending = "\r\n" if lines[start].endswith("\r\n") else "\n"
    block = "".join(reindented(text, indent_of(lines[start]))).replace("\n", ending)
    if not lines[end - 1].endswith(("\r", "\n")):
        block = block.removesuffix(ending)
    return "".join([*lines[:start], block, *lines[end:]])


def outline(source: str, start: int, end: int) -> str:
    """The first line of each import, assignment and definition at the top, but for the scope."""
    lines, kinds = lines_of(source), (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
    tops = [it for it in ast.parse(source).body if isinstance(it, (*kinds, *DEFINITIONS))]
    shown = [lines[it.lineno - 1].rstrip() for it in tops if not start < it.lineno <= end]
    return "\n".join(it[:200] for it in shown[:MAX_OUTLINE_LINES])


def answer(request: dict[str, Any]) -> dict[str, Any]:
    source = request["source"].removeprefix("\ufeff")
    mark = request["source"][: len(request["source"]) - len(source)]
    if "line" in request:
        if request.get("is_cell"):
            start, end = find_cell(source, request["line"])
        else:
            start, end = find(source, request["line"], request["is_statement"])
        if "replacement" not in request:
            text = "".join(lines_of(source)[start:end])
            return {"first_line": start + 1, "source": text, "outline": outline(source, start, end)}
        source = replace(source, start, end, request["replacement"], request["is_statement"])
    compile(source, "<module>", "exec", dont_inherit=True)
    return {"source": mark + source}


def main() -> None:
    warnings.simplefilter("ignore")
    try:
        reply = answer(json.load(sys.stdin.buffer))
    except Problem as problem:
        reply = {"problem": str(problem)}
    except SyntaxError as error:
        reply = {"problem": f"it does not parse: line {error.lineno}: {error.msg}"}
    except (ValueError, RecursionError, MemoryError, tokenize.TokenError) as error:
        reply = {"problem": f"it does not parse: {error}"}
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    main()
