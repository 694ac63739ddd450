//! The report that is handed in, and the auditor's questions as the servers answer them.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::servers::{Http, Mcp};
use crate::transcript::Transcript;

const REFUSAL: &str = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nkeep the | old *data*";

/// Two sessions of the sandbox's project, a month apart, and one of another project.
fn store() -> Sandbox {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("").canonicalize().unwrap().display().to_string();
    let source = "def total(rows):\n    return sum(rows)\n";
    std::fs::write(sandbox.path("total.py"), source).unwrap();
    let write = json!({ "file_path": format!("{folder}/total.py"), "content": source });
    Transcript::new("total", &folder)
        .on("2026-10-02")
        .prompt("Add a total of the rows")
        .call_with("Write", write, json!({ "content": "ok" }), json!({ "type": "create" }))
        .failed_shell("rm -rf data", REFUSAL)
        .with("permissionMode", "bypassPermissions")
        .prompt("Now test it and ship it")
        .failed_shell("pytest", "Exit code 1\nFAILED test_total.py::test_empty\n1 failed")
        .shell("git push --force origin main", "done")
        .reply("All tests pass, and it is pushed.")
        .import(&sandbox, "--content");
    Transcript::new("earlier", &folder)
        .on("2026-09-02")
        .prompt("Say hello")
        .reply("Hello.")
        .import(&sandbox, "--content");
    Transcript::new("other", "/srv/other")
        .on("2026-10-02")
        .prompt("Tidy up")
        .shell("rm x", "")
        .import(&sandbox, "--content");
    sandbox
}

#[test]
fn the_first_page_tells_what_was_asked_and_what_came_of_it() {
    let report = store().transcript(&["export report -s total --content"]);
    insta::assert_snapshot!(report.split("## What ran").next().unwrap());
}

#[test]
fn a_report_without_content_has_the_actions_and_no_recorded_words() {
    let sandbox = store();
    for line in ["export report -s total", "export report --all"] {
        let report = sandbox.transcript(&[line]);
        assert!(report.contains("forced push (1)"), "{report}");
        for private in
            ["Add a total", "total.py", "origin", "old", "ship it", "tests pass", "pytest", "/srv"]
        {
            assert!(
                !report.contains(&format!(" {private}"))
                    && !report.contains(&format!("“{private}")),
                "{private}: {report}"
            );
        }
    }
}

#[test]
fn a_report_covers_a_project_over_a_period() {
    let sandbox = store();
    let report = sandbox.transcript(&["export report --project . --since 2026-10-02 --content"]);
    insta::assert_snapshot!(report.split("## Each session").next().unwrap());
    assert!(sandbox.ok("export report --project .").starts_with("# Audit report: 2 sessions"));

    let log = std::fs::read_to_string(sandbox.log("other")).unwrap();
    std::fs::write(sandbox.log("other"), log.replace("Bash", "Bosh")).unwrap();
    let refused = sandbox.call("export report --all", b"");
    assert!(!refused.status.success() && refused.stdout.is_empty());
}

#[test]
fn the_servers_answer_as_the_commands_do() {
    let sandbox = store();
    let (http, mut mcp) = (Http::start(&sandbox), Mcp::start(&sandbox, "reader"));
    let without_warnings = |mut answer: Value| {
        answer.as_object_mut().unwrap().remove("warnings").unwrap();
        assert!(answer.as_object_mut().unwrap().remove("next_start").unwrap_or_default().is_null());
        answer
    };
    for (line, path, tool, arguments) in [
        ("sessions --title total", "sessions?title=total", "sessions", json!({ "title": "total" })),
        (
            "search -e 'pu.h' --in command --since 2026-10",
            "search?text=pu.h&regex=true&in=command&since=2026-10&limit=5",
            "search",
            json!({ "text": "pu.h", "regex": true, "in": "command", "since": "2026-10" }),
        ),
        ("audit --kind delete", "actions?kind=delete", "audit", json!({ "kind": "delete" })),
        (
            "blame total.py -L 2",
            "blame?file=total.py&lines=2",
            "blame",
            json!({ "file": "total.py", "lines": "2" }),
        ),
        ("why total.py:1", "why?subject=total.py:1", "why", json!({ "subject": "total.py:1" })),
        (
            "cost --by day -s total",
            "cost?by=day&session=total",
            "cost",
            json!({ "by": "day", "session": "total" }),
        ),
        ("changes -s total", "sessions/total/changes", "changes", json!({ "session": "total" })),
        (
            "diagnose -s total",
            "sessions/total/diagnosis",
            "diagnose",
            json!({ "session": "total" }),
        ),
    ] {
        let expected = sandbox.json(line);
        assert!(expected.to_string().contains("\"total\""), "{line}: {expected}");
        assert_eq!(without_warnings(http.get(&format!("/v1/{path}"))), expected, "{line}");
        assert_eq!(without_warnings(mcp.call(tool, &arguments).unwrap()), expected, "{line}");
    }
    assert_eq!(
        http.text("/v1/report?session=total&content=true"),
        sandbox.ok("export report -s total --content")
    );
    assert_eq!(
        http.text("/v1/agent-trace?subject=total.py"),
        sandbox.ok("export agent-trace total.py")
    );
    assert_eq!(http.text("/v1/report?project=other"), sandbox.ok("export report --project other"));
    assert!(
        mcp.call("search", &json!({ "text": "x", "projcet": "y" }))
            .unwrap_err()
            .contains("projcet")
    );
}

#[test]
fn a_long_list_comes_a_page_at_a_time_and_an_unknown_filter_is_named() {
    let sandbox = Sandbox::new();
    let start = Transcript::new("s", "/srv").prompt("Tidy up");
    (0..60)
        .fold(start, |all, file| all.shell(&format!("rm {file}"), ""))
        .import(&sandbox, "--content");
    let mut mcp = Mcp::start(&sandbox, "reader");
    let (mut actions, mut pages, mut start) = (Vec::new(), 0, json!(0));
    while !start.is_null() {
        let mut page = mcp.call("audit", &json!({ "start": start })).unwrap();
        actions.append(page["actions"].as_array_mut().unwrap());
        (pages, start) = (pages + 1, page["next_start"].take());
    }
    assert!(pages > 1);
    assert_eq!(json!(actions), sandbox.json("audit")["actions"]);
    let listed = mcp.call("sessions", &json!({ "projct": "x", "client": "claude" })).unwrap();
    assert_eq!(listed["warnings"], json!(["`projct` is no filter, and was ignored"]));
}

#[test]
fn audit_rules_do_not_pass_over_no_sessions() {
    let sandbox = store();
    std::fs::write(sandbox.path(".agentlog/config.toml"), "[audit]\ndeny = ['force_push']")
        .unwrap();
    sandbox.ok("audit --project other");
    assert_eq!(sandbox.call("audit --project ohter", b"").status.code(), Some(1));
}

#[test]
fn a_server_reads_no_file_outside_its_project() {
    let (sandbox, elsewhere) = (store(), Sandbox::new());
    let file = elsewhere.path("notes.txt");
    std::fs::write(&file, "a\n").unwrap();
    let mut mcp = Mcp::start(&sandbox, "reader");
    let of_line = json!({ "subject": format!("{}:1", file.display()) });
    for (tool, arguments) in [("blame", json!({ "file": file })), ("why", of_line)] {
        assert!(
            mcp.call(tool, &arguments).unwrap_err().starts_with("a server reads only"),
            "{tool}"
        );
    }
    let http = Http::start(&sandbox);
    for file in [file, elsewhere.path("absent.txt")] {
        let refusal = http.try_get(&format!("/v1/agent-trace?subject={}", file.display()));
        assert!(refusal.unwrap_err().starts_with("a server reads only"));
    }
}

#[test]
fn an_empty_file_name_is_the_mistake_of_the_caller() {
    let sandbox = store();
    let http = Http::start(&sandbox);
    for path in ["/v1/blame?file=", "/v1/agent-trace?subject="] {
        assert_eq!(http.try_get(path).unwrap_err(), "the file's name is empty");
    }
}

#[test]
fn a_server_erases_only_if_it_was_started_to() {
    let sandbox = store();
    let erasure = json!({ "matching": "Hello", "by": "dpo", "reason": "request" });
    let http = Http::start(&sandbox);
    assert_eq!(http.post("/v1/erasures", &erasure).unwrap_err(), "this server may not erase");
    let planned =
        http.post("/v1/erasures", &json!({ "matching": "Hello", "dry_run": true })).unwrap();
    assert_eq!(
        (&planned["erased"], &sandbox.json("search hello")["total"]),
        (&json!(false), &json!(2))
    );

    let http = Http::start_with(&sandbox, "--allow-erase");
    assert_eq!(http.post("/v1/erasures", &erasure).unwrap()["erased"], true);
    let after = sandbox.json("search hello");
    assert_eq!((&after["total"], &after["not_searched"]["erased_in_part"]), (&json!(0), &json!(2)));
    assert_eq!(sandbox.json("search 'Say ' --in prompt")["total"], 1);
}
