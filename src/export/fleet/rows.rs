//! The columns of each table, beside the code that fills them. `docs/fleet.md` says what they mean.

use super::table::ColumnType::{Flag, Number, Text, Time};
use super::table::{TableSchema, TableWriter};
use crate::error::Result;
use crate::event::{Access, Digest, Event, Facts, Resource, Usage};
use crate::export::record::{Relation, outcome_name};
use crate::fold::{Graph, Reach, Seq, TrustSummary};
use crate::session::OpenSession;
use crate::store::{History, SessionSummary};

/// A row for each event, under the session that wrote it.
#[rustfmt::skip]
pub(super) const EVENTS: TableSchema = TableSchema { name: "events", columns: &[
    ("session_id", Text), ("seq", Number), ("hash", Text), ("time", Time), ("time_ms", Number),
    ("event", Text), ("is_step", Flag), ("name", Text), ("agent_id", Text), ("run_id", Text),
    ("task_id", Text), ("subject", Text), ("outcome", Text), ("duration_ms", Number),
    ("call_count", Number), ("input_tokens", Number), ("output_tokens", Number),
    ("cache_read_tokens", Number), ("cache_write_tokens", Number), ("estimated", Flag),
    ("inferred", Flag), ("untimed", Flag), ("repeat_key", Text), ("data", Text),
] };

pub(super) fn write_event(
    table: &mut TableWriter,
    graph: &Graph,
    event: Event<'_>,
    facts: &Facts<'_>,
    repeat_key: Option<Digest>,
) -> Result<()> {
    let is_step = event.kind().is_step();
    let name = if is_step { Some(graph.name(event.seq() as Seq)) } else { facts.name.as_deref() };
    let millis = event.timestamp().millis();
    let [input, output, cache_read, cache_write] =
        facts.usage.as_ref().map_or([None; 4], Usage::buckets);
    table
        .text(Some(event.session_id()))
        .number(Some(event.seq()))
        .text(Some(event.hash()))
        .number(Some(millis * 1000))
        .number(Some(millis))
        .text(Some(event.type_name()))
        .flag(is_step)
        .text(name)
        .text(facts.agent_id.as_ref())
        .text(facts.run_id.as_ref())
        .text(event.task_id())
        .text(facts.subject.filter(|_| event.kind().has_subject()))
        .text(facts.outcome().map(outcome_name))
        .number(facts.duration_ms.map(|duration| duration.round() as i64))
        .number(facts.call_count)
        .number(input)
        .number(output)
        .number(cache_read)
        .number(cache_write)
        .flag(facts.usage.is_some_and(|usage| usage.estimated))
        .flag(facts.inferred)
        .flag(facts.untimed)
        .text(repeat_key)
        .text(Some(event.data().text()).filter(|data| data.starts_with('{')))
        .end_row()
}

/// A row for each edge from a step to one directly upstream of it.
pub(super) const EDGES: TableSchema = TableSchema {
    name: "edges",
    columns: &[("session_id", Text), ("step", Text), ("upstream", Text), ("kind", Text)],
};

pub(super) fn write_edges(table: &mut TableWriter, graph: &Graph, event: Event<'_>) -> Result<()> {
    for (upstream, kind) in graph.upstream(event.seq() as Seq) {
        table
            .text(Some(event.session_id()))
            .text(Some(event.hash()))
            .text(Some(graph.hash(upstream)))
            .text(Some(Relation::Upstream(kind).name()))
            .end_row()?;
    }
    Ok(())
}

/// A row for each time that a step read or wrote a file or a table.
#[rustfmt::skip]
pub(super) const ARTIFACTS: TableSchema = TableSchema { name: "artifacts", columns: &[
    ("session_id", Text), ("seq", Number), ("step", Text), ("run_id", Text), ("is_write", Flag),
    ("name", Text), ("path_id", Text), ("content_id", Text),
] };

/// Writes the rows of a step, or those that an amendment adds to its step.
pub(super) fn write_artifacts(
    table: &mut TableWriter,
    graph: &Graph,
    event: Event<'_>,
    facts: &Facts<'_>,
) -> Result<()> {
    let seq = event.seq() as Seq;
    let Some(step) = graph.amended_at(seq).or(graph.is_step(seq).then_some(seq)) else {
        return Ok(());
    };
    for (list, is_write) in [(facts.reads, false), (facts.writes, true)] {
        for Access { place, content, .. } in Access::list(event, list) {
            let (name, path_id) = match place {
                Resource::File(name) | Resource::Table(name) => (Some(name), None),
                Resource::PrivateFile(path) => (None, Some(path.id)),
            };
            table
                .text(Some(event.session_id()))
                .number(Some(seq))
                .text(Some(graph.hash(step)))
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

/// A row for each live step of each session, inherited steps included, with its settled state.
#[rustfmt::skip]
pub(super) const STATES: TableSchema = TableSchema { name: "states", columns: &[
    ("session_id", Text), ("seq", Number), ("step", Text), ("name", Text), ("state", Text),
    ("is_root_cause", Flag), ("is_inherited", Flag), ("reach", Text),
] };

pub(super) fn write_states(table: &mut TableWriter, session: &OpenSession) -> Result<()> {
    let (graph, trust) = (&session.graph, session.trust()?);
    let root_causes = TrustSummary::of(graph, &trust).root_causes;
    let first_own_seq = session.history.own().start.next_seq;
    for step in graph.live() {
        table
            .text(Some(session.id()))
            .number(Some(step))
            .text(Some(graph.hash(step)))
            .text(Some(graph.name(step)))
            .text(Some(trust.state(step)))
            .flag(root_causes.binary_search(&step).is_ok())
            .flag(u64::from(step) < first_own_seq)
            .text(trust.reach(step).map(Reach::name))
            .end_row()?;
    }
    Ok(())
}

/// A row for each session.
#[rustfmt::skip]
pub(super) const SESSIONS: TableSchema = TableSchema { name: "sessions", columns: &[
    ("session_id", Text), ("parent", Text), ("root", Text), ("lineage", Text), ("boundary", Text),
    ("head", Text), ("events", Number), ("source", Text),
] };

pub(super) fn write_session(
    table: &mut TableWriter,
    history: &History,
    summary: &SessionSummary,
) -> Result<()> {
    let lineage: Vec<_> = history.segments().map(|segment| segment.session.as_str()).collect();
    table
        .text(Some(history.session()))
        .text(summary.parent.as_ref())
        .text(lineage.first())
        .text(Some(lineage.join(" ")))
        .text(summary.boundary)
        .text(Some(history.head()))
        .number(Some(history.own().events()))
        .text(summary.source.as_ref().map(|source| &source.format))
        .end_row()
}
