//! `agentlog audit`

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, project_file};
use crate::transcript::Transcript;

/// These fields of each item of `list`, as a line of text.
fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| {
        value.as_str().map_or_else(|| value.to_string().replace('"', ""), Into::into)
    };
    let row =
        |item: &Value| fields.iter().map(|field| text(&item[field])).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap().iter().map(row).collect()
}

/// Runs the audit under `rules`, and gives its exit code, its answer and its errors.
fn gate(sandbox: &Sandbox, rules: &str, flags: &str) -> (i32, Value, String) {
    std::fs::write(sandbox.path(".agentlog/config.toml"), format!("[audit]\n{rules}")).unwrap();
    let output = sandbox.call(&format!("audit --json {flags}"), b"");
    let answer = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap(), answer, String::from_utf8(output.stderr).unwrap())
}

/// A push whose result carries the client's `decision`.
fn decided_push(session: Transcript, id: &str, decision: Value) -> Transcript {
    let call =
        json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": "git push" } });
    let result = json!({ "type": "tool_result", "tool_use_id": id, "content": "" });
    session.response("m", json!({}), call).record(json!({
        "type": "user", "message": { "role": "user", "content": [result] }, "permissionDecision": decision,
    }))
}

fn work() -> Transcript {
    Transcript::new("s", "/srv/shop")
        .with("permissionMode", "default")
        .prompt("Ship it")
        .shell("ls", "")
        .shell("curl https://private.example.org/a > /tmp/page", "")
        .failed_shell("rm -rf build", "The user doesn't want to proceed with this tool use.")
        .prompt("<bash-input>git pull</bash-input>")
        .with("permissionMode", "bypassPermissions")
        .prompt("Go on")
        .with("cwd", "/srv/shop/web")
        .call("Write", json!({ "file_path": "/srv/shop/a", "content": "" }), "")
        .call("Read", json!({ "file_path": "/srv/shop/conf/keys.txt" }), "")
        .failed_shell("git push -f origin main", "Exit code 1")
        .shell("make", "")
}

#[test]
fn the_kinds_and_approvals_are_the_same_with_or_without_content() {
    for flags in ["", "--content"] {
        let sandbox = Sandbox::new();
        work().import(&sandbox, flags);
        let answer = sandbox.json("audit");
        assert_eq!(
            rows(&answer["actions"], &["kinds", "approval", "outcome"]),
            [
                "[outside_write,network] not_recorded succeeded",
                "[delete] refused refused",
                "[network] person not_recorded",
                "[push,force_push,network] mode failed",
                "[unknown] mode succeeded",
            ]
        );
        assert_eq!(answer["actions"][1]["command"] == "rm -rf build", flags == "--content");
        assert_eq!(
            (&answer["passed"], &answer["limits"]["unclassed_steps"]),
            (&json!(null), &json!(0))
        );
        let log = std::fs::read_to_string(sandbox.log("s")).unwrap();
        assert!(!log.contains("example.org") && !log.contains("/tmp/page"));
        assert!(!sandbox.ok("replay").contains("force_push"));
        let narrowed =
            sandbox.json("audit --kind network,delete --approval mode --approval refused");
        assert_eq!(rows(&narrowed["actions"], &["approval"]), ["refused", "mode"]);
        assert_eq!(
            sandbox.json("audit --since 2026-03-02T10:00:13Z")["actions"].as_array().unwrap().len(),
            2
        );
    }
}

#[test]
fn a_person_is_named_only_on_the_clients_evidence() {
    let sandbox = Sandbox::new();
    let accepted =
        |source, reason| json!({ "decision": "accept", "source": source, "reasonType": reason });
    let mut session = Transcript::new("s", "/p").prompt("Push");
    session = decided_push(session, "a", accepted("user_temporary", "other"));
    session = decided_push(session, "b", accepted("config", "rule"));
    session = decided_push(session, "c", accepted("config", "mode"));
    session = decided_push(
        session.with("entrypoint", "sdk-ts"),
        "d",
        accepted("user_temporary", "other"),
    );
    session.import(&sandbox, "");
    let (code, answer, _) = gate(&sandbox, "require_approval = ['push']", "");
    assert_eq!(rows(&answer["actions"], &["approval"]), ["person", "rule", "mode", "not_recorded"]);
    assert_eq!(
        (code, rows(&answer["violations"], &["hash"])),
        (1, rows(&answer["actions"], &["hash"])[1..].to_vec())
    );
}

#[test]
fn rules_turn_actions_into_violations() {
    let sandbox = Sandbox::new();
    work().import(&sandbox, "--content");
    for (rules, wanted) in [
        ("deny = ['delete', 'sudo']", &[][..]),
        ("deny = ['force_push']", &["force_push is denied"]),
        ("deny = ['outside_write']\nallowed_paths = ['/tmp']", &[]),
        (
            "deny = ['outside_write']\nallowed_paths = ['/var/tmp', '~/tmp']",
            &["outside_write is denied"],
        ),
        ("deny = ['secret']\nsecret_paths = ['conf/*.txt']", &["secret is denied"]),
        ("allowed_hosts = ['*.example.org', 'origin', 'default-remote']", &[]),
        (
            "allowed_hosts = ['example.org', 'origin', 'default-remote']",
            &["private.example.org is not in allowed_hosts"],
        ),
    ] {
        let (code, answer, _) = gate(&sandbox, rules, "--kind install");
        assert_eq!(rows(&answer["violations"], &["message"]), wanted, "{rules}");
        assert_eq!(
            (code == 0, &answer["passed"]),
            (wanted.is_empty(), &json!(wanted.is_empty())),
            "{rules}"
        );
    }
    for (rules, complaint) in [
        ("deny = ['pushes']", "pushes"),
        ("denied = []", "denied"),
        ("allowed_hosts = ['https://example.org']", "is not a host"),
    ] {
        let (code, _, errors) = gate(&sandbox, rules, "");
        assert!(code != 0 && errors.contains(complaint), "{errors}");
    }
}

#[test]
fn a_gate_fails_where_it_cannot_decide() {
    let sandbox = Sandbox::new();
    work().import(&sandbox, "");
    let fails_with = |rules, flags, reason| {
        let (code, answer, errors) = gate(&sandbox, rules, flags);
        assert!(code != 0 && errors.contains(reason), "{errors}");
        assert_eq!((&answer["passed"], &answer["violations"]), (&json!(false), &json!([])));
    };
    assert_eq!(gate(&sandbox, "deny = ['sudo']", "").0, 0);
    fails_with("allowed_hosts = []", "", "3 actions whose target is not known");
    fails_with("deny = ['secret']\nsecret_paths = ['x']", "", "to hold against secret_paths");
    fails_with("deny = ['sudo']", "--project shop", "1 session that the filter");

    Transcript::new("odd", "/p")
        .prompt("Hi")
        .record(json!({ "type": "novel" }))
        .import(&sandbox, "");
    fails_with("deny = ['sudo']", "-s odd", "1 gap in the record");
    assert_eq!(gate(&sandbox, "deny = ['sudo']\nallow_gaps = true", "-s odd").0, 0);

    sandbox.ok_with("append -s bare", r#"{"event":"tool_called","data":{"tool_name":"Bash"}}"#);
    fails_with("deny = ['sudo']", "-s bare", "1 step with neither classes nor content");

    Transcript::new("vague", "/p").shell("ls > $OUT", "").import(&sandbox, "--content");
    fails_with("deny = ['outside_write']", "-s vague", "1 action whose target is not known");

    let log = std::fs::read_to_string(sandbox.log("s")).unwrap();
    std::fs::write(sandbox.log("s"), log.replace("force_push", "network___")).unwrap();
    fails_with("deny = ['force_push']", "", "1 session that cannot be read");
}

#[test]
fn appended_steps_are_classed_by_what_they_state() {
    let sandbox = Sandbox::new();
    let events = [
        json!({ "event": "tool_called", "data": { "tool_name": "bash" }, "content": { "input": "sudo ls" } }),
        json!({ "event": "tool_called", "data": { "tool_name": "ship", "actions": ["push"] } }),
        json!({ "event": "step_captured", "data": { "name": "a", "reads": [".env"], "writes": [{ "path": "b", "absent": true }] } }),
        json!({ "event": "step_captured", "data": { "name": "b" }, "content": { "url": "POST https://h.org/a" } }),
        json!({ "event": "step_captured", "data": { "name": "c", "writes": ["out.csv"] } }),
    ];
    sandbox.ok_with("append -s a", &events.map(|event| format!("{event}\n")).concat());
    assert_eq!(
        rows(&sandbox.json("audit")["actions"], &["kinds"]),
        ["[sudo]", "[push]", "[delete,secret]", "[remote_write,network]"]
    );
}

#[test]
fn importing_again_classes_an_older_store_once() {
    let sandbox = Sandbox::new();
    let fixture = project_file("tests/fixtures/format-1");
    for file in walkdir::WalkDir::new(format!("{fixture}/store")) {
        let file = file.unwrap();
        let copy = sandbox
            .path(".agentlog")
            .join(file.path().strip_prefix(format!("{fixture}/store")).unwrap());
        if file.file_type().is_file() && file.path().extension().is_none_or(|it| it != "pack") {
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(file.path(), copy).unwrap();
        }
    }
    let unclassed =
        || sandbox.json("audit -s revenue")["limits"]["unclassed_steps"].as_u64().unwrap();
    assert!(unclassed() > 0);
    sandbox.ok(&format!("import {fixture}/transcript"));
    assert_eq!(unclassed(), 0);
    let timeline = String::from_utf8(sandbox.call("replay -s revenue", b"").stdout).unwrap();
    assert!(timeline.contains("Bash") && !timeline.contains("classed"), "{timeline}");
    let log = std::fs::read_to_string(sandbox.log("revenue")).unwrap();
    assert_eq!(
        (log.matches("agentlog.actions_classed").count(), log.contains("\"actions\":[]")),
        (1, false)
    );
    sandbox.ok(&format!("import {fixture}/transcript"));
    assert_eq!(std::fs::read_to_string(sandbox.log("revenue")).unwrap(), log);
}

#[test]
fn many_unknown_commands_do_not_bury_an_action() {
    let sandbox = Sandbox::new();
    let session = Transcript::new("s", "/p").prompt("Test").shell("git push # \u{1b}[2J", "");
    (0..50)
        .fold(session, |session, _| session.shell("make test", ""))
        .import(&sandbox, "--content");
    let printed = sandbox.ok("audit");
    assert!(
        printed.starts_with("1 action and 50 unknown, in 1 session with 51 tool calls\n"),
        "{printed}"
    );
    assert!(
        printed.contains("git push # \\x1b[2J\n") && printed.contains("mostly: make 50\n"),
        "{printed}"
    );
    assert_eq!(sandbox.ok("audit --kind unknown").matches("make test").count(), 50);
}

#[test]
fn an_early_codex_rollout_gives_its_project_and_the_commands_that_were_typed() {
    let said = |text: &str| json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] });
    let call = |id: &str, script: &str| {
        let arguments = json!({ "command": ["bash", "-lc", script] }).to_string();
        json!({ "type": "function_call", "name": "shell", "call_id": id, "arguments": arguments })
    };
    let records = [
        json!({ "id": "early", "timestamp": "2026-03-02T10:00:00Z", "instructions": "" }),
        said("<environment_context>\n  <cwd>/srv/shop</cwd>\n</environment_context>"),
        said("Tidy up"),
        call("a", "touch /srv/shop/a"),
        call("b", "touch ../b"),
        said("<user_shell_command>\n<command>\nrm a\n</command>\n</user_shell_command>"),
    ];
    for flags in ["", " --content"] {
        let sandbox = Sandbox::new();
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        std::fs::write(sandbox.path("rollout.jsonl"), lines).unwrap();
        sandbox.ok(&format!("import rollout.jsonl{flags}"));
        assert_eq!(
            rows(&sandbox.json("audit")["actions"], &["kinds", "approval"]),
            ["[outside_write] not_recorded", "[delete] person"]
        );
    }
}

#[test]
fn a_write_in_the_project_stays_inside_after_its_name_is_erased() {
    let write = |session: Transcript, path: &str| {
        session.call("Write", json!({ "file_path": path, "content": "" }), "")
    };
    let sandbox = Sandbox::new();
    let session = write(Transcript::new("s", "/home/otherxq").prompt("Go"), "/home/otherxq/a");
    session.import(&sandbox, "--content");
    sandbox.ok("erase --matching otherxq --by tester --reason test");
    let session = write(session, "/home/otherxq/b").shell("echo > /home/otherxq/c", "");
    write(session, "/home/another/d").import(&sandbox, "--content");
    assert_eq!(rows(&sandbox.json("audit")["actions"], &["kinds"]), ["[outside_write]"]);
}

#[test]
fn an_action_whose_source_has_no_times_is_not_dated() {
    let sandbox = Sandbox::new();
    let data = json!({ "tool_name": "Bash", "untimed": true });
    let call = json!({ "event": "tool_called", "data": data, "content": { "input": "git push" } });
    sandbox.ok_with("append -s s", &call.to_string());
    assert_eq!(rows(&sandbox.json("audit")["actions"], &["untimed"]), ["true"]);
    assert!(sandbox.ok("audit").contains("no time recorded"));
}
