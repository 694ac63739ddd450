//! What a release stored must open, whole, in every version. Never change `tests/fixtures/format-*`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, project_file};

const FORMAT_1: &str = "tests/fixtures/format-1";
pub const FORMAT_2: &str = "tests/fixtures/format-2";
const RARE_EVENTS: &str = "tests/fixtures/format-2/rare-events";

pub fn copy_of_store(fixture: &str) -> Sandbox {
    let (sandbox, store) = (Sandbox::new(), project_file(&format!("{fixture}/store")));
    for entry in walkdir::WalkDir::new(&store).into_iter().map(Result::unwrap) {
        let to = sandbox.path(".agentlog").join(entry.path().strip_prefix(&store).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(to).unwrap()
        } else {
            fs::write(to, fs::read(entry.path()).unwrap()).unwrap()
        }
    }
    sandbox
}

fn read_json(path: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(project_file(path)).unwrap()).unwrap()
}

fn lines(sandbox: &Sandbox, session: &str) -> Vec<Value> {
    sandbox
        .ok(&format!("replay --all --json -s {session}"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Only what a release promises is compared, so that output may gain fields.
fn answers(sandbox: &Sandbox, session: &str) -> Value {
    let (status, metrics) = (
        sandbox.json(&format!("status --steps -s {session}")),
        sandbox.json(&format!("metrics -s {session}")),
    );
    let step = |step: &Value| {
        format!("{} {}", step["name"].as_str().unwrap(), step["state"].as_str().unwrap())
    };
    let verified = sandbox.json(&format!("verify -s {session}"));
    json!({
        "head": verified["sessions"][0]["head"],
        "content": [verified["content"]["present"], verified["content"]["not_kept"]],
        "steps": status["steps"].as_array().unwrap().iter().map(step).collect::<Vec<_>>(),
        "root_causes": status["root_causes"],
        "resume_from": status["resume_from"],
        "calls": [metrics["tools"]["total_calls"], metrics["llm_calls"], metrics["tokens"]["total"]],
    })
}

/// A copy of the fixture's store, in which every session has given its expected answers.
fn opened(fixture: &str) -> Sandbox {
    let sandbox = copy_of_store(fixture);
    let expected = read_json(&format!("{fixture}/expected.json"));
    let expected = expected.as_object().unwrap();
    assert_eq!(sandbox.json("verify")["sessions"].as_array().unwrap().len(), expected.len());
    for (session, answer) in expected {
        assert_eq!(answers(&sandbox, session), *answer, "{session}");
    }
    sandbox
}

#[test]
fn the_format_1_store_opens_and_takes_more() {
    let sandbox = opened(FORMAT_1);
    assert_eq!(sandbox.ok("cat job@1 orders"), "order,amount\n1,20\n2,-5\n");
    sandbox.ok_with(
        "append -s job",
        r#"{"event":"x","content":{"orders":"order,amount\n1,20\n2,-5\n"}}"#,
    );
    let job = lines(&sandbox, "job");
    assert_eq!(job.last().unwrap()["content"]["orders"], job[1]["content"]["orders"]);
    let import = || {
        let transcript = project_file(&format!("{FORMAT_1}/transcript"));
        sandbox.json(&format!("import '{transcript}'"))["sessions"][0].clone()
    };
    let again = import();
    assert_eq!(again["new_steps"], 0, "an importer's keys are part of the format");
    let events = lines(&sandbox, again["session_id"].as_str().unwrap());
    assert!(
        events.iter().any(|event| event["event"] == "agentlog.place"),
        "what was missed is added"
    );
    assert_eq!(import()["new_events"], 0);
}

#[test]
fn the_format_1_archive_restores() {
    let (sandbox, archive) = (Sandbox::new(), project_file(&format!("{FORMAT_1}/kept.tar.gz")));
    sandbox.ok(&format!("verify '{archive}'"));
    sandbox.ok(&format!("restore '{archive}'"));
    assert_eq!(answers(&sandbox, "kept"), read_json(&format!("{FORMAT_1}/expected.json"))["kept"]);
}

#[test]
fn a_format_1_store_becomes_format_2_only_with_its_first_block() {
    let sandbox = copy_of_store(FORMAT_1);
    let format = || fs::read_to_string(sandbox.path(".agentlog/format")).unwrap();
    sandbox.ok_with("append -s new", r#"{"event":"x","content":{"a":"1","b":"2"}}"#);
    assert_eq!(format(), "1");
    sandbox
        .ok_with("append -s new", r#"{"event":"x","content":{"a":"3","b":"4","c":"5","d":"6"}}"#);
    assert_eq!(format(), "2");
    for (session, answer) in read_json(&format!("{FORMAT_1}/expected.json")).as_object().unwrap() {
        assert_eq!(answers(&sandbox, session), *answer, "{session}");
    }
}

#[test]
fn the_format_2_store_opens_with_its_copies_holds_signatures_and_removals() {
    let sandbox = opened(FORMAT_2);
    assert!(sandbox.ok("search 'must be a _ERASED_'").contains("1 hit"));
    let erasure = sandbox.transcript(&["erase --all -s revenue --by dpo --reason asked"]);
    assert!(erasure.contains("legal hold") && erasure.contains("exit status: 1"), "{erasure}");
    let key = project_file(&format!("{FORMAT_2}/support-team.pub"));
    assert!(sandbox.ok(&format!("verify -s support --public-key '{key}'")).contains("Proved"));
    assert!(sandbox.ok("remove --list").contains("by dpo: too old"));
    assert_eq!(sandbox.ok("cat compute_refund result -s support"), "36");
}

#[test]
fn the_store_of_rare_events_opens_and_still_warns_of_them() {
    let sandbox = opened(RARE_EVENTS);
    let status = sandbox.transcript(&["status -s apart", "status -s damaged-salvage-1"]);
    assert!(status.contains("apart from") && status.contains("may be lost"), "{status}");
    assert_eq!(sandbox.json("audit -s revenue")["limits"]["unclassed_steps"], 0);
}

#[test]
fn the_states_of_a_prefix_come_with_a_warning_and_those_of_its_fork_do_not() {
    let sandbox = copy_of_store(RARE_EVENTS);
    let warns = |line| sandbox.transcript(&[line]).contains("only the start of session damaged");
    assert!(warns("status -s damaged") && warns("export report -s damaged"));
    assert!(!warns("status -s damaged-salvage-1"));
}

#[test]
fn each_type_of_event_that_only_agentlog_writes_is_in_a_fixture() {
    let files = walkdir::WalkDir::new(project_file("tests/fixtures")).into_iter();
    let logs = files.map(Result::unwrap).filter(|file| file.file_name() == "events.jsonl");
    let stored: String = logs.map(|log| fs::read_to_string(log.path()).unwrap()).collect();
    for schema in fs::read_dir(project_file("schemas/data")).unwrap() {
        let name = schema.unwrap().path().file_stem().unwrap().display().to_string();
        let is_stored = stored.contains(&format!(r#""event":"{name}""#));
        assert!(is_stored || !name.starts_with("agentlog."), "no fixture has {name}");
    }
}

#[test]
fn the_format_2_archive_restores() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("restore '{}'", project_file(&format!("{FORMAT_2}/imported.tar.gz"))));
    let expected = read_json(&format!("{FORMAT_2}/expected.json"));
    assert_eq!(answers(&sandbox, "revenue"), expected["revenue"]);
}

#[test]
fn plain_tar_opens_an_archive() {
    let sandbox = copy_of_store(FORMAT_1);
    sandbox.ok("archive -s kept");
    let tar = std::process::Command::new("tar")
        .arg("-xzf")
        .arg("kept.tar.gz")
        .current_dir(sandbox.path(""))
        .status();
    assert!(tar.unwrap().success());
    assert_eq!(
        fs::read(sandbox.path("sessions/kept/events.jsonl")).unwrap(),
        fs::read(sandbox.log("kept")).unwrap()
    );
    let manifest =
        serde_json::from_slice(&fs::read(sandbox.path("manifest.json")).unwrap()).unwrap();
    jsonschema::validate(&read_json("schemas/manifest.json"), &manifest).unwrap();
}

/// Follows `docs/format.md`, with none of the product's code.
#[test]
fn stored_events_fit_the_documented_format_and_the_schemas() {
    let envelope = jsonschema::validator_for(&read_json("schemas/event.json")).unwrap();
    let (first, second) = (copy_of_store(FORMAT_1), copy_of_store(FORMAT_2));
    let old = ["kept", "revenue", "shelved"].map(|session| (&first, session));
    let new = ["hooked", "revenue", "staff-fork-1", "traced"].map(|session| (&second, session));
    for (sandbox, session) in old.into_iter().chain(new) {
        let mut prev = Value::Null;
        for (seq, line) in
            sandbox.ok(&format!("replay --all --json -s {session}")).lines().enumerate()
        {
            let event: Value = serde_json::from_str(line).unwrap();
            assert_eq!(
                event["hash"],
                blake3::hash(format!("{{{}", &line[75..]).as_bytes()).to_string()
            );
            assert_eq!((&event["seq"], &event["prev"]), (&json!(seq), &prev));
            envelope.validate(&event).unwrap();
            let schema = format!("schemas/data/{}.json", event["event"].as_str().unwrap());
            if Path::new(&project_file(&schema)).exists() {
                jsonschema::validate(&read_json(&schema), event.get("data").unwrap_or(&json!({})))
                    .unwrap();
            }
            prev = event["hash"].clone();
        }
    }
    let input = jsonschema::validator_for(&read_json("schemas/input.json")).unwrap();
    for line in fs::read_to_string(project_file("examples/pipeline.jsonl")).unwrap().lines() {
        input.validate(&serde_json::from_str(line).unwrap()).unwrap();
    }
}

/// Tests may run as root, whom permissions do not stop, so this blocks the cache with a file.
#[test]
fn reading_needs_no_write() {
    let sandbox = copy_of_store(FORMAT_1);
    fs::write(sandbox.path(".agentlog/cache"), "").unwrap();
    let files = || {
        let entries = walkdir::WalkDir::new(sandbox.path(".agentlog"))
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap);
        entries.map(|entry| (fs::read(entry.path()).ok(), entry.into_path())).collect::<Vec<_>>()
    };
    let before = files();
    for line in [
        "sessions",
        "verify",
        "metrics --all",
        "replay -s kept",
        "replay -s shelved",
        "status -s job",
        "why clean.csv -s job",
        "show job@1",
    ] {
        sandbox.ok(line);
    }
    assert_eq!(files(), before);
}
