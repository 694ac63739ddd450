import pytest

from project import Project
from server import Server


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def server():
    with Server() as running:
        yield running
