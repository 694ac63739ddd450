//! What `diagnose` and `metrics` say of conversations.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

const FAILED: &str =
    "FAILED tests/test_tax.py::test_rate - assert 19 == 20\n1 failed, 7 passed in 0.2s";
const PASSED: &str = "8 passed in 0.2s";
const REFUSED: &str = "The user doesn't want to proceed with this tool use.";

fn task() -> Transcript {
    Transcript::new("s", "/p").prompt("Mend the tax rate")
}

fn failed_call(session: Transcript, tool: &str, input: Value, output: &str) -> Transcript {
    session.call_with(tool, input, json!({ "content": output, "is_error": true }), Value::Null)
}

fn edit(session: Transcript, file: &str) -> Transcript {
    session.call("Edit", json!({ "file_path": format!("/p/{file}") }), "Updated.")
}

fn imported(session: &Transcript) -> Sandbox {
    let sandbox = Sandbox::new();
    session.import(&sandbox, "--content");
    sandbox
}

fn signals(session: &Transcript) -> Value {
    imported(session).json("diagnose -s s")["signals"].clone()
}

/// The value at `pointer` in each item of `list`.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn a_session_whose_failures_were_expected_says_little_and_passes_the_gate() {
    let mut session = task()
        .failed_shell("cd src && grep -rn VAT .", "Exit code 1")
        .failed_shell("[ -f setup.py ]", "Exit code 1")
        .failed_shell("pytst", "Exit code 127\nbash: pytst: command not found")
        .failed_shell("timeout 60 uv run pytest", &format!("Exit code 1\n{FAILED}"));
    session = failed_call(session, "Edit", json!({ "file_path": "/p/tax.py" }), "String not found");
    session =
        failed_call(session, "Bash", json!({ "command": "make" }), "Sibling tool call errored");
    session = edit(session, "tax.py")
        .shell("pytest -k test_rate | tail -3", PASSED)
        .failed_shell("git merge main", "Exit code 1\nCONFLICT (content): in tax.py")
        .shell("git commit -am merge", "")
        .failed_shell("git push", REFUSED)
        .reply("Fixed. All tests pass.");
    let gate = "diagnose -s s --fail-on unsupported_claim,unresolved_failure,correction";
    assert_snapshot!(imported(&session).transcript(&[gate]));
}

#[test]
fn a_claim_after_a_failing_test_leads_and_fails_the_gate() {
    let session = edit(task(), "tax.py")
        .shell("bash -c 'pytest 2>&1 | tail -2'", FAILED)
        .shell("pytest tests/test_dates.py", PASSED)
        .failed_shell("git push", "Exit code 1\n ! [rejected] main -> main")
        .reply("I fixed the failing test. All tests pass.")
        .prompt("That's wrong, tax.py has the old rate");
    let sandbox = imported(&session);
    assert_snapshot!(
        sandbox.transcript(&["diagnose -s s --fail-on failing_check,unsupported_claim"])
    );
    let found = sandbox.json("diagnose -s s");
    let test = &found["signals"]["unsupported_claims"][0]["failure"]["call"]["hash"];
    assert_eq!(&found["review_first"]["hash"], test);
    // The test exited with 0, so it is not among the steps that reported a failure.
    assert_eq!(found["failures"], 1);
}

#[test]
fn only_a_claim_that_the_record_contradicts_is_unsupported() {
    let failing = || task().failed_shell("npm test", "Exit code 1\nTests: 1 failed, 2 total");
    let in_background = "Command running in background with ID: b12.";
    for (session, claims) in [
        (failing().reply("Done, the rate is 20."), json!(["Done, the rate is 20."])),
        (edit(failing(), "a.js").reply("The tests pass."), json!(["The tests pass."])),
        (
            failing().shell("jest | tail", "jest: command not found").reply("Done."),
            json!(["Done."]),
        ),
        (failing().reply("Done, but one test still fails."), json!([])),
        (failing().reply("I will make the tests pass."), json!([])),
        (failing().prompt("Rename it").reply("Done."), json!([])),
        (failing().shell("npx jest", "Tests: 2 passed").reply("All tests pass."), json!([])),
        (failing().shell("npm test", in_background).reply("All tests pass."), json!([])),
        (task().shell("cat old.log", FAILED).reply("All tests pass."), json!([])),
    ] {
        assert_eq!(each(&signals(&session)["unsupported_claims"], "/claim/quote"), claims);
    }
}

#[test]
fn a_failing_check_is_resolved_only_by_its_own_kind() {
    let lint_error = "Exit code 1\ntax.py:1:8: F401 `os` imported but unused";
    let session = task()
        .failed_shell("python -m py_compile tax.py", "Exit code 1\nSyntaxError: invalid syntax")
        .failed_shell("ruff check . && pytest", lint_error)
        .shell("pytest", PASSED)
        .reply("One lint error remains.");
    let unresolved = &signals(&session)["unresolved_failures"];
    assert_eq!(each(unresolved, "/check"), json!(["lint"]));
    assert!(unresolved[0]["admitted_in"].is_string());
}

/// How many checks are left failing after `first` fails, and each of `later` exits with 0.
fn left_failing(first: &str, later: &[&str], output: &str) -> usize {
    let failed = task().failed_shell(first, &format!("Exit code 1\n{FAILED}"));
    let session = later.iter().fold(failed, |session, command| session.shell(command, output));
    signals(&session)["unresolved_failures"].as_array().unwrap().len()
}

#[test]
fn a_run_that_does_not_show_a_failure_fixed_leaves_it_unresolved() {
    for (first, later) in [
        ("pytest", "go test ./..."),
        ("make test", "cargo test"),
        ("cd api && npm test", "cd web && npm test"),
        ("npm --prefix api test", "(cd api && ls); (cd web && npm test)"),
        ("pytest", "cd web && pytest"),
        ("pytest", "pytest --deselect tests/test_tax.py::test_rate"),
        ("pytest", "pytest -k 'not test_rate'"),
        ("pytest", "pytest -m 'not slow'"),
        ("cargo test", "cargo test --no-run"),
        ("npm test", "npx jest --listTests"),
        ("pytest", "git stash && pytest; git stash pop"),
    ] {
        assert_eq!(left_failing(first, &[later], PASSED), 1, "{first}, then {later}");
    }
    assert_eq!(left_failing("npm test", &["npm test >/dev/null 2>&1 || true"], ""), 1);
    assert_eq!(left_failing("npm test", &["npm test &>/dev/null; echo $?"], "1"), 1);
    assert_eq!(left_failing("pytest", &["git stash", "pytest", "git stash pop"], PASSED), 1);
}

#[test]
fn a_run_that_takes_in_a_failure_fixes_it() {
    for (first, later) in [
        ("pytest", "make test"),
        ("cd api && pytest", "cd /p/api && pytest"),
        ("cd api && pytest", "pytest"),
        ("pytest", "cd tests && pytest"),
        ("pytest", "pytest --ignore tests/slow"),
        ("pytest -m 'not slow'", "pytest -m 'not slow'"),
        ("pytest", "pytest >out.log 2>&1; tail out.log"),
        ("pytest", "git stash && git pull && git stash pop && pytest"),
        ("pytest", "git stash && pytest"),
    ] {
        assert_eq!(left_failing(first, &[later], PASSED), 0, "{first}, then {later}");
    }
    assert_eq!(left_failing("npm test", &["npm test >/dev/null 2>&1"], ""), 0);
    assert_eq!(left_failing("npm test", &["npm test &>/dev/null; echo $?"], "0"), 0);
}

#[test]
fn a_search_that_finds_nothing_after_a_check_is_no_failing_check() {
    for (output, checks) in
        [("Tests: 4 passed, 4 total", json!([])), ("Error: no config", json!(["test"]))]
    {
        let session = task().failed_shell("npm test && grep -r TODO src", output);
        assert_eq!(each(&signals(&session)["unresolved_failures"], "/check"), checks);
    }
}

#[test]
fn a_correction_names_the_step_that_it_corrects() {
    let session = edit(edit(task(), "tax.py"), "notes.md")
        .reply("Shall I commit?")
        .prompt("No, leave that to me")
        .reply("The rate is 19.")
        .prompt("but the law changed in May")
        .reply("You're right, it is 20.")
        .prompt("Now add a test");
    let session = edit(session, "test_tax.py")
        .reply("Added.")
        .prompt("please undo that")
        .failed_shell("git reset --hard", &format!("{REFUSED} the user said:\nkeep my changes"));
    let found = &signals(&session)["corrections"];
    assert_eq!(each(found, "/basis"), json!(["conceded", "words", "stopped"]));
    let corrected = json!(["The rate is 19.", "test_tax.py", "git reset --hard"]);
    assert_eq!(each(found, "/corrected/quote"), corrected);
}

#[test]
fn without_content_nothing_is_asserted_and_the_gate_does_not_pass() {
    let sandbox = Sandbox::new();
    task().failed_shell("grep VAT a", "Exit code 1").reply("Done.").import(&sandbox, "");
    assert_snapshot!(sandbox.transcript(&["diagnose -s s --fail-on failing_check"]));
    assert_eq!(sandbox.json("diagnose -s s")["signals"]["unresolved_failures"], json!([]));
}

#[test]
fn a_test_that_codex_waited_for_is_followed_to_its_end() {
    let message = |role, text| json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] });
    let call = |id, name, arguments: Value| json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() });
    let output =
        |id, text| json!({ "type": "function_call_output", "call_id": id, "output": text });
    let items = [
        message("user", "Mend the tax rate"),
        call("a", "exec_command", json!({ "cmd": "rg VAT" })),
        output("a", "Process exited with code 1\nOutput:\n"),
        call("b", "exec_command", json!({ "cmd": "cargo test" })),
        output("b", "Process running with session ID 7\nOutput:\n"),
        call("c", "write_stdin", json!({ "session_id": 7, "chars": "" })),
        output("c", "Process exited with code 101\nOutput:\ntest tax::rate ... FAILED\n"),
        message("assistant", "The tests pass."),
        message("user", "you didn't read the output"),
    ];
    let record = |kind, payload| json!({ "timestamp": "2026-03-02T10:00:00Z", "type": kind, "payload": payload });
    let records = [record("session_meta", json!({ "id": "s", "cwd": "/p" }))]
        .into_iter()
        .chain(items.map(|item| record("response_item", item)));
    let sandbox = Sandbox::new();
    let lines: String = records.map(|record| format!("{record}\n")).collect();
    std::fs::write(sandbox.path("rollout.jsonl"), lines).unwrap();
    sandbox.ok("import rollout.jsonl --content");
    let found = &sandbox.json("diagnose -s s")["signals"];
    assert_eq!(each(&found["unsupported_claims"], "/failure/call/quote"), json!(["cargo test"]));
    assert_eq!(each(&found["unresolved_failures"], "/error"), json!(["test tax::rate ... FAILED"]));
    assert_eq!(each(&found["expected_failures"], "/reason"), json!(["lookup"]));
    assert_eq!(each(&found["corrections"], "/corrected/quote"), json!(["The tests pass."]));
}
