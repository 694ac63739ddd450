//! What each command prints. Review changes with `cargo insta review`.

use std::fs;

use insta::assert_snapshot;

use crate::sandbox::{Sandbox, project_file};

fn import_example() -> String {
    format!("import '{}'", project_file("examples/revenue/revenue.jsonl"))
}

fn pipeline() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("append -s job '{}'", project_file("examples/pipeline.jsonl")));
    sandbox
}

#[test]
fn the_demo_tells_the_whole_story() {
    let sandbox = Sandbox::new();
    let told = sandbox.transcript(&["demo --dir kept", "demo --dir kept"]);
    let mut rest = &told[..];
    for part in [
        "failed       size_accounts  by checks",
        "Root cause: #1__________  size_accounts",
        "skipped      synthesis      synthesis.py large: `score` is 0.465",
        "This patch ships with the example",
        "Trusted: session market-fork-1, with 25 of 25 stages",
        "- out/brief-mid.md",
        "The expected hash is the head.",
        "The forgery is caught",
        "! agentlog: reused load_accounts",
        "the event was changed",
        "! error: kept is not empty",
    ] {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no `{part}` in its place in\n{told}"))
            .1;
    }
    let brief = fs::read_to_string(sandbox.path("kept/out/brief-small.md")).unwrap();
    assert!(brief.contains("Lead with: "), "{brief}");
    assert_eq!(
        fs::read_dir(sandbox.path(".agentlog")).unwrap().count(),
        0,
        "the user's store was touched"
    );
}

#[test]
fn importing_without_content_says_how_to_keep_it() {
    let (import, with_content) = (import_example(), import_example() + " --content");
    assert_snapshot!(Sandbox::new().transcript(&[
        &import,
        "replay --until revenue@4",
        "show Read",
        "cat Read output",
        "why /srv/shop/total.py",
        "why total.py",
        &with_content,
        "cat Read output",
        "cat Read",
        &(import_example() + " --json"),
        "import nowhere.jsonl",
    ]));
}

#[test]
fn replay_filters_and_metrics() {
    let sandbox = Sandbox::new();
    sandbox.ok(&(import_example() + " --content"));
    assert_snapshot!(sandbox.transcript(&[
        "judge Bash suspect",
        "replay --agent writer --type tool_called,result_received",
        "replay --state suspect,tainted",
        "replay --from revenue@5 --until revenue@6 --full",
        "replay --agent writr --type tool_caled",
        "replay --from Edit --until Read",
        "metrics",
        "metrics --all --json",
    ]));
}

#[test]
fn judging_explaining_and_forking() {
    assert_snapshot!(pipeline().transcript(&[
        "replay",
        "status",
        "judge report trusted",
        "why report",
        "fork report",
        "judge clean failed --by checks --reason 'rows were lost'",
        "judge rates trusted",
        "status --steps",
        "fork report",
        "judge load trusted --json",
        "status",
        "why clean.csv",
        "why report --json",
        "show clean",
        "show clean --json",
        "fork load --keep-trusted",
        "status --steps --all --json",
        "why clean.csv --json",
        "fork clean",
        "fork --restart --json",
        "fork clean --force -s job --name forced",
        "fork load -s job --name forced",
        "sessions",
    ]));
}

#[test]
fn withdrawn_trust_is_reported_until_it_is_copied() {
    let sandbox = pipeline();
    sandbox.ok("judge clean trusted --upstream");
    sandbox.ok("fork clean --name next");
    assert_snapshot!(sandbox.transcript(&[
        "judge load failed -s job",
        "status",
        "fork clean",
        "judge --from-ancestors",
        "status",
        "replay --type verdict_recorded,session_forked",
    ]));
}

#[test]
fn archives_move_between_stores() {
    let sandbox = pipeline();
    sandbox.ok("fork load --force --name next");
    fs::write(sandbox.path("notes.txt"), "mine").unwrap();
    let other_hash = format!("verify next.tar.gz --expect {}", "0".repeat(64));
    assert_snapshot!(sandbox.transcript(&[
        "archive",
        "archive -o notes.txt",
        "verify next.tar.gz",
        &other_hash,
        "verify notes.txt",
        "restore next.tar.gz --store other --max-size 1K",
        "restore next.tar.gz --store other",
        "restore next.tar.gz --store other --json",
        "sessions --store other",
        "judge load failed -s job --store other",
        "archive --older-than 0s",
        "archive --older-than 0s --unended --json",
        "sessions",
        "status -s next",
        "append -s next <<< {\"event\":\"x\"}",
        "fork load --force -s next",
        "verify --json",
    ]));
}

#[test]
fn damage_is_named_and_salvaged() {
    let sandbox = pipeline();
    let damaged = fs::read_to_string(sandbox.log("job")).unwrap().replace("\"rates\"", "\"rated\"");
    fs::write(sandbox.log("job"), &damaged).unwrap();
    assert_snapshot!(sandbox.transcript(&[
        "verify",
        "replay",
        "status",
        "fork --salvage",
        "status --steps",
        "fork --salvage"
    ]));
    assert_eq!(fs::read_to_string(sandbox.log("job")).unwrap(), damaged);
}

#[test]
fn a_slip_creates_nothing_and_suggests_the_nearest() {
    let sandbox = pipeline();
    let hash = sandbox.json("show load")["event"]["hash"].as_str().unwrap().to_owned();
    let slip =
        format!("judge {}{} trusted", if hash.starts_with('0') { '1' } else { '0' }, &hash[1..12]);
    let before = fs::read(sandbox.log("job")).unwrap();
    assert_snapshot!(sandbox.transcript(&[
        "status -s jbo",
        "judge laod trusted",
        &slip,
        "show job@99",
        "judge job@0 trusted",
        "judge load failed --upstream",
        "judge load good",
        "fork",
        "status --store empty",
        "sessions --store empty",
    ]));
    assert_eq!(fs::read(sandbox.log("job")).unwrap(), before);
    assert!(!sandbox.path("empty").exists());
}

#[test]
fn a_hash_leads_to_the_session_that_wrote_it() {
    let sandbox = pipeline();
    let hash = sandbox.json("show load")["event"]["hash"].as_str().unwrap().to_owned();
    sandbox.ok_with("append -s later", r#"{"event":"x"}"#);
    assert_eq!(sandbox.json(&format!("judge {hash} trusted"))["session_id"], "job");
    assert_eq!(sandbox.json("show job@1")["state"], "trusted");
    let chosen = sandbox.command("status --json").env("AGENTLOG_SESSION", "job").output().unwrap();
    assert!(String::from_utf8(chosen.stdout).unwrap().contains(&hash));
}

#[test]
fn recorded_text_never_reaches_a_terminal_as_control_characters() {
    let sandbox = Sandbox::new();
    let evil = r"\u001b[2J\r\u009b\u202e\n";
    let line = format!(
        r#"{{"event":"e{evil}","task_id":"{evil}","mark":"a","content":{{"input":"{evil}","n{evil}":1}},"data":{{"name":"{evil}","agent_id":"{evil}","status":"{evil}","k{evil}":"{evil}","writes":["f{evil}/x"]}}}}
        {{"event":"tool_called","data":{{"tool_name":"{evil}"}},"deps":["@a"]}}
        {{"event":"verdict_recorded","data":{{"subject":"@a","verdict":"failed","by":"{evil}"}},"content":{{"reason":"{evil}"}}}}"#
    );
    sandbox.ok_with("append -s s", &line);
    let commands = [
        "replay --full",
        "show s@0",
        "show s@2",
        "why s@1",
        "why x",
        "status --steps",
        "metrics",
        "cat s@0",
        "fork s@1",
        "fork --restart",
    ];
    let shown = sandbox.transcript(&commands);
    assert!(shown.contains(r"\x1b[2J\r\u{9b}\u{202e}\n"));
    assert!(!shown.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{shown:?}");
    assert_eq!(
        sandbox.ok("cat s@0 input"),
        "\x1b[2J\r\u{9b}\u{202e}\n",
        "a pipe gets the exact bytes"
    );
}

#[test]
fn colour_is_off_in_a_pipe_unless_forced() {
    let sandbox = pipeline();
    assert!(sandbox.ok("replay").contains("  09:00:02  unreviewed   clean · ok\n"));
    assert!(
        sandbox
            .command("replay")
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    );
}
