use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::one_of;
use crate::cli::execute::{ExecuteArgs, execute};
use crate::cli::output::Output;
use crate::cli::render::timeline::Timeline;
use crate::cli::{Context, SessionArg};
use crate::error::{Error, Result, nearest};
use crate::event::{Event, Kind, SOURCE_RECORD};
use crate::fold::{Graph, Seq, State, Trust};
use crate::ops::warnings;
use crate::session::OpenSession;
use crate::store::Cursor;

const POLL: Duration = Duration::from_millis(200);
/// What to call the agent of steps that have no `agent_id`.
const MAIN_AGENT: &str = "main";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show the whole history: steps that a fork dropped, and a transcript's other records
    #[arg(long)]
    all: bool,
    /// Show only steps of this agent; `main` is the one with no id
    #[arg(long, value_name = "ID")]
    agent: Vec<String>,
    /// Show only events of this type, such as tool_called
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// Show only steps in this state
    #[arg(long, value_delimiter = ',', value_parser = one_of(&State::ALL, State::name))]
    state: Vec<State>,
    /// Start at this event
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// Stop after this event; states are still those of the whole history
    #[arg(long, value_name = "REF", conflicts_with = "follow")]
    until: Option<String>,
    /// Go on printing events as they are appended; rows already printed are not revised
    #[arg(short, long)]
    follow: bool,
    /// Print content whole
    #[arg(long)]
    full: bool,
    /// Print the stored lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    execution: ExecuteArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let session = context.session(&args.session)?;
    if args.execution.execute {
        return execute(&args.execution, &session, args.json, context);
    }
    let Context { store, out, .. } = context;
    let mut view = OpenSession::open_uncached(store, store.history(&session)?)?;
    let find = |text: &String| view.require(text);
    let (from, until) =
        (args.from.as_ref().map(find).transpose()?, args.until.as_ref().map(find).transpose()?);
    let range = from.unwrap_or(0)..until.map_or(Seq::MAX, |last| last + 1);
    if range.is_empty() {
        return Err(Error::usage("--from names a later event than --until"));
    }
    if view.history.leftovers.torn_bytes > 0 {
        out.warn("the log ends in an interrupted write, which was never acknowledged");
    }
    if view.trust().is_ok() {
        warnings::of_trust(*out, &view);
    }
    let mut replay = Replay {
        args,
        range,
        timeline: Timeline::new(store.content(), args.full),
        cursor: Cursor::default(),
    };
    if replay.print_new(&view, out)? == 0 && !args.follow {
        suggest_filters(args, &view.graph, out);
    }
    replay.timeline.finish(out)?;
    if !args.follow {
        return Ok(());
    }
    loop {
        out.flush()?;
        std::thread::sleep(POLL);
        let history = store.history(&session)?;
        if history.head() != view.history.head() {
            view.advance_to(history)?;
            replay.timeline.content.refresh()?;
            replay.print_new(&view, out)?;
        }
    }
}

struct Replay<'a> {
    args: &'a Args,
    range: Range<Seq>,
    timeline: Timeline,
    cursor: Cursor,
}

impl Replay<'_> {
    /// Prints the events since the last call, and returns how many it printed.
    fn print_new(&mut self, view: &OpenSession, out: &mut Output) -> Result<u64> {
        let (args, graph) = (self.args, &view.graph);
        let trust = (!args.json || !args.state.is_empty()).then(|| view.trust()).transpose()?;
        let mut printed = 0;
        view.history.scan_from(&mut self.cursor, |event| {
            self.timeline.observe(event);
            if !self.range.contains(&(event.seq() as Seq))
                || !is_shown(args, graph, trust.as_deref(), event)
            {
                return Ok(());
            }
            printed += 1;
            match trust.as_ref().filter(|_| !args.json) {
                Some(trust) => self.timeline.print(out, graph, trust, event),
                None => out.json_line(event.line()),
            }
        })?;
        Ok(printed)
    }
}

fn is_shown(args: &Args, graph: &Graph, trust: Option<&Trust>, event: Event<'_>) -> bool {
    let seq = event.seq() as Seq;
    // An amendment goes where its step goes, except in JSON, which drops only what a fork did.
    let step = if graph.is_step(seq) { Some(seq) } else { graph.amended_at(seq) };
    let hidden = match args.json {
        true => graph.is_dropped(seq),
        false => {
            step.is_some_and(|step| graph.is_dropped(step))
                || (event.type_name() == SOURCE_RECORD && args.types.is_empty())
        }
    };
    let steps_type = step.and_then(|step| graph.kind(step).name()).filter(|_| !args.json);
    let is_type =
        |wanted: &String| wanted == event.type_name() || Some(wanted.as_str()) == steps_type;
    let is_agent = |wanted: &String| step.is_some_and(|step| agent_name(graph, step) == wanted);
    let is_state =
        |wanted: &State| step.zip(trust).is_some_and(|(step, trust)| trust.state(step) == *wanted);
    (args.all || !hidden)
        && (args.types.is_empty() || args.types.iter().any(is_type))
        && (args.agent.is_empty() || args.agent.iter().any(is_agent))
        && (args.state.is_empty() || args.state.iter().any(is_state))
}

fn agent_name(graph: &Graph, step: Seq) -> &str {
    Some(graph.agent(step)).filter(|agent| !agent.is_empty()).unwrap_or(MAIN_AGENT)
}

fn suggest_filters(args: &Args, graph: &Graph, out: &mut Output) {
    out.note("no event matches");
    let agents: BTreeSet<_> = graph.live().map(|step| agent_name(graph, step)).collect();
    if args.agent.iter().any(|agent| !agents.contains(agent.as_str())) {
        out.hint(format_args!(
            "the agents are {}",
            agents.into_iter().take(20).collect::<Vec<_>>().join(", ")
        ));
    }
    let unknown = args.types.iter().filter(|name| Kind::of(name) == Kind::Custom);
    if let Some(near) = unknown.filter_map(|name| nearest(name, Kind::known())).next() {
        out.hint(format_args!("did you mean --type {near}?"));
    }
}
