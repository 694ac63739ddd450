import json
import shutil

import pytest

from project import REPOSITORY, Project


@pytest.fixture
def key(project, signed):
    """Fills the project's store, and gives its public key."""
    folder, public = signed
    shutil.copytree(folder, project.folder, dirs_exist_ok=True)
    return public


@pytest.fixture(scope="session")
def signed(tmp_path_factory):
    """Two histories: the demo's repair, and an agent's transcript."""
    project = Project(tmp_path_factory.mktemp("signed") / "project")
    public = project.agentlog("key", "new", "audit").stdout.strip()
    project.agentlog("demo", "--dir", "demo")
    [archive] = project.folder.glob("demo/**/market*.tar.gz")
    project.agentlog("restore", str(archive))
    project.write(".agentlog/config.toml", "signing_key = 'audit.key'")
    project.agentlog("import", "--content", str(REPOSITORY / "examples/revenue/revenue.jsonl"))
    odd = {
        "event": "tool_called",
        "data": {"tool_name": '=1+1 "é" <b>\n', "writes": ["a b/é.csv"], "success": False},
    }
    project.agentlog("append", input=json.dumps(odd | {"content": {"output": "x"}}))
    project.agentlog("judge", "Edit", "failed", "--key", "audit.key", "--reason", "wrong")
    project.agentlog("erase", "Edit", "input", "--by", "dpo", "--reason", "asked")
    return project.folder, public
