//! Reasons to doubt the states that a command shows. Every such command gives the same ones.

use std::collections::BTreeSet;

use super::observer::Observer;
use crate::analysis::gaps_of;
use crate::event::Verdict;
use crate::fold::{EdgeKind, Graph, Seq, Trust};
use crate::session::{Forked, Inheritance, OpenSession};
use crate::text::counted;

const MAX_LISTED: usize = 5;

/// For any answer that shows states: what they apply beyond the log, and what may be missing.
pub(crate) fn of_trust(out: &mut dyn Observer, session: &OpenSession) {
    let pending = session.pending();
    of_withdrawals(out, session, &pending.inheritance);
    if !pending.inheritance.withdrawn.is_empty() {
        out.hint(&format_args!(
            "the states here count that; `agentlog judge --from-ancestors -s {}` copies it into this log, as a verdict, a fork and an archive do",
            session.id()
        ));
    }
    of_gaps(out, session);
    if let Some(error) = &pending.settings_error {
        out.warn(&format_args!("any policy in the settings is not applied: {error}"));
    }
    if let readmitted @ [first, ..] = &session.verdicts_readmitted()[..] {
        let (count, first) =
            (counted(readmitted.len(), "verdict"), session.graph.hash(*first).short());
        out.warn(&format_args!(
            "the states here count {count}, such as {first}, that the policy in this log bars and the one in config.toml does not"
        ));
    }
    if let barred @ [first, ..] = &session.graph.barred_verdicts()[..] {
        let count = counted(barred.len(), "verdict");
        let first = session.graph.hash(*first).short();
        if pending.policy.is_none() {
            return out.note(&format_args!("the policy bars {count}, such as {first}"));
        }
        out.warn(&format_args!(
            "the policy in config.toml bars {count}, such as {first}, and is not in this log yet"
        ));
        out.hint(&"the states here apply it; the next judge, fork, run or archive records it");
    }
}

/// For a bad verdict on `fault`: it does not reach a step that follows only a part of it.
pub(crate) fn of_untainted_readers(
    out: &mut dyn Observer,
    graph: &Graph,
    trust: &Trust,
    fault: Seq,
) {
    let parts: BTreeSet<_> = graph.all_parts(fault).into_iter().collect();
    let (mut readers, mut writers) = (BTreeSet::new(), BTreeSet::new());
    let is_missed = |step: &Seq| *step > fault && !trust.is_downstream_of_fault(*step);
    for step in graph.live().filter(|step| !parts.is_empty() && is_missed(step)) {
        for (writer, edge) in graph.upstream(step) {
            if matches!(edge, EdgeKind::Read | EdgeKind::Dep) && parts.contains(&writer) {
                readers.insert(step);
                writers.insert(writer);
            }
        }
    }
    if !readers.is_empty() {
        let named: Vec<_> =
            writers.iter().take(MAX_LISTED).map(|it| graph.hash(*it).short()).collect();
        out.warn(&format_args!(
            "the verdict does not reach {} that used only a part of it; if those parts are wrong, judge them too: {}{}",
            counted(readers.len(), "step"),
            named.join(", "),
            if writers.len() > MAX_LISTED { ", …" } else { "" }
        ));
    }
}

/// For a command that has just copied the withdrawals.
pub(crate) fn of_copied(out: &mut dyn Observer, session: &OpenSession, inheritance: &Inheritance) {
    of_withdrawals(out, session, inheritance);
    if let count @ 1.. = inheritance.withdrawn.len() {
        out.note(&format_args!("that has now been copied ({})", counted(count, "event")));
    }
    of_gaps(out, session);
}

pub(crate) fn of_fork(out: &mut dyn Observer, parent: &OpenSession, forked: &Forked) {
    of_copied(out, parent, &forked.inherited);
    if let Some((fault, state)) = forked.kept_fault {
        let (short, name) = (parent.graph.hash(fault).short(), parent.graph.name(fault));
        let why = match parent.trust().is_ok_and(|trust| trust.is_contained(fault)) {
            true => {
                "so what it changed is kept too; to drop it, fork at an earlier step with --keep-trusted"
            }
            false => "though the boundary does not rest on it",
        };
        out.warn(&format_args!(
            "the fork keeps {short} ({name}), which is {state}: it came before the boundary, {why}"
        ));
    }
}

/// The trust that ancestors have withdrawn since the fork.
pub(super) fn of_withdrawals(
    out: &mut dyn Observer,
    session: &OpenSession,
    inheritance: &Inheritance,
) {
    for withdrawal in inheritance.withdrawn.iter().take(MAX_LISTED) {
        let (step, ancestor) = (withdrawal.subject, withdrawal.event.get().session_id());
        let what = match withdrawal.verdict() {
            None => "gave it a new outcome".to_owned(),
            Some(Verdict::Trusted) => "stopped trusting its upstream".to_owned(),
            Some(verdict) => format!("judged it {verdict}"),
        };
        let (short, name) = (session.graph.hash(step).short(), session.graph.name(step));
        out.warn(&format_args!(
            "trust was withdrawn from the inherited step {short} ({name}): after the fork, session {ancestor} {what}"
        ));
    }
}

/// What may be missing from the history or its graph.
pub(crate) fn of_gaps(out: &mut dyn Observer, session: &OpenSession) {
    gaps_of(session).iter().for_each(|gap| out.warn(gap));
    if let Err(lost) = session.history.require_head() {
        out.warn(&lost);
    }
}
