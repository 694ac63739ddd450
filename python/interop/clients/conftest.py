"""The real clients, with an empty home, a dummy key, and no way to any model but the scripted one."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from model import Model
from project import BINARY, PYTHON

CODEX_SETTINGS = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


@pytest.fixture
def model(project):
    assert os.environ.get("ISOLATED"), "run these through scripts/isolated"
    home, programs = project.folder.parent / "home", project.folder.parent / "bin"
    installed = Path(os.environ["AGENTLOG_TEST_CLIENTS"]) / "node_modules"
    for folder in (home / ".codex", home / "tmp", programs):
        folder.mkdir(parents=True)
    # The PATH holds only these, so that no other copy of a client can be found.
    (programs / "codex").symlink_to(installed / ".bin/codex")
    (programs / "claude").symlink_to(next(installed.glob("@anthropic-ai/claude-code-*/claude")))
    for name in [
        "node",
        "sh",
        "bash",
        "env",
        "cat",
        "rm",
        "chmod",
        "cp",
        "mv",
        "sed",
        "sort",
        "grep",
        "head",
        "wc",
        "mkdir",
        "make",
    ]:
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python").symlink_to(os.path.realpath(PYTHON))
    (programs / "agentlog").symlink_to(BINARY)
    # Codex starts a login shell, which would set the PATH anew.
    (home / ".bash_profile").write_text(f"PATH={shlex.quote(str(programs))}\n")
    with Model() as running:
        (home / ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=running.url))
        project.env = {name: project.env[name] for name in ("AGENTLOG_STORE", "XDG_CACHE_HOME")} | {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": str(programs),
            "OPENAI_API_KEY": "dummy",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": running.url,
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        yield running
