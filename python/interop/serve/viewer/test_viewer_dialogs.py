"""Judging and forking."""

import re

from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, viewing

# A flag, a field of the API, or a hash.
API_WORDS = re.compile(r"--\w|`|keep_trusted|[0-9a-f]{12}")


def refusal(page, words):
    alert = page.get_by_role("dialog").get_by_role("alert")
    expect(alert).to_contain_text(words)
    expect(alert).not_to_contain_text(API_WORDS)


def store_files(project):
    store = project.folder / ".agentlog"
    files = [store / "current", *store.glob("sessions/*/*")]
    return {file: file.read_bytes() for file in files}


def test_a_refused_fork_says_why_and_changes_nothing(demo, page):
    # The policy is not in the log yet, and a fork would record it there.
    with (demo.folder / ".agentlog/config.toml").open("a") as settings:
        print("\n[policy]\nforbid_self_trust = true", file=settings)
    before = store_files(demo)
    with viewing(demo, "-s", "market") as link:
        page.goto(link)
        box(page, "define_segments").click()
        press(page, "Fork here…")
        expect(page.get_by_role("dialog")).to_contain_text("This step is tainted")
        press(page, "Fork")
        refusal(page, "nothing was forked")
        page.get_by_role("dialog").get_by_role("button", name="load_accounts").click()
        expect(page.locator("aside h2")).to_have_text("load_accounts")
        press(page, "Fork here…")
        for name, words in [
            ("my fork", "cannot have that name"),
            ("market-fork-1", "Another session has that name"),
        ]:
            page.get_by_label("Name", exact=True).fill(name)
            press(page, "Fork")
            refusal(page, words)
        assert store_files(demo) == before

        page.get_by_label("Name", exact=True).fill("again")
        press(page, "Fork")
        expect(page.get_by_role("dialog")).to_contain_text("Not undone")
        press(page, "Open the fork")
        expect(page.locator(".box")).to_have_count(1)
        assert demo.json("status")["session_id"] == "again"


def test_a_step_that_lost_its_trust_behind_the_dialog_is_refused(project, page):
    [step] = append(project, call("one"))
    project.agentlog("judge", step, "trusted")
    with viewing(project) as link:
        page.goto(link)
        box(page, "one").click()
        press(page, "Fork here…")
        project.agentlog("judge", step, "failed")
        press(page, "Fork")
        refusal(page, "This step is not trusted now")


def test_a_verdict_is_offered_only_its_own_options_and_the_policy_speaks_plainly(project, page):
    append(project, call("one"), call("two"))
    with (project.folder / ".agentlog/config.toml").open("a") as settings:
        print('\n[policy]\njudges = ["qa"]', file=settings)
    before = store_files(project)
    with viewing(project) as link:
        page.goto(link)
        box(page, "two").click()
        press(page, "Judge…")
        press(page, "Record the verdict")
        refusal(page, "Choose a verdict.")
        page.get_by_role("radio", name="trusted").check()
        page.get_by_label("Also trust every step").check()
        press(page, "Record the verdict")
        refusal(page, "lets only certain judges")
        assert store_files(project) == before

        page.get_by_role("radio", name="suspect").check()
        expect(page.get_by_label("Also trust every step")).to_be_hidden()
        page.get_by_label("Taint only").check()
        page.get_by_label("Your name").fill("qa")
        press(page, "Record the verdict")
        expect(part(page, "Verdicts")).to_contain_text("by qa")
        assert project.json("status")["spread"][0]["contained"]
    with viewing(project, "--read-only") as link:
        page.goto(link)
        box(page, "two").click()
        expect(part(page, "Verdicts")).to_be_visible()
        expect(page.get_by_role("button", name="Judge…")).to_have_count(0)
