"""The badge follows the files, under an open page."""

import re

import pytest
from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, viewing


def badge(page):
    return page.locator(".integrity").get_by_role("status")


def change_a_byte(data):
    return data.replace(b'"Edit"', b'"Edjt"', 1)


def delete_a_line(data):
    lines = data.splitlines(keepends=True)
    return b"".join(lines[:4] + lines[5:])


def damage_the_middle(data):
    return data[:200] + bytes(len(data) - 400) + data[-200:]


@pytest.mark.parametrize(
    ("pattern", "tamper"),
    [
        ("sessions/refunds/events.jsonl", change_a_byte),
        ("sessions/refunds/events.jsonl", delete_a_line),
        ("sessions/refunds/events.jsonl", lambda data: data[:-9]),
        ("sessions/refunds/head", lambda data: b"0" * 64 + b"\n"),
        ("content/*.pack", damage_the_middle),
    ],
)
def test_the_badge_follows_damage_and_its_repair(refunds, page, pattern, tamper):
    [file] = (refunds.folder / ".agentlog").glob(pattern)
    whole = file.read_bytes()
    with viewing(refunds) as link:
        page.goto(link)
        expect(badge(page)).to_have_text("✓Log verified")
        expect(page.get_by_text(re.compile(r"last checked \d\d:\d\d:\d\d UTC"))).to_be_visible()
        file.write_bytes(tamper(whole))
        # Sooner than the check that is made even if no file has changed.
        expect(badge(page)).to_have_text("✕Log damaged", timeout=10_000)
        refunds.agentlog("verify", code=1)
        expect(page.get_by_role("alert").first).to_be_visible()
        file.write_bytes(whole)
        expect(badge(page)).to_have_text("✓Log verified", timeout=10_000)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_text("Now the tests.")).to_be_visible()


def test_damage_to_a_parent_shows_in_its_fork(project, page):
    [step, _] = append(project, call("Edit"), call("Read"))
    project.agentlog("fork", step, "--force", "--name", "again")
    log = project.folder / ".agentlog/sessions/job/events.jsonl"
    with viewing(project) as link:
        page.goto(link)
        expect(badge(page)).to_have_text("✓Log verified")
        log.write_bytes(change_a_byte(log.read_bytes()))
        expect(badge(page)).to_have_text("✕Log damaged", timeout=10_000)


def test_a_log_that_is_damaged_from_the_start_is_said_to_be_and_is_not_exported(project, page):
    append(project, call("one"), call("Edit"), call("three"))
    log = project.folder / ".agentlog/sessions/job/events.jsonl"
    log.write_bytes(change_a_byte(log.read_bytes()))
    with viewing(project) as link:
        page.goto(link)
        expect(badge(page)).to_have_text("✕Log damaged")
        expect(page.get_by_role("alert")).to_contain_text("line 2")
    project.agentlog("view", "-o", "job.html", code=1)
    assert not (project.folder / "job.html").exists()


def test_a_log_that_is_cut_back_with_its_head_verifies_and_the_page_says_what_it_lost(
    project, page
):
    hashes = append(project, call("one"), call("two"), call("three"))
    folder = project.folder / ".agentlog/sessions/job"
    with viewing(project) as link:
        page.goto(link)
        expect(box(page, "three")).to_be_visible()
        (folder / "head").write_text(f"{hashes[1]}\n")
        lines = (folder / "events.jsonl").read_text().splitlines(keepends=True)
        (folder / "events.jsonl").write_text("".join(lines[:2]))
        expect(page.get_by_role("alert")).to_contain_text(
            f"no longer holds the event {hashes[2][:16]}"
        )


def test_the_badge_claims_nothing_while_the_server_is_silent_or_gone(project, page):
    append(project, call("one"))
    with viewing(project) as link:
        page.goto(link)
        expect(badge(page)).to_have_text("✓Log verified")
        page.evaluate("() => { window.answering = window.fetch; window.held = []; }")
        page.evaluate(
            "() => { fetch = (...given) => new Promise((go) => held.push(() => go(answering(...given)))); }"
        )
        expect(badge(page)).to_have_text("…Checking the log")
        page.evaluate("() => { fetch = answering; held.forEach((go) => go()); }")
        expect(badge(page)).to_have_text("✓Log verified")
    expect(badge(page)).to_have_text("▲Not verified")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_gaps_are_shown_beside_the_badge_and_where_they_lie(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        expect(page.locator(".integrity")).to_contain_text("Record has gaps")
        expect(page.locator(".cautions")).to_contain_text("a subagent's transcript was not found")
        expect(page.locator(".conversation .note")).to_contain_text("subagent not found")


def test_erased_text_leaves_an_open_page(refunds, page):
    with viewing(refunds) as link:
        page.goto(link)
        page.locator(".prompt").first.get_by_role("button", name="Details").click()
        expect(part(page, "Inputs")).to_contain_text("Mend the refunds")
        refunds.agentlog("erase", "--matching", "Mend the", "--by", "dpo", "--reason", "asked")
        expect(page.locator(".prompt").first).to_contain_text("_ERASED_ refunds")
        expect(page.locator("body")).not_to_contain_text("Mend the")
        press(page, "Graph")
        expect(box(page, "prompt")).to_contain_text("_ERASED_")
