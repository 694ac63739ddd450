//! Statements and cells that are stages, as appended events: their shapes, warnings and root causes.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A stage at `line` that runs `code`, takes the variables in `takes`, and sets `name` to `rows`.
fn stage(line: u32, code: &str, takes: &[&str], name: &str, rows: &Value) -> Value {
    let deps: Vec<_> = takes.iter().map(|name| format!("@{name}")).collect();
    let via: Vec<_> = takes.iter().map(|name| format!("name:{name}")).collect();
    json!({
        "event": "step_captured", "mark": name, "deps": deps,
        "data": {
            "name": format!("main.py:{line}"), "stage": "statement", "file": "main.py", "line": line,
            "run_id": "run_1", "stack": [], "success": true, "via": via,
            "outputs": [{ "name": name, "type": "list", "shape": [rows.as_array().unwrap().len()] }],
        },
        "content": { "code": code, format!("value:{name}"): rows.to_string() },
    })
}

/// A script whose join repeats an order. With `in_cell`, the join is a statement inside a cell.
fn script(in_cell: bool) -> Sandbox {
    let orders =
        json!([{ "id": 1, "shop": "a" }, { "id": 2, "shop": "b" }, { "id": 3, "shop": "b" }]);
    let shops = json!([{ "shop": "a", "town": "x" }, { "shop": "a", "town": "y" }, { "shop": "b", "town": "z" }]);
    let joined = json!(
        [(1, "x"), (1, "y"), (2, "z"), (3, "z")]
            .map(|(id, town)| json!({ "id": id, "town": town }))
    );
    let mut join =
        stage(3, "joined = merge(orders, shops)", &["orders", "shops"], "joined", &joined);
    let mut lines = vec![
        json!({ "event": "run_started", "data": { "run_id": "run_1", "name": "main.py" } }),
        stage(1, "orders = load()", &[], "orders", &orders),
        stage(2, "shops = load()", &[], "shops", &shops),
    ];
    if in_cell {
        let mut statement =
            stage(4, "joined = merge(orders, shops)", &["orders", "shops"], "joined", &joined);
        statement["data"].as_object_mut().unwrap().remove("stage");
        statement["data"]["glue"] = true.into();
        lines.push(statement);
        (join["deps"], join["parts"]) = (json!([]), json!(["@joined"]));
        (join["data"]["stage"], join["data"]["via"]) = ("cell".into(), json!([]));
    }
    lines.push(join);
    lines.push(stage(6, "report = sorted(joined)", &["joined"], "report", &joined));
    lines.push(json!({ "event": "run_finished", "data": { "run_id": "run_1", "success": true } }));
    let sandbox = Sandbox::new();
    sandbox
        .ok_with("append -s s", &lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    sandbox
}

#[test]
fn a_graph_of_statements_or_cells_has_their_code_shapes_and_warnings() {
    let [statements, cells] = [false, true].map(|in_cell| script(in_cell).transcript(&["graph"]));
    assert_eq!(statements, cells);
    insta::assert_snapshot!(script(false).transcript(&["graph", "diagnose"]));
}

#[test]
fn a_failed_check_on_a_variable_goes_back_to_its_statement() {
    for (in_cell, culprit) in [(false, "main.py:3"), (true, "main.py:4")] {
        let sandbox = script(in_cell);
        let checks = "check = [{ stage = 'main.py:6', unique = ['id'], keeps_rows = 'joined' }]";
        std::fs::write(sandbox.path("review.toml"), checks).unwrap();
        let report: Value =
            serde_json::from_slice(&sandbox.call("review --json", b"").stdout).unwrap();
        let causes = report["root_causes"].as_array().unwrap();
        assert_eq!(causes.iter().map(|cause| &cause["name"]).collect::<Vec<_>>(), [culprit]);
        assert_eq!(
            causes[0]["reason"],
            "main.py:6 is failed, and this is the first step in whose output `id` repeats in 1 of 4 rows"
        );
        assert_eq!(report["problems"], json!([]));
    }
}
