use crate::analysis::{in_reading_order, outcome_text, preview, state_name};
use crate::cli::output::{DIM, Output};
use crate::cli::render::step::Steps;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::event::OwnedEvent;
use crate::fold::{Seq, Trust};
use crate::ops::step::shown;
use crate::ops::warnings;
use crate::session::HOW_TO_KEEP;
use crate::store::Stored;
use crate::text::{clean, counted, size};

const MAX_LINKS: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The event
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    session: SessionArg,
    /// Print content whole
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (view, seq) = context.resolve(&args.session, &args.reference)?;
    let Context { store, out, .. } = context;
    let (trust, events) = (view.trust()?, view.with_amendments(seq)?);
    warnings::of_trust(*out, &view);
    let mut steps = Steps::new(store, &view, out.paint);
    if args.format.json {
        return out.json(&shown(store, &view, &trust, seq)?);
    }
    print_facts(out, &mut steps, &trust, seq, &events)?;
    print_content(out, &mut steps, &events, args.full)
}

/// Prints `lines` beside one label.
fn field(out: &mut Output, label: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut label = Some(label);
    for line in lines {
        writeln!(
            out,
            "{} {line}",
            out.paint.with(DIM, format_args!("{:10}", label.take().unwrap_or_default()))
        )?;
    }
    Ok(())
}

fn print_facts(
    out: &mut Output,
    steps: &mut Steps<'_>,
    trust: &Trust,
    seq: Seq,
    events: &[OwnedEvent],
) -> Result<()> {
    let graph = &steps.view.graph;
    let event = events[0].get();
    let untimed = if event.facts().untimed { " (a stand-in: the source gave no time)" } else { "" };
    field(out, "hash", [event.hash().to_string()])?;
    field(out, "event", [format!("{} at {}@{seq}", clean(event.type_name()), event.session_id())])?;
    field(out, "time", [format!("{}{untimed}", event.timestamp())])?;
    field(out, "task", event.task_id().map(|task| clean(&task).into()))?;
    if graph.is_step(seq) {
        let gone = match (graph.is_live(seq), graph.is_dropped(seq)) {
            (true, _) => "",
            (_, true) => ", dropped by a fork",
            _ => ", retired by a later run",
        };
        field(
            out,
            "state",
            [format!("{}{gone}", out.paint.state(trust.state(seq), trust.state(seq)))],
        )?;
        let mut facts = events.iter().rev().map(|event| event.get().facts());
        field(
            out,
            "outcome",
            facts.find_map(|facts| Some(outcome_text(facts.outcome()?, &facts))),
        )?;
    }
    for (index, event) in events.iter().map(OwnedEvent::get).enumerate() {
        if index > 0 {
            field(
                out,
                "amended",
                [format!("by {} at {}", event.hash().short(), event.timestamp())],
            )?;
        }
        let members = event.data().members();
        field(
            out,
            "data",
            members.map(|(key, value)| format!("{}: {}", clean(key), clean(value.text()))),
        )?;
    }
    let verdicts: Vec<_> =
        graph.verdicts_on(seq).map(|at| steps.verdict(at)).collect::<Result<_>>()?;
    field(out, "verdicts", verdicts)?;
    let upstream = graph.upstream(seq).map(|(step, _)| step).collect();
    for (label, linked) in
        [("follows", upstream), ("leads to", graph.directly_downstream(seq).collect::<Vec<_>>())]
    {
        let mut lines: Vec<_> = linked
            .iter()
            .take(MAX_LINKS)
            .map(|step| steps.with_state(trust, *step))
            .collect::<Result<_>>()?;
        lines.extend(
            linked
                .get(MAX_LINKS)
                .map(|_| format!("… {}", counted(linked.len() - MAX_LINKS, "more step"))),
        );
        field(out, label, lines)?;
    }
    Ok(())
}

fn print_content(
    out: &mut Output,
    steps: &mut Steps<'_>,
    events: &[OwnedEvent],
    full: bool,
) -> Result<()> {
    let (mut absent, mut shortened) = (false, false);
    for (name, item) in events.iter().flat_map(|event| in_reading_order(event.get())) {
        let stored = steps.content.read(&item)?;
        let masked = if item.masked { ", secrets masked" } else { "" };
        let state = state_name(&stored).replace('_', " ");
        field(
            out,
            "content",
            [format!("{} ({}, {state}{masked})", clean(&name), size(item.size))],
        )?;
        let Stored::Present(bytes) = stored else {
            absent |= stored != Stored::Erased;
            continue;
        };
        let (lines, cut) = preview::lines(&name, &bytes, full);
        shortened |= cut;
        field(out, "", lines.into_iter().map(|line| format!("┆ {line}")))?;
    }
    if absent {
        out.hint(format_args!("to see its content, {HOW_TO_KEEP}"));
    }
    if shortened {
        out.hint("long content is shortened; --full shows all of it");
    }
    Ok(())
}
