use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::one_of;
use crate::cli::output::Output;
use crate::cli::render::step::Steps;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::{Seq, State, Withdrawal};
use crate::ops::{changes, warnings};
use crate::session::{Judged, Judgement, OpenSession, judge};
use crate::store::read_key;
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
    #[arg(long, conflicts_with_all = ["reference", "upstream", "by", "key", "reason"])]
    from_ancestors: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (Some(reference), Some(verdict)) = (&args.reference, args.verdict) else {
        return from_ancestors(args, context);
    };
    if args.upstream && verdict != Verdict::Trusted {
        return Err(Error::usage("--upstream goes only with `trusted`")
            .hint("a bad step taints what is downstream by itself"));
    }
    let (mut view, subject) = context.resolve(&args.session, reference)?;
    let Context { store, out, .. } = context;
    let judgement = Judgement {
        verdict,
        upstream: args.upstream,
        by: args.by.clone(),
        reason: args.reason.clone(),
        key: args.key.as_deref().map(read_key).transpose()?,
    };
    if let Err(lost) = view.history.require_head() {
        out.warn(lost);
    }
    let judged = judge(store, &mut view, subject, &judgement)?;
    warnings::of_trust(*out, &view);
    let (graph, trust) = (&view.graph, &*view.trust()?);
    if args.format.json {
        return out.json(&changes::judged(&view, trust, subject, &judged));
    }
    print(out, &mut Steps::new(store, &view, out.paint), subject, &judged)?;
    let (short, session) = (graph.hash(subject).short(), view.id());
    out.hint(match trust.state(subject) {
        State::Trusted if graph.is_live(subject) => {
            format!("it is a trusted boundary: `agentlog fork {short} -s {session}`")
        }
        State::Provisional | State::Tainted => {
            format!("it is not a trusted boundary; `agentlog why {short} -s {session}` says why")
        }
        _ => format!("`agentlog status -s {session}` shows where to go on from"),
    });
    Ok(())
}

fn print(out: &mut Output, steps: &mut Steps<'_>, subject: Seq, judged: &Judged) -> Result<()> {
    let trust = steps.view.trust()?;
    writeln!(out, "{}", judged.hash)?;
    writeln!(out, "{}", steps.with_state(&trust, subject)?)?;
    let mut moves = BTreeMap::<_, u64>::new();
    for (step, was) in judged.changed.iter().filter(|(step, _)| *step != subject) {
        *moves.entry((trust.state(*step), *was)).or_default() += 1;
    }
    if moves.is_empty() {
        writeln!(out, "No other step changed state.")?;
    }
    for ((now, was), count) in moves {
        writeln!(
            out,
            "{} went from {was} to {}.",
            counted(count, "other step"),
            out.paint.state(now, now)
        )?;
    }
    Ok(())
}

fn from_ancestors(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let session = context.session(&args.session)?;
    let Context { store, out, .. } = context;
    let mut view = OpenSession::open(store, &session)?;
    let inherited = view.record_pending(store)?;
    warnings::of_gaps(*out, &view, &inherited);
    let copied = inherited.withdrawn;
    if args.format.json {
        return out.json(&json!({ "session_id": session, "copied": copied.iter().map(Withdrawal::origin).collect::<Vec<_>>() }));
    }
    if copied.is_empty() {
        writeln!(out, "No ancestor of {session} has withdrawn trust that it relies on.")?;
    }
    let (trust, mut steps) = (view.trust()?, Steps::new(store, &view, out.paint));
    for withdrawal in &copied {
        writeln!(
            out,
            "Copied from {}: {}",
            withdrawal.event.get().session_id(),
            steps.with_state(&trust, withdrawal.subject)?
        )?;
    }
    Ok(())
}
