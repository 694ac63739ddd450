//! Tests of what a review keeps in the log. `python/tests` drives whole reviews through the binary.

use serde_json::json;

use super::journal::Journal;
use super::plan::CommandLine;
use crate::event::own::{
    AgentTask, ReceiptReceived, RequestOutcome, RequestSent, ReviewCost, ReviewStarted,
};
use crate::event::{Usage, Verdict};
use crate::testing::{Scratch, id, step, steps, verdict};

#[test]
fn a_pending_withdrawal_names_its_judge_and_leaves_nothing_in_the_ledger() {
    let scratch = Scratch::new();
    let hashes = scratch.append("s", &steps(2));
    scratch.append("s", &[verdict(hashes[1], Verdict::Trusted, true)]);
    scratch.fork("s", 1, "f");
    let mut failed = verdict(hashes[0], Verdict::Failed, false);
    failed["data"]["by"] = json!("ada");
    failed["content"] = json!({ "reason": "wrong file" });
    scratch.append("s", &[failed]);

    let mut journal = Journal::open(&scratch.store, &id("f")).unwrap();
    // The second time, a real step has taken the position that the withdrawal had in the graph.
    for _ in 0..2 {
        assert_eq!(journal.judged_by(0).as_deref(), Some("ada"));
        assert_eq!(journal.reason_for(0).unwrap(), "wrong file");
        assert_eq!(Vec::from_iter(journal.ledger.verdicts.keys()), [&2]);
        scratch.append("f", &[step("later")]);
        journal.refresh().unwrap();
    }
}

#[test]
fn a_request_costs_its_estimate_until_a_receipt_gives_its_usage() {
    let scratch = Scratch::new();
    scratch.append("s", &steps(1));
    let mut journal = Journal::open(&scratch.store, &id("s")).unwrap();
    let started = ReviewStarted { reviewer: "ada".into(), strategy: "plain".into(), repair: false };
    journal.begin_review(&started, "").unwrap();
    let (task, bytes) = (AgentTask::Review, 401);
    let request =
        journal.record(&RequestSent { task, agent: "ada".into(), bytes }, Vec::new()).unwrap();
    let estimate = ReviewCost {
        requests: 1,
        bytes_sent: bytes,
        input_tokens: 101,
        output_tokens: 0,
        estimated: true,
    };
    assert_eq!(journal.ledger.spent(), estimate);

    let usage =
        Some(Usage { input: Some(70), cache_read: Some(20), output: Some(5), ..Usage::default() });
    let outcome = RequestOutcome::Accepted;
    let receipt = ReceiptReceived {
        task,
        agent: "ada".into(),
        bytes,
        request,
        duration_ms: 1,
        outcome,
        usage,
    };
    journal.record(&receipt, Vec::new()).unwrap();
    assert_eq!(
        journal.ledger.spent(),
        ReviewCost { input_tokens: 90, output_tokens: 5, estimated: false, ..estimate }
    );
}

#[test]
fn a_command_line_goes_into_a_digest_as_its_program_and_a_list() {
    let command: CommandLine = serde_json::from_value(json!("python 'my check.py' -q")).unwrap();
    assert_eq!(json!(command), json!(["python", ["my check.py", "-q"]]));
}
