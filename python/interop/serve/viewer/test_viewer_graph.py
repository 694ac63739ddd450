"""The graph: an agent and its code, what used a fault, arguments, stacks and the slider."""

import re

from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, viewing
from viewer_sessions import record_agent_with_code

from project import BINARY


def test_a_call_opens_to_its_processes_functions_and_files(project, page):
    record_agent_with_code(
        project, f"{BINARY} run -- sh -c 'python3 pipeline.py; cp total.json copy.json'"
    )
    with viewing(project) as link:
        page.goto(f"{link}&view=graph")
        expect(box(page, "Bash")).to_be_visible()
        expect(page.locator(".file")).to_have_count(0)
        closed = page.locator(".box[aria-expanded=false]")
        while closed.count():
            closed.first.press("Space")
        for name in ["load", "clean", "total", "cp, .*process"]:
            expect(box(page, name)).to_have_count(1)
        for name in ["total.json", "copy.json"]:
            expect(page.get_by_role("img", name=f"file {name}")).to_have_count(1)
        box(page, "Bash").click()
        expect(
            part(page, "Outputs").locator(".item", has_text="Files that it changed")
        ).to_contain_text("copy.json")
        press(page, "Close the details")
        press(page, "Close all")
        expect(box(page, "clean")).to_have_count(0)


def test_choosing_a_fault_lights_what_used_it_and_dims_what_only_saw_it(shop, page):
    shop.agentlog("judge", "clean", "failed")
    with viewing(shop) as link:
        page.goto(f"{link}&view=graph")
        part(page, "Root cause").get_by_role("button", name="clean").click()
        report, notes = box(page, "Write.*report.md"), box(page, "Write.*NOTES.md")
        expect(report).to_contain_text("used the text “2,440.75”")
        expect(box(page, "Read")).to_contain_text("used the file total.json")
        expect(notes).to_contain_text("only saw it")
        expect(report).to_have_css("opacity", "1")
        expect(notes).to_have_css("opacity", "0.45")
        reaches = [it.get("reach") for it in shop.json("status", "--steps")["steps"]]
        expect(part(page, f"Used by {reaches.count('used')} steps")).to_contain_text(
            "“2,440.75”, from Read"
        )
        expect(part(page, f"Only seen by {reaches.count('seen')} steps")).to_be_visible()
        press(page, "Conversation")
        expect(page.locator(".call.used", has_text="report.md")).to_contain_text("2,440.75")
        page.locator(".call.seen", has_text="NOTES.md").get_by_role(
            "button", name="Details"
        ).click()
        expect(part(page, "Root cause")).to_contain_text("only saw this fault")


def test_a_steps_inputs_are_all_its_arguments_and_a_frame_keeps_its_index(project, page):
    project.scan("""
        import pandas as pd

        def sales(region):
            return pd.DataFrame({region: [1, 2, 3]}, index=["jan", "feb", "mar"])

        def combine(north, south, east, west, limit):
            return (north.join(south).join(east).join(west)).describe()

        frames = [sales(region) for region in "nsew"]
        combine(frames[0], frames[1], frames[2], frames[3].head(1), 17)
    """)
    with viewing(project) as link:
        page.goto(link)
        box(page, "combine").click()
        inputs = part(page, "Inputs").locator("> .item")
        expect(inputs.locator("> .label strong")).to_contain_text(
            ["north", "south", "east", "west", "limit"]
        )
        expect(inputs.nth(2).get_by_role("rowheader")).to_have_text(["jan", "feb", "mar"])
        expect(inputs.nth(2).get_by_role("columnheader")).to_have_text(["(index)", "e"])
        # No step gave this one, so the result that it was cut from must not stand for it.
        expect(inputs.nth(3)).to_contain_text("1 × 1")
        expect(inputs.nth(3).get_by_role("table")).to_have_count(0)
        expect(inputs.nth(4)).to_contain_text("17")
        expect(part(page, "Outputs").get_by_role("rowheader", name="mean")).to_be_visible()


def test_helpers_that_alternate_stack_and_each_call_has_its_own_label(project, page):
    project.scan("""
        def fetch(client, url):
            return url.upper()

        def parse(text):
            return len(text)

        def crawl():
            site = "https://a-site-with-a-long-name.example/catalogue/page"
            return [parse(fetch("client", f"{site}/{number}")) for number in range(6)]

        def total(sizes):
            return sum(sizes)

        total(crawl())
    """)
    with viewing(project) as link:
        page.goto(link)
        box(page, "crawl").locator(".tab").click()
        expect(page.locator(".box .name")).to_have_text(["fetch", "parse", "crawl", "total"])
        box(page, "fetch.*× 6").click()
        labels = [re.compile(rf"#{number + 1} url=….*page/{number}'") for number in range(6)]
        expect(page.locator(".box", has_text="fetch").locator(".gist")).to_have_text(labels)


def test_the_runs_of_a_fan_out_have_labels_that_differ(project, page):
    project.write("brief.py", "import sys\ndef write(item):\n    return item\nwrite(sys.argv[1])\n")
    for item in ["north", "south"]:
        project.run("brief.py", item)
    project.agentlog("view", "-o", "bare.html")
    with viewing(project) as link:
        page.goto(link)
        expect(page.locator(".group.run text")).to_have_text(["brief.py north", "brief.py south"])
    page.goto((project.folder / "bare.html").as_uri())
    expect(page.locator(".group.run text")).to_have_text(["brief.py #1", "brief.py #2"])


def test_from_a_tainted_stage_to_its_root_cause_its_checks_and_its_repair(demo, page):
    with viewing(demo, "-s", "market") as link:
        page.goto(link)
        expect(page.get_by_text("Log verified")).to_be_visible()
        box(page, "define_segments, tainted").click()
        expect(box(page, "load_accounts")).to_have_accessible_name(re.compile("upstream$"))
        part(page, "Root cause").get_by_role("button", name="size_accounts").click()
        expect(part(page, "Verdicts")).to_contain_text("not so in 24 of 120 rows")
        expect(part(page, "Repairs").locator(".added")).to_contain_text('text.replace(",", "")')
        expect(part(page, "Code")).to_contain_text("def size_accounts")
        expect(
            part(page, "Outputs").get_by_role("columnheader", name="seats_per_head")
        ).to_be_visible()
        expect(box(page, "define_segments")).to_contain_text("used")
        box(page, "size_accounts").locator(".tab").click()
        expect(box(page, "headcount, unreviewed, × 100")).to_be_visible()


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
        expect(page).to_have_url(
            re.compile(f"at={failure['seq']}&.*step={failure['data']['subject'][:16]}")
        )
        page.reload()
        expect(page.locator("aside")).to_contain_text("root cause")
        expect(part(page, "Repairs")).to_have_count(0)
        press(page, "Replay")
        expect(box(page, "size_accounts, trusted")).to_be_visible()


def test_a_long_session_is_shown_a_part_at_a_time(project, page):
    calls = (call(f"call {it}") for it in range(3000))
    project.agentlog("judge", append(project, *calls)[2000], "failed")
    with viewing(project) as link:
        page.goto(link)
        expect(box(page, "call 2000, failed")).to_be_in_viewport()
        expect(page.locator(".box")).to_have_count(120)
        press(page, "940 later")
        expect(box(page, "call 2060, tainted")).to_be_in_viewport()
        press(page, "Timeline")
        press(page, "Last")
        expect(page.locator(".events .link")).to_have_text(["call 2000 judged failed"])
