//! The tools. The doc comments on their arguments are what the agent reads.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tool::{Caller, OfferedTool, Tool, to_json};
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::EdgeKind;
use crate::ops::cat::CatRequest;
use crate::ops::diff::{DiffRequest, DiffSides, diff};
use crate::ops::fork::{ForkPoint, ForkRequest, fork};
use crate::ops::graph::{GraphRequest, graph};
use crate::ops::hand_off::{HandOffRequest, hand_off};
use crate::ops::inspect::{SliceRequest, find_step, slice};
use crate::ops::judge::{JudgeRequest, judge};
use crate::ops::show::{ShowRequest, show};
use crate::ops::status::{Listing, StatusRequest, status};
use crate::ops::steps::{Step, StepSummary};
use crate::ops::trust_run::{TrustRunRequest, trust_run};
use crate::ops::why::{Explanation, WhyRequest, why};
use crate::ops::{Context, SessionChoice};

/// How many steps are listed at a time.
const PAGE: usize = 50;

/// The tools about the graph of a session.
pub(super) fn all() -> Vec<OfferedTool> {
    vec![
        OfferedTool::of::<HandOffTool>(),
        OfferedTool::of::<StatusTool>(),
        OfferedTool::of::<LineageTool>(),
        OfferedTool::of::<ExpandTool>(),
        OfferedTool::of::<InspectTool>(),
        OfferedTool::of::<DiffTool>(),
        OfferedTool::of::<JudgeTool>(),
        OfferedTool::of::<TrustRunTool>(),
        OfferedTool::of::<ForkTool>(),
    ]
}

/// Adds to `answer` the page of `steps` from `start`, their number, and where the next page starts.
fn with_page<T: Serialize>(
    mut answer: Value,
    steps: impl ExactSizeIterator<Item = T>,
    start: usize,
) -> Result<Value> {
    answer["total"] = steps.len().into();
    answer["next_start"] =
        Some(start.saturating_add(PAGE)).filter(|next| *next < steps.len()).into();
    answer["steps"] = to_json(steps.skip(start).take(PAGE).collect::<Vec<_>>())?;
    Ok(answer)
}

/// The arguments of `context`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HandOffTool {}

impl Tool for HandOffTool {
    const NAME: &str = "context";
    const ABOUT: &str =
        "A hand-off to start from: trusted outputs, open problems and failed attempts.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        to_json(hand_off(context, &HandOffRequest::new(caller.session()))?)
    }
}

/// The arguments of `status`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatusTool {
    /// Also list the live steps, 50 at a time, from this position; 0 is the first.
    start: Option<usize>,
}

impl Tool for StatusTool {
    const NAME: &str = "status";
    const ABOUT: &str = "How many steps are in each trust state, the root causes and what used them, and the trusted step to fork from.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let listing = self.start.map(|_| Listing::Live);
        let request = StatusRequest { session: caller.session(), listing, require_trusted: None };
        let mut status = status(context, &request)?;
        let listed = status.steps.take();
        let boundaries = status.resume_from.iter().chain(&status.boundary_candidate).cloned();
        let mentioned = boundaries.chain(status.root_causes.iter()).take(PAGE);
        let mut answer = to_json(&status)?;
        answer["names"] =
            mentioned.map(|step| (step.hash().to_string(), step.name().to_owned())).collect();
        match listed.zip(self.start) {
            Some((listed, start)) => {
                with_page(answer, listed.steps.iter().map(|step| step.summary()), start)
            }
            None => Ok(answer),
        }
    }
}

/// The arguments of `lineage`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LineageTool {
    /// A step's hash or name, or a file or table that a step wrote.
    subject: String,
}

impl Tool for LineageTool {
    const NAME: &str = "lineage";
    const ABOUT: &str =
        "Why a step has its state, what it used and what used it; or which step produced a file.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let explanation =
            why(context, &WhyRequest { session: caller.session(), subject: self.subject })?;
        let mut answer = to_json(&explanation)?;
        if let Explanation::Step(explained) = explanation {
            let step = explained.step;
            let used = step.upstream().into_iter().filter(|link| link.edge != EdgeKind::Part);
            answer["used"] = used.map(|link| json!(link.step.summary())).collect();
            answer["used_by"] =
                step.downstream().iter().map(|step| json!(step.summary())).collect();
            answer["parts"] = step.parts().len().into();
        }
        Ok(answer)
    }
}

/// The arguments of `expand`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExpandTool {
    /// A step's hash or name. Leave it out for the stages of the whole session.
    step: Option<String>,
    /// List the statements between the calls too.
    #[serde(default)]
    statements: bool,
    /// The position of the first one to list; 50 come at a time.
    #[serde(default)]
    start: usize,
}

/// A step that ran inside another.
#[derive(Serialize)]
struct Part {
    #[serde(flatten)]
    step: StepSummary,
    /// How many steps ran directly inside this one.
    parts: usize,
}

impl Tool for ExpandTool {
    const NAME: &str = "expand";
    const ABOUT: &str =
        "The helpers that ran inside a stage, or with no step, the stages themselves.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let Some(reference) = &self.step else {
            let request = GraphRequest {
                session: caller.session(),
                depth: NonZeroU32::MIN,
                all_statements: self.statements,
                from: None,
                to: None,
            };
            return with_page(
                json!({}),
                graph(context, &request)?.graph.nodes.into_iter(),
                self.start,
            );
        };
        let step = find_step(context, &caller.session(), reference)?;
        let is_listed = |part: &Step| self.statements || !part.is_statement();
        let parts: Vec<_> = step.parts().iter().filter(is_listed).collect();
        let describe = |part: Step| Part { step: part.summary(), parts: part.parts().len() };
        with_page(to_json(step.summary())?, parts.into_iter().map(describe), self.start)
    }
}

/// The arguments of `inspect`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InspectTool {
    /// A step's hash or name.
    step: String,
    /// An item, such as `code`, `result` or `output`, or a file that the step read or wrote. Leave it out for the step's record, verdicts and items.
    item: Option<String>,
    /// Go into the item by these keys or positions, joined by dots.
    #[serde(default)]
    path: String,
    /// Only the rows or lines that hold this text.
    #[serde(default)]
    search: String,
    /// Only these columns.
    #[serde(default)]
    columns: Vec<String>,
    /// The position of the first row or line.
    #[serde(default)]
    start: usize,
    /// How many rows or lines: at most 100, and by default 20.
    count: Option<usize>,
}

impl Tool for InspectTool {
    const NAME: &str = "inspect";
    const ABOUT: &str = "A step's record, or a slice of its code, value, output or file, as rows.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let Self { step: reference, item, path, search, columns, start, count } = self;
        if item.is_some() {
            let item = CatRequest { session: caller.session(), reference, name: item };
            let wanted = SliceRequest { path, search, columns, start, count: count.unwrap_or(20) };
            return to_json(slice(context, &item, &wanted)?);
        }
        let mut record =
            to_json(show(context, &ShowRequest { session: caller.session(), reference })?)?;
        // The other tools give these steps with their names.
        if let Some(record) = record.as_object_mut() {
            record.remove("upstream");
            record.remove("downstream");
        }
        record["event"].as_object_mut().map(|event| event.remove("parts"));
        Ok(record)
    }
}

/// The arguments of `diff`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffTool {
    /// A session, a run's id, or a step of a run. Leave both out for the last two runs of a command.
    a: Option<String>,
    /// What to compare it with; by default, the session.
    b: Option<String>,
}

impl Tool for DiffTool {
    const NAME: &str = "diff";
    const ABOUT: &str = "What differs between two runs, sessions or forks: code, data and trust.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let or_session =
            |side: Option<String>| side.unwrap_or_else(|| caller.session_id.to_string());
        let sides = match (self.a, self.b) {
            (None, None) => DiffSides::LastTwoRuns,
            (a, b) => DiffSides::Named { a: or_session(a), b: or_session(b) },
        };
        let session = SessionChoice::Preferred(caller.session_id.clone());
        to_json(diff(context, &DiffRequest { session, sides })?)
    }
}

/// The arguments of `judge`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JudgeTool {
    /// A step's hash or name.
    step: String,
    /// `failed`, `suspect` and `superseded` taint all that is downstream.
    #[schemars(with = "String", extend("enum" = Verdict::ALL))]
    verdict: Verdict,
    /// What you saw that shows it.
    reason: Option<String>,
    /// With `trusted`: also trust every step upstream that has no verdict of its own.
    #[serde(default)]
    upstream: bool,
    /// With a bad verdict: taint only the steps that used the fault, and not those that only saw it.
    #[serde(default)]
    contained: bool,
}

impl Tool for JudgeTool {
    const NAME: &str = "judge";
    const ABOUT: &str =
        "Record your verdict on a step, in your name and for good, and see what it changed.";
    const WRITES: bool = true;

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let request = JudgeRequest {
            session: caller.session(),
            reference: self.step,
            verdict: self.verdict,
            upstream: self.upstream,
            contained: self.contained,
            by: Some(caller.agent.to_owned()),
            reason: self.reason,
            key_file: None,
        };
        to_json(judge(context, &request)?)
    }
}

/// The arguments of `trust_run`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TrustRunTool {
    /// The run's id, its script or one of its steps. The default is the last run.
    run: Option<String>,
    /// The steps to leave as they are: hashes, or names that stand for all their steps in the run.
    #[serde(default)]
    except: Vec<String>,
    /// What you saw that shows it.
    reason: Option<String>,
}

impl Tool for TrustRunTool {
    const NAME: &str = "trust_run";
    const ABOUT: &str = "Judge every step of a run trusted, in your name, but for those that you except. A bad verdict stands.";
    const WRITES: bool = true;

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let request = TrustRunRequest {
            session: caller.session(),
            run: self.run,
            except: self.except,
            by: Some(caller.agent.to_owned()),
            reason: self.reason,
            key_file: None,
        };
        to_json(trust_run(context, &request)?)
    }
}

/// The arguments of `fork`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForkTool {
    /// A trusted step's hash or name; `status` gives one as `resume_from`.
    boundary: String,
    /// The new session's name.
    name: Option<String>,
    /// Also keep later trusted steps.
    #[serde(default)]
    keep_trusted: bool,
}

impl Tool for ForkTool {
    const NAME: &str = "fork";
    const ABOUT: &str = "Start a new session from a trusted step. It says what must be redone, and what cannot be undone.";
    const WRITES: bool = true;

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        let request = ForkRequest {
            name: self.name.as_deref().map(str::parse).transpose()?,
            keep_trusted: self.keep_trusted,
            ..ForkRequest::new(caller.session(), ForkPoint::Boundary(self.boundary))
        };
        to_json(fork(context, &request).map_err(without_offer_to_force)?)
    }
}

/// Takes `--force` out of an error's hint, since an agent may not force a fork.
fn without_offer_to_force(error: Error) -> Error {
    match error.advice().and_then(|hint| hint.split_once(". With --force")) {
        Some((hint, _)) => error.clone().hint(hint),
        None => error,
    }
}
