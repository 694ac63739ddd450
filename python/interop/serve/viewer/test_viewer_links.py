"""Links that work in another tab, and hold no token."""

import re

from playwright.sync_api import expect
from viewer_page import box, part, press, search, viewing
from viewer_sessions import Transcript, import_long_chat

# A button says "Copied" only for a moment, which a busy machine can miss. So the page notes it.
NOTE_CONFIRMATION = """button => {
    delete document.body.dataset.confirmed;
    const note = () => button.textContent === "Copied" && (document.body.dataset.confirmed = "yes");
    new MutationObserver(note).observe(button, { childList: true, subtree: true });
}"""

# The page's timers of two seconds wait in `window.timers`, for the test to run them.
HOLD_TIMERS = """() => {
    const [set, clear] = [setTimeout, clearTimeout];
    let id = 0;
    window.timers = new Map();
    window.setTimeout = (run, ms) => (ms === 2000 ? (timers.set(--id, run), id) : set(run, ms));
    window.clearTimeout = (id) => timers.delete(id) || clear(id);
}"""


def copied(page, subject):
    """Presses a "Copy link" button, and reads the clipboard by pasting it."""
    page.bring_to_front()
    button = page.get_by_role("button", name=f"Copy link to this {subject}")
    button.evaluate(NOTE_CONFIRMATION)
    button.click()
    expect(page.locator("body")).to_have_attribute("data-confirmed", "yes")
    page.evaluate(
        "() => document.body.append(Object.assign(document.createElement('textarea'), { id: 'pasted' }))"
    )
    page.locator("#pasted").press("ControlOrMeta+V")
    expect(page.locator("#pasted")).to_have_value(re.compile("^http"))
    return page.locator("#pasted").evaluate("it => (it.remove(), it.value)")


def opened(page, link):
    assert "token" not in link
    tab = page.context.new_page()
    tab.goto(link)
    return tab


def test_a_view_a_step_and_a_moment_open_alike_in_another_tab(shop, page):
    with viewing(shop) as link:
        page.goto(link)
        press(page, "Graph")
        assert "token" not in page.url
        box(page, "Bash").locator(".tab").click()
        expect(box(opened(page, copied(page, "view")), "clean")).to_be_in_viewport()

        page.bring_to_front()
        box(page, "clean").click()
        expect(part(opened(page, copied(page, "step")), "Code")).to_contain_text("def clean")

        moment = copied(page, "moment")
        shop.agentlog("judge", "clean", "failed")
        expect(box(page, "clean, failed")).to_be_visible()
        expect(box(opened(page, moment), "clean, unreviewed")).to_be_visible()


def test_a_link_keeps_the_place_what_is_unfolded_and_the_filters(project, page):
    import_long_chat(project, 80)
    with viewing(project) as link:
        page.goto(link)
        press(page, "Go to the end")
        page.locator(".call", has_text="echo 78").locator(".fold").click()
        tab = opened(page, copied(page, "view"))
        expect(tab.locator(".call", has_text="echo 78").get_by_text("done")).to_be_in_viewport()

        page.bring_to_front()
        page.get_by_role("link", name="Sessions").click()
        page.get_by_label("Look in").select_option("reply")
        search(page, "79")
        expect(opened(page, copied(page, "view")).locator(".excerpt")).to_have_text(["Answer 79"])


def test_a_link_keeps_what_is_shown_whole(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        page.locator(".summary", has_text="Bash × 4").get_by_role("button").click()
        row = page.locator(".call", has_text="make test")
        row.locator(".fold").click()
        row.get_by_role("button", name="Show all").click()
        expect(row).to_contain_text("the very last line")
        tab = opened(page, copied(page, "view"))
        expect(tab.locator(".call", has_text="make test")).to_contain_text("the very last line")


def test_a_link_keeps_the_place_on_the_pages_of_changes_blame_and_actions(project, page):
    agent, text = Transcript(project, "files", 1), "".join(f"line {it}\n" for it in range(300))
    agent.write("user", "Write the files")
    for number in range(45):
        project.write(f"file{number:02}.txt", text)
        given = {"file_path": f"{project.folder}/file{number:02}.txt", "content": text}
        agent.use("Write", given, details={"type": "create"})
        agent.use("Bash", {"command": f"git push origin branch{number:02}"})
    agent.import_it()

    def opened_at(selector, text):
        """The entry in a new tab, from a link that was copied with it at the top."""
        page.locator(selector, has_text=text).evaluate("it => it.scrollIntoView()")
        entry = opened(page, copied(page, "view")).locator(selector, has_text=text)
        expect(entry).to_be_in_viewport()
        page.bring_to_front()
        return entry

    with viewing(project) as link:
        page.goto(f"{link}&view=actions")
        opened_at(".actions tr", "branch15")
        press(page, "Changes")
        # So late a file starts closed.
        file = page.locator(".changed-file", has_text="file40.txt")
        file.locator("summary").click()
        file.get_by_role("button", name="Show all").click()
        there = opened_at(".changed-file", "file40.txt")
        expect(there.locator(".patch")).to_be_visible()
        expect(there.locator(".clamped")).to_have_count(0)
        file.get_by_role("link", name="Blame today's file").click()
        opened_at(".lines code", "line 200")


def test_a_second_copy_is_confirmed_for_as_long_as_the_first(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        page.evaluate(HOLD_TIMERS)
        button = page.get_by_role("button", name="Copy link to this view")
        copied(page, "view")
        [first] = page.evaluate("() => [...timers.keys()]")
        copied(page, "view")
        page.evaluate("id => timers.get(id)?.()", first)
        expect(button).to_have_text("Copied")
        page.evaluate("() => timers.forEach((run) => run())")
        expect(button).to_have_text("Copy link")


def test_only_a_signed_in_browser_gets_in_and_a_wrong_token_signs_nobody_out(refunds, page):
    with viewing(refunds) as link:
        plain = re.sub("token=[0-9a-f]+&", "", link)
        page.goto(plain)
        expect(page.get_by_role("alert")).to_contain_text("This browser is not signed in")
        page.context.new_page().goto(link)
        page.bring_to_front()
        expect(page.get_by_text("Now the tests.")).to_be_visible()
        assert page.context.cookies() == []

        page.goto(f"{plain}&token={'0' * 40}")
        expect(page).not_to_have_url(re.compile("token"))
        page.reload()
        expect(page.get_by_text("Now the tests.")).to_be_visible()

        # The same server by another name is another origin, which has no token.
        other = opened(page, plain.replace("127.0.0.1", "localhost"))
        expect(other.get_by_role("alert")).to_contain_text("This browser is not signed in")

        page.bring_to_front()
        press(page, "Sign out of this browser")
        expect(page.get_by_role("alert")).to_contain_text("This browser is not signed in")
