"""Rewrites each user module as it is loaded, and runs the adapters of each library."""

from __future__ import annotations

import builtins
import sys
import warnings
from _frozen_importlib_external import SourceFileLoader, decode_source
from collections.abc import Callable
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any

from . import context, libraries, patch
from .code import notebook
from .code.rewrite import Rewriter
from .code.sites import Source
from .steps import hooks
from .world import disk, mentions, sources


def instrumented(name: str, path: str, data: bytes) -> CodeType:
    """A syntax error is raised as Python would raise it."""
    # Compiling the text as it is gives the script its errors and warnings, once.
    plain = compile(data, path, "exec", dont_inherit=True)
    return (
        _try_to_rewrite(lambda: Source(name, path, decode_source(data), _place(path)), data)
        or plain
    )


def instrumented_notebook(path: str, data: bytes) -> CodeType:
    """Also gives the process what a notebook's kernel would have."""
    source = notebook.Notebook(path, data, _place(path))
    entry = (len(source.text), None, source.text.splitlines(keepends=True), source.path)
    import_module("linecache").cache[source.path] = entry
    # Python's own hook reads the lines of a traceback from the disk.
    sys.excepthook = import_module("traceback").print_exception
    vars(builtins)["display"] = notebook.display
    plain = source.plain_code()
    return _try_to_rewrite(lambda: source, data) or plain


def _place(path: str) -> str:
    return disk.place(disk.real(path))


def _try_to_rewrite(new_source: Callable[[], Source], data: bytes) -> CodeType | None:
    was_busy, context.thread.busy = context.thread.busy, False
    try:
        return _rewritten(new_source, data)
    finally:
        context.thread.busy = was_busy


@context.guarded
def _rewritten(new_source: Callable[[], Source], data: bytes) -> CodeType:
    source = new_source()
    sources.announce(source.place, data)
    mentions.read(source.text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        is_script = context.options.finds_stages and source.name == "__main__"
        return Rewriter(source, hooks.FunctionHook).compile(
            source.parse(), hooks.ModuleHook(source), is_script
        )


def _get_code(loader: Any, name: str | None = None) -> Any:
    if not context.enabled or not libraries.is_user_file(loader.path):
        return super(SourceFileLoader, loader).get_code(name)  # type: ignore[arg-type,unused-ignore]
    token = context.suspended.set(True)
    try:
        data = loader.get_data(loader.path)
    finally:
        context.suspended.reset(token)
    return instrumented(loader.name, loader.path, data)


def _adapt(module: ModuleType) -> None:
    was_busy, context.thread.busy = context.thread.busy, False
    try:
        for adapter in patch.adapters.get(module.__name__, ()):
            context.guarded(adapter)(module)
    finally:
        context.thread.busy = was_busy


def _create_module(loader: Any, spec: Any) -> None:
    """The last hook before a module runs; so only the loaders of adapted modules are changed."""
    if spec.name in patch.adapters and not libraries.is_user_file(loader.path):

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            _adapt(module)

        loader.exec_module = exec_module


def install() -> None:
    SourceFileLoader.get_code = _get_code  # type: ignore[method-assign,assignment]
    SourceFileLoader.create_module = _create_module  # type: ignore[method-assign,assignment]
