//! `agentlog audit`

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::analysis::CallOutcome;
use crate::analysis::actions::{Action, Approval, ClassedFrom, Target, TargetType, Violation};
use crate::cli::args::{JsonArg, ScopeArgs, one_of};
use crate::cli::context::Context;
use crate::cli::output::{BAD, BOLD, DIM, DOUBT, GOOD, HASH, Output};
use crate::error::Result;
use crate::event::ActionKind;
use crate::ops::audit::{AuditAnswer, AuditRequest, audit};
use crate::text::paths::last_part;
use crate::text::{clean, clip, counted, number, one_line};

/// Up to this many actions are listed one by one. More are summed up by kind, unless a flag asks for them.
const MAX_LISTED: usize = 40;
/// How many of each kind's latest actions a summary shows.
const LATEST_OF_KIND: usize = 3;
const MAX_NAMES: usize = 8;
const MAX_VIOLATIONS: usize = 20;
const COMMAND_WIDTH: usize = 110;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// List only actions of these kinds; the rules still apply to all
    #[arg(long, value_delimiter = ',', value_parser = one_of(&ActionKind::ALL, ActionKind::name))]
    kind: Vec<ActionKind>,
    /// List only actions with these approvals; the rules still apply to all
    #[arg(long, value_delimiter = ',', value_parser = one_of(&Approval::ALL, Approval::name))]
    approval: Vec<Approval>,
    /// List every action, with the unknown ones, and every violation
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = AuditRequest {
        filter: args.scope.filter()?,
        kinds: args.kind.clone(),
        approvals: args.approval.clone(),
    };
    let (answer, remarks) = context.call_holding_remarks(|ops| audit(ops, &request))?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&answer) } else { print(out, &answer, args) };
    remarks.pass_on(out);
    out.conclude(printed, answer.failures)
}

fn is_only_unknown(action: &Action) -> bool {
    action.kinds == [ActionKind::Unknown]
}

fn print(out: &mut Output, answer: &AuditAnswer, args: &Args) -> Result<()> {
    let (unknown, known): (Vec<_>, Vec<_>) =
        answer.actions.iter().partition(|it| is_only_unknown(it));
    writeln!(
        out,
        "{} and {} unknown, in {} with {}",
        out.paint.with(BOLD, counted(known.len(), "action")),
        number(unknown.len() as u64),
        counted(answer.sessions, "session"),
        counted(answer.calls, "tool call"),
    )?;
    print_counts(out, answer)?;
    let is_narrowed = !args.kind.is_empty() || !args.approval.is_empty();
    if args.all || is_narrowed || answer.actions.len() <= MAX_LISTED {
        print_actions(out, "Actions", answer.actions.iter())?;
    } else {
        if known.len() <= MAX_LISTED {
            print_actions(out, "Actions", known.into_iter())?;
        } else {
            let kinds = answer.counts.keys().filter(|kind| **kind != ActionKind::Unknown);
            kinds.copied().try_for_each(|kind| print_summary(out, kind, &known))?;
        }
        print_unknown(out, answer)?;
        writeln!(out, "\nAdd --kind KIND to list one kind, or --all.")?;
    }
    let limit = if args.all { usize::MAX } else { MAX_VIOLATIONS };
    print_violations(out, "Violations", &answer.violations, limit)?;
    print_violations(out, "Not decided", &answer.undecided, limit)?;
    if answer.passed == Some(true) {
        writeln!(out, "\n{}", out.paint.with(GOOD, "No action is known to break a rule."))?;
    }
    Ok(())
}

/// Prints a row for each kind, with a column for each approval.
fn print_counts(out: &mut Output, answer: &AuditAnswer) -> Result<()> {
    if answer.counts.is_empty() {
        return Ok(());
    }
    let cell =
        |approval: Approval, text: &str| format!("  {text:>0$}", approval.name().len().max(6));
    let headings: String = Approval::ALL.map(|approval| cell(approval, approval.name())).concat();
    writeln!(out, "\n{}", out.paint.with(DIM, format_args!("{:14} {:>7}{headings}", "", "total")))?;
    for (kind, counts) in &answer.counts {
        let count = |approval| counts.get(&approval).map_or("-".to_owned(), |count| number(*count));
        let cells = Approval::ALL.map(|approval| cell(approval, &count(approval))).concat();
        writeln!(out, "{:14} {:>7}{cells}", kind.name(), number(counts.values().sum()))?;
    }
    Ok(())
}

/// Prints the latest actions of one kind, after its commonest hosts or packages.
fn print_summary(out: &mut Output, kind: ActionKind, actions: &[&Action]) -> Result<()> {
    let of_kind: Vec<_> = actions.iter().filter(|action| action.kinds.contains(&kind)).collect();
    let latest = &of_kind[of_kind.len().saturating_sub(LATEST_OF_KIND)..];
    let count = format!("the last {} of {}", latest.len(), number(of_kind.len() as u64));
    let heading = out.paint.with(BOLD, kind.name());
    match latest.len() < of_kind.len() {
        true => writeln!(out, "\n{heading}: {count}")?,
        false => writeln!(out, "\n{heading}")?,
    }
    let targets =
        of_kind.iter().flat_map(|action| &action.targets).filter(|target| target.kind == kind);
    for (label, target_type) in [
        ("hosts", TargetType::Host),
        ("remotes", TargetType::Remote),
        ("packages", TargetType::Package),
    ] {
        let names = targets.clone().filter(|target| target.target_type == target_type);
        print_commonest(out, label, names.map(|target| target.name.as_str()))?;
    }
    latest.iter().try_for_each(|action| print_action(out, action))
}

fn print_unknown(out: &mut Output, answer: &AuditAnswer) -> Result<()> {
    let unknown =
        answer.actions.iter().filter(|action| action.kinds.contains(&ActionKind::Unknown));
    let causes = unknown.map(|action| {
        match action.targets.iter().find(|target| target.kind == ActionKind::Unknown) {
            Some(target) if target.is_unplaced_write() => "(a write to an unknown place)",
            Some(target) => &target.name,
            None => &action.tool,
        }
    });
    if answer.counts.contains_key(&ActionKind::Unknown) {
        writeln!(out, "\n{}: what these did cannot be told", out.paint.with(BOLD, "unknown"))?;
    }
    print_commonest(out, "mostly", causes)
}

/// Prints the commonest of `names` with their counts, or nothing if there are none.
fn print_commonest<'a>(
    out: &mut Output,
    label: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let mut counts = BTreeMap::<_, u64>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let shown = counts.iter().take(MAX_NAMES);
    let mut shown: Vec<_> =
        shown.map(|(name, count)| format!("{} {}", clip(name, 50), number(*count))).collect();
    shown.extend(counts.get(MAX_NAMES).map(|_| format!("and {} more", counts.len() - MAX_NAMES)));
    if shown.is_empty() {
        return Ok(());
    }
    writeln!(out, "  {} {}", out.paint.with(DIM, format_args!("{label}:")), shown.join(", "))
}

fn print_actions<'a>(
    out: &mut Output,
    heading: &str,
    actions: impl Iterator<Item = &'a Action>,
) -> Result<()> {
    let mut actions = actions.peekable();
    if actions.peek().is_some() {
        writeln!(out, "\n{}", out.paint.with(BOLD, heading))?;
    }
    actions.try_for_each(|action| print_action(out, action))
}

/// Prints a line that says when and where it was and who allowed it, and then what it was.
fn print_action(out: &mut Output, action: &Action) -> Result<()> {
    let kinds: Vec<_> = action.kinds.iter().map(|kind| kind.name()).collect();
    let (style, approval) = match action.approval {
        Approval::Person => (GOOD, action.approval_basis.as_str()),
        Approval::Mode | Approval::Rule => (DOUBT, action.approval_basis.as_str()),
        Approval::Refused => (BAD, "refused, not done"),
        Approval::NotRecorded => (DIM, "approval not recorded"),
    };
    let outcome = if action.outcome == CallOutcome::Failed { "; failed" } else { "" };
    let time = match action.untimed {
        true => "no time recorded".to_owned(),
        false => action.timestamp.to_the_minute(),
    };
    writeln!(
        out,
        "  {time}  {}  {}  {}  {}{outcome}",
        action.session_id,
        out.paint.with(HASH, action.hash.short()),
        kinds.join(", "),
        out.paint.with(style, clean(approval)),
    )?;
    let line = |text: &str| clean(&one_line(text, COMMAND_WIDTH)).into_owned();
    let command = action.command.as_deref().map(line);
    let targets = targets_to_show(action, command.as_deref());
    match (command, action.classed_from) {
        (Some(command), _) if !targets.is_empty() => {
            writeln!(out, "      {command}\n      on {}", line(&targets.join(", ")))
        }
        (Some(command), _) => writeln!(out, "      {command}"),
        (None, ClassedFrom::Content) => {
            writeln!(out, "      {}", line(&format!("{} {}", action.tool, targets.join(", "))))
        }
        (None, _) if targets.is_empty() => {
            writeln!(out, "      {} (no content)", line(&action.tool))
        }
        (None, _) => writeln!(out, "      {} {}", line(&action.tool), line(&targets.join(", "))),
    }
}

/// The names of the targets that a reader would not see in the tool's name or the printed `command`.
fn targets_to_show<'a>(action: &'a Action, command: Option<&str>) -> Vec<&'a str> {
    let is_evident = |target: &Target| match (command, target.target_type) {
        (None, _) => target.name == action.tool,
        (Some(_), _) if target.kind == ActionKind::Unknown => true,
        (Some(text), TargetType::Path) => text.contains(last_part(&target.name)),
        (Some(text), TargetType::Object | TargetType::Remote) if !text.ends_with('…') => true,
        (Some(text), _) => text.contains(&target.name),
    };
    let hidden =
        action.targets.iter().filter(|target| !is_evident(target) && !target.name.starts_with('$'));
    hidden.map(|target| target.name.as_str()).collect::<IndexSet<_>>().into_iter().collect()
}

fn print_violations(
    out: &mut Output,
    heading: &str,
    list: &[Violation],
    limit: usize,
) -> Result<()> {
    let paint = out.paint;
    out.section(&paint.with(BAD, heading), list.iter(), limit, |violation| {
        let hash = paint.with(HASH, violation.hash.short());
        Ok(format!("{}  {hash}  {}", violation.session_id, clip(&violation.message, 200)))
    })
}
