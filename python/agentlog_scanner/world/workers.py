"""Threads work for the step that gave them the work. Other processes cannot be seen into."""

from __future__ import annotations

import threading
from typing import Any

from .. import context, patch
from ..observations import lose_sight
from . import origin, system


class _OnBehalf:
    """`work`, to be run for the step that is current now."""

    def __init__(self, work: Any) -> None:
        self.work, self.step, self.suspended = work, context.current.get(), context.suspended.get()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        step, suspended = context.current.set(self.step), context.suspended.set(self.suspended)
        try:
            return self.work(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            context.current.reset(step)
            context.suspended.reset(suspended)


def _start(original: patch.Around, thread: threading.Thread) -> Any:
    # A pool's threads get a step with each piece of work; tqdm's only redraws its bars.
    target = getattr(thread, "_target", None) or thread
    module = str(getattr(target, "__module__", ""))
    if not module.startswith(("concurrent.futures", "tqdm")):
        step, run = context.current.get(), thread.run

        def run_for_step() -> None:
            context.current.set(step)
            del thread.run
            run()

        thread.run = run_for_step  # type: ignore[method-assign]
        if step and not module.startswith(("multiprocessing", "anyio")):
            for around in step.chain():
                around.threads.append(thread)
    return original(thread)


def _submit(original: patch.Around, pool: Any, work: Any, /, *args: Any, **keywords: Any) -> Any:
    if any(base.__name__ == "InterpreterPoolExecutor" for base in type(pool).__mro__):
        lose_sight("it gave work to another interpreter")
        return original(pool, work, *args, **keywords)
    future = original(pool, _OnBehalf(work), *args, **keywords)
    if step := context.innermost():
        step.pending.append(future.done)
    return future


def _queue(
    original: patch.Around, connection: Any, work: Any, /, *args: Any, **keywords: Any
) -> Any:
    return original(connection, _OnBehalf(work), *args, **keywords)


def _in_another_process(*_: Any, **__: Any) -> None:
    system.started_process()


def _socket_address(original: patch.Around, family: str) -> Any:
    """A socket's file cannot be moved into a scratch folder, so there the fork server has none."""
    if context.options.scratch and origin.is_fork_server(origin.library_frames()):
        return f"\0{original(family)}"
    return original(family)


def _scheduled(loop: Any, *_: Any, **__: Any) -> None:
    """A plain function that a coroutine calls can leave work for the loop to do later."""
    if loop.is_running():
        for step in context.enclosing():
            if step.is_async:
                break
            step.unseen = step.unseen or "it left work to an event loop"
            step.leaves_state = True


def install() -> None:
    patch.wrap(threading.Thread, "start", _start)
    patch.on_import(
        "concurrent.futures.thread", lambda it: patch.wrap(it.ThreadPoolExecutor, "submit", _submit)
    )
    patch.on_import("aiosqlite.core", lambda it: patch.wrap(it.Connection, "_execute", _queue))
    for pools in ("concurrent.futures.process", "joblib.externals.loky.process_executor"):
        patch.on_import(
            pools, lambda it: patch.before(it.ProcessPoolExecutor, "submit", _in_another_process)
        )
    patch.on_import(
        "multiprocessing.process",
        lambda it: patch.before(it.BaseProcess, "start", _in_another_process),
    )
    patch.on_import(
        "multiprocessing.connection",
        lambda it: patch.wrap(it, "arbitrary_address", _socket_address),
    )
    patch.on_import(
        "asyncio.base_events", lambda it: patch.before(it.BaseEventLoop, "create_task", _scheduled)
    )
