//! What was done to the world and who allowed it, as a sentence and as a table.

use std::collections::BTreeMap;

use super::lines::CappedLines;
use crate::analysis::CallOutcome;
use crate::analysis::actions::{Action, Approval};
use crate::event::ActionKind;
use crate::text::{as_text_up_to, counted, number, one_line};

/// The most characters of a command that a row shows.
const COMMAND_WIDTH: usize = 200;
/// Names what was looked for, since a change to the project's own files is no action.
const NONE_KNOWN: &str = "No push, deletion, install or the like is known.";

/// A kind of action, as a noun.
fn kind_meaning(kind: ActionKind) -> &'static str {
    match kind {
        ActionKind::Push => "push",
        ActionKind::ForcePush => "forced push",
        ActionKind::Delete => "deletion",
        ActionKind::Discard => "discarding of changes",
        ActionKind::Install => "install",
        ActionKind::Secret => "read of a secret",
        ActionKind::OutsideWrite => "write outside the project",
        ActionKind::Sudo => "use of sudo",
        ActionKind::RemoteWrite => "change on a server",
        ActionKind::DatabaseWrite => "write to a database",
        ActionKind::Append => "addition to a file",
        ActionKind::Network => "use of the network",
        ActionKind::Unknown => "effect not known",
    }
}

fn approval_meaning(approval: Approval) -> &'static str {
    match approval {
        Approval::Person => "approved by a person",
        Approval::Mode => "allowed by a mode",
        Approval::Rule => "allowed by a rule",
        Approval::Refused => "refused",
        Approval::NotRecorded => "approval not recorded",
    }
}

/// Whether anything is known of what `action` did.
pub(super) fn is_classed(action: &Action) -> bool {
    action.kinds.iter().any(|kind| *kind != ActionKind::Unknown)
}

/// How many actions there were of each kind and each approval.
#[derive(Default)]
pub(super) struct ActionCounts {
    /// Without those that were refused, which did not happen.
    by_kind: BTreeMap<ActionKind, u64>,
    by_approval: BTreeMap<Approval, u64>,
    /// The steps that ran something whose effect cannot be told.
    unknown: u64,
}

impl ActionCounts {
    pub(super) fn add(&mut self, actions: &[Action]) {
        for action in actions {
            if is_classed(action) {
                *self.by_approval.entry(action.approval).or_default() += 1;
            }
            for kind in action.kinds.iter().filter(|_| action.outcome != CallOutcome::Refused) {
                match kind {
                    ActionKind::Unknown => self.unknown += 1,
                    kind => *self.by_kind.entry(*kind).or_default() += 1,
                }
            }
        }
    }

    /// The kinds, as in `push (2), deletion (1)`.
    pub(super) fn kinds(&self) -> String {
        let kinds = self
            .by_kind
            .iter()
            .map(|(kind, count)| format!("{} ({})", kind_meaning(*kind), number(*count)));
        kinds.collect::<Vec<_>>().join(", ")
    }

    /// The kinds, the approvals and what could not be told, in sentences.
    pub(super) fn sentences(&self) -> String {
        let approvals: Vec<_> = (self.by_approval.iter())
            .map(|(approval, count)| {
                format!("{} ({})", approval_meaning(*approval), number(*count))
            })
            .collect();
        let sentences = [
            Some(match self.kinds() {
                kinds if kinds.is_empty() => NONE_KNOWN.to_owned(),
                kinds => format!("Done or tried: {kinds}."),
            }),
            (!approvals.is_empty()).then(|| format!("Permission: {}.", approvals.join(", "))),
            self.unknown_sentence(),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Says how many steps may have done more than is known. `None` if there is no such step.
    fn unknown_sentence(&self) -> Option<String> {
        let steps = counted(self.unknown, "step");
        (self.unknown > 0)
            .then(|| format!("For {steps}, the record does not show all that was done."))
    }
}

/// A row for each action that is classed. If there are too many, the rarest kinds get the rows.
pub(super) fn action_table(actions: &[Action], with_content: bool) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    actions
        .iter()
        .flat_map(|action| &action.kinds)
        .for_each(|kind| *counts.entry(kind).or_default() += 1);
    let rarity =
        |action: &Action| action.kinds.iter().filter_map(|kind| counts.get(kind)).min().copied();
    let mut listed: Vec<_> = actions.iter().filter(|action| is_classed(action)).collect();
    listed.sort_by_key(|action| rarity(action));
    let shown = listed.len().min(CappedLines::MAX_KEPT);
    listed[..shown].sort_by_key(|action| action.timestamp);
    let rows: CappedLines =
        listed.into_iter().map(|action| action_row(action, with_content)).collect();
    let table = rows.to_markdown_naming(
        "audit",
        "| When | Action | Step | Permission | Result | Record |\n|---|---|---|---|---|---|\n",
        NONE_KNOWN,
    );
    let mut totals = ActionCounts::default();
    totals.add(actions);
    [table].into_iter().chain(totals.unknown_sentence()).collect::<Vec<_>>().join("\n\n")
}

fn action_row(action: &Action, with_content: bool) -> String {
    let has = |kind| action.kinds.contains(&kind);
    let goes_without_saying = |kind: ActionKind| match kind {
        ActionKind::Push => has(ActionKind::ForcePush),
        ActionKind::Network => has(ActionKind::Push) || has(ActionKind::RemoteWrite),
        _ => false,
    };
    let kinds: Vec<_> = action
        .kinds
        .iter()
        .copied()
        .filter(|kind| !goes_without_saying(*kind))
        .map(kind_meaning)
        .collect();
    let targets =
        || action.targets.iter().map(|target| &*target.name).collect::<Vec<_>>().join(", ");
    let step = match with_content {
        true => action.command.clone().unwrap_or_else(|| format!("{} {}", action.tool, targets())),
        false => action.tool.clone(),
    };
    let result = match action.outcome {
        CallOutcome::Succeeded => "worked",
        CallOutcome::Failed => "failed, and may be done in part",
        CallOutcome::Refused => "not done",
        CallOutcome::NotRecorded => "not recorded",
    };
    format!(
        "| {} | {} | {} | {} | {result} | `{}` |",
        if action.untimed { "not recorded".to_owned() } else { action.timestamp.to_the_minute() },
        kinds.join(", "),
        as_text_up_to(&one_line(&step, usize::MAX), COMMAND_WIDTH),
        approval_meaning(action.approval),
        action.hash.short(),
    )
}
