//! What the reading commands say of the tutorial's agent, which failed and was continued.

use crate::compatibility::{FORMAT_2, copy_of_store};

#[test]
fn its_effects_are_audited_once_although_two_runs_have_them() {
    let audit = copy_of_store(FORMAT_2).json("audit -s support");
    let kinds: Vec<_> =
        audit["actions"].as_array().unwrap().iter().map(|it| &it["kinds"][0]).collect();
    assert_eq!(kinds, ["database_write", "append"]);
}

#[test]
fn its_report_counts_served_calls_apart_and_gives_the_prompt_once() {
    let report = copy_of_store(FORMAT_2).ok("export report --content -s support");
    assert!(report.contains("| lead | 13 | model call (6), "), "{report}");
    assert!(report.contains("was not done again: model call (4), "), "{report}");
    assert_eq!(report.matches("my mugs arrived broken").count(), 1);
}

#[test]
fn a_search_leaves_out_the_scanners_digests() {
    let found = copy_of_store(FORMAT_2).transcript(&["search 15 -s support"]);
    assert!(found.contains("8 hits") && !found.contains("binary"), "{found}");
}

#[test]
fn a_served_step_does_not_differ_in_the_files_that_it_did_not_open() {
    let diff = copy_of_store(FORMAT_2).ok("diff -s support");
    assert!(diff.contains("its inputs differ: code compute_refund\n"), "{diff}");
    assert!(!diff.contains("outbox.txt") && !diff.contains("not_pipeline_step"), "{diff}");
    assert!(copy_of_store(FORMAT_2).ok("diff -s support --json").contains("not_pipeline_step"));
}

#[test]
fn the_hand_off_has_the_files_that_served_steps_wrote() {
    let hand_off = copy_of_store(FORMAT_2).ok("context -s support");
    assert!(hand_off.contains("- outbox.txt (step ") && hand_off.contains("- tickets.db (step "));
}
