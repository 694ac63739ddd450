//! Says what a session's record is known to lack, in the same words wherever it is shown.

use std::collections::BTreeMap;

use crate::event::own::{GapCause, Unlinked};
use crate::session::OpenSession;
use crate::text::{clip, number};

const MAX_NAMED: usize = 5;

/// A clause for each kind of thing that is missing from the history or its graph.
pub(crate) fn gaps_of(session: &OpenSession) -> Vec<String> {
    let graph = &session.graph;
    let mut clauses = lost_verdicts(session);
    if session.pending().is_prefix {
        clauses.push(format!(
            "this is only the start of session {}; a verdict in the rest of it may have withdrawn trust from these steps",
            session.id()
        ));
    }
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (cause, about) in graph.gaps() {
        by_cause.entry(cause).or_default().extend(Some(about).filter(|about| !about.is_empty()));
    }
    for (cause, parts) in by_cause {
        let mut named: Vec<_> =
            parts.iter().take(MAX_NAMED).map(|part| clip(part, 60).to_string()).collect();
        if let Some(more @ 1..) = parts.len().checked_sub(MAX_NAMED) {
            named.push(format!("and {} more", number(more as u64)));
        }
        let named =
            if named.is_empty() { String::new() } else { format!(" ({})", named.join(", ")) };
        clauses.push(format!("{}{named}", GapCause::meaning(cause)));
    }
    clauses.extend(graph.unlinked_agents().take(MAX_NAMED).map(Unlinked::meaning));
    clauses
}

/// A clause for each damaged ancestor, for as long as any live step from it has not been judged again.
fn lost_verdicts(session: &OpenSession) -> Vec<String> {
    let graph = &session.graph;
    let has_no_verdict = |step| session.trust().is_ok_and(|trust| trust.verdict(step).is_none());
    let matters = |(_, inherited): &(&str, _)| {
        graph.live().take_while(|step| step < inherited).any(has_no_verdict)
    };
    let clause = |(ancestor, _)| {
        format!(
            "{ancestor} was damaged after the part that is inherited, so a verdict given there may be lost; no earlier approval of that part counts, and it has to be judged again"
        )
    };
    graph.damaged_ancestors().filter(matters).map(clause).collect()
}
