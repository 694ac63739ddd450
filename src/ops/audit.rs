//! List what agents did to the world, and who allowed it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::selection::{SessionFilter, select};
use crate::analysis::actions::{
    Action, Approval, AuditGap, ClassedFrom, RuleChecks, Violation, actions_of, check_rules,
};
use crate::error::{Error, Result};
use crate::event::ActionKind;
use crate::event::own::GapCause;
use crate::store::audit_rules::AuditRules;
use crate::text::counted;

/// Which actions to list. The rules are applied to every action of the chosen sessions.
pub(crate) struct AuditRequest {
    pub(crate) filter: SessionFilter,
    /// Only actions that have one of these kinds. With none, every kind.
    pub(crate) kinds: Vec<ActionKind>,
    /// Only actions that have one of these approvals. With none, every approval.
    pub(crate) approvals: Vec<Approval>,
}

/// What agents did, and what the rules make of it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AuditAnswer {
    /// Oldest first.
    pub(crate) actions: Vec<Action>,
    /// The actions that break a rule in `[audit]`, whether or not they are listed.
    pub(crate) violations: Vec<Violation>,
    /// The actions of which the record does not say whether they break a rule.
    pub(crate) undecided: Vec<Violation>,
    /// Whether the rules are known to hold. Null if there are none.
    pub(crate) passed: Option<bool>,
    /// For each kind, how many of the listed actions have each approval.
    pub(crate) counts: BTreeMap<ActionKind, BTreeMap<Approval, u64>>,
    /// How many sessions were read.
    pub(crate) sessions: u64,
    /// How many tool calls they made, with those that took no action.
    pub(crate) calls: u64,
    pub(crate) limits: AuditLimits,
    /// The errors of the sessions that could not be read, and then the refusal if it has not passed.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
}

/// What the answer could not look at.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct AuditLimits {
    /// Steps that were never classed, and whose content is not there. They are listed as `unknown`.
    pub(crate) unclassed_steps: u64,
    /// Steps whose content is not there, so that their commands and targets are not known.
    pub(crate) steps_without_content: u64,
    /// Sessions whose project is not known, so that a write to a whole path is `unknown`.
    pub(crate) sessions_without_project: u64,
    /// The gaps that may hide actions.
    pub(crate) gaps: Vec<AuditGap>,
    /// The error of each session that could not be read.
    pub(crate) unreadable_sessions: Vec<String>,
    /// Sessions that were left out because the store lacks what the filter asks about.
    pub(crate) sessions_left_out: u64,
}

pub(crate) fn audit(context: &mut Context<'_>, request: &AuditRequest) -> Result<AuditAnswer> {
    let store = context.store();
    let rules = store.config()?.audit;
    let selection = select(context, &request.filter)?;
    let (scope, mut failures) = (selection.scope, selection.failures);
    let mut limits =
        AuditLimits { sessions_left_out: selection.left_out as u64, ..AuditLimits::default() };
    let (mut actions, mut sessions, mut calls) = (Vec::new(), 0, 0);
    let mut content = store.content();
    for session in &scope.sessions {
        context.observer.progress("auditing", sessions, Some(scope.sessions.len() as u64));
        match actions_of(session, scope.period, &rules, &mut content) {
            Ok(found) => {
                actions.extend(found.actions);
                (sessions, calls) = (sessions + 1, calls + found.calls);
                limits.steps_without_content += found.calls_without_content;
                limits.sessions_without_project += u64::from(found.lacks_project);
                limits.gaps.extend(found.gaps);
            }
            Err(error) => failures.push(error.at(session.id())),
        }
    }
    actions.sort_by_key(|action| action.timestamp);
    let mut checks = RuleChecks::default();
    for action in &actions {
        check_rules(action, &rules, &mut checks);
        limits.unclassed_steps += u64::from(action.classed_from == ClassedFrom::Nothing);
    }
    limits.unreadable_sessions = failures.iter().map(ToString::to_string).collect();
    warn_of_limits(context, &limits);
    let refusal = rules.has_any().then(|| {
        // A misspelt filter must not pass a gate.
        let nothing_checked = || {
            Error::refused("no session matches, so the audit rules were checked against nothing")
                .hint("`agentlog sessions` lists them, with their projects and dates")
        };
        refusal(&checks, &limits, &rules).or_else(|| (sessions == 0).then(nothing_checked))
    });
    actions.retain(|action| request.asks_for(action));
    Ok(AuditAnswer {
        counts: counts_of(&actions),
        actions,
        violations: checks.violations,
        undecided: checks.undecided,
        passed: refusal.as_ref().map(Option::is_none),
        sessions,
        calls,
        limits,
        failures: failures.into_iter().chain(refusal.flatten()).collect(),
    })
}

impl AuditRequest {
    fn asks_for(&self, action: &Action) -> bool {
        (self.kinds.is_empty() || action.kinds.iter().any(|kind| self.kinds.contains(kind)))
            && (self.approvals.is_empty() || self.approvals.contains(&action.approval))
    }
}

fn counts_of(actions: &[Action]) -> BTreeMap<ActionKind, BTreeMap<Approval, u64>> {
    let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for action in actions {
        for kind in &action.kinds {
            *counts.entry(*kind).or_default().entry(action.approval).or_default() += 1;
        }
    }
    counts
}

fn warn_of_limits(context: &mut Context<'_>, limits: &AuditLimits) {
    let observer = &mut *context.observer;
    if limits.unclassed_steps > 0 {
        observer.warn(&format_args!(
            "nothing is known of {}, for which the store has neither classes nor content",
            counted(limits.unclassed_steps, "step")
        ));
        observer.hint(&"importing a transcript again classes its steps, with or without --content");
    } else if limits.steps_without_content > 0 {
        observer.note(&format_args!(
            "the store has the kinds of action of {}, but not the commands, paths and hosts",
            counted(limits.steps_without_content, "step")
        ));
        observer.hint(
            &"importing a transcript again with --content adds those, unless they were erased",
        );
    }
    if limits.sessions_without_project > 0 {
        observer.warn(&format_args!(
            "the project of {} is not known, so some writes are unknown that may be outside it",
            counted(limits.sessions_without_project, "session")
        ));
    }
    let mut by_cause = BTreeMap::<_, usize>::new();
    limits.gaps.iter().for_each(|gap| *by_cause.entry(&gap.cause).or_default() += 1);
    for (cause, count) in by_cause {
        let (gaps, meaning) = (counted(count, "gap"), GapCause::meaning(cause));
        observer.warn(&format_args!("{gaps} may hide actions: {meaning}"));
    }
}

/// Why the rules are not known to hold. `None` if they are.
fn refusal(checks: &RuleChecks, limits: &AuditLimits, rules: &AuditRules) -> Option<Error> {
    let needs_paths =
        rules.rule_about(ActionKind::Secret).is_some() && !rules.secret_paths.is_empty();
    let doubts = [
        (checks.undecided.len() as u64, "action", "whose target is not known"),
        (limits.unclassed_steps, "step", "with neither classes nor content"),
        (
            if needs_paths { limits.steps_without_content } else { 0 },
            "step",
            "with no content to hold against secret_paths",
        ),
        (
            if rules.allow_gaps { 0 } else { limits.gaps.len() as u64 },
            "gap",
            "in the record, which allow_gaps would accept",
        ),
        (limits.unreadable_sessions.len() as u64, "session", "that cannot be read"),
        (limits.sessions_left_out, "session", "that the filter cannot be applied to"),
    ];
    let doubts = doubts.into_iter().filter(|(count, ..)| *count > 0);
    let doubts: Vec<_> =
        doubts.map(|(count, noun, why)| format!("{} {why}", counted(count, noun))).collect();
    let mut reasons = Vec::new();
    if !checks.violations.is_empty() {
        reasons
            .push(format!("{} of the audit rules", counted(checks.violations.len(), "violation")));
    }
    if !doubts.is_empty() {
        reasons.push(format!("the audit rules cannot be checked for {}", doubts.join("; ")));
    }
    let hint = "the rules are in [audit] in the store's config.toml";
    (!reasons.is_empty()).then(|| Error::refused(reasons.join(", and ")).hint(hint))
}
