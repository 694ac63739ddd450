//! Says how a model call differs from the one that an earlier run made in its place.

use serde::Serialize;

use super::identity::Identity;
use super::models::RequestDigests;
use crate::error::Result;
use crate::session::Run;
use crate::store::Content;

/// The requests of an earlier run that no request of this one has been compared with.
#[derive(Default)]
pub(super) struct EarlierRequests {
    left: Vec<RequestDigests>,
    first_difference: Option<String>,
}

/// A request beside its counterpart.
#[derive(Serialize)]
pub(super) struct RequestComparison {
    /// Such as `the system prompt differs`. `None` if they ask the same.
    pub(super) difference: Option<String>,
}

impl EarlierRequests {
    pub(super) fn new(requests: Vec<RequestDigests>) -> Self {
        Self { left: requests, first_difference: None }
    }

    /// The answered model calls of `run`, as far as they are stored.
    pub(super) fn of(run: &Run, content: &mut Content) -> Result<Self> {
        let mut requests = Vec::new();
        for step in &run.steps {
            if step.request.as_ref().is_some_and(|request| request.failure.is_none()) {
                requests.extend(Identity::read(step.identity, content)?.and_then(|it| it.request));
            }
        }
        Ok(Self::new(requests))
    }

    /// Compares `now` with the earlier request that is most like it. `None` if it has no counterpart.
    pub(super) fn compare(&mut self, now: &RequestDigests) -> Option<RequestComparison> {
        let find = |is_like: &dyn Fn(&RequestDigests) -> bool| self.left.iter().position(is_like);
        let index = find(&|it| it.conversation == now.conversation && it.system() == now.system())
            .or_else(|| find(&|it| it.conversation == now.conversation))
            .or_else(|| find(&|it| it.before == now.before))
            .or_else(|| find(&|_| self.first_difference.is_some()))?;
        let earlier = self.left.remove(index);
        let mut changed = now.changed_settings(&earlier);
        if earlier.conversation != now.conversation {
            let turn = match earlier.before == now.before {
                true => now.changed_turn(&earlier),
                false => "an earlier turn",
            };
            self.first_difference.get_or_insert_with(|| format!("{turn} differs"));
            changed.insert(0, turn);
        }
        let difference = match changed.split_last() {
            None => None,
            Some((only, [])) => Some(format!("{only} differs")),
            Some((last, others)) => Some(format!("{} and {last} differ", others.join(", "))),
        };
        Some(RequestComparison { difference })
    }

    /// How the first conversation that differed did.
    pub(super) fn first_difference(&self) -> Option<&str> {
        self.first_difference.as_deref()
    }
}
