//! The columns of each table, beside the code that fills them. `docs/fleet.md` says what they mean.

use super::table::Type::{Flag, Number, Text, Time};
use super::table::{Schema, Table};
use crate::error::Result;
use crate::event::{Access, Digest, Event, Facts, Outcome, Place, Usage};
use crate::fold::{Graph, Seq, Standing, Trust};
use crate::store::{History, Summary};

fn word(value: impl serde::Serialize) -> Option<String> {
    serde_json::json!(value).as_str().map(Into::into)
}

#[rustfmt::skip]
pub(super) const EVENTS: Schema = &[
    ("session_id", Text), ("seq", Number), ("hash", Text), ("time", Time), ("time_ms", Number),
    ("event", Text),
    ("is_step", Flag), ("name", Text), ("agent_id", Text), ("run_id", Text), ("task_id", Text),
    ("subject", Text), ("outcome", Text), ("duration_ms", Number), ("call_count", Number),
    ("input_tokens", Number), ("output_tokens", Number), ("cache_read_tokens", Number),
    ("cache_write_tokens", Number), ("estimated", Flag), ("inferred", Flag), ("untimed", Flag),
    ("repeat_key", Text), ("data", Text),
];

pub(super) fn event(
    table: &mut Table,
    graph: &Graph,
    event: Event<'_>,
    facts: &Facts<'_>,
    repeat_key: Option<Digest>,
) -> Result<()> {
    let is_step = event.kind().is_step();
    let outcome = facts.outcome().map(|outcome| match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Other => "other",
    });
    table.text(Some(event.session_id())).number(Some(event.seq())).text(Some(event.hash()));
    let millis = event.timestamp().millis();
    table
        .number(Some(millis * 1000))
        .number(Some(millis))
        .text(Some(event.type_name()))
        .flag(is_step);
    table.text(if is_step { Some(graph.name(event.seq() as Seq)) } else { facts.name.as_deref() });
    table.text(facts.agent_id.as_ref()).text(facts.run_id.as_ref()).text(event.task_id());
    table.text(facts.subject.filter(|_| event.kind().has_subject())).text(outcome);
    table.number(facts.duration_ms.map(|millis| millis.round() as i64)).number(facts.call_count);
    for count in facts.usage.as_ref().map_or([None; 4], Usage::buckets) {
        table.number(count);
    }
    table
        .flag(facts.usage.is_some_and(|usage| usage.estimated))
        .flag(facts.inferred)
        .flag(facts.untimed);
    table
        .text(repeat_key)
        .text(Some(event.data().text()).filter(|data| data.starts_with('{')))
        .end_row()
}

pub(super) const EDGES: Schema =
    &[("session_id", Text), ("step", Text), ("upstream", Text), ("kind", Text)];

pub(super) fn edges(table: &mut Table, graph: &Graph, event: Event<'_>) -> Result<()> {
    graph.upstream(event.seq() as Seq).try_for_each(|(upstream, kind)| {
        table.text(Some(event.session_id())).text(Some(event.hash()));
        table.text(Some(graph.hash(upstream))).text(word(kind)).end_row()
    })
}

#[rustfmt::skip]
pub(super) const ARTIFACTS: Schema = &[
    ("session_id", Text), ("seq", Number), ("step", Text), ("run_id", Text), ("is_write", Flag),
    ("name", Text), ("path_id", Text), ("content_id", Text),
];

pub(super) fn artifacts(
    table: &mut Table,
    graph: &Graph,
    event: Event<'_>,
    facts: &Facts<'_>,
) -> Result<()> {
    let seq = event.seq() as Seq;
    let Some(step) = graph.amended_at(seq).or(graph.is_step(seq).then_some(seq)) else {
        return Ok(());
    };
    for (list, is_write) in [(facts.reads, false), (facts.writes, true)] {
        for Access { place, content } in Access::list(event, list) {
            let (name, path_id) = match place {
                Place::File(name) | Place::Table(name) => (Some(name), None),
                Place::PrivateFile(path) => (None, Some(path.id)),
            };
            table.text(Some(event.session_id())).number(Some(seq)).text(Some(graph.hash(step)));
            table
                .text(facts.run_id.as_ref())
                .flag(is_write)
                .text(name)
                .text(path_id)
                .text(content)
                .end_row()?;
        }
    }
    Ok(())
}

#[rustfmt::skip]
pub(super) const STATES: Schema = &[
    ("session_id", Text), ("seq", Number), ("step", Text), ("name", Text), ("state", Text),
    ("is_root_cause", Flag), ("is_inherited", Flag),
];

pub(super) fn states(table: &mut Table, history: &History, graph: &Graph) -> Result<()> {
    let trust = Trust::of(graph)?;
    let causes = Standing::of(graph, &trust).root_causes;
    graph.live().try_for_each(|step| {
        table.text(Some(history.session())).number(Some(step)).text(Some(graph.hash(step)));
        table
            .text(Some(graph.name(step)))
            .text(Some(trust.state(step)))
            .flag(causes.binary_search(&step).is_ok());
        table.flag(u64::from(step) < history.own().start.next_seq).end_row()
    })
}

#[rustfmt::skip]
pub(super) const SESSIONS: Schema = &[
    ("session_id", Text), ("parent", Text), ("root", Text), ("lineage", Text), ("boundary", Text),
    ("head", Text), ("events", Number), ("source", Text),
];

pub(super) fn session(table: &mut Table, history: &History, summary: &Summary) -> Result<()> {
    let lineage: Vec<_> = history.segments().map(|segment| segment.session.as_str()).collect();
    table.text(Some(history.session())).text(summary.parent.as_ref()).text(lineage.first());
    table.text(Some(lineage.join(" "))).text(summary.boundary).text(Some(history.head()));
    table
        .number(Some(history.own().events()))
        .text(summary.source.as_ref().map(|it| &it.format))
        .end_row()
}
