//! The steps that used a fault, with the evidence. Any other step downstream of it only saw it.

use serde::Serialize;

use super::forks::open_with_step;
use crate::analysis::LinkEvidence;
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::{Evidence, Reach, Seq, Spread};
use crate::ops::context::Context;
use crate::session::OpenSession;
use crate::store::Content;

/// For so many steps the file or the text is named. The rest only get the kind of their evidence.
const MAX_QUOTED: usize = 1000;

/// In log order: a step, the step through which it used the fault, and what shows that. The last is
/// null where the log has no evidence either way.
///
/// A step rests only on earlier ones, so the list holds for every moment of the history.
#[derive(Serialize)]
pub(crate) struct FaultUsers(pub(super) Vec<(Seq, Seq, Option<String>)>);

/// The steps that used the step `fault`, whatever its verdict.
pub(crate) fn fault_users(
    context: &mut Context<'_>,
    id: &SessionId,
    fault: Seq,
) -> Result<FaultUsers> {
    let store = context.store_at_once();
    FaultUsers::of(&open_with_step(store, id, fault)?, fault, Some(&mut store.content()))
}

impl FaultUsers {
    /// Without `content`, nothing of that is quoted.
    pub(super) fn of(
        session: &OpenSession,
        fault: Seq,
        mut content: Option<&mut Content>,
    ) -> Result<Self> {
        let graph = &session.graph;
        let spread = Spread::of(graph, [fault].into_iter());
        let mut users = Vec::new();
        for step in (fault..graph.len()).filter(|step| spread.reach(*step) == Some(Reach::Used)) {
            let link = spread.next_link(graph, step);
            let phrase = match link {
                None => None,
                Some(link) if link.evidence == Evidence::Part => {
                    Some("a step inside it".to_owned())
                }
                Some(link) if users.len() >= MAX_QUOTED => {
                    LinkEvidence::without_detail(link).phrase()
                }
                Some(link) => {
                    LinkEvidence::of(session, step, link, content.as_deref_mut())?.phrase()
                }
            };
            users.push((step, link.map_or(fault, |link| link.to), phrase));
        }
        Ok(Self(users))
    }
}
