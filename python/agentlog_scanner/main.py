"""Sets the scanner up, and runs the script as `python` would have."""

from __future__ import annotations

import atexit
import builtins
import os
import sys
from _frozen_importlib_external import SourceFileLoader
from contextlib import suppress
from importlib import import_module
from types import CodeType, ModuleType, TracebackType
from typing import Any, BinaryIO

from . import channel, context, loader, past, patch
from .code import notebook, sites
from .steps import hooks
from .world import (
    commands,
    draws,
    duck,
    environment,
    native,
    output,
    randomness,
    servers,
    settings,
    sources,
    spark,
    sqlite,
    system,
    variables,
    workers,
)

_NETWORK = {
    "socket": ("sockets", "adapt_socket"),
    "ssl": ("sockets", "adapt_ssl"),
    "http.client": ("connections", "adapt"),
    "urllib.request": ("plain", "adapt_urllib"),
    "requests.adapters": ("plain", "adapt_requests"),
    "urllib3.connectionpool": ("plain", "adapt_urllib3"),
    "aiohttp": ("aiohttp", "adapt"),
    "smtplib": ("mail", "adapt"),
    "mcp.client.session": ("mcp", "adapt"),
    "httpx": ("transports", "adapt"),
    "httpx2": ("transports", "adapt"),
}


_exit_code = 0


def _adapt_network(library: ModuleType) -> None:
    module, adapter = _NETWORK[library.__name__]
    getattr(import_module(f"{__package__}.network.{module}"), adapter)(library)


def _install(hello: channel.Message) -> None:
    for name, value in hello["options"].pop("child_variables").items():
        os.putenv(name, value)
    for name, value in hello["options"].items():
        setattr(context.options, name, frozenset(value) if isinstance(value, list) else value)
    # The host set these to start the interpreter; the script and its children must not see that.
    for name, value in (hello["environment"] or {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for descriptor in hello["close"]:
        os.close(descriptor)
    if served := hello["served"]:
        for name, *keys, tape in served["draws"]:
            draws.add_recorded(name, list(filter(None, keys)), bytes.fromhex(tape))
        import_module(f"{__package__}.world.listings").serve(served["listings"])
    native.start(hello["watch"])
    for part in (
        system,
        environment,
        output,
        draws,
        randomness,
        settings,
        workers,
        sqlite,
        servers,
        commands,
        sources,
        duck,
        spark,
        variables,
    ):
        part.install()
    for library in () if context.options.proxied else _NETWORK:
        patch.on_import(library, _adapt_network)
    loader.install()
    os.register_at_fork(after_in_child=_after_fork)
    # Handlers run last to first, so this one sees what the script's own do.
    atexit.register(_release_script)
    atexit.register(_finish)
    channel.send({"op": "ready", "python": sys.version.split()[0], "watched": native.log >= 0})
    context.enabled = True


def _after_fork() -> None:
    if context.enabled:
        channel.disconnect()


@context.guarded
def _finish() -> None:
    if exchange := sys.modules.get(f"{__package__}.network.exchange"):
        for give_up in list(exchange.unfinished.values()):
            give_up()
    past.interrupt()
    for body in hooks.module_bodies:
        body.at_exit()
    channel.send({"op": "end", "faults": context.faults, "exit_code": _exit_code})
    context.enabled = False
    if context.options.awaits_host:
        channel.await_close()


def _release_script() -> None:
    """Lets go of the script's globals, so that Python closes its files and runs its finalizers.

    The collector does not look into code, whose hooks lead back to the globals.
    """
    for source in sites.sources.values():
        source.namespace = {}
    for holder in context.holders:
        holder.clear()


def _note_exit(error: BaseException) -> None:
    """Keeps the code that the interpreter will exit with, for a host that is not its parent."""
    global _exit_code
    code = error.code if isinstance(error, SystemExit) else 1
    _exit_code = code & 255 if isinstance(code, int) else int(code is not None)
    if isinstance(error, KeyboardInterrupt):
        _exit_code = 130


def _unshadow(folder: str, loaded: set[str]) -> None:
    """A script may have a module of its own with the name of one that the scanner imported."""
    try:
        own = {name.removesuffix(".py") for name in os.listdir(folder) if name.endswith(".py")}
    except OSError:
        return
    for name in [
        name for name in sys.modules if name not in loaded and name.partition(".")[0] in own
    ]:
        if getattr(sys.modules[name].__spec__, "origin", None) not in ("built-in", "frozen"):
            del sys.modules[name]


def _without_scanner(error: BaseException | None, seen: set[int]) -> None:
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        kept, trace = [], error.__traceback__
        while trace is not None:
            frame = trace.tb_frame
            if not context.is_own(frame) and frame.f_globals is not _BOOT:
                kept.append(trace)
            trace = trace.tb_next
        for outer, inner in zip(kept, [*kept[1:], None], strict=True) if kept else ():
            outer.tb_next = inner
        error.__traceback__ = kept[0] if kept else None
        _without_scanner(error.__cause__, seen)
        error = error.__context__


def _hide_from_traceback() -> None:
    original = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        sys.excepthook = original
        _without_scanner(error, set())
        original(kind, error, error.__traceback__)

    sys.excepthook = hook


def _flush_streams() -> None:
    """Python does this after a file, so what that printed comes before any traceback."""
    for stream in (sys.stderr, sys.stdout):
        with suppress(Exception):
            stream.flush()


def _compiled_script(path: str, data: bytes) -> CodeType:
    if not notebook.is_notebook(path):
        return loader.instrumented("__main__", path, data)
    # A kernel starts in the notebook's folder, and its figures open no window.
    os.chdir(os.path.dirname(path))
    os.environ.setdefault("MPLBACKEND", "agg")
    try:
        return loader.instrumented_notebook(path, data)
    except notebook.Unsupported as reason:
        raise SystemExit(f"error: no cell of {os.path.basename(path)} was run: {reason}") from None


_BOOT_MODULE = sys.modules["__main__"]
_BOOT = vars(_BOOT_MODULE)


def run(host: BinaryIO, loaded: set[str]) -> None:
    hello = channel.connect(host)
    _install(hello)
    context.thread.busy = True
    script, module = hello["script"], hello["module"]
    main: Any = ModuleType("__main__")
    main.__builtins__ = builtins
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    sys.modules["__main__"] = main
    # An interpreter that was started by another program still has the name of its script.
    own_words = 2 + (1 + bool(module)) * context.options.attached
    sys.argv[:] = [script or "-m", *sys.argv[own_words:]]
    sys.orig_argv[sys.orig_argv.index("-c") :] = [
        *(["-m", module] if module else [script]),
        *sys.argv[1:],
    ]
    is_file = bool(script) and os.path.isfile(script) and not script.endswith((".zip", ".pyz"))
    folder = (
        os.path.dirname(os.path.realpath(script)) if is_file else os.path.abspath(script or ".")
    )
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, folder)
        _unshadow(folder, loaded)
    try:
        if is_file:
            path = os.path.join(os.getcwd(), script)
            main.__file__, main.__cached__ = path, None
            main.__loader__ = SourceFileLoader("__main__", path)
            code = _compiled_script(path, main.__loader__.get_data(path))
            context.thread.busy = False
            try:
                exec(code, vars(main))
            finally:
                _flush_streams()
        else:
            runpy: Any = import_module("runpy")
            context.thread.busy = False
            runpy._run_module_as_main(module or "__main__", bool(module))
    except BaseException as error:
        context.thread.busy = False
        _note_exit(error)
        _hide_from_traceback()
        raise
