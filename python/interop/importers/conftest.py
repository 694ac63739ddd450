"""The real clients, with an empty home, a dummy key, and no way to any model but the scripted one."""

import os
import shutil
from pathlib import Path

import pytest
from installed import Machine

from model import Model

PROGRAMS = "bash cat chmod cp env git grep head ls mkdir mv node rm sed sh sleep uname wc which"


@pytest.fixture
def machine(project):
    assert os.environ.get("ISOLATED"), "run these through scripts/isolated"
    home, programs = project.folder.parent / "home", project.folder.parent / "bin"
    (home / "tmp").mkdir(parents=True)
    programs.mkdir()
    # The PATH holds only these, so that no other copy of a client can be found.
    for name in PROGRAMS.split():
        (programs / name).symlink_to(shutil.which(name))
    project.env = {"AGENTLOG_STORE": project.env["AGENTLOG_STORE"]} | {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": str(programs),
    }
    with Model() as model:
        yield Machine(project, home, model, Path(os.environ["AGENTLOG_TEST_CLIENTS"]))
