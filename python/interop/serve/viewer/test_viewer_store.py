"""The pages about a whole store, and a session's net change."""

import json
import re

from playwright.sync_api import expect
from viewer_page import call, follow, press, search, viewing
from viewer_sessions import import_long_chat, import_untimed


def test_the_home_page_lists_titles_projects_dates_and_costs(refunds, page):
    import_long_chat(refunds, 12)
    import_untimed(refunds)
    with viewing(refunds, "--all") as link:
        page.goto(link)
        titles = page.locator(".sessions .title")
        expect(titles).to_have_text(["Mend the refunds", "Question 0", "Where is my parcel?"])
        row = page.get_by_role("row", name="Mend the refunds")
        cost = re.search(r"\$[\d.]+", refunds.agentlog("cost", "-s", "refunds").stdout)[0]
        for text in [
            "project",
            "2026-03-09 23:54",
            "to 2026-03-10",
            cost,
            "gaps",
        ]:
            expect(row).to_contain_text(text)
        expect(page.get_by_role("row", name="parcel")).to_contain_text("no times recorded")
        follow(page, "Dearest first")
        expect(titles.first).to_have_text("Question 0")
        refunds.agentlog("judge", "Edit", "failed", "-s", "refunds")
        expect(row).to_contain_text("root cause: Edit")
        page.get_by_label("Since").fill("2026-03-09")
        page.keyboard.press("Enter")
        expect(titles).to_have_text(["Mend the refunds"])
        page.get_by_label("Since").fill("01/02/2026")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("is not a date")


def test_one_search_covers_every_session_and_has_filters(refunds, page):
    import_long_chat(refunds, 2)
    refunds.agentlog("judge", "Edit", "failed", "-s", "refunds")
    with viewing(refunds, "--all") as link:
        page.goto(link)
        hits = page.locator(".hits .excerpt")
        for label, value, text in [
            ("Outcome", "refused", "rm -r build"),
            ("Outcome", "failed", "make lint"),
            ("Action", "push", "git push origin main"),
            ("State", "failed", "refund.py"),
        ]:
            page.get_by_role("combobox", name=label).select_option(value)
            expect(hits).to_contain_text([text])
            expect(hits).to_have_count(1)
            press(page, "Clear filters")
            expect(hits).to_have_count(0)
        page.get_by_label("Tool").fill("bash")
        search(page, "i")
        expect(page.locator(".hits h3")).to_have_count(1)
        press(page, "Clear filters")
        search(page, "ANSWER 1")
        expect(page.locator("mark")).to_have_text(["Answer 1"])
        search(page, "very last line")
        follow(page, "Bash")
        expect(page.locator(".call.selected")).to_contain_text("make test")
        expect(page.locator(".call.selected")).to_be_in_viewport()
        page.go_back()
        expect(page.locator("mark")).to_have_text(["very last line"])


# All in one turn of the page, so before it hears of any change of its address.
CLEAR_SEARCH_AND_TYPE = """(form) => {
    const box = form.querySelector("input[type=search]");
    form.querySelector("button.link").click();
    box.value = "Answer 1";
    form.requestSubmit();
    box.value = "the next search";
}"""


def test_a_quick_reader_gets_no_cleared_filter_back_and_loses_nothing_typed(project, page):
    import_long_chat(project, 2)
    with viewing(project, "--all") as link:
        page.goto(f"{link}&tool=bash")
        expect(page.locator(".hits .excerpt")).to_have_count(2)
        page.locator("form.filters").evaluate(CLEAR_SEARCH_AND_TYPE)
        expect(page.locator("mark")).to_have_text(["Answer 1"])
        expect(page.get_by_label("Search all sessions")).to_have_value("the next search")


def test_a_long_list_comes_in_parts_and_keeps_the_place_of_a_reader_who_comes_back(project, page):
    lines = (
        call("one", session_id=f"job-{it}", timestamp=f"2026-01-01T10:{it:02}:00Z")
        for it in range(60)
    )
    project.agentlog("append", input="\n".join(map(json.dumps, lines)))
    with viewing(project, "--all") as link:
        page.goto(link)
        expect(page.get_by_role("heading", name="60 sessions")).to_be_visible()
        expect(page.locator(".sessions .title")).to_have_text(
            [f"job-{it}" for it in range(59, 9, -1)]
        )
        press(page, "Show more")
        oldest = page.get_by_role("link", name="job-0", exact=True)
        oldest.scroll_into_view_if_needed()
        page.wait_for_function("() => history.state?.top > 0")
        page.wait_for_timeout(300)
        oldest.click()
        expect(page.locator(".box")).to_have_count(1)
        page.go_back()
        expect(oldest).to_be_in_viewport()


def test_the_action_list_counts_filters_and_applies_the_rules(refunds, page):
    with (refunds.folder / ".agentlog/config.toml").open("a") as settings:
        print('\n[audit]\ndeny = ["push"]', file=settings)
    with viewing(refunds) as link:
        page.goto(link)
        follow(page, "Actions")
        expect(page.locator(".actions pre")).to_have_text(["rm -r build", "git push origin main"])
        expect(page.locator(".notice.bad")).to_contain_text("1 violation")
        follow(page, "1 delete, approval: refused")
        expect(page.locator(".actions pre")).to_have_text(["rm -r build"])
        follow(page, "Mend the refunds")
        press(page, "Actions")
        expect(page.locator(".actions pre")).to_have_count(2)


def test_a_sessions_net_change_leads_to_the_blame_of_a_file(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        press(page, "Changes")
        expect(page.locator(".changed-file .added")).to_contain_text("quantity * price")
        expect(page.locator(".changed-file .removed")).to_contain_text("quantity + price")
        follow(page, "Blame today's file")
        expect(page.locator(".writer")).to_contain_text(["No recorded step", "“Mend the refunds”"])
        expect(page.locator(".lines code")).to_contain_text(["def refund", "quantity * price"])
        search_box = page.get_by_label("File", exact=True)
        search_box.fill("/etc/passwd")
        search_box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("only the files of its own folder")
    with viewing(refunds, "--read-only", "--all") as link:
        page.goto(f"{link}&page=blame&file=refund.py")
        expect(page.locator(".lines code")).to_contain_text(["(withheld)", "quantity * price"])


def test_cost_over_time_is_a_chart_of_what_the_command_prints(refunds, page):
    import_long_chat(refunds, 2)
    days = {it["key"]: it["usd"] for it in refunds.json("cost", "--by", "day")["rows"]}
    with viewing(refunds) as link:
        page.goto(link)
        follow(page, "Cost")
        bars = page.locator(".bars > div")
        expect(bars).to_have_count(10)
        expect(bars.nth(4)).to_have_attribute("title", "2026-03-05: no calls")
        expect(bars.last).to_have_attribute(
            "title", re.compile(rf"2026-03-10: \${days['2026-03-10']:.2f}")
        )
        heights = [it.bounding_box()["height"] for it in page.locator(".priced").all()]
        for height, usd in zip(heights, days.values(), strict=True):
            assert abs(height / max(heights) - usd / max(days.values())) < 0.02
        follow(page, "Day")
        follow(page, "2026-03-10")
        expect(page.locator(".sessions .title")).to_have_text(["Mend the refunds"])
