"""The first code that the interpreter runs: it makes the package importable from memory.

Compiling the scanner would cost more than all the rest of its start-up, so the compiled form is
kept in the user's cache folder. That is never the store, which may have come from someone else.
"""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import BinaryIO


class Package:
    """A finder and loader for the scanner's modules."""

    def __init__(self, modules: dict[str, CodeType]) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_package = f"{name}.__init__" in self.modules
        if not is_package and name not in self.modules:
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(self.modules.get(name) or self.modules[f"{name}.__init__"], vars(module))


def compiled(sources: bytes, cache: str) -> dict[str, CodeType]:
    """`sources` holds a name and a text for each module, each ended by a zero byte."""
    path = f"{cache}.{sys.hexversion:x}.{sys.flags.optimize}"
    try:
        with open(path, "rb") as file:
            checksum, kept = file.read(4), file.read()
        if cache and checksum == zlib.crc32(kept).to_bytes(4, "little"):
            return dict(marshal.loads(kept))
    except OSError:
        pass
    fields = sources.decode().split("\0")
    modules = {
        name: compile(text, f"<{name}>", "exec", dont_inherit=True)
        for name, text in zip(fields[:-1:2], fields[1::2], strict=True)
    }
    if cache:
        save(path, marshal.dumps(modules))
    return modules


def save(path: str, kept: bytes) -> None:
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(f"{path}.{os.getpid()}", "wb") as file:
            file.write(zlib.crc32(kept).to_bytes(4, "little") + kept)
        os.replace(file.name, path)
    except OSError:
        pass


def start(host: BinaryIO, loaded: set[str]) -> None:
    cache = os.fsdecode(host.readline()[:-1])
    sys.meta_path.append(Package(compiled(host.read(int(host.readline())), cache)))
    from agentlog_scanner import main

    main.run(host, loaded)
