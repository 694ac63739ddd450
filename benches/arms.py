"""Counts the bytes that each arm of the experiment sends to repair three faults in the example.

The reviewer is a script on loopback that knows the faults, so every arm makes the same repairs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).parents[1] / "examples/market"
COMMANDS = [
    ["segment.py"],
    *([f"{it}.py", "small"] for it in ("market_demand", "coverage", "synthesis")),
]
# For each function: its script, its text when it is wrong, and when it is right.
EDITS = {
    "headcount": ("segment.py", '+", text)', '+", text.replace(",", ""))'),
    "drop_repeats": (
        "market_demand.py",
        '{row["account"]: row',
        '{(row["account"], row["need"]): row',
    ),
    "score_coverage": ("coverage.py", '!= "none"', '== "shipped"'),
    # With no nodes, a reviewer cannot name the helper, so its caller is what gets repaired.
    "size_accounts": ("segment.py", '"employees"])', '"employees"].replace(",", ""))'),
}


def edit(folder: Path, script: str, old: str, new: str) -> None:
    text = (folder / script).read_text()
    assert text.count(old) == 1, old
    (folder / script).write_text(text.replace(old, new))


def right_market(folder: Path) -> Path:
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".agentlog", "out"))
    edit(folder, *EDITS["headcount"])
    return folder


def requests_for(package: Any, is_thorough: bool) -> dict[str, Any]:
    """It opens the helper that has the fault. If thorough, it opens them all, and inspects too."""
    if package["section"]["rounds_left"] < 3 or "pipeline_source" in package:
        return {}
    helpers = [
        it
        for unit in package["visible_evidence_by_unit"].values()
        for it in unit["collapsed_helpers"]
    ]
    wanted = [it for it in helpers if it.endswith("headcount") or (is_thorough and "<" not in it)]
    shown = [it for node in package["captured_nodes"] for it in node.get("artifacts", ())]
    large = [
        {"artifact_ref": it["artifact_ref"]} for it in shown if is_thorough and it.get("partial")
    ]
    asked = {"expand_helper_prefixes": wanted, "inspect_artifacts": large[:1]}
    return asked if any(asked.values()) else {}


def receipt(package: Any, is_thorough: bool) -> dict[str, Any]:
    if target := package.get("repair"):
        source = target["source"]["untrusted"].replace(*EDITS[target["name"]][1:])
        return {"replacement_source": source, "change_summary": "the known repair"}
    if asked := requests_for(package, is_thorough):
        return asked
    nodes = package["captured_nodes"]
    texts = [it["content"] for it in package.get("pipeline_source", ())] + [
        it["code"] for it in nodes if "code" in it
    ]
    source, units = "".join(it["untrusted"] for it in texts), []
    for unit in package["assigned_units"]:
        name, visible = (
            unit["function_name"],
            package["visible_evidence_by_unit"].get(unit["unit_id"]),
        )
        is_wrong = name in EDITS and EDITS[name][1] in source
        is_wrong &= name != "size_accounts" or EDITS["headcount"][1] in source
        helper = [
            it["node_ref"] for it in nodes if it["name"] == "headcount" and name == "size_accounts"
        ]
        units.append(
            {
                "unit_id": unit["unit_id"],
                "decision": "failed" if is_wrong else "trusted",
                "reasoning": "scripted",
                "evidence_refs": (
                    visible["nodes"] if visible else package["allowed_evidence_refs"]
                )[:1],
                "suspect_node_refs": helper[:1] if is_wrong else [],
            }
        )
    return {"units": units}


class Reviewer(BaseHTTPRequestHandler):
    received = 0

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        Reviewer.received += len(body)
        request = json.loads(body)
        answer = receipt(
            json.loads(request["messages"][1]["content"]), request["model"] == "thorough"
        )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"choices": [{"message": {"content": json.dumps(answer)}}]}).encode()
        )

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


class Capture:
    def __init__(self, binary: Path, folder: Path, url: str) -> None:
        self.binary, self.folder, self.url, self.count = binary, right_market(folder), url, 0
        for script, wrong, right in list(EDITS.values())[:3]:
            edit(folder, script, right, wrong)
        for command in COMMANDS:
            self.agentlog("run", "--python", sys.executable, *command)

    def agentlog(self, *words: str) -> bytes:
        line = [str(self.binary), "--store", ".agentlog", *words]
        return subprocess.run(line, cwd=self.folder, capture_output=True, check=True).stdout

    def sent(self, arm: str, *flags: str, settings: str = "") -> int:
        """The bodies of the requests, as the server got them. The judge is the checks."""
        jobs = (self.folder / "jobs.toml").read_text()
        (self.folder / "plan.toml").write_text(f'judge.kind = "checks"\n{settings}\n{jobs}')
        Reviewer.received, self.count = 0, self.count + 1
        words = f"experiment --json --repeat 1 --plan plan.toml --name x{self.count} --arms {arm}"
        [result] = json.loads(self.agentlog(*words.split(), "--url", self.url, *flags))["arms"]
        assert (result["repairs"], result["not_trusted"]["max"]) == (3, 0), result
        return Reviewer.received


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as scratch, HTTPServer(("127.0.0.1", 0), Reviewer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        capture = Capture(
            binary, Path(scratch, "market"), f"http://127.0.0.1:{server.server_port}/v1"
        )
        brief, thorough = ["--model", "brief"], ["--model", "thorough"]
        arms = [
            "semantic_only",
            "history_full",
            "semantic_declared",
            "history_declared",
            "graph_full",
            "graph_selected",
        ]
        sent = {f"`{arm}`": capture.sent(arm, *brief) for arm in arms}
        whole = "limits.inline_characters = 1000000"
        sent["… with no verdicts carried over"] = capture.sent(
            "graph_selected", *brief, "--no-carry"
        )
        sent["… and with artifacts whole"] = capture.sent(
            "graph_selected", *brief, "--no-carry", settings=whole
        )
        sent["`graph_selected`, a thorough reviewer"] = capture.sent("graph_selected", *thorough)
        sent["… thorough, with none carried over"] = capture.sent(
            "graph_selected", *thorough, "--no-carry"
        )
        server.shutdown()
    print("| Arm | Bytes sent | To `semantic_only` | To `history_full` |\n|---|---|---|---|")
    for name, size in sent.items():
        ratios = (f"{size / sent[base]:.2f}" for base in ("`semantic_only`", "`history_full`"))
        print(f"| {name} | {size:,} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
