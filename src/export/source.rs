//! What is exported: a verified session, or the part of it that one step rests on.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::{EventHash, Kind, PrivateKey, SessionId};
use crate::fold::{Graph, Seq, Trust};
use crate::governance::verify_session;
use crate::session::OpenSession;
use crate::store::{History, Store};

/// A session that has been verified, and how much of it to export.
pub(crate) struct ExportSource {
    pub(super) store: Store,
    session: OpenSession,
    pub(super) trust: Arc<Trust>,
    /// Whether the bytes of content go out too, and not only its ids and sizes.
    pub(super) with_content: bool,
    /// The key for a format that is signed.
    pub(super) signing_key: Option<PrivateKey>,
    /// Set if only a lineage is exported.
    pub(super) lineage: Option<ExportedLineage>,
}

/// The part of a session that one step rests on.
pub(super) struct ExportedLineage {
    pub(super) step: Seq,
    /// The file or table that was asked about, by its name in the log. The step wrote it.
    pub(super) file: Option<String>,
    /// For each event of the graph, whether it belongs to the lineage.
    members: Vec<bool>,
}

impl ExportSource {
    /// Opens a whole session. Refuses one that does not verify, or whose trust cannot be settled.
    pub(crate) fn open(
        store: &Store,
        session_id: &SessionId,
        with_content: bool,
        signing_key: Option<PrivateKey>,
    ) -> Result<Self> {
        // The session is opened before the check, so that it holds no event that was not checked.
        let history = store.history(session_id).map_err(refusal)?;
        verify_session(store, session_id, None)
            .and_then(|found| found.require_intact())
            .map_err(refusal)?;
        Self::of_verified(store, history, with_content, signing_key)
    }

    /// Like [`ExportSource::open`], for a history that has been verified since it was opened.
    pub(super) fn of_verified(
        store: &Store,
        history: History,
        with_content: bool,
        signing_key: Option<PrivateKey>,
    ) -> Result<Self> {
        let session = OpenSession::open_uncached(store, history).map_err(refusal)?;
        session.require_settings()?;
        let trust = session.trust()?;
        Ok(Self { store: store.reopen(), session, trust, with_content, signing_key, lineage: None })
    }

    /// Keeps only `step`, its upstream, and the verdicts that bear on those.
    ///
    /// Repairs, forks, erasures and policies stay too, since they tell how the step came to be.
    /// `file` is what the step wrote, if that is what was asked about.
    pub(crate) fn narrow_to(&mut self, step: Seq, file: Option<String>) {
        let graph = self.graph();
        let mut members = graph.with_upstream([step].into_iter());
        // A step's state may come from a verdict on a step that is outside the lineage.
        let deciding_verdicts: Vec<_> = (0..=step)
            .filter(|seq| members[*seq as usize])
            .filter_map(|seq| self.trust.deciding_verdict(graph, seq))
            .collect();
        for seq in (0..graph.len()).filter(|seq| !graph.is_step(*seq)) {
            members[seq as usize] = match graph.verdict_at(seq) {
                Some((subject, _)) => members[subject as usize],
                None => matches!(
                    graph.kind(seq),
                    Kind::RepairApplied | Kind::SessionForked | Kind::ContentErased | Kind::Own
                ),
            };
        }
        for verdict in deciding_verdicts {
            members[verdict as usize] = true;
        }
        self.lineage = Some(ExportedLineage { step, file, members });
    }

    pub(crate) fn session(&self) -> &OpenSession {
        &self.session
    }

    pub(super) fn history(&self) -> &History {
        &self.session.history
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.session.graph
    }

    /// Whether the event at `seq` is within the part that is exported.
    pub(super) fn includes(&self, seq: Seq) -> bool {
        self.lineage.as_ref().is_none_or(|lineage| lineage.members[seq as usize])
    }

    /// The step whose lineage is exported, unless the whole session is.
    pub(super) fn lineage_of(&self) -> Option<EventHash> {
        self.lineage.as_ref().map(|lineage| self.graph().hash(lineage.step))
    }

    /// The session's own first event. No other session has it, so ids are derived from it.
    pub(super) fn first_own_event(&self) -> EventHash {
        self.graph().hash(self.history().own().start.next_seq as Seq)
    }
}

pub(super) fn refusal(error: Error) -> Error {
    error.at("nothing was exported")
}
