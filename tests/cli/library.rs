//! The Rust library, as a program outside the crate sees it.

use agentlog::{
    ArchiveOptions, ErrorKind, Event, EventData, ImportOptions, Log, RestoreOptions, State, Verdict,
};

use crate::sandbox::{Sandbox, project_file};

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/library.rs"]
mod example;

#[test]
fn the_example_runs_and_the_command_reads_what_it_wrote() {
    let sandbox = Sandbox::new();
    let lines = example::tell_story(sandbox.path(".agentlog").to_str().unwrap()).unwrap();
    let expected = [
        "sales: load is trusted",
        "sales: clean is failed",
        "sales: total is tainted",
        "sales-fork-1: load is trusted",
        "sales-fork-1: clean is unreviewed",
    ];
    assert_eq!(lines, expected);
    assert_eq!(sandbox.ok("cat load output"), "120, 80, -40");
}

#[test]
fn refusals_withdrawals_and_damage_reach_the_caller() {
    let sandbox = Sandbox::new();
    let session = Log::open(sandbox.path(".agentlog")).unwrap().session("s").unwrap();
    let step = session.append(&Event::new("plan")).unwrap();
    assert_eq!(step.to_string().parse::<agentlog::Hash>().unwrap(), step);
    let untrusted = session.fork(step).unwrap_err();
    assert!(untrusted.advice().unwrap().contains("trusted --upstream"));
    assert_eq!(
        session.append(&Event::new("session_forked")).unwrap_err().kind(),
        ErrorKind::Refused
    );

    session.judge(step, Verdict::Trusted).unwrap();
    let fork = session.fork(step).unwrap();
    let head = session.judge(step, Verdict::Failed).unwrap();
    let status = fork.status().unwrap();
    assert_eq!((status.steps[0].state, status.root_causes), (State::Failed, vec![step]));

    let mut stored = String::new();
    session.replay(|line| stored.extend([line, "\n"])).unwrap();
    assert_eq!(stored, std::fs::read_to_string(sandbox.log("s")).unwrap());
    assert_eq!(session.verify().unwrap(), head);
    std::fs::write(sandbox.log("s"), stored.replace("plan", "plot")).unwrap();
    assert_eq!(session.verify().unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn an_imported_transcript_is_read_back_as_typed_events_and_content() {
    let sandbox = Sandbox::new();
    let log = Log::open(sandbox.path(".agentlog")).unwrap();
    let (transcript, options) =
        (project_file("examples/revenue"), ImportOptions::new().content(true));
    let imported = log.import(&transcript, &options).unwrap().sessions.remove(0);
    assert_eq!((&*imported.format, imported.created), ("claude-code", true));
    assert_eq!(log.import(&transcript, &options).unwrap().sessions[0].new_steps, 0);

    let session = log.sessions().unwrap().remove(0);
    let events: Vec<_> = session.events().map(Result::unwrap).collect();
    assert_eq!(events.iter().filter(|event| event.is_step()).count() as u64, imported.new_steps);
    let calls: Vec<_> = events
        .iter()
        .filter(|event| matches!(event.data(), EventData::ToolCalled { .. }))
        .collect();
    let metrics = sandbox.json("metrics");
    assert_eq!(metrics["tools"]["total_calls"], calls.len());
    let input = session.content(calls[0].hash(), "input").unwrap().bytes;
    assert_eq!(input, sandbox.ok(&format!("cat {} input", calls[0].hash())).as_bytes());
    assert!(events.iter().any(|event| event.tokens().is_some_and(|used| used.output > Some(0))));

    let missing = log.import(sandbox.path("missing.jsonl"), &options).unwrap_err();
    assert!(missing.to_string().contains("missing.jsonl"), "{missing}");
}

#[test]
fn events_come_in_pages_and_end_at_the_first_damage() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s s", &"{\"event\":\"plan\"}\n".repeat(2500));
    let session = Log::open(sandbox.path(".agentlog")).unwrap().session("s").unwrap();
    assert!(session.events().map(|event| event.unwrap().seq()).eq(0..2500));

    let stored = std::fs::read_to_string(sandbox.log("s")).unwrap();
    std::fs::write(sandbox.log("s"), stored.replace("\"seq\":1500,", "\"seq\":1501,")).unwrap();
    let mut read: Vec<_> = session.events().collect();
    assert_eq!(read.pop().unwrap().unwrap_err().kind(), ErrorKind::Damaged);
    assert!(read.len() <= 1500 && read.iter().all(Result::is_ok));
}

#[test]
fn a_restore_carries_an_erasure_into_the_other_store() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    let [ours, theirs] =
        [&here, &there].map(|sandbox| Log::open(sandbox.path(".agentlog")).unwrap());
    let (session, file) = (ours.session("s").unwrap(), here.path("s.tar.gz"));
    let step = session.append(&Event::new("plan").content("prompt", "an address")).unwrap();
    let copy = || {
        let head = session.archive(&file, &ArchiveOptions::new()).unwrap().head;
        let restored = theirs.restore(&file, &RestoreOptions::new().expect(head)).unwrap();
        theirs.session(&restored.session_id).unwrap().content(step, "prompt")
    };
    assert_eq!(copy().unwrap().bytes, b"an address");
    here.ok("erase plan --by auditor --reason asked");
    assert!(copy().unwrap_err().to_string().contains("was erased"));
}

#[test]
fn an_error_keeps_its_source_and_says_what_was_being_done() {
    let sandbox = Sandbox::new();
    let session = Log::open(sandbox.path(".agentlog")).unwrap().session("s").unwrap();
    session.append(&Event::new("plan")).unwrap();
    std::fs::remove_file(sandbox.log("s")).unwrap();
    std::fs::create_dir(sandbox.log("s")).unwrap();
    let error = session.append(&Event::new("plan")).unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::IsADirectory);
    assert!(error.to_string().contains("events.jsonl"), "{error}");
}
