"""`run notebook.ipynb` runs the code cells in order, as stages."""

import json

import pytest


def write_notebook(project, cells, name="study.ipynb", language="python"):
    listed = [{"cell_type": "markdown", "source": ["# %% A title"]}]
    listed += [{"cell_type": "code", "source": it.splitlines(keepends=True)} for it in cells]
    metadata = {"kernelspec": {"language": language}}
    project.write(name, json.dumps({"cells": listed, "metadata": metadata, "nbformat": 4}))


CELLS = [
    "%matplotlib inline\nimport json\nlen?\n%timeit json.loads('1')",
    "%%time\nrows = json.load(open('rows.json'))\nrows",
    "",
    "%time total = sum(rows)\nrest = (total\n% 4)\ndisplay('rest', rest)\nrest;  # hidden",
    "!echo from a shell\ntotal + 1",
]


def test_cells_run_in_the_notebook_s_folder_and_show_their_last_values(project):
    write_notebook(project, CELLS, "work/study.ipynb")
    project.write("work/rows.json", "[1, 2, 3]")
    lines = project.run("work/study.ipynb").stdout.splitlines()
    assert sorted(lines) == sorted(["[1, 2, 3]", "'rest'", "2", "from a shell", "7"])
    nodes = [node["name"] for node in project.json("graph")["nodes"]]
    assert nodes == [f"study.ipynb:cell-{number}" for number in (1, 2, 4, 5)]


def test_the_cells_before_an_edit_are_reused_and_the_run_replays(project):
    cells = ["import math", "total = math.fsum([1, 2])", "total + 1"]
    write_notebook(project, cells)
    project.run("study.ipynb")
    project.trust_all()
    write_notebook(project, [*cells[:2], "total + 2"])
    assert project.run("study.ipynb").stdout == "5.0\n"
    assert project.step("study.ipynb:cell-2:1")["data"]["reused"]
    assert project.states()["study.ipynb:cell-2"] == "trusted"
    project.agentlog("replay", "--execute")


def test_an_error_names_its_cell_and_shows_its_line(project):
    write_notebook(project, ["a = 1", "b = 2\nratio = a / 0", "print('never')"])
    done = project.run("study.ipynb", code=1)
    assert done.stdout == ""
    assert "    ratio = a / 0\n" in done.stderr
    assert "failed in study.ipynb:cell-2" in done.stderr


@pytest.mark.parametrize(
    ("cells", "language", "message"),
    [
        (["print(1)", "%%bash\nls"], "python", "cell 2 has `%%bash`, which needs IPython"),
        (["print(1)", "!ls {folder}"], "python", "cell 2 has `!ls {folder}`"),
        (["print(1)", "a = 1\nfiles = !ls"], "python", "`files = !ls` at study.ipynb:cell-2:2"),
        (["x <- 1"], "R", "its language is R"),
    ],
)
def test_what_cannot_be_run_is_refused_before_any_cell(project, cells, language, message):
    write_notebook(project, cells, language=language)
    done = project.run("study.ipynb", code=1)
    assert done.stdout == ""
    assert message in done.stderr


def test_a_damaged_notebook_is_named(project):
    project.write("study.ipynb", '{"cells": [')
    assert "it is not a notebook of format 4" in project.run("study.ipynb", code=1).stderr
