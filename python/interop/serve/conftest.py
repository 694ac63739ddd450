import shutil

import pytest

from project import Project


@pytest.fixture
def demo(project, finished_demo):
    """Has `market`, in which a stage failed, and `market-fork-1`, in which it was repaired."""
    shutil.copytree(finished_demo / ".agentlog", project.folder / ".agentlog")
    return project


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo") / "project")
    project.agentlog("demo", "--dir", "demo")
    return project.folder / "demo"
