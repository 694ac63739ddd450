//! `agentlog judge`

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::cli::args::{JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::State;
use crate::ops::judge::{JudgeRequest, Judged, copy_withdrawals, judge};
use crate::text::counted;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The step
    #[arg(value_name = "REF", required_unless_present = "from_ancestors")]
    reference: Option<String>,
    /// The verdict
    #[arg(value_parser = one_of(&Verdict::ALL, Verdict::name), required_unless_present = "from_ancestors")]
    verdict: Option<Verdict>,
    #[command(flatten)]
    session: SessionArg,
    /// With `trusted`: also trust every step upstream that has no verdict of its own
    #[arg(long)]
    upstream: bool,
    /// With a bad verdict: taint only the steps that used the fault, and not those that only saw it
    #[arg(long, conflicts_with = "upstream")]
    contained: bool,
    /// Record who judged
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Sign the verdict with this private key, whose name is then the judge's
    #[arg(long, value_name = "FILE", conflicts_with = "by")]
    key: Option<PathBuf>,
    /// Record why, as content
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Copy into a fork the trust that its ancestors have since withdrawn
    #[arg(long, conflicts_with_all = ["reference", "upstream", "contained", "by", "key", "reason"])]
    from_ancestors: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (Some(reference), Some(verdict)) = (&args.reference, args.verdict) else {
        return from_ancestors(args, context);
    };
    let request = JudgeRequest {
        session: args.session.choice()?,
        reference: reference.clone(),
        verdict,
        upstream: args.upstream,
        contained: args.contained,
        by: args.by.clone(),
        reason: args.reason.clone(),
        key_file: args.key.clone(),
    };
    let judged = judge(&mut context.ops(), &request)?;
    if args.format.json { context.out.json(&judged) } else { print(context.out, &judged) }
}

fn print(out: &mut Output, judged: &Judged) -> Result<()> {
    writeln!(out, "{}", judged.hash)?;
    writeln!(out, "{}", out.paint.step_with_state(&judged.subject)?)?;
    let subject = judged.subject.hash();
    let mut counts = BTreeMap::<_, u64>::new();
    for change in judged.changed.iter().filter(|change| change.hash != subject) {
        *counts.entry((change.to, change.from)).or_default() += 1;
    }
    if counts.is_empty() {
        writeln!(out, "No other step changed state.")?;
    }
    for ((to, from), count) in counts {
        let steps = counted(count, "other step");
        writeln!(out, "{steps} went from {from} to {}.", out.paint.state(to, to))?;
    }
    let (short, session) = (subject.short(), &judged.session_id);
    out.hint(match judged.state {
        State::Trusted if judged.subject.is_live() => {
            format!("it is a trusted boundary: `agentlog fork {short} -s {session}`")
        }
        State::Provisional | State::Tainted => {
            format!("it is not a trusted boundary; `agentlog why {short} -s {session}` says why")
        }
        _ => format!("`agentlog status -s {session}` shows where to go on from"),
    });
    Ok(())
}

fn from_ancestors(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let answer = copy_withdrawals(&mut context.ops(), &args.session.choice()?)?;
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&answer);
    }
    if answer.copied.is_empty() {
        writeln!(
            out,
            "No ancestor of {} has withdrawn trust that it relies on.",
            answer.session_id
        )?;
    }
    for copy in &answer.copied {
        writeln!(
            out,
            "Copied from {}: {}",
            copy.ancestor,
            out.paint.step_with_state(&copy.subject)?
        )?;
    }
    Ok(())
}
