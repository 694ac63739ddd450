"""The Parquet export and its queries, on real DuckDB and Spark."""

import json
import shutil

import pytest

from project import REPOSITORY, Project

SPARK = "--master local[1] -c spark.ui.enabled=false -c spark.sql.shuffle.partitions=1 -c spark.driver.host=127.0.0.1 pyspark-shell"


def append(project, session, *lines):
    lines = [json.dumps({"event": event, "data": data}) for event, data in lines]
    return project.agentlog("append", "-s", session, input="\n".join(lines)).stdout.split()


def export(project):
    return project.agentlog("export", "parquet", "-o", "fleet").stdout


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Every way that a figure can count once, change later, or differ between forks, in two exports."""
    project = Project(tmp_path_factory.mktemp("fleet") / "project")
    project.env |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_SUBMIT_ARGS": SPARK}
    project.agentlog("demo", "--dir", "demo")
    shutil.copytree(project.folder / "demo/.agentlog", project.folder / ".agentlog")
    project.agentlog(
        "import",
        str(REPOSITORY / "examples/revenue"),
        str(REPOSITORY / "tests/fixtures/seeds/imports"),
    )
    project.write(
        "again.jsonl",
        (REPOSITORY / "examples/revenue/revenue.jsonl").read_text().replace('"revenue"', '"copy"'),
    )
    project.agentlog("--store", "other", "import", "again.jsonl")
    project.agentlog("--store", "other", "push", "remote")
    project.agentlog("pull", "remote")
    spawn, call, tool, _ = append(
        project,
        "job",
        ("agent_spawned", {"agent_id": "a", "agent_type": "coder"}),
        ("llm_called", {"usage": {"input": 5, "output": 1, "estimated": True}}),
        ("tool_called", {"tool_name": "edit", "agent_id": "a"}),
        ("result_received", {"agent_id": "a", "status": "failed"}),
    )
    export(project)
    first = {it: it.stat().st_mtime_ns for it in project.folder.glob("fleet/events/date=2*/*")}
    append(
        project,
        "job",
        (
            "step_amended",
            {
                "subject": call,
                "usage": {"input": 700, "cache_read": 30, "cache_write": 4},
                "call_count": 2,
            },
        ),
        ("step_amended", {"subject": tool, "success": False}),
        ("iteration_started", {}),
    )
    project.agentlog("judge", spawn, "trusted", "-s", "job")
    for name, status, padding in [("job-a", "partial", 5), ("job-b", "success", 0)]:
        project.agentlog("fork", spawn, "-s", "job", "--name", name)
        append(
            project,
            name,
            *[("error_occurred", {})] * padding,
            ("result_received", {"agent_id": "a", "status": status}),
        )
    assert export(project).startswith("Exported 13 new events; 3 of")
    project.agentlog("judge", spawn, "failed", "-s", "job")
    assert export(project).startswith("Exported 1 new event; 3 of")
    assert export(project).startswith("Exported 0 new events; 0 of")
    assert first == {it: it.stat().st_mtime_ns for it in first}
    return project


def query(project, engine, *words):
    printed = project.python(
        str(REPOSITORY / "examples/fleet/query.py"), engine, "fleet", *words
    ).stdout
    return [json.loads(it) for it in printed.splitlines() if it.startswith("{")]


@pytest.mark.parametrize("engine", ["duckdb", "spark"])
def test_the_indicators_match_the_metrics(fleet, engine):
    [row], metrics = (
        query(fleet, engine, "fleet/queries/indicators.sql"),
        fleet.json("metrics", "--all"),
    )
    expected = {it["name"]: it["value"] for it in metrics["indicators"]}
    expected |= {it: metrics[it] for it in ["sessions", "duration_ms", "llm_calls", "errors"]}
    expected |= {f"agents_{it}": metrics["agents"][it] for it in ["spawned", "succeeded", "failed"]}
    expected |= {
        f"{it}_tokens": metrics["tokens"][it]
        for it in ["input", "output", "cache_read", "cache_write"]
    }
    expected |= {
        "tool_calls": metrics["tools"]["total_calls"],
        "tools_failed": metrics["tools"]["failed"],
    }
    assert {it: row[it] for it in expected} == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("engine", ["duckdb", "spark"])
def test_the_runs_that_used_a_bad_artifact(fleet, engine):
    rows = query(fleet, engine, "fleet/queries/bad_artifact.sql", "data/mentions.csv")
    events = map(
        json.loads, fleet.agentlog("replay", "-s", "market-fork-1", "--json").stdout.splitlines()
    )
    names = {
        it["data"]["run_id"]: it["data"]["name"] for it in events if it["event"] == "run_started"
    }
    assert [(names[it["run_id"]], it["distance"]) for it in rows] == [
        ("market_demand.py", 1)
    ] * 3 + [("coverage.py", 2)] * 3 + [("synthesis.py", 3)] * 2


def test_states_edges_and_times_are_those_of_the_log(fleet):
    def rows(sql):
        fleet.write("query.sql", sql)
        return [tuple(it.values()) for it in query(fleet, "duckdb", "query.sql")]

    steps = fleet.json("status", "--steps", "-s", "market")["steps"]
    assert rows("SELECT step, state FROM states WHERE session_id = 'market' ORDER BY seq") == [
        (it["hash"], it["state"]) for it in steps
    ]
    assert rows("SELECT state FROM states WHERE session_id = 'job-b' ORDER BY seq") == [
        ("failed",),
        ("tainted",),
    ]
    shown = fleet.json("show", "define_segments", "-s", "market")
    edges = rows(f"SELECT upstream, kind FROM edges WHERE step = '{shown['event']['hash']}'")
    assert sorted(edges) == sorted((it["hash"], it["edge"]) for it in shown["upstream"])
    assert rows(
        "SELECT count(*) - count(DISTINCT hash), count_if(epoch_ms(time) <> time_ms) FROM events"
    ) == [(0, 0)]
    assert rows(
        "SELECT count(*) - count(DISTINCT repeat_key) > 0 FROM events WHERE repeat_key IS NOT NULL"
    ) == [(True,)]


def test_a_file_that_was_removed_is_written_again(fleet):
    before = query(fleet, "duckdb", "fleet/queries/indicators.sql")
    next(fleet.folder.glob("fleet/events/*/job+*.parquet")).unlink()
    assert "; 1 of" in export(fleet)
    assert query(fleet, "duckdb", "fleet/queries/indicators.sql") == before
