import subprocess
from pathlib import Path

import pytest

from agents import Agent
from desk import Desk
from project import Project
from server import Server


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def agent(project):
    return Agent(project.folder.parent / "agent")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def desk(project):
    with Desk(project) as running:
        yield running


@pytest.fixture(scope="session")
def killer(tmp_path_factory):
    library = tmp_path_factory.mktemp("kill") / "kill.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", Path(__file__).parent / "tests/kill.c", "-o", library],
        check=True,
    )
    return str(library)
