"""Checkpoints and proofs, checked by Go's `note` and `tlog`, and by the verifier in the docs."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from project import REPOSITORY


@pytest.fixture(scope="session")
def go_check(tmp_path_factory):
    """The two packages are those that Go's own tools are built with."""
    folder, source = tmp_path_factory.mktemp("go"), Path(__file__).parent / "check.go"
    env = os.environ | {
        "GO111MODULE": "off",
        "GOPATH": str(folder),
        "GOCACHE": str(folder / "cache"),
        "CGO_ENABLED": "0",
    }
    root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    (folder / "src").mkdir()
    (folder / "src/golang.org").symlink_to(Path(root, "src/cmd/vendor/golang.org"))
    assert not subprocess.check_output(["gofmt", "-l", source])
    subprocess.run(["go", "build", "-o", folder / "check", source], env=env, check=True)
    return folder / "check"


def altered(text, line):
    lines = text.split("\n")
    at = len(lines[line]) // 3
    lines[line] = (
        lines[line][:at] + ("2" if lines[line][at] == "1" else "1") + lines[line][at + 1 :]
    )
    return "\n".join(lines)


def test_go_accepts_each_checkpoint_and_proof_and_no_altered_one(project, key, go_check):
    def accepts(text, key=key):
        (project.folder / "given").write_text(text)
        return subprocess.run([go_check, key, "given", "old"], cwd=project.folder).returncode == 0

    stranger = project.agentlog("key", "new", "audit", "-o", "other.key").stdout.strip()
    for count in (1, 1, 2, 3, 1, 9):
        project.agentlog("append", "-s", "s", input='{"event":"x"}\n' * count)
        checkpoint = project.agentlog("checkpoint", "-s", "s").stdout
        assert accepts(checkpoint) and not accepts(checkpoint, stranger)
        assert not any(accepts(altered(checkpoint, line)) for line in (0, 1, 2, 4))
        if (project.folder / "old").exists():
            growth = project.agentlog("prove", "--since", "old").stdout
            assert accepts(growth) and not accepts(altered(growth, 1))
        (project.folder / "old").write_text(checkpoint)
    for seq in range(17):
        proof = project.agentlog("prove", f"s@{seq}").stdout
        assert accepts(proof) and not accepts(altered(proof, 3))


def test_the_verifier_in_the_guide_checks_an_archive(project, key):
    [code] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/auditing.md").read_text(), re.S)
    manifest = project.json("archive", "-s", "market-fork-1", "-o", "a.tar.gz")["manifest"]
    with tarfile.open(project.folder / "a.tar.gz") as tar:
        log = b"".join(
            tar.extractfile(f"sessions/{it['session_id']}/events.jsonl").read()
            for it in manifest["sessions"]
        )
        checkpoint = tar.extractfile("sessions/market-fork-1/checkpoint").read().decode()

    def verdict(log, checkpoint=checkpoint):
        (project.folder / "kept").write_text(checkpoint)
        done = subprocess.run(
            [sys.executable, "-c", code, key, "kept"],
            input=log,
            cwd=project.folder,
            capture_output=True,
        )
        return (done.stdout + done.stderr).decode().splitlines()[-1]

    assert verdict(log).endswith(f"{len(log.splitlines())} events are signed, and 0 follow")
    assert verdict(log.replace(b'"failed"', b'"trusted"')).endswith("was changed")
    assert verdict(log[: log.rindex(b"\n", 0, -1) + 1]) == "this is not the log that was signed"
    assert "InvalidSignature" in verdict(log, altered(checkpoint, 1))
