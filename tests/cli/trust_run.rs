//! `judge --run`, on appended runs.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::servers::{Http, Mcp};

/// Appends the run `id`: a statement, then `main` around `load`, `clean` with its helper, and `total`.
///
/// `more` has further data for some of those, by name. With `total` failed, the run fails too.
fn append_run(sandbox: &Sandbox, id: &str, more: &Value) {
    let step = |name: &str, deps: &[&str], parts: &[&str]| {
        let mut data =
            json!({ "name": name, "run_id": id, "success": true, "glue": name.contains(':') });
        data.as_object_mut().unwrap().extend(more[name].as_object().cloned().unwrap_or_default());
        json!({ "event": "step_captured", "mark": name, "data": data, "deps": deps, "parts": parts })
    };
    let success = more["total"]["success"] != false;
    let lines = [
        json!({ "event": "run_started", "data": { "run_id": id, "name": "job.py" } }),
        step("job.py:1", &[], &[]),
        step("load", &["@job.py:1"], &[]),
        step("Text.trim", &["@load"], &[]),
        step("clean", &["@load"], &["@Text.trim"]),
        step("job.py:9", &["@clean"], &[]),
        step("total", &["@job.py:9"], &[]),
        step("main", &[], &["@load", "@clean", "@job.py:9", "@total"]),
        json!({ "event": "run_finished", "data": { "run_id": id, "success": success } }),
    ];
    sandbox.ok_with("append -s s", &lines.map(|line| format!("{line}\n")).concat());
}

fn with_run(more: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    append_run(&sandbox, "run_a1", more);
    sandbox
}

/// The first letters of the states of the steps, in the order of [`append_run`].
fn states(sandbox: &Sandbox) -> String {
    let status = sandbox.json("status --steps");
    let states = status["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| &step["state"].as_str().unwrap()[..3]);
    states.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_run_is_trusted_whole_and_its_helpers_share_their_stages_verdict() {
    let sandbox = with_run(&json!({}));
    assert_eq!(sandbox.json("judge --run trusted")["verdicts"].as_array().unwrap().len(), 5);
    assert_eq!(states(&sandbox), "tru tru tru tru tru tru tru");
    assert_eq!(sandbox.json("judge run_a trusted")["verdicts"], json!([]));
    sandbox.ok("judge clean failed");
    assert_eq!(states(&sandbox), "tru tru unr fai tai tai tai");
}

#[test]
fn an_excepted_step_is_not_trusted_through_a_step_around_it() {
    for (name, expected) in [
        ("total", "tru tru tru tru tru unr unr"),
        ("clean", "tru tru unr unr pro pro unr"),
        ("trim", "tru tru unr unr pro pro unr"),
        ("job.py:9", "tru tru tru tru not tru unr"),
        ("main", "tru unr unr unr not unr unr"),
    ] {
        let sandbox = with_run(&json!({}));
        sandbox.ok(&format!("judge --run job.py trusted --except {name}"));
        assert_eq!(states(&sandbox), expected, "{name}");
    }
}

#[test]
fn an_excepted_step_is_not_trusted_through_an_equal_one() {
    let sandbox = with_run(&json!({ "total": { "same_as": "@load" } }));
    let answer = sandbox.json("judge --run trusted --except total");
    assert_eq!([&answer["left"][0]["name"], &answer["left"][0]["reason"]], ["load", "same_as"]);
    assert_eq!(states(&sandbox), "tru unr pro pro pro unr unr");
}

#[test]
fn a_bad_verdict_stands_also_on_an_equal_step_of_another_run() {
    let sandbox = with_run(&json!({}));
    let load = sandbox.json("judge load superseded")["subject"].clone();
    append_run(&sandbox, "run_b2", &json!({ "load": { "same_as": load } }));
    sandbox.ok("judge clean suspect");
    sandbox.ok("judge --run trusted");
    assert_eq!(states(&sandbox), "not sup tai tai not tai tai tru unr unr sus tai tai tai");
}

#[test]
fn only_the_failure_that_ended_the_run_is_left() {
    let failed = json!({ "success": false });
    let sandbox = with_run(&json!({ "Text.trim": failed, "total": failed, "main": failed }));
    sandbox.ok("judge --run trusted");
    assert_eq!(states(&sandbox), "tru tru tru tru tru unr unr");
}

#[test]
fn the_policy_holds_and_each_verdict_is_signed() {
    let sandbox = with_run(&json!({}));
    let policy = format!("[policy]\njudges = ['{}']", sandbox.ok("key new lena").trim());
    std::fs::write(sandbox.path(".agentlog/config.toml"), policy).unwrap();
    assert!(sandbox.transcript(&["judge --run trusted --by lena"]).contains("does not admit"));
    assert_eq!(states(&sandbox), "not unr unr unr not unr unr");
    sandbox.ok("judge --run trusted --key lena.key --reason 'the sums match'");
    assert_eq!(states(&sandbox), "tru tru tru tru tru tru tru");
    sandbox.ok("verify");
}

#[test]
fn the_server_and_mcp_trust_a_run_too() {
    let sandbox = with_run(&json!({}));
    let answer =
        Mcp::start(&sandbox, "scout").call("trust_run", &json!({ "except": ["clean"] })).unwrap();
    assert_eq!(answer["held_back"][0]["name"], "total");
    let http = Http::start(&sandbox);
    let refusal = http.post("/v1/sessions/s/trusted-runs", &json!({ "except": ["none"] }));
    assert_eq!(refusal.unwrap_err(), "no step of run_a1 is called `none`");
    let answer = http.post("/v1/sessions/s/trusted-runs", &json!({ "run": "run_a1" })).unwrap();
    assert_eq!(answer["counts"], json!({ "trusted": 7 }));
}

#[test]
fn it_says_what_it_did_and_what_it_could_not_find() {
    let sandbox = with_run(&json!({}));
    insta::assert_snapshot!(sandbox.transcript(&[
        "judge --run trusted --except claen",
        "judge --run run_z trusted",
        "judge --run failed",
        "judge load trusted --except clean",
        "judge --run trusted --except clean",
        "judge run_a1 trusted --except load",
    ]));
}
