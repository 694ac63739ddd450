//! Steps as they are compared, by `diff` and by a replay.

use super::open::OpenSession;
use crate::error::Result;
use crate::event::{Json, OwnedEvent, Record};
use crate::fold::{Seq, Trace};
use crate::store::{Content, Stored};

/// The traces of `steps`, in that order.
pub(crate) fn traces(
    session: &OpenSession,
    content: &mut Content,
    steps: &[Seq],
) -> Result<Vec<Trace>> {
    let graph = &session.graph;
    let mut events: foldhash::HashMap<_, Vec<OwnedEvent>> =
        steps.iter().map(|it| (*it, Vec::new())).collect();
    session.history.scan(|event| {
        let seq = event.seq() as Seq;
        events
            .get_mut(&graph.amended_at(seq).unwrap_or(seq))
            .into_iter()
            .for_each(|it| it.push(event.to_owned()));
        Ok(())
    })?;
    let trace = |step: &Seq| {
        let events: Vec<_> = events[step].iter().map(OwnedEvent::get).collect();
        let (name, data) = (graph.name(*step), events[0].data());
        let stored =
            events[0].content_named("record").map(|item| content.read(&item)).transpose()?;
        let record = match stored {
            Some(Stored::Present(bytes)) => serde_json::from_slice::<Record>(&bytes).ok(),
            _ => None,
        };
        let stack: Vec<_> =
            data.get("stack").into_iter().flat_map(Json::items).filter_map(Json::as_str).collect();
        let stack: Vec<_> = stack.iter().map(AsRef::as_ref).collect();
        let mut trace = match record {
            Some(record) => Trace::scanned(*step, name, &stack, graph.is_glue(*step), record),
            None => Trace::plain(*step, name, graph.agent(*step), &events),
        };
        trace.hash = Some(graph.hash(*step));
        trace.upstream = graph.upstream(*step).map(|(earlier, _)| earlier).collect();
        Ok(trace)
    };
    steps.iter().map(trace).collect()
}
