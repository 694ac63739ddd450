//! `agentlog judge`

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::cli::args::{JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::render::trusted_run;
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::State;
use crate::ops::judge::{JudgeRequest, Judged, copy_withdrawals, judge};
use crate::ops::trust_run::{TrustRunRequest, is_run_id, trust_run};
use crate::text::counted;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The step, or a run's id
    #[arg(value_name = "REF", required_unless_present = "from_ancestors")]
    reference: Option<String>,
    /// The verdict
    #[arg(value_parser = one_of(&Verdict::ALL, Verdict::name), required_unless_present_any = ["from_ancestors", "run"])]
    verdict: Option<Verdict>,
    /// Trust a whole run: `judge --run trusted` for the last, or name one by its id, its script or a step
    #[arg(long, conflicts_with_all = ["upstream", "contained", "from_ancestors"])]
    run: bool,
    /// With a run: leave this step as it is, or every step of this name. Can be repeated
    #[arg(long, value_name = "NAME|REF", conflicts_with_all = ["upstream", "contained", "from_ancestors"])]
    except: Vec<String>,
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
    let Some(reference) = &args.reference else {
        return from_ancestors(args, context);
    };
    let Some(verdict) = args.verdict else {
        // With --run, the run may be left out, and the one word is then the verdict.
        return judge_run(args, context, None, reference);
    };
    if args.run || is_run_id(&mut context.ops(), &args.session.choice()?, reference)? {
        return judge_run(args, context, Some(reference), verdict.name());
    }
    if !args.except.is_empty() {
        return Err(Error::usage("--except goes only with a run")
            .hint("`agentlog judge --run trusted --except NAME` trusts the rest of the last run"));
    }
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

/// Trusts the run that `run` names, or else the last.
fn judge_run(
    args: &Args,
    context: &mut Context<'_>,
    run: Option<&str>,
    verdict: &str,
) -> Result<()> {
    if verdict != Verdict::Trusted.name() || args.contained {
        return Err(Error::usage("a whole run can be given only the verdict `trusted`").hint(
            "`agentlog judge --run [RUN] trusted` trusts it; `agentlog judge REF failed` names a fault",
        ));
    }
    if args.upstream {
        return Err(
            Error::usage("--upstream goes only with a step").hint("trust each earlier run too")
        );
    }
    let request = TrustRunRequest {
        session: args.session.choice()?,
        run: run.map(Into::into),
        except: args.except.clone(),
        by: args.by.clone(),
        reason: args.reason.clone(),
        key_file: args.key.clone(),
    };
    let answer = trust_run(&mut context.ops(), &request)?;
    if args.format.json {
        context.out.json(&answer)
    } else {
        trusted_run::print(context.out, &answer)
    }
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
