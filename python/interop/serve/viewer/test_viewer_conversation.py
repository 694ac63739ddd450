"""A session read as a conversation, and as a timeline."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect
from viewer_page import append, call, follow, part, press, search, viewing
from viewer_sessions import import_long_chat, import_untimed


def row(page, text):
    return page.locator(".call", has_text=text)


def test_words_read_as_text_with_the_calls_folded_between(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        expect(page.locator(".message .prose")).to_contain_text(
            ["Mend the refunds", "I will read it first", "Now the tests.", "The refunds are right"]
        )
        expect(page.locator(".reply strong", has_text="read")).to_be_visible()
        expect(page.locator(".reply li code")).to_have_text("refund")
        expect(page.locator(".conversation .day")).to_have_text(
            ["2026-03-09 (UTC)", "2026-03-10 (UTC)"]
        )
        row(page, "refund.py").locator(".fold").click()
        expect(row(page, "refund.py").locator(".patch span")).to_contain_text(
            [
                "@@ -1,2 +1,2 @@",
                "def refund",
                "-    return quantity + price",
                "+    return quantity * price",
            ]
        )
        folded = page.locator(".summary", has_text="Bash × 4")
        expect(folded).to_contain_text("1 with an error")
        expect(row(page, "rm -r build")).to_contain_text("refused")
        expect(page.locator(".prompt", has_text="Reason for refusing")).to_contain_text(
            "Keep the build."
        )
        expect(row(page, "make test")).to_have_count(0)
        folded.get_by_role("button").click()
        row(page, "make test").locator(".fold").click()
        expect(row(page, "make test")).to_contain_text("case 0 passed")
        expect(row(page, "make test")).not_to_contain_text("the very last line")
        press(page, "Show all")
        expect(row(page, "make test")).to_contain_text("the very last line")
        press(page, "Timeline")
        expect(page.locator(".events .day").first).to_have_text("2026-03-09")
        expect(page.locator(".events .day").nth(1)).to_have_text("2026-03-10")


@pytest.mark.parametrize("view", ["Conversation", "Timeline"])
def test_a_row_keeps_the_files_name_when_its_path_is_cut(refunds, page, view):
    with viewing(refunds) as link:
        page.goto(link)
        press(page, view)
        folder, name = (
            page.locator(".stage .path", has_text="ledger.py").locator("span").nth(0),
            page.locator(".stage").get_by_text("ledger.py"),
        )
        expect(name).to_be_in_viewport(ratio=0.99)
        assert folder.evaluate("it => it.scrollWidth > it.clientWidth")
        assert name.evaluate("it => it.scrollWidth <= it.clientWidth")


def test_the_reader_keeps_the_place_through_the_panel_new_events_and_going_back(project, page):
    agent = import_long_chat(project, 120)
    with viewing(project) as link:
        page.goto(link)
        press(page, "Show all 120")
        part(page, "Prompts").get_by_role("button", name="Question 90").click()
        prompt = page.locator(".prompt", has_text="Question 91")
        expect(prompt).to_be_in_viewport()
        row(page, "echo 91").locator(".fold").click()
        expect(row(page, "echo 91")).to_contain_text("done")
        prompt.get_by_role("button", name="Details").click()
        top = prompt.bounding_box()["y"]
        press(page, "Close the details")
        agent.write("user", "One more")
        agent.import_it()
        expect(page.get_by_role("heading", name="Where it stands")).to_be_visible()
        expect(page.get_by_role("button", name="Show all 121")).to_be_visible()
        assert abs(prompt.bounding_box()["y"] - top) < 2
        expect(row(page, "echo 91")).to_contain_text("done")
        follow(page, "Cost")
        page.go_back()
        expect(prompt).to_be_in_viewport()
        press(page, "Go to the end")
        expect(page.locator(".prompt", has_text="One more")).to_be_in_viewport()
        expect(page.locator(".conversation .day")).to_have_text("2026-03-02 (UTC)")
        press(page, "Go to the start")
        expect(page.locator(".prompt", has_text="Question 0")).to_be_in_viewport()
        page.mouse.move(400, 400)
        for _ in range(12):
            page.mouse.wheel(0, 600)
            page.wait_for_timeout(100)
        expect(page.locator(".prompt", has_text="Question 25")).to_have_count(1)


def test_going_back_undoes_a_jump_and_a_move_of_the_slider(project, page):
    import_long_chat(project, 40)
    with viewing(project) as link:
        page.goto(link)
        part(page, "Prompts").get_by_role("button", name="Question 11").click()
        prompt = page.locator(".prompt", has_text="Question 11")
        expect(prompt).to_be_in_viewport()
        # Both moves come before the first is drawn, as in a quick drag.
        page.get_by_role("slider").evaluate(
            "it => [9, 8].forEach((at) => { it.value = at; it.dispatchEvent(new Event('input')); })"
        )
        expect(page).to_have_url(re.compile("at=8"))
        expect(prompt).to_have_count(0)
        page.go_back()
        expect(prompt).to_be_in_viewport()
        page.go_back()
        expect(page.locator(".prompt", has_text="Question 0")).to_be_in_viewport()


def test_thinking_is_labelled_and_an_error_is_not_folded_away(project, page):
    append(
        project,
        {"event": "task_assigned", "content": {"prompt": "Build it"}},
        {"event": "llm_called", "content": {"thinking": "Perhaps make"}},
        call("make"),
        {"event": "llm_called", "content": {"text": "It builds."}},
        *[call("check")] * 4,
        {"event": "error_occurred", "content": {"message": "npm is missing"}},
    )
    with viewing(project) as link:
        page.goto(link)
        expect(row(page, "Perhaps make").locator("strong")).to_have_text("Thinking")
        expect(page.locator(".note.error")).to_contain_text("npm is missing")


def test_commands_read_as_typed_and_no_character_hides_or_reorders_text(project, page):
    def command(text):
        data = {"context_type": "command"}
        return {"event": "context_added", "data": data, "content": {"text": text}}

    append(
        project,
        {"event": "task_assigned", "content": {"prompt": "Open \u202etxt.exe\x07"}},
        command(
            "<command-name>/review</command-name>\n  <command-message>review</command-message>\n"
            "  <command-args>12</command-args>"
        ),
        command("<local-command-stdout>\x1b[2mReviewed\x1b[22m</local-command-stdout>"),
    )
    with viewing(project) as link:
        page.goto(link)
        texts = [r"Open \u{202e}txt.exe\x07", "/review 12", "Reviewed"]
        expect(page.locator(".prompt .prose")).to_have_text(texts)


def test_the_first_and_last_step_go_by_time_and_not_by_the_order_of_the_log(project, page):
    append(
        project, *(call("make", timestamp=f"2026-01-{day}T10:00:00Z") for day in [21, 20, 23, 22])
    )
    with viewing(project) as link:
        page.goto(link)
        span = re.compile(r"First step\s*2026-01-20.*Last step\s*2026-01-23")
        expect(page.locator("aside")).to_contain_text(span)


def test_closing_the_panel_keeps_the_page_of_the_timeline(project, page):
    append(project, *(call(f"call {number}") for number in range(300)))
    with viewing(project) as link:
        page.goto(f"{link}&view=timeline")
        press(page, "Last")
        press(page, "call 280")
        press(page, "Close the details")
        expect(page.get_by_role("heading", name="Where it stands")).to_be_visible()
        expect(page.get_by_role("button", name="call 280")).to_be_in_viewport()


def test_a_source_with_no_times_is_not_shown_at_the_time_of_its_import(project, page):
    import_untimed(project)
    a_time = re.compile(rf"\d\d:\d\d|{datetime.now(UTC):%Y-%m-%d}")
    with viewing(project) as link:
        page.goto(link)
        page.locator(".prompt").get_by_role("button", name="Details").click()
        expect(page.locator("aside")).to_contain_text("no time recorded")
        for view, sign in [("Conversation", ".reply"), ("Timeline", ".lanes")]:
            press(page, view)
            expect(page.locator(sign)).to_be_visible()
            for area in [".stage", "aside", ".slider"]:
                expect(page.locator(area)).not_to_contain_text(a_time)
        follow(page, "Sessions")
        expect(page.get_by_label("Search all sessions")).to_be_visible()
        search(page, "transit")
        expect(page.locator(".hits li")).to_have_count(2)
        expect(page.locator(".hits")).not_to_contain_text(a_time)
