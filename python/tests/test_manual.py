"""The manual's commands work and print what it shows, and its links lead somewhere."""

import shutil

import pytest

import manual
from project import REPOSITORY

# The only commands of the README and the tutorial that are not run as they are written.
STAND_INS = {
    # The binary is built already.
    "cargo run -- demo": "agentlog demo",
    # It runs this very test.
    "scripts/test": f"test -x '{REPOSITORY}/scripts/test'",
    # It takes minutes, and `scripts/try-install` tries it.
    "cargo install --locked --path .": "true",
}


def check_commands(markdown, project):
    """Follows the commands from the root of a checkout that has only the examples."""
    leftovers = shutil.ignore_patterns(".agentlog", "out", "outbox.txt", "tickets.db")
    shutil.copytree(REPOSITORY / "examples", project.folder / "examples", ignore=leftovers)
    blocks = manual.shell_blocks(markdown)
    assert blocks
    for block, printed in zip(blocks, manual.follow(blocks, project, STAND_INS), strict=True):
        missing = manual.first_missing_line(block.shown, printed)
        assert missing is None, f"{block.commands} did not print\n{missing}\nbut:\n{printed}"


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_every_command_runs_and_prints_what_is_shown(page, project):
    check_commands((REPOSITORY / page).read_text(), project)


@pytest.mark.parametrize("page", ["docs/scanning.md", "docs/jobs.md", "docs/events.md"])
def test_the_example_of_a_guide_runs_and_prints_what_is_shown(page, project):
    check_commands(manual.section(page, "An example"), project)


def test_each_stand_in_is_for_a_command_of_the_readme():
    blocks = manual.shell_blocks((REPOSITORY / "README.md").read_text())
    commands = {manual.without_comment(line) for block in blocks for line in block.commands}
    assert set(STAND_INS) <= commands


def test_a_command_that_fails_is_noticed(project):
    with pytest.raises(AssertionError, match="exited with 2, and not 0"):
        check_commands("```sh\nagentlog judgee\ntrue\n```", project)


def test_output_may_differ_only_in_hashes_times_and_extra_lines():
    shown = "9a5c2628dcf6  took 3 ms\n…\nWe … $36.\n"
    assert manual.first_missing_line(shown, "05336742e48d took 1.2 s\nhint\nWe pay $36.") is None
    assert manual.first_missing_line(shown, "05336742e48d took 1 ms\nWe pay $15.") == "We … $36."
    assert manual.first_missing_line(shown, "We pay $36.\n05336742e48d took 1 ms") == "We … $36."


def test_every_link_and_anchor_resolves():
    broken = []
    for page in manual.pages():
        for link in manual.links(page):
            if link.startswith("https://"):
                continue
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in manual.anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *others = manual.pages()
    assert {f"docs/{page.name}" for page in others} <= set(manual.links(readme))
