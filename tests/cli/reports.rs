//! `metrics`, its summary and its gate, and `diagnose`.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Appends `(event, data)` pairs, `seconds` apart. An `input` in the data becomes content.
fn record(sandbox: &Sandbox, session: &str, seconds: u64, events: &[(&str, Value)]) {
    let line = |(at, (event, data)): (u64, &(&str, Value))| {
        let mut data = data.clone();
        let input =
            data.as_object_mut().unwrap().remove("input").map(|input| json!({ "input": input }));
        let timestamp = 1_790_931_600 + at * seconds;
        format!(
            "{}\n",
            json!({ "event": event, "timestamp": timestamp, "data": data, "content": input })
        )
    };
    sandbox
        .ok_with(&format!("append -s {session}"), &(0..).zip(events).map(line).collect::<String>());
}

fn call(agent: &str, tool: &str, input: &str, success: bool) -> (&'static str, Value) {
    (
        "tool_called",
        json!({ "agent_id": agent, "tool_name": tool, "input": input, "success": success }),
    )
}

fn spawn(id: &str, agent_type: &str) -> (&'static str, Value) {
    ("agent_spawned", json!({ "agent_id": id, "agent_type": agent_type }))
}

fn result(id: &str, status: &str) -> (&'static str, Value) {
    ("result_received", json!({ "agent_id": id, "status": status }))
}

/// A store with one session, `s`, that loops, overruns its plan and ends as failed.
fn troubled() -> Sandbox {
    let sandbox = Sandbox::new();
    let round =
        |number| ("iteration_started", json!({ "iteration_number": number, "gaps_count": 2 }));
    let edit = |agent| {
        ("tool_called", json!({ "agent_id": agent, "tool_name": "edit", "writes": ["a.py"] }))
    };
    let plan = json!({ "task_description": "Add <b>|`x`\u{1b}", "complexity_assessment": "simple", "planned_agents": 1 });
    let events = [
        ("session_started", plan),
        (
            "decision_made",
            json!({ "decision_type": "delegation", "choice": "split", "confidence": "low" }),
        ),
        round(1),
        spawn("a", "backend"),
        call("a", "read", "x", false),
        call("a", "read", "x", true),
        edit("a"),
        result("a", "completed"),
        round(2),
        spawn("b", "tester"),
        edit("b"),
        call("b", "bash", "pytest", false),
        edit("b"),
        call("b", "bash", "pytest", false),
        call("b", "bash", "ls", true),
        call("b", "bash", "pytest", false),
        result("b", "failed"),
        round(3),
        (
            "llm_called",
            json!({ "usage": { "input": 150_000, "output": 12_000, "cache_read": 900_000, "estimated": true } }),
        ),
        ("checkpoint_saved", json!({})),
        ("session_ended", json!({ "status": "failed" })),
    ];
    record(&sandbox, "s", 45, &events);
    sandbox
}

#[test]
fn a_session_that_ends_gets_its_reports_and_can_fail_a_gate() {
    let sandbox = troubled();
    let written =
        |name| fs::read_to_string(sandbox.path(".agentlog/sessions/s").join(name)).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&written("metrics.json")).unwrap(),
        sandbox.json("metrics")
    );
    assert_eq!(written("summary.md"), sandbox.ok("metrics --summary"));
    assert_snapshot!(sandbox.transcript(&["metrics --summary --fail-on critical"]));
    sandbox.ok("archive -o s.tar.gz");
    sandbox.ok("verify");

    let configure = |bands| {
        fs::write(
            sandbox.path(".agentlog/config.toml"),
            format!("[indicators]\nagent_success_rate = {bands}"),
        )
    };
    configure("{ target = 60, warning = 50, critical = 10 }").unwrap();
    sandbox.ok("metrics --fail-on critical");
    assert!(
        sandbox
            .transcript(&["metrics --fail-on warning"])
            .contains("error: iterations is 3: warning")
    );
    configure("{ target = 10, warning = 50, critical = 60 }").unwrap();
    assert!(sandbox.transcript(&["metrics"]).contains("must fall from `target`"));
}

#[test]
fn each_band_starts_past_its_bound() {
    let sandbox = Sandbox::new();
    let bands = (1..=5).map(|rounds| {
        record(&sandbox, "s", 0, &[("iteration_started", json!({ "usage": { "input": 50_000 } }))]);
        let rated = &sandbox.json("metrics")["indicators"];
        format!("{rounds} {} {}", rated[2]["band"], rated[3]["band"]).replace('"', "")
    });
    let expected = [
        "1 target target",
        "2 target fair",
        "3 warning fair",
        "4 warning warning",
        "5 critical critical",
    ];
    assert_eq!(bands.collect::<Vec<_>>(), expected);
}

#[test]
fn a_fork_is_rated_on_its_own_work() {
    let sandbox = troubled();
    sandbox.ok("fork s@7 --force --name f");
    record(
        &sandbox,
        "f",
        1,
        &[spawn("c", "tester"), call("c", "bash", "pytest", true), result("c", "completed")],
    );
    let metrics = sandbox.json("metrics --fail-on warning");
    let calls = [&metrics, &metrics["own"], &metrics["inherited"]]
        .map(|part| part["tools"]["total_calls"].clone());
    assert_eq!(calls, [10, 1, 9]);
    assert_snapshot!(sandbox.transcript(&["metrics"]));
}

#[test]
fn a_diagnosis_cites_its_events_and_ends_with_the_step_to_review() {
    let sandbox = troubled();
    assert_snapshot!(sandbox.transcript(&["diagnose"]));
    let hash = |seq: usize| sandbox.json(&format!("show s@{seq}"))["event"]["hash"].clone();
    let found = sandbox.json("diagnose");
    let looping =
        found["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "same_call");
    assert_eq!(looping.unwrap()["evidence"], json!([hash(11), hash(13), hash(15)]));
    assert_eq!(found["review_first"]["hash"], hash(11));
    sandbox.ok("judge s@10 suspect");
    assert_eq!(sandbox.json("diagnose")["review_first"]["hash"], hash(10));
}

#[test]
fn other_sessions_show_what_is_unusual_and_what_works() {
    let sandbox = Sandbox::new();
    let model = |input| ("llm_called", json!({ "usage": { "input": input } }));
    let ended = |status| ("session_ended", json!({ "status": status }));
    for number in 0..6 {
        let mut events =
            vec![spawn("a", "coder"), call("a", "read", "x", true), model(900 + number)];
        match number % 2 {
            0 => events.extend([
                result("a", "completed"),
                spawn("b", "reviewer"),
                ended("completed"),
            ]),
            _ => events.push(ended(if number == 1 { "completed" } else { "failed" })),
        }
        record(&sandbox, &format!("usual-{number}"), 5, &events);
    }
    assert_eq!(sandbox.json("diagnose")["findings"], json!([]));
    let mut events: Vec<_> =
        (0..12).flat_map(|_| [model(1000), call("", "grep", "x", true)]).collect();
    events.push(model(80_000));
    record(&sandbox, "odd", 60, &events);
    assert_snapshot!(sandbox.transcript(&["diagnose", "diagnose --all"]));
}

#[test]
fn a_turn_that_ends_in_a_call_by_design_is_not_unfinished() {
    let aider = "# aider chat started at 2026-03-01 20:00:00\n\n#### go  \n\na\n```\nx\n```\n\n\
        > Tokens: 9 sent, 2 received.  \n> Applied edit to a  \n";
    let cline = r#"[{"role": "user", "content": "<task>\ngo\n</task>"}, {"role": "assistant",
        "content": "<attempt_completion><result>Done.</result></attempt_completion>"}]"#;
    for (name, text) in [("chat.md", aider), ("api_conversation_history.json", cline)] {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path(name), text).unwrap();
        sandbox.ok(&format!("import --content {name}"));
        assert!(sandbox.ok("export report").contains("ends with the agent's reply"), "{name}");
    }
}
