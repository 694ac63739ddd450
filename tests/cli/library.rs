//! The Rust library, as a program outside the crate sees it.

use agentlog::{ErrorKind, Event, Log, State, Verdict};

use crate::sandbox::Sandbox;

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
