//! Holds an action against the rules in `[audit]`.

use schemars::JsonSchema;
use serde::Serialize;

use super::action::{Action, ClassedFrom};
use super::approval::Approval;
use super::findings::Target;
use crate::analysis::CallOutcome;
use crate::event::{ActionKind, EventHash, SessionId};
use crate::store::audit_rules::AuditRules;

/// An action that breaks a rule, or of which it cannot be told whether it does.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Violation {
    pub(crate) session_id: SessionId,
    /// The step.
    pub(crate) hash: EventHash,
    /// The setting: `deny`, `require_approval` or `allowed_hosts`.
    pub(crate) rule: &'static str,
    /// The kind of action that the rule is about.
    pub(crate) kind: ActionKind,
    pub(crate) message: String,
}

/// What the rules make of some actions.
#[derive(Default)]
pub(crate) struct RuleChecks {
    pub(crate) violations: Vec<Violation>,
    /// Where the record lacks what a rule asks about.
    pub(crate) undecided: Vec<Violation>,
}

/// Adds to `checks` what `rules` make of `action`. One that was refused breaks none.
pub(crate) fn check_rules(action: &Action, rules: &AuditRules, checks: &mut RuleChecks) {
    if action.outcome == CallOutcome::Refused {
        return;
    }
    let finding = |rule, kind, message| Violation {
        session_id: action.session_id.clone(),
        hash: action.hash,
        rule,
        kind,
        message,
    };
    for &kind in action.kinds.iter().filter(|kind| !is_exempt(action, **kind, rules)) {
        let name = kind.name();
        if rules.deny.contains(&kind) {
            checks.violations.push(finding("deny", kind, format!("{name} is denied")));
        } else if rules.require_approval.contains(&kind) && action.approval != Approval::Person {
            let message = format!("{name} needs a person's approval; {}", action.approval_basis);
            checks.violations.push(finding("require_approval", kind, message));
        }
    }
    let kind = ActionKind::OutsideWrite;
    let mut unplaced = action.targets.iter().filter(|target| target.is_unplaced_write());
    if let Some(rule) = rules.rule_about(kind)
        && (rule == "deny" || action.approval != Approval::Person)
        && let Some(path) = unplaced.find(|path| !rules.allowed_paths.matches(&path.name))
    {
        let message = format!("it is not known whether {} is in the project", path.name);
        checks.undecided.push(finding(rule, kind, message));
    }
    let kind = ActionKind::Network;
    if rules.allowed_hosts.is_none() || !action.kinds.contains(&kind) {
        return;
    }
    let (hidden, named): (Vec<_>, Vec<_>) =
        targets_of(action, kind).partition(|host| host.name.contains(['$', '[', '{']));
    if !hidden.is_empty() || named.is_empty() {
        let message = match action.classed_from {
            ClassedFrom::Content => "the step does not show which host it used",
            _ => "the host is not known, since the content is not there",
        };
        checks.undecided.push(finding("allowed_hosts", kind, message.to_owned()));
    }
    for host in named.into_iter().filter(|host| !rules.allows_host(&host.name)) {
        let message = format!("{} is not in allowed_hosts", host.name);
        checks.violations.push(finding("allowed_hosts", kind, message));
    }
}

fn targets_of(action: &Action, kind: ActionKind) -> impl Iterator<Item = &Target> {
    action.targets.iter().filter(move |target| target.kind == kind)
}

/// Whether `kind` is a write outside the project, and every path of it is known to be allowed.
fn is_exempt(action: &Action, kind: ActionKind, rules: &AuditRules) -> bool {
    let mut paths = targets_of(action, kind).peekable();
    kind == ActionKind::OutsideWrite
        && paths.peek().is_some()
        && paths.all(|path| rules.allowed_paths.matches(&path.name))
}
