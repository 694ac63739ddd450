use insta::assert_snapshot;
use serde_json::{Value, json};

use super::script::Script;
use super::{check_growth, import_paths, jsonl, time};
use crate::testing::Scratch;

fn working_session() -> Script {
    Script::new(None, 0)
        .prompt("ask", "fix it")
        .say("m1")
        .call("m1", 5, "write", "Write", json!({ "file_path": "a.py" }))
        .call("m1", 9, "test", "Bash", json!({ "command": "pytest" }))
        .result("test", true)
        .result("write", false)
        .with("parentUuid", "m1.5".into())
        .add("system", "compact", Value::Null)
        .with("subtype", "compact_boundary".into())
        .with("parentUuid", Value::Null)
        .with("logicalParentUuid", "write.result".into())
        .prompt("summary", "so far")
        .with("isCompactSummary", true.into())
        .add("future-record", "novel", Value::Null)
        .call("m2", 2, "read", "Read", json!({ "file_path": "/p/a.py" }))
        .result("read", false)
        .add(
            "assistant",
            "oops",
            json!({ "id": "x", "model": "<synthetic>", "content": "API Error" }),
        )
        .with("isApiErrorMessage", true.into())
}

fn delegating() -> (Script, Script) {
    let task = json!({ "prompt": "look", "subagent_type": "Explore" });
    let parent = Script::new(None, 0)
        .prompt("ask", "go")
        .call("m1", 1, "task", "Task", task)
        .at(20)
        .result("task", false);
    let child = Script::new(Some("kid"), 5)
        .prompt("kid.ask", "look")
        .call("k1", 1, "ls", "Bash", json!({}))
        .result("ls", false)
        .say("k2");
    (
        parent
            .with("toolUseResult", json!({ "agentId": "kid", "usage": { "output_tokens": 999 } }))
            .say("m2"),
        child,
    )
}

#[test]
fn calls_are_paired_and_linked_through_compaction() {
    let scratch = Scratch::new();
    assert_eq!(scratch.import(scratch.input("t.jsonl", working_session().text())).warning_count, 1);
    assert_eq!(scratch.gaps("s"), ["record_not_understood future-record"]);
    assert_snapshot!(scratch.outline("s"), @"
    ask task_assigned <
    m1 llm_called < ask
    write Write Succeeded < m1
    test Bash Failed < m1 write
    compact checkpoint_saved < write test
    summary context_added < compact
    m2 llm_called < summary
    read Read Succeeded < write m2
    oops error_occurred < read
    ");
    let totals = scratch.totals();
    assert_eq!(
        [&totals["llm_calls"], &totals["tokens"]["input"], &totals["tokens"]["output"]],
        [2, 20, 11]
    );
    assert_eq!(totals["tokens"]["cache_read"], Value::Null);
    assert!(scratch.texts("s", "record")[0].contains("future-record"));
}

#[test]
fn a_growing_file_ends_as_one_import_would() {
    check_growth("s", &working_session().text());
}

#[test]
fn a_long_session_spills_over_the_window() {
    let turn = |script: Script, n: u32| {
        script
            .call(&format!("m{n}"), 1, &format!("c{n}"), "Bash", json!({}))
            .result(&format!("c{n}"), n.is_multiple_of(3))
    };
    let scratch = Scratch::new();
    scratch.import(
        scratch
            .input("t.jsonl", (0..60).fold(Script::new(None, 0).prompt("ask", "go"), turn).text()),
    );
    assert_eq!(
        scratch.totals()["tools"],
        json!({ "total_calls": 60, "failed": 20, "by_tool": { "Bash": 60 } })
    );
    assert_eq!(scratch.open("s").graph.live_downstream(2).len(), 120);
}

#[test]
fn a_rewound_prompt_does_not_follow_the_abandoned_branch() {
    let script = Script::new(None, 0).prompt("first", "a").say("m1").prompt("bad", "b").say("m2");
    let scratch = Scratch::new();
    scratch.import(
        scratch
            .input("t.jsonl", script.prompt("again", "c").with("parentUuid", "m1.1".into()).text()),
    );
    assert!(scratch.outline("s").ends_with("again task_assigned < m1\n"));
}

#[test]
fn a_subagent_is_linked_both_ways_wherever_its_records_are() {
    let (parent, child) = delegating();
    let copy = |record: &Value| {
        let data = json!({ "type": "agent_progress", "agentId": "kid", "message": record });
        json!({ "type": "progress", "sessionId": "s", "data": data, "parentToolUseID": "task", "timestamp": record["timestamp"] })
    };
    let inside = |records: Vec<Value>| {
        jsonl(&[&parent.records[..2], &records, &parent.records[2..]].concat())
    };
    let with_copies = inside(child.records.iter().map(copy).collect());
    let mut outlines = Vec::new();
    for (main, child_file) in [
        (parent.text(), Some("agent-kid.jsonl")),
        (parent.text(), Some("s/subagents/agent-kid.jsonl")),
        (with_copies.clone(), Some("agent-kid.jsonl")),
        (with_copies, None),
        (inside(child.records.clone()), None),
    ] {
        let scratch = Scratch::new();
        child_file.map(|name| scratch.input(name, child.text()));
        assert_eq!(scratch.import(scratch.input("s.jsonl", main)).warning_count, 0);
        assert_eq!([&scratch.totals()["llm_calls"], &scratch.totals()["tokens"]["output"]], [4, 4]);
        outlines.push(scratch.outline("s"));
    }
    outlines.dedup();
    assert_snapshot!(outlines.concat(), @"
    ask task_assigned <
    m1 llm_called < ask
    task Task Succeeded < m1
    agent:kid Explore < task
    agent:kid:prompt task_assigned < agent:kid
    k1 llm_called < agent:kid:prompt
    ls Bash Succeeded < k1
    k2 llm_called < ls
    task:returned result_received Succeeded < k2
    m2 llm_called < task task:returned
    ");
}

#[test]
fn a_background_subagent_taints_what_its_parent_did_afterwards() {
    let (_, child) = delegating();
    let parent = Script::new(None, 0)
        .prompt("ask", "go")
        .call("m1", 1, "task", "Agent", json!({ "prompt": "look" }))
        .result("task", false)
        .with("toolUseResult", json!({ "agentId": "kid", "isAsync": true }))
        .say("meanwhile")
        .at(30)
        .prompt(
            "note",
            "<task-notification><task-id>kid</task-id><status>failed</status></task-notification>",
        )
        .say("after");
    let scratch = Scratch::new();
    scratch.input("agent-kid.jsonl", child.text());
    scratch.import(scratch.input("s.jsonl", parent.text()));
    assert_snapshot!(scratch.outline("s"), @"
    ask task_assigned <
    m1 llm_called < ask
    task Agent Succeeded < m1
    agent:kid agent_spawned < task
    meanwhile llm_called < task agent:kid
    agent:kid:prompt task_assigned < agent:kid
    k1 llm_called < agent:kid:prompt
    ls Bash Succeeded < k1
    k2 llm_called < ls
    note:returned result_received Failed < k2
    note context_added < meanwhile note:returned
    after llm_called < note
    ");
}

#[test]
fn a_subagent_imported_apart_is_marked_as_unlinked() {
    let (parent, child) = delegating();
    for (first, second) in [
        (("s.jsonl", &parent), ("agent-kid.jsonl", &child)),
        (("agent-kid.jsonl", &child), ("s.jsonl", &parent)),
    ] {
        for import_second_alone in [true, false] {
            let scratch = Scratch::new();
            scratch.import(scratch.input(first.0, first.1.text()));
            let path = scratch.input(second.0, second.1.text());
            let report =
                if import_second_alone { scratch.import(path) } else { scratch.import_all() };
            assert!(report.warnings.iter().any(|it| it.message.contains("apart from its parent")));
            assert_eq!(scratch.open("s").graph.unlinked_agents().collect::<Vec<_>>(), ["kid"]);
            assert_eq!(scratch.totals()["llm_calls"], 4);
        }
    }
}

#[test]
fn a_copied_history_becomes_a_fork_and_counts_once() {
    let shared = Script::new(None, 0).prompt("ask", "go").say("m1");
    let original = shared.clone().prompt("more", "a").say("m2");
    let copy =
        |script: &Script| script.text().replace("\"sessionId\":\"s\"", "\"sessionId\":\"t\"");
    let scratch = Scratch::new();
    scratch.import(scratch.input("s.jsonl", original.text()));
    let report = scratch.import(scratch.input("t.jsonl", copy(&shared)));
    assert_eq!(report.warnings[0].message, "every step of it is already in session s");
    scratch.import(scratch.input("t.jsonl", copy(&shared.clone().prompt("other", "b").say("m3"))));
    assert_snapshot!(scratch.outline("t"), @"
    ask task_assigned <
    m1 llm_called < ask
    other task_assigned < m1
    m3 llm_called < other
    ");
    assert_eq!(
        (&scratch.totals()["llm_calls"], &scratch.events("t")[0]["event"]),
        (&json!(3), &json!("session_forked"))
    );

    // The original was imported before it had all that the copy shares.
    let late = Scratch::new();
    late.import(late.input("s.jsonl", shared.text()));
    late.import(late.input("t.jsonl", copy(&original.clone().say("m3"))));
    late.import(late.input("s.jsonl", original.text()));
    assert_eq!(late.totals()["llm_calls"], 3);
}

#[test]
fn of_two_copies_the_one_with_the_subagents_is_the_original() {
    let (original, child) = delegating();
    let copy = original
        .clone()
        .prompt("more", "b")
        .text()
        .replace("\"sessionId\":\"s\"", "\"sessionId\":\"a\"");
    let scratch = Scratch::new();
    scratch.input("a.jsonl", copy);
    scratch.input("s.jsonl", original.text());
    scratch.input("agent-kid.jsonl", child.text());
    assert_eq!(scratch.import_all().warning_count, 0);
    assert!(scratch.outline("a").starts_with(&scratch.outline("s")));
    assert!(scratch.outline("a").contains("task:returned result_received Succeeded < k2\n"));
}

#[test]
fn a_resumed_subagent_follows_the_call_that_resumed_it_even_if_times_tie() {
    let (parent, child) = delegating();
    let parent = parent
        .call("m3", 1, "again", "Task", json!({ "prompt": "more", "resume": "kid" }))
        .at(50)
        .result("again", false);
    let (parent, child) = (
        parent.with("toolUseResult", json!({ "agentId": "kid" })),
        child.at(40).prompt("kid.more", "more").say("k3"),
    );
    for tied in [false, true] {
        let text = |script: &Script| {
            let retimed = |mut record: Value| {
                record["timestamp"] =
                    if tied { time(0).into() } else { record["timestamp"].take() };
                record
            };
            jsonl(&script.records.iter().cloned().map(retimed).collect::<Vec<_>>())
        };
        let scratch = Scratch::new();
        scratch.input("agent-kid.jsonl", text(&child));
        scratch.import(scratch.input("s.jsonl", text(&parent)));
        let outline = scratch.outline("s");
        assert!(outline.contains("kid.more task_assigned < k2 again\n"), "{outline}");
        assert!(outline.ends_with("again:returned result_received Succeeded < k3\n"), "{outline}");
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    let script = (1..=7).fold(Script::new(None, 0), |script, n| {
        script.prompt(&format!("p{n}"), &format!("text{n}"))
    });
    let lines: Vec<_> = script
        .records
        .iter()
        .map(|record| {
            // As the client writes it, with `parentUuid` first.
            format!("{{\"parentUuid\":null,{}", &record.to_string()[1..])
        })
        .collect();
    let text = format!(
        "{}{}\nnot json\n{}{}\n\0\0\0{}\n{}\n{}",
        lines[0],
        lines[1],
        &lines[2][..40],
        lines[3],
        lines[4],
        lines[5].replace("text6", "cut \\ud83d"),
        &lines[6][..30]
    );
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.jsonl", text));
    assert_eq!(scratch.texts("s", "prompt"), ["text1", "text2", "text4", "text5", "cut \u{fffd}"]);
    assert_eq!(
        report.warnings.iter().map(|warning| warning.line.unwrap()).collect::<Vec<_>>(),
        [2, 3, 4, 6]
    );
    assert!(report.warnings[3].message.contains("import again"));
    let skips = report.warnings.iter().filter(|warning| warning.message.starts_with("skipped"));
    assert_eq!(report.skipped_lines, skips.count() as u64);
}

#[test]
fn a_line_of_fifteen_megabytes_is_read_whole() {
    let script = Script::new(None, 0).prompt("ask", &"#".repeat(15 << 20)).say("m");
    let scratch = Scratch::new();
    assert_eq!(scratch.import(scratch.input("t.jsonl", script.text())).warning_count, 0);
    assert_eq!(scratch.events("s")[2]["content"]["prompt"]["size"], 15 << 20);
    assert_eq!(scratch.outline("s"), "ask task_assigned <\nm llm_called < ask\n");
}

#[test]
fn output_tokens_that_may_be_placeholders_are_a_lower_bound() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", Script::new(None, 0).say("m").text()));
    let tokens = &scratch.totals()["tokens"];
    assert_eq!((&tokens["output"], &tokens["output_is_lower_bound"]), (&json!(1), &json!(true)));
}

#[test]
fn content_is_kept_only_when_asked_and_secrets_never() {
    let key = format!("sk-ant-{}", "a1B2".repeat(10));
    let script = Script::new(None, 0).prompt("ask", &format!("privateword {key}")).call(
        "m",
        1,
        "c",
        "Read",
        json!({ "file_path": "privatepath" }),
    );
    let scratch = Scratch::new();
    let path = scratch.input("t.jsonl", script.text());
    import_paths(&scratch.store, std::slice::from_ref(&path), false, &mut drop).unwrap();
    let all: Vec<_> =
        scratch.files("").iter().flat_map(|file| std::fs::read(file).unwrap()).collect();
    assert!(
        ["privateword", "privatepath", &key].iter().all(|text| memchr::memmem::find(
            &all,
            text.as_bytes()
        )
        .is_none())
    );
    assert_eq!(scratch.texts("s", "prompt"), ["NotKept"]);
    let imported = scratch.import(path).sessions.remove(0);
    assert_eq!((imported.new_events, imported.content_added), (0, 4));
    assert_eq!(scratch.texts("s", "prompt"), ["privateword [masked:api-key]"]);
}
