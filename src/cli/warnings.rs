//! Reasons to doubt the states that a command shows. Every such command gives the same ones.

use super::output::Output;
use super::render::text::counted;
use crate::capture::import::unlinked_warning;
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::Trust;
use crate::resume::{Inheritance, View};
use crate::store::Store;

const MAX_LISTED: usize = 5;

/// [`of_trust`], for a command that has no other use for the inheritance.
pub(super) fn check(out: &mut Output, store: &Store, view: &View, trust: &Trust) -> Result<()> {
    of_trust(out, view, &Inheritance::of(store, view, trust)?);
    Ok(())
}

pub(super) fn of_trust(out: &mut Output, view: &View, inheritance: &Inheritance) {
    of_withdrawals(out, view, inheritance);
    if !inheritance.withdrawn.is_empty() {
        out.hint(format_args!(
            "the states here do not show that yet; `agentlog judge --from-ancestors -s {}` copies it in, as fork and archive do",
            view.session()
        ));
    }
    of_gaps(out, view, inheritance);
}

/// For a command that has just copied the withdrawals.
pub(super) fn of_copied(out: &mut Output, view: &View, inheritance: &Inheritance) {
    of_withdrawals(out, view, inheritance);
    if let count @ 1.. = inheritance.withdrawn.len() {
        out.note(format_args!("that has now been copied ({})", counted(count, "event")));
    }
    of_gaps(out, view, inheritance);
}

fn of_withdrawals(out: &mut Output, view: &View, inheritance: &Inheritance) {
    for withdrawal in inheritance.withdrawn.iter().take(MAX_LISTED) {
        let (step, ancestor) = (withdrawal.subject, withdrawal.event.get().session_id());
        let what = match withdrawal.verdict() {
            None => "gave it a new outcome".to_owned(),
            Some(Verdict::Trusted) => "stopped trusting its upstream".to_owned(),
            Some(verdict) => format!("judged it {verdict}"),
        };
        let (short, name) = (view.graph.hash(step).short(), view.graph.name(step));
        out.warn(format_args!(
            "trust was withdrawn from the inherited step {short} ({name}): after the fork, session {ancestor} {what}"
        ));
    }
}

/// What may be missing from the history or its graph.
pub(super) fn of_gaps(out: &mut Output, view: &View, inheritance: &Inheritance) {
    for ancestor in &inheritance.unreadable {
        out.warn(format_args!("{ancestor} is damaged after the part that is inherited, so a verdict given there may be lost"));
    }
    if let Err(lost) = view.history.require_head() {
        out.warn(lost);
    }
    for agent in view.graph.unlinked_agents().take(MAX_LISTED) {
        out.warn(unlinked_warning(agent));
    }
}
