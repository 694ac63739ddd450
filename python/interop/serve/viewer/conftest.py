"""Every test of the viewer runs in headless Chromium and in Firefox."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from viewer_sessions import import_refunds, record_agent_with_code

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
        else:
            # This channel drives Firefox as Mozilla ships it.
            program = shutil.which("firefox-esr") or shutil.which("firefox")
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=program)


@pytest.fixture
def page(browser):
    """The first tab of a new browser profile. No tab of that may report an error."""
    context, errors = browser.new_context(viewport={"width": 1440, "height": 900}), []

    def watch(tab):
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda it: "Failed to load" in it.text or errors.append(it.text))

    context.on("page", watch)
    yield context.new_page()
    context.close()
    assert errors == []


@pytest.fixture
def refunds(project):
    """Has `refunds`, an imported transcript that crosses midnight."""
    import_refunds(project)
    return project


@pytest.fixture
def shop(project):
    """Has `live`, an agent that wrote a pipeline, ran it, and reported the result."""
    record_agent_with_code(project)
    return project
