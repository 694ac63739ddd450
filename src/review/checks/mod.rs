//! The reviewer that needs no model. It also goes before any other: what can be computed is not asked.
//!
//! [`check_stages`] runs the built-in checks and those that the plan declares on each stage, records
//! their findings, and gives the verdicts that follow.

mod baseline;
mod built_in;
mod checker;
mod declared;
mod findings;
mod matching;
mod rows;
mod trace;
mod verdicts;
mod warnings;

pub(super) use self::checker::{CheckOptions, check_stages, count_failing_functions};
pub(super) use self::findings::{CHECKS, CheckStatus, FindingsByStage, recorded_findings};
pub(super) use self::matching::{
    checks_any_file, requires_every_call, unmatched_checks, unmatched_job_checks,
};
pub(super) use self::verdicts::{is_doubt_withdrawn, steps_trusted_with};
pub(super) use self::warnings::warnings_about_data;
