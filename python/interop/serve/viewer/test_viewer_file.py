"""The exported file, and recorded markup in it and in the served page."""

import subprocess

import pytest
from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, search, viewing
from viewer_sessions import Transcript, import_long_chat

from project import BINARY

MARKUP = "</script><!--<img src=x onerror=alert(1)><b>"


def export(project, page, *words):
    """Opens the file, and gives what the command said of it."""
    name = f"export{len(words)}.html"
    said = project.agentlog("view", "-o", name, *words).stderr
    page.goto((project.folder / name).as_uri())
    expect(page.get_by_text("Log verified when exported")).to_be_visible()
    return said, project.read(name)


@pytest.mark.parametrize("words", [[], ["--content"]])
def test_the_file_opens_with_no_server_and_has_content_only_if_asked(demo, page, words):
    requests = []
    page.on("request", lambda it: requests.append(it.url))
    _, html = export(demo, page, *words)
    assert ("A004" in html, "def headcount" in html, "market_demand.py small" in html) == (
        bool(words),
    ) * 3
    box(page, "size_accounts, trusted").click()
    expect(part(page, "Code")).to_contain_text("def size_accounts" if words else "Not in this file")
    expect(page.get_by_role("button", name="Judge…")).to_have_count(0)
    search(page, "WRITE_BRIEF")
    expect(
        page.locator(".events").get_by_role("button", name="write_brief", exact=True)
    ).to_have_count(2)
    press(page, "Forks")
    expect(box(page, "size_accounts, failed")).to_be_visible()
    expect(part(page, "Changed data")).to_contain_text(
        "24 rows changed" if words else "does not hold the data"
    )
    assert all(it.startswith(("file:", "data:")) for it in requests)


def test_the_file_says_what_it_holds_and_that_its_search_is_partial(project, page):
    append(
        project,
        call("one", content={"output": "x" * 300_000 + " needle"}),
        call("two", content={"output": "short"}),
    )
    project.agentlog("judge", "one", "failed", "--by", "the-reviewer")
    said, _ = export(project, page, "--content")
    assert "with some of its content: 1 item whole, 1 in part" in said
    expect(page.get_by_text("exported with some of its content")).to_be_visible()
    search(page, "needle")
    expect(page.get_by_text("0 events with")).to_be_visible()
    expect(page.locator(".stage")).to_contain_text("This search is partial")

    said, html = export(project, page)
    assert "in the fields by, tool_name, verdict" in said and "the-reviewer" in html
    page.get_by_text("exported without content").click()
    expect(page.locator(".cautions")).to_contain_text("in these fields: by, tool_name, verdict.")


def test_a_file_of_a_store_that_kept_no_content_does_not_claim_any(project, page):
    agent = import_long_chat(project, 1)
    project.env["AGENTLOG_STORE"] = str(project.folder / "bare")
    project.agentlog("import", str(agent.transcript))
    said, _ = export(project, page, "--content")
    assert "without content, since the store has none" in said
    expect(page.get_by_text("exported without content")).to_be_visible()


def test_the_file_shows_what_used_a_fault_and_quotes_it_only_with_content(shop, page):
    shop.agentlog("judge", "clean", "failed")
    for words, evidence in [
        ([], "used repeated text"),
        (["--content"], "used the text “2,440.75”"),
    ]:
        _, html = export(shop, page, *words)
        assert [it in html for it in ["2,440.75", "Add up the sales", str(shop.folder)]] == [
            bool(words)
        ] * 3
        part(page, "Root cause").get_by_role("button", name="clean").click()
        expect(page.locator("aside")).to_contain_text(evidence)


def test_content_without_a_file_is_warned_of(project):
    append(project, call("one"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [BINARY, "view", "--no-open", "--content"], env=project.env, **pipes
    ) as viewer:
        assert viewer.stdout.readline().startswith("http://127.0.0.1:")
        viewer.terminate()
        assert "warning: --content does nothing without -o" in viewer.stderr.read()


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
        expect(page.locator(".call strong").first).to_have_text(MARKUP)
        press(page, "Graph")
        page.locator(".box").click()
        expect(page.locator("aside h2")).to_have_text(MARKUP)
        for letter in "phcr":
            expect(page.locator("aside").get_by_text(letter + MARKUP, exact=True)).to_be_visible()
        press(page, "Timeline")
        expect(page.locator(".events .link").first).to_have_text(MARKUP)
        search(page, f"c{MARKUP}")
        expect(page.get_by_text(f"1 event with “c{MARKUP}”")).to_be_visible()
        expect(page.locator("img, b")).to_have_count(0)


def test_markup_stays_text_in_replies_and_on_the_pages_of_the_store(project, page):
    agent = Transcript(project, "marked", 1)
    agent.write("user", MARKUP)
    agent.use("Bash", {"command": f"rm '{MARKUP}'"})
    agent.say(f"See {MARKUP}\n\n[this](javascript:alert(1)) ![that](http://127.0.0.1:9/a.png)")
    agent.import_it()
    with viewing(project) as link:
        page.goto(link)
        expect(page.locator(".reply")).to_contain_text(f"See {MARKUP}")
        expect(page.locator(".reply")).to_contain_text("this (javascript:alert(1))")
        expect(page.locator("img, b, .reply a")).to_have_count(0)
        for place in ["", "page=actions", "page=cost&by=session", "find=onerror"]:
            page.goto(f"{link.split('#')[0]}#{place}")
            expect(page.locator(".answer .title").first).to_have_text(MARKUP)
            expect(page.locator("img, b")).to_have_count(0)
