"""The objects that rewritten code calls."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from .. import context, libraries, past
from ..code import sites
from ..code.rewrite import CALL
from ..code.sites import Hook, Site, Source
from ..code.statements import Mark
from ..observations import lose_sight
from ..world import appends, draws, settings, system, variables
from . import reuse, serving, setting_edges, step, tools
from .body import Body, is_spent
from .call import Call, arguments
from .scope import Scope

module_bodies: list[Body] = []


class FunctionHook(Hook):
    __slots__ = ("calls", "cost")
    site: Site

    def __init__(self, site: Site | None) -> None:
        super().__init__(site)
        self.calls = self.cost = 0

    def enter(self) -> Call | None:
        if not context.enabled:
            self.on = False
        return _enter(self, sys._getframe(1), False)

    def start(self) -> None:
        """A generator's step is its start: what it does later counts for whoever drives it."""
        _enter(self, sys._getframe(1), True)

    def touch(self) -> None:
        """Properties and special methods are too small and too many to be steps."""
        _touch(self)

    source = staticmethod(draws.source)
    opener = staticmethod(appends.opener)

    @staticmethod
    def hide(listed: Any) -> Any:
        """The result of `locals()`, `vars()` or `dir()`, without the scanner's one variable."""
        if type(listed) is dict:
            listed.pop(CALL, None)
        elif type(listed) is list and CALL in listed:
            listed.remove(CALL)
        return listed


def _rest(hook: FunctionHook) -> list[step.Step]:
    """Until another step begins, the hook stays silent, in every thread. So all take note."""
    own = step.keepers(context.enclosing())
    step.touch(hook.site, own)
    for other in list(context.running):
        if other not in own and not any(other in it.chain()[1:] for it in context.running):
            step.touch(hook.site, step.keepers(other.chain()))
    hook.on = False
    step.resting.append(hook)
    return own


@context.guarded
def _touch(hook: FunctionHook) -> None:
    _rest(hook)


def _claim(site: Site, frame: FrameType) -> tools.ToolCall | None:
    caller = frame.f_back
    is_direct = caller is not None and libraries.is_user_file(caller.f_code.co_filename)
    return tools.claim(site.short_name, arguments(frame), not is_direct)


@context.guarded
def _enter(hook: FunctionHook, frame: FrameType, is_generator: bool) -> Call | None:
    asked = None if is_generator or not tools.waiting else _claim(hook.site, frame)
    if asked is None and is_spent(hook.calls, hook.cost):
        for keeper in _rest(hook)[:1]:
            keeper.capped.add(hook.site.name)
        return None
    hook.calls += 1
    call = Call(hook.site, frame, asked)
    try:
        call.start()
        hook.cost += call.cost
        if is_generator:
            call.unseen = call.not_served = "it is a generator"
            call.event.data["result_unseen"] = True
        elif past.is_served():
            serving.attempt(call)
        elif context.options.reuse:
            reuse.attempt(call)
        if call.reused or is_generator:
            call.finish()
        else:
            call.run()
    except BaseException:
        call.close()
        if not call.reused:
            raise
    if is_generator:
        step.touch(hook.site, step.keepers(context.enclosing()))
    return call


class ModuleHook:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.body: Body | None = None
        self.error: BaseException | None = None

    def begin(self) -> None:
        self.body = _begin_module(self.source, sys._getframe(1).f_globals)

    def at(self, mark: Mark) -> None:
        if self.body is not None and context.enabled:
            context.wait_for(self.body.statement)
            _at(self.body, mark)
        elif mark.loop is not None:
            mark.loop.switch_off()

    def fail(self) -> None:
        self.error = sys.exc_info()[1]

    def leave(self) -> None:
        error, self.error = self.error, None
        if self.body is not None:
            context.wait_for(self.body.statement)
            _end(self.body, error)


_at = context.guarded(Body.at)
_end = context.guarded(Body.end)


def _begin_module(source: Source, namespace: dict[str, Any]) -> Body | None:
    source.namespace = namespace
    return _open_module(source)


@context.guarded
def _open_module(source: Source) -> Body:
    reusable = [it for it in context.enclosing() if it.keeps_all]
    lose_sight(f"it imported {source.name}, which ran that module's code", steps=reusable)
    setting_edges.changed(settings.current())
    module_bodies.append(Body(Scope(source, None, step.innermost())))
    return module_bodies[-1]


def _note_variable(frame: FrameType, name: str) -> None:
    steps = step.keepers(context.enclosing())
    homes = (it for it in sites.sources.values() if it.namespace is frame.f_globals)
    is_global = name in frame.f_globals and name not in frame.f_code.co_varnames
    # Any word of a query is offered, and a column may share its name with a function.
    is_global = is_global and not callable(frame.f_globals[name])
    if steps and is_global and (source := next(homes, None)):
        step.watch(steps, source.name, source.namespace, (name,))


def _note_class(module: str, name: str) -> None:
    """What is unpickled has the attributes that its class has now."""
    if (source := sites.sources.get(module)) and (steps := step.keepers(context.enclosing())):
        step.watch(steps, source.name, source.namespace, (name.partition(".")[0],))


variables.watchers.append(_note_variable)
system.listen("pickle.find_class", _note_class)
