"""Runs one script of many stages plainly, scanned and resumed, so that slow imports are paid once."""

from project import Project


def resumed(project: Project, script: str) -> dict[str, str | None]:
    """Why each call of the resumed run ran again, or None if it was reused.

    Both scanned runs must print what a plain run prints.
    """
    project.write("main.py", script)
    plain = project.python("main.py").stdout
    assert project.run().stdout == plain
    project.trust_all()
    assert project.run().stdout == plain
    return reasons(project)


def reasons(project: Project) -> dict[str, str | None]:
    calls = (step["data"] for step in project.steps() if not step["data"].get("glue"))
    return {it["name"]: None if it.get("reused") else it.get("ran_again", "") for it in calls}


def ran_again(reasons: dict[str, str | None]) -> dict[str, str]:
    return {name: why for name, why in reasons.items() if why is not None}
