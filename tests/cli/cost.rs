//! `agentlog cost`

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

/// Its input costs $1 for a million tokens, and its output $5.
const HAIKU: &str = "claude-haiku-4-5";

fn append(sandbox: &Sandbox, session: &str, events: &[Value]) {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    sandbox.ok_with(&format!("append -s {session}"), &lines);
}

fn call_on(day: &str, data: Value) -> Value {
    json!({ "event": "llm_called", "timestamp": format!("{day}T10:00:00Z"), "data": data })
}

/// A call called `name` that costs so many dollars.
fn call_costing(name: &str, dollars: u64) -> Value {
    let usage = json!({ "input": dollars * 1_000_000, "output": 0 });
    call_on("2026-03-02", json!({ "name": name, "model": HAIKU, "usage": usage }))
}

fn hash_of(sandbox: &Sandbox, session: &str, name: &str) -> String {
    let steps = sandbox.json(&format!("status -s {session} --steps"))["steps"].clone();
    let step = steps.as_array().unwrap().iter().find(|step| step["name"] == name).unwrap();
    step["hash"].as_str().unwrap().into()
}

/// These fields of each row of `table`.
fn columns(table: &Value, pointers: &[&str]) -> Value {
    let cells = |row: &Value| -> Value {
        pointers.iter().map(|pointer| row.pointer(pointer).unwrap().clone()).collect()
    };
    table.as_array().unwrap().iter().map(cells).collect()
}

fn respond(transcript: Transcript, model: &str, usage: Value) -> Transcript {
    transcript.response(model, usage, json!({ "type": "text", "text": "Done." }))
}

#[test]
fn each_kind_of_token_has_its_rate() {
    let (opus, early, late) = ("claude-opus-4-6", "2026-03-12", "2026-03-13");
    let long = json!({ "input": 1, "output": 1000, "cache_read": 200_000 });
    let cases = [
        // 5 + 25 + 0.5, and 6.25 and 10 for the two kinds of write.
        (
            late,
            json!({ "usage": { "input": 1000, "output": 1000, "cache_read": 1000,
            "cache_write": 2000, "cache_write_1h": 1000 } }),
            0.04675,
        ),
        (early, json!({ "usage": { "input": 0, "output": 1000, "cache_read": 200_000 } }), 0.125),
        (early, json!({ "usage": long }), 0.23751),
        (late, json!({ "usage": long }), 0.125005),
        (early, json!({ "usage": long, "call_count": 2 }), 0.125005),
        (early, json!({ "usage": long, "usage_of_run": true }), 0.125005),
        (late, json!({ "usage": { "output": 1000, "tier": "fast", "us_only": true } }), 0.165),
        (late, json!({ "usage": { "output": 1000, "tier": "batch", "web_searches": 2 } }), 0.0325),
    ];
    let sandbox = Sandbox::new();
    for (number, (day, mut data, usd)) in cases.into_iter().enumerate() {
        data["model"] = opus.into();
        append(&sandbox, &format!("s{number}"), &[call_on(day, data)]);
        assert_eq!(sandbox.json(&format!("cost -s s{number}"))["total"]["usd"], usd, "{number}");
    }
}

#[test]
fn a_call_with_no_price_is_counted_until_the_settings_give_one() {
    let sandbox = Sandbox::new();
    let usage = json!({ "input": 1_000_000, "output": 0 });
    let events = [
        json!({ "model": HAIKU, "usage": { "input": 1_000_000, "output": 0, "estimated": true } }),
        json!({ "model": HAIKU }),
        json!({ "model": HAIKU, "usage": { "input": 1, "tier": "fast" } }),
        json!({ "model": "local\u{1b}", "usage": usage, "call_count": 3 }),
        json!({ "usage": usage }),
    ];
    append(&sandbox, "s", &events.map(|data| call_on("2026-03-02", data)));
    insta::assert_snapshot!(sandbox.transcript(&["cost --by model"]), @r"
    $ agentlog cost --by model
        cost  calls  unpriced  dearest call  model
     ~$1.00+      3         2  #1__________  claude-haiku-4-5
    unpriced      1         1                (not recorded)
    unpriced      3         3                local\x1b

    Total: about $1.00 or more, with 6 unpriced calls
    7 calls at the list prices of nnnn-nn-nn

    Unpriced:
      3 calls of local\x1b: the model has no price (first #2__________ in s)
      1 call: no model was recorded (first #3__________ in s)
      1 call of claude-haiku-4-5: no tokens were recorded (first #4__________ in s)
      1 call of claude-haiku-4-5: the price lacks a rate for its cache, searches, tier or region (first #5__________ in s)
    ! note: for 1 call, the tokens are estimates
    ! hint: [prices] in config.toml adds prices, aliases and an `unnamed_model`
    ");

    let settings = "[prices]\nunnamed_model = 'gpt-4o'
        [[prices.models]]\nnames = [\"local\\u001b\"]\ninput = 10\noutput = 0";
    std::fs::write(sandbox.path(".agentlog/config.toml"), settings).unwrap();
    for command in ["metrics -s s", "metrics --all"] {
        let cost = &sandbox.json(command)["cost"];
        assert_eq!([&cost["usd"], &cost["unpriced_calls"]], [&json!(13.5), &json!(2)]);
    }
    let summary = sandbox.ok("metrics -s s --summary");
    assert!(summary.contains("- Cost: about $13.50 or more, with 2 unpriced calls"), "{summary}");
}

#[test]
fn the_tokens_of_a_turn_stand_for_its_responses_at_the_standard_rates() {
    let sandbox = Sandbox::new();
    let response = call_on("2026-06-01", json!({ "inferred": true }));
    let turn = json!({ "event": "turn_completed",
        "data": { "model": "gpt-5.5", "usage": { "input": 1_000_000, "output": 0 } } });
    append(&sandbox, "s", &[response.clone(), response.clone(), turn, response]);
    let rows = &sandbox.json("cost")["rows"];
    assert_eq!(columns(rows, &["/usd", "/calls", "/unpriced_calls"]), json!([[5.0, 2, 1]]));
}

#[test]
fn the_tokens_of_a_run_stand_for_all_its_calls() {
    let sandbox = Sandbox::new();
    let total = json!({ "model": HAIKU, "usage": { "input": 1_000_000 }, "usage_of_run": true });
    append(&sandbox, "s", &[total, json!({}), json!({})].map(|data| call_on("2026-06-01", data)));
    let rows = &sandbox.json("cost")["rows"];
    assert_eq!(columns(rows, &["/usd", "/calls", "/unpriced_calls"]), json!([[1.0, 3, 0]]));
}

#[test]
fn rows_are_sessions_models_days_or_projects() {
    let sandbox = Sandbox::new();
    let usage = |millions: u64| json!({ "input_tokens": millions * 1_000_000, "output_tokens": 0 });
    let first = respond(Transcript::new("a", "/srv/shop").prompt("Fix the cart"), HAIKU, usage(1));
    respond(first.on("2026-03-03"), "claude-opus-4-5", usage(2)).import(&sandbox, "--content");
    let second = Transcript::new("b", "/srv/blog").prompt("Write a post");
    respond(second, HAIKU, usage(4)).import(&sandbox, "--content");

    let rows = |flags| columns(&sandbox.json(&format!("cost {flags}"))["rows"], &["/key", "/usd"]);
    assert_eq!(rows("--by session"), json!([["a", 11.0], ["b", 4.0]]));
    assert_eq!(rows("--by model"), json!([["claude-opus-4-5", 10.0], [HAIKU, 5.0]]));
    assert_eq!(rows("--by day"), json!([["2026-03-02", 5.0], ["2026-03-03", 10.0]]));
    assert_eq!(rows("--by project"), json!([["/srv/shop", 11.0], ["/srv/blog", 4.0]]));
    assert_eq!(rows("--project shop --until 2026-03-02"), json!([["a", 1.0]]));

    let row = &sandbox.json("cost")["rows"][0];
    assert_eq!(row["head"], sandbox.json("status -s a")["head"]);
    let dearest = row["dearest_call"]["hash"].as_str().unwrap();
    let shown = sandbox.json(&format!("show -s a {dearest}"));
    assert_eq!(shown["event"]["data"]["model"], "claude-opus-4-5");
}

#[test]
fn a_second_import_adds_the_split_of_cache_writes_once() {
    let sandbox = Sandbox::new();
    let import = |usage: &Value| {
        let transcript = Transcript::new("s", "/srv/shop").prompt("Go");
        respond(transcript, HAIKU, usage.clone()).import(&sandbox, "");
        let row = &sandbox.json("cost")["rows"][0];
        (json!([row["usd"], row["calls"], row["calls_without_cache_split"]]), row["head"].clone())
    };
    let mut usage =
        json!({ "input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 2_000_000 });
    assert_eq!(import(&usage).0, json!([2.5, 1, 1]));
    usage["cache_creation"] =
        json!({ "ephemeral_5m_input_tokens": 1_000_000, "ephemeral_1h_input_tokens": 1_000_000 });
    let second = import(&usage);
    assert_eq!(second.0, json!([3.25, 1, 0]));
    assert_eq!(import(&usage), second);
    assert_eq!(sandbox.json("metrics -s s")["tokens"]["total"], 2_000_000);
}

#[test]
fn a_fork_saves_what_it_keeps_or_is_served_and_wastes_what_it_drops() {
    let sandbox = Sandbox::new();
    let mut inner = call_costing("inner", 4);
    inner["mark"] = "inner".into();
    let outer =
        json!({ "event": "step_captured", "parts": ["@inner"], "data": { "name": "outer" } });
    append(&sandbox, "s", &[call_costing("kept", 1), call_costing("lost", 2), inner, outer]);
    let [kept, outer] = ["kept", "outer"].map(|name| hash_of(&sandbox, "s", name));
    let fork = |session: &str| {
        let forked = sandbox.json(&format!("fork -s {session} {kept} --force"));
        forked["session_id"].as_str().unwrap().to_owned()
    };
    let child = fork("s");
    let served = json!({ "event": "step_captured",
        "data": { "name": "outer", "reused": true, "same_as": outer } });
    append(&sandbox, &child, &[served, call_costing("new", 8)]);
    let grandchild = fork(&child);

    let report = sandbox.json("cost");
    assert_eq!(report["total"]["usd"], 15.0);
    assert_eq!(report["total"], sandbox.json("metrics --all")["cost"]);
    assert_eq!(
        columns(&report["forks"], &["/session_id", "/own/usd", "/saved/usd", "/wasted/usd"]),
        json!([[child, 8.0, 5.0, 2.0], [grandchild, 0.0, 1.0, 8.0]])
    );
    let metrics = sandbox.json(&format!("metrics -s {child}"));
    let parts = ["cost", "own_cost", "inherited_cost"].map(|part| metrics[part]["usd"].clone());
    assert_eq!(parts, [15.0, 8.0, 7.0]);

    // A fork's correction of an inherited call counts for the session that made the call.
    let usage = json!({ "input": 17_000_000, "output": 0 });
    let amendment = json!({ "event": "step_amended", "data": { "subject": kept, "usage": usage } });
    append(&sandbox, &child, &[amendment]);
    assert_eq!(columns(&sandbox.json("cost")["rows"], &["/key", "/usd"])[0], json!(["s", 23.0]));
}

#[test]
fn a_cached_list_of_calls_takes_later_amendments_and_new_prices() {
    let sandbox = Sandbox::new();
    let calls: Vec<_> = (0..30).map(|number| call_costing(&format!("c{number}"), 1)).collect();
    append(&sandbox, "s", &calls);
    let total = || sandbox.json("cost")["total"]["usd"].clone();
    assert_eq!([total(), total()], [30.0, 30.0]);
    let data = json!({ "subject": hash_of(&sandbox, "s", "c0"), "usage": { "input": 3_000_000 } });
    append(&sandbox, "s", &[json!({ "event": "step_amended", "data": data })]);
    assert_eq!(total(), 32.0);
    let settings = format!("[[prices.models]]\nnames = ['{HAIKU}']\ninput = 2\noutput = 0");
    std::fs::write(sandbox.path(".agentlog/config.toml"), settings).unwrap();
    assert_eq!(total(), 64.0);
}

#[test]
fn a_gap_that_may_hide_calls_is_reported() {
    let sandbox = Sandbox::new();
    let transcript = Transcript::new("s", "/srv/shop").prompt("Go").reply("Done.");
    transcript.record(json!({ "type": "from-the-future" })).import(&sandbox, "");
    let report = sandbox.json("cost --by project");
    assert_eq!(report["total"]["has_gaps"], true);
    let caveats = report["caveats"].to_string();
    assert!(caveats.contains("calls may be missing from 1 session"), "{caveats}");
    assert!(caveats.contains("does not have the project"), "{caveats}");
}
