"""Any screen, the keyboard alone, and what axe-core finds."""

import pytest
from playwright.sync_api import expect
from viewer_page import append, box, call, part, press, viewing
from viewer_sessions import import_refunds

from project import REPOSITORY

AXE = REPOSITORY / "web/node_modules/axe-core/axe.min.js"
SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll(".scroll, aside, dialog")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.className || it.tagName)"""


def check(page, what):
    """Nothing scrolls sideways, and axe-core finds nothing serious."""
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert page.evaluate(SIDEWAYS) == [], what
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {AXE.read_text()} }}")
    violations = page.evaluate("async () => (await axe.run()).violations")
    serious = [it for it in violations if it["impact"] in ("serious", "critical")]
    assert [(it["id"], it["nodes"][0]["html"]) for it in serious] == [], what


@pytest.mark.parametrize(("width", "theme"), [(320, "light"), (1440, "dark"), (900, "light")])
def test_every_page_fits_and_is_accessible(demo, page, width, theme):
    import_refunds(demo)
    edit = demo.json("judge", "Edit", "failed", "-s", "refunds")["subject"][:16]
    sizing = demo.json("show", "size_accounts", "-s", "market")["event"]["hash"][:16]
    page.set_viewport_size({"width": width, "height": 700})
    with viewing(demo, "--all") as link:
        page.goto(link)
        expect(page.locator(".sessions")).to_be_visible()
        if theme == "dark":
            press(page, "Switch between light and dark")
        expect(page.locator("body")).to_have_css(
            "background-color", {"light": "rgb(247, 248, 250)", "dark": "rgb(14, 17, 22)"}[theme]
        )
        for place, sign in [
            ("", ".sessions"),
            ("find=refund", ".hits"),
            ("page=actions", ".actions"),
            ("page=blame&file=refund.py", ".blame"),
            ("page=cost", ".chart"),
            (f"session=refunds&calls={edit}", ".call .patch"),
            (f"session=refunds&step={edit}", "aside .patch"),
            (f"session=refunds&view=timeline&step={edit}", ".events .path"),
            ("session=refunds&find=passed", ".events"),
            ("session=refunds&view=graph", ".box .gist"),
            ("session=refunds&view=changes", ".changed-file"),
            ("session=refunds&view=actions", ".actions"),
            ("session=market&view=forks", ".differs"),
            (f"session=market&step={sizing}", "aside .data"),
        ]:
            page.evaluate("place => { location.hash = place }", place)
            expect(page.locator(sign).first).to_be_visible()
            check(page, place)
        for opener, verb in [("Judge…", "Record the verdict"), ("Fork here…", "Fork")]:
            press(page, opener)
            press(page, verb)
            check(page, opener)
            press(page, "Cancel")


def test_on_a_phone_the_panel_opens_and_closes(refunds, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with viewing(refunds) as link:
        page.goto(link)
        expect(page.locator(".prompt").first).to_be_in_viewport(ratio=0.99)
        expect(page.locator("aside")).to_be_hidden()
        press(page, "Summary")
        expect(part(page, "Prompts")).to_be_visible()
        press(page, "Summary")
        page.locator(".prompt").first.get_by_role("button", name="Details").click()
        expect(page.get_by_role("button", name="Judge…")).to_be_in_viewport()
        press(page, "Close the details")
        expect(page.locator("aside")).to_be_hidden()
        expect(page.get_by_role("button", name="Forks")).to_be_in_viewport(ratio=0.99)


def tab_to(page, control):
    expect(control).to_be_visible()
    for _ in range(60):
        if control.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reached {control}")


def enter(page, control):
    tab_to(page, control)
    page.keyboard.press("Enter")


def test_from_the_home_page_to_a_verdict_by_keyboard_alone(refunds, page):
    with viewing(refunds, "--all") as link:
        page.goto(link)
        expect(page.locator(".sessions")).to_be_visible()
        page.keyboard.type("/mend\n")
        enter(page, page.locator(".titles a"))
        edit = page.locator(".call", has_text="refund.py")
        enter(page, edit.locator(".fold"))
        expect(edit.locator(".patch")).to_be_visible()
        details = edit.get_by_role("button", name="Details")
        enter(page, details)
        expect(page.locator("aside")).to_be_focused()
        enter(page, page.get_by_role("button", name="Judge…"))
        page.keyboard.press("ArrowDown")
        tab_to(page, page.get_by_label("Reason"))
        page.keyboard.type("wrong")
        page.keyboard.press("Tab")
        page.keyboard.type("qa\n")
        expect(part(page, "Verdicts")).to_contain_text("by qa")
        assert refunds.states()["Edit"] == "failed"
        page.keyboard.press("Escape")
        expect(details).to_be_focused()


def test_the_graph_and_the_slider_take_the_keyboard_and_follow_the_log(project, page):
    append(project, call("one"), call("two"))
    with viewing(project) as link:
        page.goto(link)
        tab_to(page, box(page, "one"))
        for key in ["ArrowRight", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator("aside h2")).to_have_text("two")
        append(project, call("three"))
        expect(box(page, "three")).to_be_visible()
        expect(box(page, "two")).to_be_focused()
        tab_to(page, page.get_by_role("slider"))
        page.keyboard.press("ArrowLeft")
        expect(box(page, "three")).to_have_count(0)


def test_a_click_counts_though_the_session_grows_while_the_button_is_down(project, page):
    append(project, call("first"), call("second"))

    def click_across_growth(target, name):
        target.hover()
        pressed = target.element_handle()
        page.mouse.down()
        append(project, call(name))
        page.wait_for_function("it => !it.isConnected", arg=pressed)
        page.mouse.up()

    with viewing(project) as link:
        page.goto(link)
        click_across_growth(page.get_by_role("button", name="Timeline"), "third")
        expect(page.locator(".events")).to_be_visible()
        click_across_growth(page.locator(".events tr", has_text="first").locator("td").first, "x")
        expect(page.locator(".panel-heading")).to_contain_text("first")
        press(page, "Graph")
        click_across_growth(box(page, "second"), "fifth")
        expect(page.locator(".panel-heading")).to_contain_text("second")
