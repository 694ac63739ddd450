//! What `run` says at its end. It goes to stderr, as stdout is the script's.

use crate::cli::output::Output;
use crate::run::RunOutcome;
use crate::text::{clip, counted, duration, number};

const MAX_LINES: usize = 12;

pub(in crate::cli) fn print_outcome(out: &mut Output, outcome: &RunOutcome) {
    let RunOutcome { session_id: session, id, tally, .. } = outcome;
    let exit_code = outcome.exit_code;
    let ending = match (exit_code, &tally.failed) {
        (0, _) => "finished".to_owned(),
        (code, Some(step)) => format!("failed in {} (exit {code})", clip(step, 60)),
        (code, None) => format!("failed (exit {code})"),
    };
    out.aside(format_args!(
        "agentlog: {id} {ending}: {} and {} in session {session}",
        counted(tally.calls, "call"),
        counted(tally.statements, "statement")
    ));
    if let count @ 1.. = tally.reused.count() {
        let tokens = match tally.saved_tokens {
            0 => String::new(),
            tokens => format!(" and {}", counted(tokens, "token")),
        };
        out.aside(format_args!(
            "Reused {}, saving {}{tokens}:",
            number(count),
            duration(tally.saved_ms)
        ));
        list(out, &tally.reused.0, |recorded| format!("a recording ({recorded})"));
    }
    if let count @ 1.. = tally.ran_again.count() {
        out.aside(format_args!("Ran {} again:", number(count)));
        list(out, &tally.ran_again.0, str::to_owned);
    }
    if let count @ 1.. = tally.repeated.count() {
        out.aside(format_args!("Repeated {}:", counted(count, "model or network call")));
        list(out, &tally.repeated.0, str::to_owned);
    }
    if !tally.capped.is_empty() {
        let names: Vec<_> = tally.capped.iter().take(5).map(|name| clip(name, 60)).collect();
        out.note(format_args!(
            "only the first calls of {} are steps of their own",
            names.join(", ")
        ));
    }
    for fault in tally.faults.iter().take(3) {
        out.warn(format_args!("the capture is degraded: {fault}"));
    }
    if tally.reused.count() == 0 || exit_code != 0 {
        out.hint("`agentlog graph` shows the steps; those that `agentlog judge` trusts are reused");
    }
    if !outcome.watched && tally.faults.is_empty() {
        out.note("native code cannot be watched here, so steps that may read files through it are not reused");
    }
}

fn list(out: &mut Output, remarks: &[(String, String, u64)], say: impl Fn(&str) -> String) {
    let label = |(name, _, count): &(String, String, u64)| match count {
        1 => clip(name, 40),
        count => format!("{} ×{}", clip(name, 40), number(*count)),
    };
    let shown = &remarks[..remarks.len().min(MAX_LINES)];
    let width = shown.iter().map(|it| label(it).chars().count()).max().unwrap_or(0);
    for remark in shown {
        let said = if remark.1.is_empty() { String::new() } else { say(&remark.1) };
        out.aside(format!("  {:width$}  {said}", label(remark)).trim_end());
    }
    if let more @ 1.. = remarks[shown.len()..].iter().map(|(_, _, count)| count).sum() {
        out.aside(format_args!("  … and {} more", number(more)));
    }
}
