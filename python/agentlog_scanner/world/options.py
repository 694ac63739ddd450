"""What a script is told from outside through a library: its arguments, variables and terminal."""

from __future__ import annotations

import os
import sys
from hashlib import sha256
from typing import Any

from .. import context, patch
from ..observations import lose_sight, observe, present
from . import environment, mentions, origin

_TERMINAL = "the size of the terminal"


def _digest(value: object) -> str:
    return sha256(ascii(value).replace(context.options.scratch, "").encode()).hexdigest()


def _arguments(_: str = "") -> str:
    return _digest([os.path.basename(word) for word in sys.argv[:1]] + sys.argv[1:])


def _module_path(name: str) -> str:
    return _digest(getattr(sys.modules.get(name.split()[-1]), "__file__", None))


def _terminal(_: str = "") -> str:
    try:
        return str(tuple(os.get_terminal_size()))
    except OSError:
        return "none"


def _read_arguments(*_: Any, **__: Any) -> None:
    observe("arguments", "the command line", _arguments())


def _asked_for_terminal(*_: Any) -> None:
    if context.running and not origin.is_housekeeping(origin.library_frames()):
        observe("terminal", _TERMINAL, _terminal())


def _opened_argument(kind: object, text: object) -> None:
    if text == "-":
        lose_sight("it opened a standard stream")


def _adapt_argparse(argparse: Any) -> None:
    for name in ("parse_known_args", "parse_known_intermixed_args", "format_help", "format_usage"):
        patch.before(argparse.ArgumentParser, name, _read_arguments)
    patch.before(argparse.FileType, "__call__", _opened_argument)


def _searched_from_caller(*_: Any, **__: Any) -> None:
    """python-dotenv looks for `.env` in the folder of the module that calls it, and above."""
    if frame := origin.user_frame():
        name = f"the path of {context.module_of(frame)}"
        observe("module path", name, _module_path(name))


def _adapt_dotenv(main: Any) -> None:
    # `find_dotenv` looks at its caller's frame, so it is one of its helpers that is wrapped.
    patch.before(main, "_walk_to_root", _searched_from_caller)
    variable = getattr(sys.modules.get("dotenv.variables"), "Variable", None)
    if hasattr(variable, "resolve"):
        environment.looked_up_later.add("resolve_variables")
        patch.before(variable, "resolve", _substituted)


def _substituted(variable: Any, *_: Any, **__: Any) -> None:
    observe("env", variable.name, environment.digest(variable.name))


def _adapt_pydantic_settings(library: Any) -> None:
    """It copies the whole environment, but a field takes only what starts with its name."""
    source = library.EnvSettingsSource

    def loading(instance: Any) -> None:
        if type(instance).__module__ != source.__module__ or "env_vars" in mentions.attributes:
            environment.note_many()

    def looking_up(instance: Any, field: Any, field_name: str) -> None:
        for _, variable, _ in instance._extract_field_info(field, field_name):
            environment.note_many(variable)

    if hasattr(source, "_load_env_vars") and hasattr(source, "_extract_field_info"):
        environment.looked_up_later.add("_load_env_vars")
        patch.before(source, "_load_env_vars", loading)
        patch.before(source, "get_field_value", looking_up)


def _adapt_omegaconf(library: Any) -> None:
    from_cli = library.OmegaConf.from_cli
    note = context.guarded(_read_arguments)

    def around(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
        note()
        return original(*args, **keywords)

    library.OmegaConf.from_cli = patch.Patched(from_cli, around, binds=False)
    patch.before(library.basecontainer.BaseContainer, "merge_with_cli", _read_arguments)


def install() -> None:
    present.update({"arguments": _arguments, "module path": _module_path, "terminal": _terminal})
    patch.before(os, "get_terminal_size", _asked_for_terminal)
    patch.on_import("argparse", _adapt_argparse)
    patch.on_import("dotenv.main", _adapt_dotenv)
    patch.on_import("pydantic_settings", _adapt_pydantic_settings)
    patch.on_import("omegaconf", _adapt_omegaconf)
