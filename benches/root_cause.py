"""Seeds faults in six pipelines, and counts how often the computed root cause is the faulty
function. The faults are every mutation of one operator or number, and the slips that a pipeline
lists in its `faults.toml`."""

import argparse
import ast
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import tomllib

from arms import COMMANDS, right_market

SWAPS: dict[type[ast.AST], type[Any]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Eq: ast.NotEq,
    ast.Gt: ast.Lt,
    ast.GtE: ast.Lt,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}


# These are checked on their saved files, and the others on each stage.
CHECKED_ON_FILES = ("orders", "stock", "trips")


class Fault(NamedTuple):
    script: str
    function: str
    source: str


def functions(tree: ast.AST) -> list[ast.FunctionDef]:
    return [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef) and it.name != "main"]


def mutate(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp) and type(node.op) in SWAPS:
        node.op = SWAPS[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
        node.ops[0] = SWAPS[type(node.ops[0])]()
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        node.value = ast.literal_eval(node) * 10 + 1
    else:
        return False
    return True


def faults(script: Path) -> Iterator[Fault]:
    """Each comes with harmless edits to two other functions, so that no diff gives it away."""
    text, draw = script.read_text(), random.Random(script.name)
    for place, function in enumerate(functions(ast.parse(text))):
        for number in range(len(list(ast.walk(function)))):
            others = functions(tree := ast.parse(text))
            if mutate(list(ast.walk(others.pop(place)))[number]):
                for other in draw.sample(others, min(2, len(others))):
                    other.body.insert(0, ast.Pass())
                yield Fault(script.name, function.name, ast.unparse(tree))


def listed_faults(script: Path) -> Iterator[Fault]:
    listing, text = script.with_name("faults.toml"), script.read_text()
    for fault in tomllib.loads(listing.read_text())["fault"] if listing.exists() else ():
        assert text.count(fault["old"]) == 1, fault
        yield Fault(script.name, fault["function"], text.replace(fault["old"], fault["new"]))


class Pipeline:
    def __init__(self, binary: Path, folder: Path, commands: list[list[str]]) -> None:
        self.binary, self.folder, self.commands = binary, folder, commands
        assert self.review(folder)["trusted"], f"{folder.name} fails its checks with no fault"

    def review(self, folder: Path) -> Any:
        def agentlog(*words: str) -> subprocess.CompletedProcess[bytes]:
            line = [str(self.binary), "--store", ".agentlog", *words]
            return subprocess.run(line, cwd=folder, capture_output=True, check=False)

        for command in self.commands:
            if agentlog("run", "--python", sys.executable, *command).returncode:
                break
        return json.loads(agentlog("review", "--json").stdout)

    def faults(self) -> list[Fault]:
        scripts = sorted(self.folder.glob("*.py"))
        return [it for script in scripts for it in (*faults(script), *listed_faults(script))]

    def outputs(self, folder: Path) -> list[bytes]:
        return [
            it.read_bytes() for it in sorted(folder.glob("out.*")) + sorted(folder.glob("out/*"))
        ]

    def trial(self, fault: Fault, has_baseline: bool) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            left_out = shutil.ignore_patterns("out", "out.*", *[".agentlog"] * (not has_baseline))
            folder = shutil.copytree(self.folder, Path(scratch, "copy"), ignore=left_out)
            (folder / fault.script).write_text(fault.source)
            causes = self.review(folder)["root_causes"]
            if self.outputs(folder) == self.outputs(self.folder):
                return "harmless"
            if not causes:
                return "missed"
            if causes[0]["name"].rpartition(".")[2] == fault.function:
                return "exact"
            callers = [
                it for it in functions(ast.parse(fault.source)) if it.name == causes[0]["name"]
            ]
            return (
                "caller"
                if any(f"{fault.function}(" in ast.unparse(it) for it in callers)
                else "other"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        home = shutil.copytree(Path(__file__).parent / "pipelines", Path(scratch, "pipelines"))
        pipelines = [Pipeline(binary, it, [[f"{it.name}.py"]]) for it in sorted(home.iterdir())]
        pipelines.append(Pipeline(binary, right_market(home / "market"), COMMANDS))
        print("| Pipeline | Faults | Found | Root cause is the function | Its caller | Another |")
        print("|---|---|---|---|---|---|")
        for has_baseline in (True, False):
            when = "after a trusted run" if has_baseline else "on a first run"
            for checked in ("stages", "files"):
                total = Counter[str]()
                for pipeline in pipelines:
                    if (pipeline.folder.name in CHECKED_ON_FILES) == (checked == "files"):
                        seeded = pipeline.faults()
                        counts = Counter(pool.map(pipeline.trial, seeded, repeat(has_baseline)))
                        show(pipeline.folder.name, counts)
                        total += counts
                show(f"**checks on {checked}, {when}**", total)


def show(name: str, counts: Counter[str]) -> None:
    found = counts["exact"] + counts["caller"] + counts["other"]
    exact = f"{counts['exact']} ({counts['exact'] / max(found, 1):.0%})"
    cells = [name, found + counts["missed"], found, exact, counts["caller"], counts["other"]]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
