//! `graph` and `diff` on appended steps. `python/tests/` has them on scanned runs.

use serde_json::json;

use crate::sandbox::Sandbox;

/// Appends a small pipeline to `session`, whose `clean` step gives `cleaned`.
fn job(sandbox: &Sandbox, session: &str, cleaned: &str) {
    let step = |mark: &str, data, rest: serde_json::Value| {
        let mut line = json!({ "event": "step_captured", "mark": mark, "data": data, "deps": [] });
        line.as_object_mut().unwrap().extend(rest.as_object().cloned().unwrap());
        format!("{line}\n")
    };
    let odd = "a\"b\\ <i>&amp; `c` ]\u{1b}[2J";
    let lines = [
        step(
            "load",
            json!({ "name": "load", "reads": ["in.csv"] }),
            json!({ "content": { "rows": "1\n2\n" } }),
        ),
        step("pick", json!({ "name": "pick", "glue": true }), json!({ "deps": ["@load"] })),
        step("trim", json!({ "name": odd }), json!({ "deps": ["@pick"] })),
        step(
            "clean",
            json!({ "name": "clean", "writes": ["clean.csv"] }),
            json!({ "parts": ["@trim"], "content": { "rows": cleaned } }),
        ),
        step("sum", json!({ "name": "sum", "agent_id": "b", "reads": ["clean.csv"] }), json!({})),
    ];
    sandbox.ok_with(&format!("append -s {session}"), &lines.concat());
}

#[test]
fn a_graph_in_each_format_and_a_diff() {
    let sandbox = Sandbox::new();
    job(&sandbox, "good", "1\n2\n");
    job(&sandbox, "bad", "1\n");
    sandbox.ok("judge clean failed");
    let shown = sandbox.transcript(&[
        "graph",
        "graph --depth 2 --statements",
        "graph --depth 2 --format dot",
        "graph --depth 2 --format mermaid",
        "diff good bad",
        "diff good clean",
        "diff",
        "replay --execute",
        "fork --restart --run",
        "run absent.py",
    ]);
    // A node's id is a hash with no word boundary before it.
    let ids = regex::Regex::new(r"\bn([0-9a-f]{12})").unwrap();
    let shown = sandbox.normalise(&ids.replace_all(&shown, "n.$1"));
    insta::assert_snapshot!(shown);
}

#[test]
fn a_setting_of_run_that_is_out_of_range_is_refused() {
    let sandbox = Sandbox::new();
    for setting in ["max_calls = 0", "max_value_size = '1G'", "max_value_size = -1", "max_call = 5"]
    {
        std::fs::write(sandbox.path(".agentlog/config.toml"), format!("[run]\n{setting}")).unwrap();
        let refusal = sandbox.transcript(&["run -m this"]);
        assert!(
            refusal.contains("config.toml: line 2: ") && refusal.ends_with("1]\n"),
            "{refusal}"
        );
    }
}
