//! Reasons to doubt the states that a command shows. Every such command gives the same ones.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use crate::error::Result;
use crate::event::Verdict;
use crate::fold::Trust;
use crate::import::hook::lost_warning;
use crate::import::unlinked_warning;
use crate::session::{Forked, Inheritance, View, pending_policy};
use crate::store::Store;
use crate::text::counted;

const MAX_LISTED: usize = 5;

/// Where remarks go: to a terminal, or into a list beside an answer.
pub(crate) trait Remarks {
    fn note(&mut self, text: &dyn Display);
    fn warn(&mut self, text: &dyn Display);
    /// What to do about the remark before it.
    fn hint(&mut self, text: &dyn Display);
}

impl Remarks for Vec<String> {
    fn note(&mut self, text: &dyn Display) {
        self.push(text.to_string());
    }

    fn warn(&mut self, text: &dyn Display) {
        self.note(text);
    }

    fn hint(&mut self, text: &dyn Display) {
        if let Some(last) = self.last_mut() {
            *last += &format!("; {text}");
        }
    }
}

/// Lets the hooks finish, so that a command run straight after an agent sees all that it did.
pub(crate) fn await_hooks(out: &mut dyn Remarks, store: &Store) {
    let tickets = store.tickets();
    if tickets.is_empty() {
        return;
    }
    if !store.await_tickets(&tickets, Duration::from_secs(30)) {
        out.warn(&"a hook is still recording, so the latest events may be missing");
    }
    if let Some((ticket, cause)) = store.lost_tickets().first() {
        out.warn(&lost_warning(ticket, cause));
        out.hint(
            &"`agentlog import TRANSCRIPT` adds what is missing, and notes the gap in the log",
        );
    }
}

/// [`of_trust`], for a command that has no other use for the inheritance.
pub(crate) fn check(
    out: &mut dyn Remarks,
    store: &Store,
    view: &View,
    trust: &Trust,
) -> Result<()> {
    of_trust(out, view, &Inheritance::of(store, view, trust)?);
    of_policy(out, store, view, trust)
}

pub(crate) fn of_policy(
    out: &mut dyn Remarks,
    store: &Store,
    view: &View,
    trust: &Trust,
) -> Result<()> {
    // Reading must not depend on the settings being in order.
    if let Ok(Some(policy)) = pending_policy(store, view)
        && view.trust_under(&policy)? != *trust
    {
        out.warn(&"the policy in config.toml is not in this log yet, and bars verdicts that the states here count");
        out.hint(&
            "the next judge, fork, run or archive records it; --require-trusted applies it already",
        );
    }
    if let barred @ [first, ..] = &view.graph.barred_verdicts()[..] {
        let (count, first) = (counted(barred.len(), "verdict"), view.graph.hash(*first).short());
        out.note(&format_args!("the policy bars {count}, such as {first}"));
    }
    Ok(())
}

pub(crate) fn of_trust(out: &mut dyn Remarks, view: &View, inheritance: &Inheritance) {
    of_withdrawals(out, view, inheritance);
    if !inheritance.withdrawn.is_empty() {
        out.hint(&format_args!(
            "the states here do not show that yet; `agentlog judge --from-ancestors -s {}` copies it in, as fork and archive do",
            view.session()
        ));
    }
    of_gaps(out, view, inheritance);
}

/// For a command whose states allow for the withdrawals already.
pub(crate) fn of_settled(out: &mut dyn Remarks, store: &Store, view: &View) -> Result<()> {
    let inheritance = Inheritance::of(store, view, &view.trust()?)?;
    of_withdrawals(out, view, &inheritance);
    of_gaps(out, view, &inheritance);
    Ok(())
}

/// For a command that has just copied the withdrawals.
pub(crate) fn of_copied(out: &mut dyn Remarks, view: &View, inheritance: &Inheritance) {
    of_withdrawals(out, view, inheritance);
    if let count @ 1.. = inheritance.withdrawn.len() {
        out.note(&format_args!("that has now been copied ({})", counted(count, "event")));
    }
    of_gaps(out, view, inheritance);
}

pub(crate) fn of_fork(out: &mut dyn Remarks, parent: &View, forked: &Forked) {
    of_copied(out, parent, &forked.inherited);
    if let Some((fault, state)) = forked.kept_fault {
        let (short, name) = (parent.graph.hash(fault).short(), parent.graph.name(fault));
        out.warn(&format_args!(
            "the fork keeps {short} ({name}), which is {state}: it came before the boundary, though the boundary does not rest on it"
        ));
    }
}

fn of_withdrawals(out: &mut dyn Remarks, view: &View, inheritance: &Inheritance) {
    for withdrawal in inheritance.withdrawn.iter().take(MAX_LISTED) {
        let (step, ancestor) = (withdrawal.subject, withdrawal.event.get().session_id());
        let what = match withdrawal.verdict() {
            None => "gave it a new outcome".to_owned(),
            Some(Verdict::Trusted) => "stopped trusting its upstream".to_owned(),
            Some(verdict) => format!("judged it {verdict}"),
        };
        let (short, name) = (view.graph.hash(step).short(), view.graph.name(step));
        out.warn(&format_args!(
            "trust was withdrawn from the inherited step {short} ({name}): after the fork, session {ancestor} {what}"
        ));
    }
}

/// What may be missing from the history or its graph.
pub(crate) fn of_gaps(out: &mut dyn Remarks, view: &View, inheritance: &Inheritance) {
    for ancestor in &inheritance.unreadable {
        out.warn(&format_args!("{ancestor} is damaged after the part that is inherited, so a verdict given there may be lost"));
    }
    if let Err(lost) = view.history.require_head() {
        out.warn(&lost);
    }
    for cause in view.graph.gaps().collect::<BTreeSet<_>>().into_iter().take(MAX_LISTED) {
        out.warn(&match cause {
            "no_transcript" => "the client kept no transcript, so model calls and tokens were not recorded",
            "spans_out_of_order" => "some spans arrived after later ones were filed, so a fault in them may not taint those",
"trace_filed_apart" => "a trace was filed in a session of its own before it named this conversation, so a fault in it may not taint this",
"files_not_recorded" => "a hook could not record the files that a step changed",
            "transcript_unreadable" => "a hook could not read all of the transcript; importing it says why",
            _ => "a hook stopped before it had recorded all; importing the transcript adds any steps that are missing",
        });
    }
    for agent in view.graph.unlinked_agents().take(MAX_LISTED) {
        out.warn(&unlinked_warning(agent));
    }
}
