//! One step or event: what it is, and why it has its state.

use serde_json::{Value, json};

use crate::analysis::{Lineage, lineage, state_name};
use crate::error::{Error, Result, excerpt};
use crate::event::{HashPrefix, OwnedEvent};
use crate::fold::{Seq, Trust};
use crate::session::{OpenSession, no_such_event};
use crate::store::Store;

/// An event in full, with its links and verdicts.
pub(crate) fn shown(store: &Store, view: &OpenSession, trust: &Trust, seq: Seq) -> Result<Value> {
    let (graph, events, mut content) = (&view.graph, view.with_amendments(seq)?, store.content());
    let stored = |event: &OwnedEvent| event.get().to_value();
    let mut items = serde_json::Map::new();
    for (name, item) in events.iter().flat_map(|event| event.get().content()) {
        let state = state_name(&content.read(&item)?);
        items.insert(
            name.into(),
            json!({ "id": item.id, "size": item.size, "masked": item.masked, "state": state }),
        );
    }
    let verdicts = graph.verdicts_on(seq).map(|at| view.event(at).map(|event| stored(&event)));
    let upstream =
        graph.upstream(seq).map(|(step, edge)| json!({ "hash": graph.hash(step), "edge": edge }));
    let is_step = graph.is_step(seq);
    Ok(json!({
        "session_id": view.id(),
        "event": events.first().map(stored),
        "amendments": events.iter().skip(1).map(stored).collect::<Vec<_>>(),
        "verdicts": verdicts.collect::<Result<Vec<_>>>()?,
        "state": is_step.then(|| trust.state(seq)),
        "live": is_step.then(|| graph.is_live(seq)),
        "upstream": upstream.collect::<Vec<_>>(),
        "downstream": graph.directly_downstream(seq).map(|step| graph.hash(step)).collect::<Vec<_>>(),
        "content": items,
    }))
}

/// What a question of lineage is about.
pub(crate) enum Found {
    Step(Seq),
    File(Lineage),
}

impl Found {
    /// A step comes before a file. `None` if `text` could name an event of another session.
    pub(crate) fn in_session(
        store: &Store,
        view: &OpenSession,
        text: &str,
    ) -> Result<Option<Self>> {
        if let Some(seq) = view.find(text)? {
            return Self::at(view, seq).map(Some);
        }
        match lineage(&view.history, &view.graph, &mut store.content(), text)? {
            Some(lineage) => Ok(Some(Self::File(lineage))),
            None if HashPrefix::parse(text).is_some() || text.contains('@') => Ok(None),
            None if !text.contains(['/', '\\', '.']) => Err(no_such_event(view, text)),
            None => Err(Error::refused(format!(
                "no step of session {} is known to have written {}",
                view.id(),
                excerpt(text)
            ))
            .hint("files that a shell command wrote are not seen; where content was not kept, give the whole path as the agent saw it")),
        }
    }

    /// A verdict or an amendment stands for its step.
    pub(crate) fn at(view: &OpenSession, seq: Seq) -> Result<Self> {
        let graph = &view.graph;
        let about = graph.judgement_at(seq).map(|(subject, _)| subject).or(graph.amended_at(seq));
        about.or(graph.is_step(seq).then_some(seq)).map(Self::Step).ok_or_else(|| {
            Error::refused(format!("{} is not a step, so it has no state", graph.hash(seq).short()))
                .hint("`agentlog show` prints any event")
        })
    }

    pub(crate) fn explained(&self, view: &OpenSession, trust: &Trust) -> Value {
        match self {
            Self::Step(step) => step_json(view, trust, *step),
            Self::File(file) => file_json(view, trust, file),
        }
    }
}

fn step_json(view: &OpenSession, trust: &Trust, step: Seq) -> Value {
    let graph = &view.graph;
    let describe = |step: Seq| json!({ "hash": graph.hash(step), "name": graph.name(step), "state": trust.state(step) });
    let hop = |(step, edge)| {
        let mut hop = describe(step);
        hop["edge"] = json!(edge);
        hop
    };
    let ground = trust.ground(graph, step);
    let mut report = describe(step);
    report["live"] = graph.is_live(step).into();
    report["verdict"] = json!(trust.verdict(step));
    report["verdict_rule"] = json!(ground.map(|(ground, _)| ground));
    report["verdict_hash"] = json!(ground.and_then(|(_, at)| at).map(|at| graph.hash(at)));
    report["path"] = trust.cause(graph, step).into_iter().map(hop).collect();
    report
}

fn file_json(view: &OpenSession, trust: &Trust, file: &Lineage) -> Value {
    let graph = &view.graph;
    let used = graph
        .upstream(file.producer)
        .map(|(step, edge)| json!({ "hash": graph.hash(step), "edge": edge }));
    let reads =
        file.reads.iter().map(|(step, name)| json!({ "name": name, "step": graph.hash(*step) }));
    json!({
        "file": file.name,
        "producer": step_json(view, trust, file.producer),
        "upstream": used.collect::<Vec<_>>(),
        "reads": reads.collect::<Vec<_>>(),
        "other_writers": file.other_writers.iter().map(|step| graph.hash(*step)).collect::<Vec<_>>(),
        "matches_disk": file.matches_disk,
    })
}
