"""The viewer, in headless Chromium."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from project import BINARY

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda it: "Failed to load" in it.text or errors.append(it.text))
    yield page
    page.close()
    assert errors == []


@contextmanager
def viewing(project, *words):
    with subprocess.Popen(
        [BINARY, "view", "--no-open", *words], env=project.env, stdout=subprocess.PIPE, text=True
    ) as viewer:
        try:
            yield viewer.stdout.readline().strip()
        finally:
            viewer.terminate()


def box(page, label):
    return page.get_by_role("button", name=re.compile(f"^{label}")).and_(page.locator(".box")).first


def part(page, heading):
    return page.locator("aside section", has=page.get_by_role("heading", name=heading, exact=True))


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def append(project, *lines):
    return project.agentlog(
        "append", "-s", "job", input="\n".join(map(json.dumps, lines))
    ).stdout.split()


def test_from_the_failed_stage_to_its_root_cause_and_a_fork(demo, page):
    with viewing(demo, "-s", "market") as link:
        page.goto(link)
        expect(page.get_by_text("Log verified")).to_be_visible()
        assert "token" not in page.url
        box(page, "define_segments, tainted").click()
        expect(box(page, "load_accounts")).to_have_accessible_name(re.compile("upstream$"))
        part(page, "Root cause").get_by_role("button", name="size_accounts").click()
        expect(part(page, "Verdicts")).to_contain_text("not so in 24 of 120 rows")
        expect(part(page, "Repairs").locator(".added")).to_contain_text('text.replace(",", "")')
        expect(part(page, "Code")).to_contain_text("def size_accounts")
        expect(
            part(page, "Outputs").get_by_role("columnheader", name="seats_per_head")
        ).to_be_visible()
        expect(box(page, "define_segments")).to_have_accessible_name(re.compile("downstream$"))
        box(page, "size_accounts").locator(".tab").click()
        expect(box(page, "headcount, unreviewed, × 100")).to_be_visible()

        press(page, "Fork here…")
        press(page, "Fork")
        expect(page.get_by_role("alert")).to_contain_text("is not a trusted boundary")
        press(page, "Cancel")
        box(page, "load_accounts").click()
        expect(page.locator("aside h2")).to_have_text("load_accounts")
        press(page, "Fork here…")
        page.get_by_label("Name", exact=True).fill("again")
        press(page, "Fork")
        expect(page.get_by_role("dialog")).to_contain_text("Not undone")
        press(page, "Open the fork")
        expect(page.locator(".box")).to_have_count(1)
        assert (
            demo.states()["load_accounts"] == "trusted"
            and demo.json("status")["session_id"] == "again"
        )

        press(page, "Forks")
        press(page, "Compare with market-fork-1")
        expect(page.locator(".sides h2")).to_have_text(["market-fork-1", "again"])
        expect(page.get_by_text("They share")).to_be_visible()
        demo.agentlog("judge", "write_brief", "suspect", "-s", "market-fork-1")
        expect(page.locator(".sides")).to_contain_text("1 suspect")
        page.get_by_role("link", name="agentlog").click()
        expect(page.get_by_role("row", name="root cause: size_accounts")).to_have_count(1)


def test_the_slider_replays_the_repair_and_the_link_names_the_moment(demo, page):
    events = demo.events()
    failure = next(it for it in events if it.get("data", {}).get("verdict") == "failed")
    with viewing(demo) as link:
        page.goto(link)
        expect(box(page, "size_accounts, trusted")).to_be_visible()
        for moment, state in [
            (failure["seq"] // 2, "running"),
            (failure["seq"] - 1, "unreviewed"),
            (failure["seq"], "failed"),
        ]:
            page.get_by_role("slider").fill(str(moment))
            expect(box(page, f"size_accounts, {state}")).to_be_visible()
        box(page, "size_accounts").click()
        assert f"at={failure['seq']}&step={failure['data']['subject'][:16]}" in page.url
        page.reload()
        expect(page.locator("aside")).to_contain_text("root cause")
        expect(part(page, "Repairs")).to_have_count(0)
        press(page, "Replay")
        expect(box(page, "size_accounts, trusted")).to_be_visible()


def test_judging_by_keyboard_and_live_updates(project, page):
    append(project, *({"event": "tool_called", "data": {"tool_name": it}} for it in ["one", "two"]))
    with viewing(project) as link:
        page.goto(link)
        box(page, "one").focus()
        for key in ["ArrowRight", "Enter"]:
            page.keyboard.press(key)
        page.get_by_role("button", name="Judge…").press("Enter")
        for key in ["ArrowRight", "Tab", "Tab", *"wrong", "Tab", *"qa", "Enter"]:
            page.keyboard.press(key)
        expect(part(page, "Verdicts")).to_contain_text("by qa")
        assert project.states() == {"one": "unreviewed", "two": "failed"}
        append(project, {"event": "tool_called", "data": {"tool_name": "three"}})
        expect(box(page, "three, tainted")).to_be_visible()
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        press(page, "Switch between light and dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with viewing(project, "--read-only") as link:
        page.goto(link)
        box(page, "two").click()
        expect(part(page, "Verdicts")).to_be_visible()
        expect(page.get_by_role("button", name="Judge…")).to_have_count(0)


def test_a_damaged_log_is_said_to_be_and_is_not_exported(project, page):
    append(project, *[{"event": "tool_called", "data": {"tool_name": "one"}}] * 3)
    log = project.folder / ".agentlog/sessions/job/events.jsonl"
    with viewing(project) as link:
        page.goto(link)
        expect(page.get_by_text("Log verified")).to_be_visible()
        whole = log.read_text()
        log.write_text(whole[:-9])
        expect(page.get_by_text("Not verified")).to_be_visible()
        log.write_text(whole)
        expect(page.get_by_text("Log verified")).to_be_visible()
    log.write_text(
        log.read_text().replace(
            '"seq":1,"session_id":"job","timestamp":"2', '"seq":1,"session_id":"job","timestamp":"3'
        )
    )
    with viewing(project) as link:
        page.goto(link)
        expect(page.get_by_role("alert")).to_contain_text("line 2")
        expect(page.get_by_text("Log verified")).to_have_count(0)
    project.agentlog("view", "-o", "job.html", code=1)
    assert not (project.folder / "job.html").exists()


def test_the_exported_file_opens_with_no_server_and_has_content_only_if_asked(demo, page):
    requests = []
    page.on("request", lambda it: requests.append(it.url))
    for name, words in [("bare.html", []), ("full.html", ["--content"])]:
        demo.agentlog("view", "-o", name, *words)
        assert ("A004" in demo.read(name), "def headcount" in demo.read(name)) == (bool(words),) * 2
        page.goto((demo.folder / name).as_uri())
        expect(page.get_by_text("Log verified when exported")).to_be_visible()
        box(page, "size_accounts, trusted").click()
        expect(part(page, "Code")).to_contain_text(
            "def size_accounts" if words else "Not in this file"
        )
        expect(page.get_by_role("button", name="Judge…")).to_have_count(0)
        page.get_by_role("searchbox").fill("WRITE_BRIEF")
        page.keyboard.press("Enter")
        expect(
            page.locator(".events").get_by_role("button", name="write_brief", exact=True)
        ).to_have_count(2)
        press(page, "Forks")
        expect(box(page, "size_accounts, failed")).to_be_visible()
    assert all(it.startswith("file:") for it in requests)


MARKUP = "</script><!--<img src=x onerror=alert(1)><b>"


@pytest.mark.parametrize("is_exported", [False, True])
def test_markup_stays_text(project, page, is_exported):
    content = {"prompt": f"p{MARKUP}", "output": [{f"h{MARKUP}": f"c{MARKUP}"}]}
    [step] = append(
        project,
        {
            "event": "tool_called",
            "data": {"tool_name": MARKUP, "agent_id": MARKUP},
            "content": content,
        },
    )
    project.agentlog("judge", step, "failed", "--by", MARKUP, "--reason", f"r{MARKUP}")
    project.agentlog("view", "-o", "job.html", "--content")
    with viewing(project) as link:
        page.goto((project.folder / "job.html").as_uri() if is_exported else link)
        page.locator(".box").click()
        expect(page.locator("aside h2")).to_have_text(MARKUP)
        for letter in "phcr":
            expect(page.locator("aside").get_by_text(letter + MARKUP, exact=True)).to_be_visible()
        press(page, "Timeline")
        expect(page.locator(".events .link").first).to_have_text(MARKUP)
        page.get_by_role("searchbox").fill(f"c{MARKUP}")
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"1 event with “c{MARKUP}”")).to_be_visible()
        expect(page.locator("img, b")).to_have_count(0)


def test_a_long_session_is_shown_a_part_at_a_time(project, page):
    calls = ({"event": "tool_called", "data": {"tool_name": f"call {it}"}} for it in range(3000))
    project.agentlog("judge", append(project, *calls)[2000], "failed")
    with viewing(project) as link:
        page.goto(link)
        expect(box(page, "call 2000, failed")).to_be_in_viewport()
        expect(page.locator(".box")).to_have_count(120)
        press(page, "940 later →")
        expect(box(page, "call 2060, tainted")).to_be_in_viewport()
        press(page, "Timeline")
        press(page, "Last")
        expect(page.locator(".events .link")).to_have_text(["call 2000 judged failed"])
