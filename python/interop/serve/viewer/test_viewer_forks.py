"""A fork beside its parent."""

import pytest
from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, viewing

SCRIPT = """
    import pandas as pd

    def load():
        return pd.DataFrame({"order": range(100, 160), "amount": [-5, 7, 9] * 20})

    def clean(orders):
        return orders.assign(amount=orders.amount.abs())

    def total(orders):
        return {"sum": int(orders.amount.sum()), "currency": "EUR"}

    total(clean(load()))
"""


def edit_and_run_in_a_new_fork(project, old, new):
    project.agentlog("fork", "--restart", "--name", "second")
    project.edit("main.py", old, new)
    project.env["AGENTLOG_SESSION"] = "second"
    project.run()


@pytest.fixture
def repaired(project):
    project.env["AGENTLOG_SESSION"] = "first"
    project.scan(SCRIPT)
    project.agentlog("judge", "load", "trusted", "--upstream")
    project.agentlog("judge", "clean", "failed")
    project.agentlog("fork", "load", "--name", "second")
    project.edit("main.py", "orders.amount.abs()", "orders.amount * 10")
    project.env["AGENTLOG_SESSION"] = "second"
    project.run()
    return project


@pytest.mark.parametrize("session", ["first", "second"])
def test_from_either_side_it_shows_what_was_kept_served_and_redone(repaired, page, session):
    with viewing(repaired, "-s", session) as link:
        page.goto(f"{link}&view=forks")
        expect(page.locator(".sides h2")).to_have_text(["first", "second"])
        for heading, names in [
            ("Kept: 1", ["load"]),
            ("Served: 1", ["load"]),
            ("Redone: 2", ["clean", "total"]),
        ]:
            expect(part(page, heading).get_by_role("link")).to_have_text(names)
        expect(part(page, "Changed code").locator(".added")).to_contain_text("amount * 10")
        expect(part(page, "Changed trust")).to_contain_text("failed → ○unreviewed")
        expect(part(page, "Kept: 1")).to_contain_text("then served")
        clean, total = (part(page, "Changed data").locator("details").nth(at) for at in (0, 1))
        expect(clean).to_contain_text(
            "60 rows changed, 0 added, 0 removed, 0 the same. Rows are matched by order."
        )
        expect(clean.locator("tbody tr").first.locator("td")).to_have_text(["100", "5 → -50"])
        expect(clean.locator("tbody tr")).to_have_count(50)
        clean.get_by_role("button", name="Show all").click()
        expect(clean.locator("tbody tr")).to_have_count(60)
        expect(total.locator(".item", has_text="result › sum")).to_contain_text("420 → 2200")
        expect(total).not_to_contain_text("currency")


def test_cells_fan_outs_and_columns_with_no_plain_form_are_compared_truly(project, page):
    project.env["AGENTLOG_SESSION"] = "first"
    project.scan("""
        import pandas as pd

        def label(region, factor):
            return f"{region} {factor}"

        # %%
        start = 1

        # %%
        factor, regions = 2, ["north", "south"]
        labels = [label(region, factor) for region in regions]
        months = pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M") + factor})
    """)
    edit_and_run_in_a_new_fork(project, '2, ["north", "south"]', '3, ["south", "north"]')
    with viewing(project) as link:
        page.goto(f"{link}&view=forks")
        expect(page.locator(".fate-list li", has_text="cell").last).to_contain_text("differs")
        for summary in (
            part(page, "Changed data").locator("details:not([open]) > summary").element_handles()
        ):
            summary.click()
        expect(part(page, "Changed data")).to_contain_text("south 2 → south 3")
        expect(part(page, "Changed data")).to_contain_text("a part with no plain form")


def test_an_output_that_the_scanner_could_not_see_is_neither_the_same_nor_different(project, page):
    project.env["AGENTLOG_SESSION"] = "first"
    project.scan("""
        import sys

        # The run's time for hashing is used up at once.
        sys.modules["agentlog_scanner.values.allowance"].add_saved(-1e6)

        def lazy():
            return (number * 2 for number in range(3))

        def vast():
            return [0] * 1_000_000

        def plain():
            return 1

        lazy(), vast(), plain()
    """)
    edit_and_run_in_a_new_fork(project, "number * 2", "number * 3")
    with viewing(project) as link:
        page.goto(f"{link}&view=forks")
        expect(part(page, "Redone: 3").get_by_role("listitem")).to_have_text(
            ["lazyoutput not compared", "vastoutput not compared", "plainsame output"]
        )


def test_no_list_is_cut_short(project, page):
    [first, *_] = append(project, *(call(f"call {number}") for number in range(40)))
    project.agentlog("fork", first, "--force", "--name", "again")
    with viewing(project) as link:
        page.goto(f"{link}&view=forks")
        press(page, "Show all 39")
        expect(part(page, "Dropped: 39").get_by_role("link").last).to_have_text("call 39")


def test_a_fork_is_never_denied(project, page):
    [step] = append(project, call("one"))
    with viewing(project) as link:
        page.goto(f"{link}&view=forks")
        expect(page.get_by_text("This store has no fork of this session")).to_be_visible()
        for name in ["again", "once-more"]:
            project.agentlog("fork", step, "--force", "--name", name, "-s", "job")
            expect(page.locator(".sides h2")).to_have_text(["job", name])
        press(page, "Compare with again")
        project.agentlog("judge", step, "suspect", "-s", "again")
        expect(page.locator(".sides")).to_contain_text("1 suspect")
        for name in ["again", "once-more"]:
            (project.folder / f".agentlog/sessions/{name}/events.jsonl").write_text("damaged\n")
        expect(page.get_by_text("2 sessions of the store cannot be read")).to_be_visible()
        expect(page.get_by_text("has no fork")).to_have_count(0)
    project.agentlog("view", "-s", "job", "-o", "job.html")
    page.goto(f"{(project.folder / 'job.html').as_uri()}#view=forks")
    expect(page.get_by_text("It does not know of any other fork")).to_be_visible()


def boxes_in_sight(graph):
    return graph.evaluate("""(graph) => {
        const room = graph.getBoundingClientRect();
        return [...graph.querySelectorAll(".box .body")].map((it) => it.getBoundingClientRect())
            .filter((it) => it.right > room.left && it.left < room.right && it.bottom > room.top && it.top < room.bottom).length;
    }""")


def drag(page, graph, dx, dy):
    room = graph.bounding_box()
    page.mouse.move(room["x"] + 20, room["y"] + 20)
    page.mouse.down()
    page.mouse.move(room["x"] + 20 + dx, room["y"] + 20 + dy, steps=3)
    page.mouse.up()


def test_both_sides_pan_together_and_nothing_blanks_a_graph(demo, page):
    with viewing(demo) as link:
        page.goto(f"{link}&view=forks")
        sides = [page.locator(".sides .graph").nth(at) for at in (0, 1)]
        marks = [side.locator(".box", has_text="size_accounts") for side in sides]
        expect(marks[1]).to_be_in_viewport()
        before = [it.bounding_box() for it in marks]
        drag(page, sides[0], 60, 40)
        for mark, was in zip(marks, before, strict=True):
            now = mark.bounding_box()
            assert (round(now["x"] - was["x"]), round(now["y"] - was["y"])) == (60, 40)
        for dx, dy in [(3000, 0), (-3000, 0), (0, 100)]:
            page.mouse.wheel(dx, dy)
            page.wait_for_timeout(200)
            assert all(boxes_in_sight(side) for side in sides)
        assert page.locator(".forks").evaluate("it => it.scrollTop") > 0

        press(page, "Graph")
        graph = page.locator(".graph")
        expect(graph).to_have_count(1)
        expect(box(page, "load_accounts")).to_be_in_viewport()
        drag(page, graph, 900, 600)
        assert boxes_in_sight(graph)
        for dx, dy in [(0, 900)] * 8 + [(0, -900)] * 8 + [(900, 900)] * 8:
            page.mouse.wheel(dx, dy)
            page.wait_for_timeout(30)
            assert boxes_in_sight(graph)
