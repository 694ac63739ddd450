//! The tools. The doc comments on their arguments are what the agent reads.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Settings;
use crate::analysis::{Side, map};
use crate::error::{Error, Result};
use crate::event::{SessionId, Verdict};
use crate::fold::{EdgeKind, Seq, Standing, Trust};
use crate::ops::step::{Found, shown};
use crate::review::{DEFAULT_SIZE, Plan, hand_off, inspect, summary};
use crate::serve::calls;
use crate::session::{ForkOptions, Item, Judgement, OpenSession, SessionChoice, no_such_event};
use crate::store::Store;

const PAGE: usize = 50;

pub(super) struct Entry {
    pub(super) tool: Tool,
    pub(super) call: fn(&Store, &Settings, JsonObject) -> Result<Value>,
}

trait Call: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const ABOUT: &str;
    const WRITES: bool = false;

    fn answer(self, store: &Store, view: OpenSession, agent: &str) -> Result<Value>;
}

fn entry<T: Call>() -> Entry {
    let mut tool = Tool::new(T::NAME, T::ABOUT, JsonObject::new()).with_input_schema::<T>();
    let mut schema = JsonObject::clone(&tool.input_schema);
    schema.entry("properties").or_insert(json!({}))["session"] =
        json!({ "type": "string", "description": "The session; by default, the current one." });
    tool.input_schema = schema.into();
    let hints = ToolAnnotations::new().read_only(!T::WRITES).destructive(false).open_world(false);
    let call = |store: &Store, settings: &Settings, mut arguments: JsonObject| {
        let wrong = |cause| Error::usage(format!("the arguments are wrong: {cause}"));
        let named = serde_json::from_value::<Option<SessionId>>(arguments.remove("session").into());
        let session = named.map_err(wrong)?.map_or_else(|| settings.scope.id(store), Ok)?;
        let call: T = serde_json::from_value(arguments.into()).map_err(wrong)?;
        // A hook may still be recording the agent's last call.
        store.await_tickets(&store.tickets(), std::time::Duration::from_secs(5));
        call.answer(store, OpenSession::open(store, &session)?, &settings.agent)
    };
    Entry { tool: tool.annotate(hints), call }
}

pub(super) fn entries(read_only: bool) -> Vec<Entry> {
    let mut all = vec![
        entry::<Context>(),
        entry::<Status>(),
        entry::<Lineage>(),
        entry::<Expand>(),
        entry::<Inspect>(),
        entry::<Diff>(),
    ];
    all.extend([entry::<Judge>(), entry::<Fork>()].into_iter().filter(|_| !read_only));
    all
}

fn named(view: &OpenSession, trust: &Trust, step: Seq) -> Value {
    json!({ "hash": view.graph.hash(step), "name": view.graph.name(step), "state": trust.state(step) })
}

/// The `PAGE` items from `start`, and where the next page starts.
fn page(mut answer: Value, items: impl ExactSizeIterator<Item = Value>, start: usize) -> Value {
    answer["total"] = items.len().into();
    answer["next_start"] =
        Some(start.saturating_add(PAGE)).filter(|next| *next < items.len()).into();
    answer["steps"] = items.skip(start).take(PAGE).collect();
    answer
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Context {}

impl Call for Context {
    const NAME: &str = "context";
    const ABOUT: &str =
        "A hand-off to start from: trusted outputs, open problems and failed attempts.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        Ok(json!(hand_off(store, view.id(), &Plan::load(store, None)?, DEFAULT_SIZE)?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    /// Also list the live steps, 50 at a time, from this position; 0 is the first.
    start: Option<usize>,
}

impl Call for Status {
    const NAME: &str = "status";
    const ABOUT: &str = "How many steps are in each trust state, the root causes, and the trusted step to resume from.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        let (mut answer, trust) = (calls::status(store, &view, None)?, view.trust()?);
        let Standing { root_causes, resume_from, candidate } = Standing::of(&view.graph, &trust);
        let mentioned = resume_from.into_iter().chain(candidate).chain(root_causes).take(PAGE);
        answer["names"] =
            mentioned.map(|it| (view.graph.hash(it).to_string(), view.graph.name(it))).collect();
        let Some(start) = self.start else { return Ok(answer) };
        let live: Vec<_> = view.graph.live().collect();
        Ok(page(answer, live.into_iter().map(|step| named(&view, &trust, step)), start))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Lineage {
    /// A step's hash or name, or a file or table that a step wrote.
    subject: String,
}

impl Call for Lineage {
    const NAME: &str = "lineage";
    const ABOUT: &str =
        "Why a step has its state, what it used and what used it; or which step produced a file.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        let found = Found::in_session(store, &view, &self.subject)?;
        let (found, trust) =
            (found.ok_or_else(|| no_such_event(&view, &self.subject))?, view.trust()?);
        let mut answer = found.explained(&view, &trust);
        if let Found::Step(step) = found {
            let used = view.graph.upstream(step).filter(|(_, edge)| *edge != EdgeKind::Part);
            answer["used"] = used.map(|(it, _)| named(&view, &trust, it)).collect();
            answer["used_by"] =
                view.graph.directly_downstream(step).map(|it| named(&view, &trust, it)).collect();
            answer["parts"] = view.graph.parts(step).count().into();
        }
        calls::qualified(store, &[&view], answer)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expand {
    /// A step's hash or name. Leave it out for the stages of the whole session.
    step: Option<String>,
    /// List the statements between the calls too.
    #[serde(default)]
    statements: bool,
    /// The position of the first one to list; 50 come at a time.
    #[serde(default)]
    start: usize,
}

impl Call for Expand {
    const NAME: &str = "expand";
    const ABOUT: &str =
        "The helpers that ran inside a stage, or with no step, the stages themselves.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        let (graph, trust) = (&view.graph, view.trust()?);
        let Some(text) = &self.step else {
            let stages =
                map(&view, &trust, 1, self.statements)?.nodes.into_iter().map(|it| json!(it));
            return calls::qualified(store, &[&view], page(json!({}), stages, self.start));
        };
        let step = view.require(text)?;
        let parts: Vec<_> =
            graph.parts(step).filter(|it| self.statements || !graph.is_glue(*it)).collect();
        let part = |part| {
            let mut described = named(&view, &trust, part);
            described["parts"] = graph.parts(part).count().into();
            described
        };
        let answer = page(named(&view, &trust, step), parts.into_iter().map(part), self.start);
        calls::qualified(store, &[&view], answer)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Inspect {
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

impl Call for Inspect {
    const NAME: &str = "inspect";
    const ABOUT: &str = "A step's record, or a slice of its code, value, output or file, as rows.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        let Self { step, item, path, search, columns, start, count } = self;
        let seq = view.require(&step)?;
        let Some(name) = item else {
            let mut record = shown(store, &view, &*view.trust()?, seq)?;
            // The other tools give these with their names.
            record
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|key, _| !key.ends_with("stream")));
            record["event"].as_object_mut().map(|event| event.remove("parts"));
            return calls::qualified(store, &[&view], record);
        };
        let item = Item::named(&view, seq, Some(&name))?;
        let data = item.datum(&item.bytes(store, &view, seq)?);
        let count = count.unwrap_or(20);
        let wanted = json!({ "path": path, "search": search, "columns": columns, "start": start, "count": count });
        let wanted =
            serde_json::from_value(wanted).map_err(|cause| Error::usage(cause.to_string()))?;
        let (matching, mut answer) = inspect(&data, &wanted).map_err(Error::refused)?;
        let rows = answer["rows"].as_array().map_or(&[][..], Vec::as_slice);
        let is_cut = |cell: &Value| cell.as_str().is_some_and(|text| text.ends_with('…'));
        let last_is_cut = rows.len() > 1
            && rows.last().and_then(Value::as_array).is_some_and(|it| it.iter().any(is_cut));
        let next = start.saturating_add(rows.len() - usize::from(last_is_cut));
        answer["next_start"] = Some(next).filter(|next| *next < matching).into();
        answer["matching"] = matching.into();
        answer["masked"] = item.reference.masked.into();
        answer["summary"] = summary(&data).into();
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// A session, a run's id, or a step of a run. Leave both out for the last two runs of a command.
    a: Option<String>,
    /// What to compare it with; by default, the session.
    b: Option<String>,
}

impl Call for Diff {
    const NAME: &str = "diff";
    const ABOUT: &str = "What differs between two runs, sessions or forks: code, data and trust.";

    fn answer(self, store: &Store, view: OpenSession, _: &str) -> Result<Value> {
        let (session, scope) = (view.id(), SessionChoice::Preferred(view.id().clone()));
        let side = |text: Option<String>| {
            Side::named(store, &scope, text.as_deref().unwrap_or(session.as_str()))
        };
        let sides = match (self.a, self.b) {
            (None, None) => Side::last_two(store, session)?,
            (a, b) => [side(a)?, side(b)?],
        };
        calls::compare(store, &sides)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Judge {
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
}

impl Call for Judge {
    const NAME: &str = "judge";
    const ABOUT: &str =
        "Record your verdict on a step, in your name and for good, and see what it changed.";
    const WRITES: bool = true;

    fn answer(self, store: &Store, mut view: OpenSession, agent: &str) -> Result<Value> {
        let Self { step, verdict, reason, upstream } = self;
        let (step, by) = (view.require(&step)?, Some(agent.to_owned()));
        calls::judge(
            store,
            &mut view,
            step,
            &Judgement { verdict, upstream, by, reason, key: None },
        )
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fork {
    /// A trusted step's hash or name; `status` gives one as `resume_from`.
    boundary: String,
    /// The new session's name.
    name: Option<String>,
    /// Also keep later trusted steps.
    #[serde(default)]
    keep_trusted: bool,
}

impl Call for Fork {
    const NAME: &str = "fork";
    const ABOUT: &str = "Start a new session from a trusted step. It says what must be redone, and what cannot be undone.";
    const WRITES: bool = true;

    fn answer(self, store: &Store, mut view: OpenSession, _: &str) -> Result<Value> {
        let (at, name) =
            (Some(view.require(&self.boundary)?), self.name.map(|it| it.parse()).transpose()?);
        let request = ForkOptions { at, name, keep_trusted: self.keep_trusted, force: false };
        calls::fork(store, &mut view, &request).map_err(|error| {
            let hint = error
                .advice()
                .and_then(|hint| Some(hint.split_once(". With --force")?.0.to_owned()));
            hint.into_iter().fold(error, Error::hint)
        })
    }
}
