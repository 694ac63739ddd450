//! Finds what a question of lineage is about.

use super::context::Context;
use crate::analysis::{Lineage, lineage};
use crate::error::{Error, Result, excerpt};
use crate::event::HashPrefix;
use crate::fold::Seq;
use crate::session::{OpenSession, SessionChoice, no_such_event};
use crate::store::Store;

/// What a question of lineage is about.
pub(crate) enum Subject {
    Step(Seq),
    File(Lineage),
}

impl Subject {
    /// A step of the chosen session comes first, then a file, then a step of another session.
    pub(super) fn find(
        context: &mut Context<'_>,
        choice: &SessionChoice,
        text: &str,
    ) -> Result<(OpenSession, Self)> {
        let session = context.open(choice)?;
        if let Some(subject) = Self::in_session(context.store(), &session, text)? {
            return Ok((session, subject));
        }
        let (session, seq) = context.resolve(choice, text)?;
        Self::at(&session, seq).map(|subject| (session, subject))
    }

    /// The step of `session` that `text` names, or that produced the file which it names.
    pub(super) fn step_in(store: &Store, session: &OpenSession, text: &str) -> Result<Seq> {
        match Self::in_session(store, session, text)? {
            Some(Self::Step(step) | Self::File(Lineage { producer: step, .. })) => Ok(step),
            None => Err(no_such_event(session, text)),
        }
    }

    /// A step comes before a file. `None` if `text` could name an event of another session.
    fn in_session(store: &Store, session: &OpenSession, text: &str) -> Result<Option<Self>> {
        if let Some(seq) = session.find(text)? {
            return Self::at(session, seq).map(Some);
        }
        match lineage(&session.history, &session.graph, &mut store.content(), text)? {
            Some(lineage) => Ok(Some(Self::File(lineage))),
            None if HashPrefix::parse(text).is_some() || text.contains('@') => Ok(None),
            None if !text.contains(['/', '\\', '.']) => Err(no_such_event(session, text)),
            None => Err(Error::refused(format!(
                "no step of session {} is known to have written {}",
                session.id(),
                excerpt(text)
            ))
            .hint("`agentlog graph` shows what each step wrote; what an agent's shell command wrote is seen only by hooks that scan or keep content, and without content give the whole path as the agent saw it")),
        }
    }

    /// A verdict or an amendment stands for its step.
    fn at(session: &OpenSession, seq: Seq) -> Result<Self> {
        let graph = &session.graph;
        let about = graph.verdict_at(seq).map(|(subject, _)| subject).or(graph.amended_at(seq));
        about.or(graph.is_step(seq).then_some(seq)).map(Self::Step).ok_or_else(|| {
            Error::refused(format!("{} is not a step, so it has no state", graph.hash(seq).short()))
                .hint("`agentlog show` prints any event")
        })
    }
}
