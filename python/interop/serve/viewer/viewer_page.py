"""Starts the viewer, and finds things on its page."""

import json
import re
import subprocess
from contextlib import contextmanager

from project import BINARY


@contextmanager
def viewing(project, *words):
    """Gives the link that `agentlog view` prints."""
    command = [BINARY, "view", "--no-open", *words]
    options = {"env": project.env, "cwd": project.folder, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as viewer:
        try:
            yield viewer.stdout.readline().strip()
        finally:
            viewer.terminate()


def append(project, *lines):
    text = "\n".join(map(json.dumps, lines))
    return project.agentlog("append", "-s", "job", input=text).stdout.split()


def call(name, **more):
    return {"event": "tool_called", "data": {"tool_name": name}, **more}


def box(page, label):
    """The first box of the graph whose name starts with the pattern `label`."""
    return page.get_by_role("button", name=re.compile(f"^{label}")).and_(page.locator(".box")).first


def part(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def follow(page, label):
    page.get_by_role("link", name=label, exact=True).click()


def search(page, text):
    page.get_by_label(re.compile("^Search (all|this)")).fill(text)
    page.keyboard.press("Enter")
