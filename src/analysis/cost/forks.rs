//! What a fork saved, and what it wasted.

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::price_list::PriceList;
use super::total::{Cost, as_seq};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Graph, ModelCallsFold, Seq};
use crate::session::{fold_history, fold_history_with_cache};
use crate::store::History;

/// What became of the model calls that a fork inherited, whenever they were made.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ForkCost {
    pub(crate) session_id: SessionId,
    pub(crate) parent: SessionId,
    /// The fork's last event.
    pub(crate) head: EventHash,
    /// The last step that it kept.
    pub(crate) boundary: Option<EventHash>,
    /// The calls that the fork made itself.
    pub(crate) own: Cost,
    /// The calls that it kept or was served, and so did not pay for again.
    pub(crate) saved: Cost,
    /// The calls that it dropped. Those that an earlier fork had dropped count for that one.
    pub(crate) wasted: Cost,
}

impl ForkCost {
    /// `None` unless `history` is that of a fork. `calls` are those of the history.
    pub(super) fn of(
        history: &History,
        calls: &ModelCallsFold,
        prices: &PriceList,
    ) -> Result<Option<Self>> {
        let Some(forked) = &history.own().fork else { return Ok(None) };
        let own_start = history.own().start.next_seq;
        let mut fork = Self {
            session_id: history.session().clone(),
            parent: forked.parent.clone(),
            head: history.head(),
            boundary: forked.boundary,
            own: Cost::default(),
            saved: Cost::default(),
            wasted: Cost::default(),
        };
        fork.own.add_gaps(calls, own_start);
        if calls.calls().next().is_none() {
            return Ok(Some(fork));
        }
        let (graph, _) = fold_history_with_cache::<Graph>(history)?;
        let parent_graph = match history.ancestors().len() {
            // A parent that is no fork has dropped nothing.
            0 | 1 => None,
            _ => {
                history.first(own_start)?.map(|start| fold_history::<Graph>(&start)).transpose()?
            }
        };
        let was_dropped = |seq| parent_graph.as_ref().is_some_and(|(old, _)| old.is_dropped(seq));
        let served = steps_served(&graph, &calls.served_steps, as_seq(own_start));
        for (_, call) in calls.calls() {
            let total = match call.seq {
                seq if seq >= as_seq(own_start) => &mut fork.own,
                seq if graph.is_live(seq) || served.contains(&seq) => &mut fork.saved,
                seq if graph.is_dropped(seq) && !was_dropped(seq) => &mut fork.wasted,
                // An earlier fork dropped it, or a later run did its work again.
                _ => continue,
            };
            total.add(&prices.charge(&call));
        }
        Ok(Some(fork))
    }
}

/// The steps whose work was served from the event `own_start` on, or to a step that is still live,
/// with all that ran inside them. `served_steps` is in log order.
fn steps_served(graph: &Graph, served_steps: &[Seq], own_start: Seq) -> HashSet<Seq> {
    let counts = |step: &Seq| *step >= own_start || graph.is_live(*step);
    let mut pending: Vec<_> = served_steps.iter().copied().filter(counts).collect();
    let mut reached = HashSet::default();
    while let Some(step) = pending.pop() {
        if reached.insert(step) {
            pending.extend(graph.parts(step));
            // A step that ran again can have a `same_as` too, and was paid for again.
            let is_served = served_steps.binary_search(&step).is_ok();
            pending.extend(graph.same_as(step).filter(|_| is_served));
        }
    }
    reached
}
