"""`drive`, `context` and `experiment`."""

import json
import shutil

import jsonschema

from agents import CHECKS, CLEAN, SALES, capture, files, write_patch
from project import PYTHON, REPOSITORY

JOBS = """
    [[job]]
    name = "report"
    needs = ["square"]
    run = "report.py"
    check = [{ stage = "gather", rows.min = 1 }]

    [[job]]
    name = "plan"
    run = "plan.py"
    check = [{ stage = "choose", range.n.min = 1 }]

    [[job]]
    name = "square"
    needs = ["plan"]
    for_each = { file = "plan.json", at = "items" }
    when = { file = "plan.json", at = "wanted.{item.name}" }
    run = ["square.py", "{item.name}", "{item.n}"]
    check = [{ stage = "power", rows = 1 }, { stage = "square", range.value.min = 0 }]
"""


def lay_out(project, second="2"):
    project.write("jobs.toml", JOBS)
    project.write(
        "plan.py",
        f"""
        import json
        def choose(): return [{{"name": "a; b", "n": 3}}, {{"name": "c", "n": {second}}}, {{"name": "d", "n": 4}}]
        with open("plan.json", "w") as file:
            json.dump({{"items": choose(), "wanted": {{"a; b": True, "c": True, "d": False}}}}, file)
    """,
    )
    project.write(
        "square.py",
        """
        import sys
        from pathlib import Path
        def power(): return 2
        def square(n, by): return n ** by
        Path(sys.argv[1] + ".txt").write_text(str(square(int(sys.argv[2]), power())))
    """,
    )
    project.write(
        "report.py",
        """
        from pathlib import Path
        def gather(): return [it.read_text() for it in sorted(Path().glob("*.txt"))]
        Path("report.md").write_text(" ".join(gather()))
    """,
    )


def drive(project, *flags, code=0):
    report = project.json("drive", "jobs.toml", "--python", PYTHON, *flags, code=code)
    return [(it["command"] or it["name"], it["state"]) for it in report["jobs"]]


def runs(project):
    return [it["data"]["name"] for it in project.events() if it["event"] == "run_started"]


DONE = [
    ("plan.py", "trusted"),
    ("square.py a; b 3", "trusted"),
    ("square.py c 2", "trusted"),
    ("square.py d 4", "skipped"),
    ("report.py", "trusted"),
]


def test_jobs_run_in_order_fan_out_and_are_gated(project):
    lay_out(project)
    assert drive(project) == DONE and project.read("report.md") == "9 4"
    project.edit("square.py", "return 2", "return 3")
    assert drive(project) == DONE and project.read("report.md") == "27 8"
    assert len(runs(project)) == 8


def test_a_job_starts_only_on_trusted_inputs_and_a_drive_goes_on_where_it_stopped(project):
    lay_out(project)
    project.edit("jobs.toml", 'check = [{ stage = "choose", range.n.min = 1 }]', "")
    for _ in range(2):
        assert drive(project, code=1) == [
            ("plan.py", "not_trusted"),
            ("square", "waiting"),
            ("report", "waiting"),
        ]
    project.agentlog("judge", "choose", "trusted")
    assert drive(project) == DONE
    assert runs(project) == ["plan.py", "square.py", "square.py", "report.py"]


def test_an_output_that_was_changed_meanwhile_is_not_built_on(project):
    lay_out(project)
    project.edit("jobs.toml", "rows.min = 1", "rows.min = 5")
    drive(project, code=1)
    project.write("c.txt", "666")
    project.edit("jobs.toml", "rows.min = 5", "rows.min = 1")
    assert drive(project) == DONE and project.read("report.md") == "9 4"


def test_keep_going_runs_what_does_not_need_the_failure(project):
    lay_out(project)
    project.edit("square.py", "n ** by", "n ** by if n != 3 else -1")
    assert [it[1] for it in drive(project, code=1)] == [
        "trusted",
        "not_trusted",
        "waiting",
        "waiting",
        "waiting",
    ]
    assert [it[1] for it in drive(project, "--keep-going", code=1)] == [
        "trusted",
        "not_trusted",
        "trusted",
        "skipped",
        "waiting",
    ]


def test_later_jobs_run_in_the_repaired_copy_even_after_a_kill(project, killer, tmp_path):
    lay_out(project, second="-2")
    flags = write_patch(project, "p", "-2", "2", "plan.py")
    drive(project, code=1)
    before = files(project)
    for event, count in [("repair_applied", 1), ("run_finished", 2), ("run_started", 1)]:
        env = {
            "LD_PRELOAD": killer,
            "KILL_AFTER": f'"event":"{event}"',
            "KILL_COUNT": str(count),
            "TMPDIR": str(tmp_path),
        }
        project.agentlog(
            "drive", "jobs.toml", "--python", PYTHON, *flags, env=project.env | env, code=-9
        )
    assert drive(project, *flags) == DONE and files(project) == before
    assert all(it["in_copy"] for it in project.json("context")["trusted_outputs"])
    assert drive(project, "--apply") == DONE and project.read("report.md") == "9 4"
    assert runs(project) == ["plan.py"] * 2 + ["square.py"] * 3 + ["report.py"]


def test_repairing_one_item_runs_the_others_on_the_new_source(project):
    lay_out(project)
    project.edit("square.py", "n ** by", "(n - 2.5) * by")
    assert (
        drive(
            project, *write_patch(project, "p", "(n - 2.5) * by", "n ** by", "square.py"), "--apply"
        )
        == DONE
    )
    assert project.read("report.md") == "9 4"


def test_an_agent_writes_a_script_that_is_not_there(project, agent):
    lay_out(project)
    source = project.read("report.py")
    (project.folder / "report.py").unlink()
    assert "is not there" in project.agentlog("drive", "jobs.toml", code=1).stderr
    project.edit(
        "jobs.toml",
        'run = "report.py"',
        'run = "report.py"\nauthor = true\ntask = "Join the squares"',
    )
    agent.does(
        f"answer(source='def (' if turn == 1 else {source!r}, summary='', boundaries=['gather'])"
    )
    project.write(
        "jobs.toml", f"author.command = {json.dumps(agent.words)}\n" + project.read("jobs.toml")
    )
    assert drive(project) == drive(project) == DONE and project.read("report.py") == source
    first, second = agent.packages()
    jsonschema.validate(
        second, json.loads((REPOSITORY / "schemas/review/author-package.json").read_text())
    )
    assert first["job_request"]["task"] == "Join the squares" and "does not parse" in json.dumps(
        second["rejected"]
    )
    assert [it["name"] for it in first["context"]["untrusted"]["trusted_outputs"]] == [
        "c.txt",
        "a; b.txt",
        "plan.json",
    ]


BAD_JOBS = {
    ('needs = ["plan"]', 'needs = ["plans"]'): "did you mean plan?",
    ('run = "plan.py"', 'run = "plan.py"\nneeds = ["report"]'): "wait for one another",
    ('name = "report"', 'name = "plan"'): "is listed twice",
    ('"report.py"', '"python report.py"'): "give only what follows",
    ('"report.py"', '"report.py {item}"'): "no `for_each`",
    ('"report.py"', '"report.py --password=hunter2hunter2"'): "looks like a secret",
    ('"report.py"', '"square.py c 2"'): "could also be the job report",
    ('"{item.n}"', '"{item.m}"'): "an item has no `m`",
    ('at = "items"', 'at = "itmes"'): "which no trusted job has written",
    ('at = "items"', 'at = "wanted"'): "it is no list",
    ('{item.name}" }', '{item.name}", min = 1 }'): "which is no number",
}


def test_jobs_that_could_be_misread_are_refused(project):
    for edit, problem in BAD_JOBS.items():
        shutil.rmtree(project.folder / ".agentlog", ignore_errors=True)
        lay_out(project)
        project.edit("jobs.toml", *edit)
        assert problem in project.agentlog("drive", "jobs.toml", code=1).stderr


def test_a_hand_off_has_trusted_outputs_and_open_problems_and_no_code(project):
    capture(project, checks=CHECKS)
    project.json("review", code=1)
    text = project.agentlog("context").stdout
    assert "- the result of load" in text and "[2,-4]" in text and "root cause: clean" in text
    assert "tainted: save, total" in text and "totals.json" not in text and "parse" not in text


def test_a_hand_off_keeps_to_its_size_and_to_what_is_still_trusted(project):
    project.scan("""
        def write(n): open(f"{n}.txt", "w").write("\\x1b word" * 500)
        for n in range(60): write(n)
    """)
    project.trust_all()
    for size in (1000, 8000, 200_000):
        for flags in ([], ["--json"]):
            text = project.agentlog("context", "--max-bytes", str(size), *flags).stdout
            assert len(text.encode()) <= size and "59.txt" in text and "\x1b" not in text
    assert project.json("context", "--max-bytes", "1000")["omitted"] > 50
    parent = project.json("fork", "write")["parent"]
    project.agentlog("judge", "write", "failed", "-s", parent)
    assert "59.txt" not in project.agentlog("context").stdout


def test_the_experiment_runs_each_arm_in_forks_of_one_capture(project, agent):
    capture(project, SALES.replace("return int(text)", "return int(text)  # a helper"))
    session, before = project.json("status"), files(project)
    arms = [
        "semantic_only",
        "history_full",
        "graph_full",
        "graph_selected",
        "semantic_declared",
        "history_declared",
    ]
    flags = ["experiment", "--repeat", "2", "--arms", ",".join(arms), *agent.repairs_with(CLEAN)]
    results = project.json(*flags)
    assert project.json("status") == session and files(project) == before
    assert results["not_trusted_at_start"] == 1
    assert [
        (it["arm"], it["not_trusted"]["max"], it["effective_repairs"], it["repairs"])
        for it in results["arms"]
    ] == [(arm, 0, 2, 2) for arm in arms]
    assert (
        results["arms"][0]["relative_to_semantic"] == 1 < results["arms"][1]["relative_to_semantic"]
    )

    packages = agent.packages("review")
    last = dict(zip(arms, packages[1:12:2], strict=True))
    has = {
        arm: [bool(it.get(field)) for field in ("pipeline_source", "history", "captured_nodes")]
        for arm, it in last.items()
    }
    assert list(has.values()) == [[1, 0, 0], [1, 1, 0], [1, 0, 1], [0, 0, 1], [1, 0, 0], [1, 1, 0]]
    assert "boundary_health" not in last["semantic_only"]["assigned_units"][0]
    assert last["semantic_declared"]["assigned_units"][1] == {
        "unit_id": "u2",
        "function_name": "parse",
    }
    assert [len(it["assigned_units"]) for it in last.values()] == [4, 4, 4, 3, 5, 5]
    # Twelve trials end alike, so a blind judge has only the start and that one end to look at.
    judged = packages[24:]
    assert len(judged) == 2 and not any(word in json.dumps(judged) for word in (*arms, "-exp"))
    assert {it["run_id"] for it in judged} == {None}

    table = project.agentlog(*flags).stdout
    assert len(agent.packages("review")) == 26 and "1.00×" in table and "2/2" in table


def test_a_drive_that_goes_on_sees_a_new_file_in_a_folder_that_was_listed(project):
    lay_out(project)
    project.edit("plan.py", '"n": 3', '"n": 2 + len(__import__("glob").glob("in/*"))')
    project.write("in/a", "")
    project.edit("jobs.toml", "rows.min = 1", "rows.min = 5")
    drive(project, code=1)
    project.write("in/b", "")
    project.edit("jobs.toml", "rows.min = 5", "rows.min = 1")
    drive(project)
    assert project.read("report.md") == "16 4"


def test_a_checked_file_that_a_child_process_changes_is_not_built_on(project):
    lay_out(project)
    project.edit(
        "jobs.toml", '{ stage = "choose",', '{ file = "plan.json", rows = 2 }, { stage = "choose",'
    )
    project.write(
        "plan.py", project.read("plan.py") + "import os; os.system('echo {} > plan.json')"
    )
    assert drive(project, code=1)[:2] == [("plan.py", "not_trusted"), ("square", "waiting")]


def test_work_on_an_output_that_has_been_made_anew_is_out_of_date(project):
    lay_out(project)
    drive(project)
    project.edit("square.py", "n ** by", "n * by * 5")
    project.run("square.py", "c", "2")
    assert (
        "`report.py` stands on an earlier version of c.txt"
        in project.json("review", code=1)["problems"][0]
    )
    assert [it["name"] for it in project.json("context")["trusted_outputs"]] == [
        "c.txt",
        "plan.json",
    ]


def test_a_fault_in_a_list_taints_the_jobs_that_fanned_out_over_it(project):
    lay_out(project)
    drive(project)
    project.agentlog("judge", "choose", "failed")
    assert not project.json("context")["trusted_outputs"]


def test_a_job_that_a_later_review_blames_is_no_longer_built_on(project, agent):
    lay_out(project)
    flags = agent.does("""
        if "square" in units:
            writer = next(it for it in nodes if "wrote:plan.json" in json.dumps(nodes[it]))
            answer(units=[verdict(it, "failed", [writer] if it == "square" else []) for it in units])
        answer(units=list(map(verdict, units)))
    """)

    assert [it[1] for it in drive(project, "--keep-going", *flags, code=1)] == [
        "not_trusted",
        "not_trusted",
        "waiting",
        "waiting",
        "waiting",
    ]
