//! Gives the steps that wrote lines their sessions, prompts and states.

use std::collections::BTreeMap;
use std::fmt::Display;

use indexmap::IndexMap;

use super::answer::{BlamedLine, CitedPrompt, CitedStep, Limit, LimitKind, StateElsewhere};
use super::sessions::SearchedSessions;
use crate::analysis::{ScopedSession, command_as_typed, gaps_of};
use crate::checkout::blame::{AttributedFile, StepId};
use crate::error::Result;
use crate::event::{EventHash, SessionId, Timestamp};
use crate::fold::{Seq, State};
use crate::ops::observer::Observer;
use crate::ops::steps::{Step, StepSource};
use crate::ops::warnings;
use crate::session::OpenSession;
use crate::text::one_line;

/// The most characters of a prompt that an answer gives.
const PROMPT_WIDTH: usize = 200;

/// The steps that an answer names.
pub(super) struct Citations<'a> {
    searched: &'a SearchedSessions<'a>,
    /// The session whose states are shown for each step that it has.
    preferred: Option<&'a SessionId>,
    /// The sessions that have been opened, by their indexes.
    opened: BTreeMap<usize, StepSource>,
    /// `None` for a step that the filter leaves out.
    steps: IndexMap<EventHash, Option<CitedStep>>,
}

impl<'a> Citations<'a> {
    pub(super) fn new(
        searched: &'a SearchedSessions<'a>,
        preferred: Option<&'a SessionId>,
    ) -> Self {
        Self { searched, preferred, opened: BTreeMap::new(), steps: IndexMap::new() }
    }

    /// The lines of `file`, each with what is known of its step.
    pub(super) fn lines(&mut self, file: AttributedFile) -> Result<Vec<BlamedLine>> {
        let mut lines = Vec::new();
        for line in file.lines {
            let (number, text, commit) = (line.number, line.text, line.commit);
            let mut blamed = BlamedLine { line: number, text, commit, ..BlamedLine::default() };
            if let Some(source) = line.source
                && let Some(step) = self.remembered(source.step)?
            {
                step.lines += 1;
                blamed.session_id = Some(step.session_id.clone());
                (blamed.hash, blamed.state) = (Some(step.summary.hash), Some(step.summary.state));
                blamed.prompt = step.prompt.as_ref().and_then(|prompt| prompt.text.clone());
                blamed.matched = Some(source.matched);
                blamed.from_snapshot = Some(source.is_from_snapshot);
            }
            lines.push(blamed);
        }
        Ok(lines)
    }

    fn remembered(&mut self, id: StepId) -> Result<Option<&mut CitedStep>> {
        let hash = self.searched.step(id).hash;
        if !self.steps.contains_key(&hash) {
            let cited = self.cite(id)?;
            self.steps.insert(hash, cited);
        }
        Ok(self.steps[&hash].as_mut())
    }

    /// Describes a step. `None` if it is outside the period, or only inherited by the sessions in question.
    pub(super) fn cite(&mut self, id: StepId) -> Result<Option<CitedStep>> {
        let (sessions, found) = (&self.searched.sessions, self.searched.step(id));
        let timestamp = Timestamp::from_millis(found.started);
        let Some(timestamp) = timestamp.filter(|time| self.searched.period.contains(*time)) else {
            return Ok(None);
        };
        let recorder = recorder_of(&sessions[id.session], found.seq);
        let holders =
            (0..sessions.len()).filter(|at| recorder_of(&sessions[*at], found.seq) == recorder);
        let holders: Vec<_> = holders.collect();
        let Some(own) = holders.iter().position(|at| sessions[*at].first_seq() <= found.seq.into())
        else {
            return Ok(None);
        };
        let mut steps = Vec::new();
        for session in &holders {
            let source = self.source(*session)?;
            steps.push(source.step(source.graph().amended_at(found.seq).unwrap_or(found.seq)));
        }
        // A fork's verdict does not reach its parent, and must not be hidden behind the parent's state.
        let preferred = steps.iter().position(|step| Some(step.session_id()) == self.preferred);
        let distrusting =
            [own].into_iter().chain(0..steps.len()).find(|at| is_distrusted(&steps[*at]));
        let shown = preferred.or(distrusting).unwrap_or(own);
        let step = steps[shown].clone();
        let differs =
            |other: &&Step| (other.state(), other.is_live()) != (step.state(), step.is_live());
        let elsewhere = steps.iter().filter(differs).map(|other| StateElsewhere {
            session_id: other.session_id().clone(),
            state: other.state(),
            live: other.is_live(),
        });
        Ok(Some(CitedStep {
            summary: step.summary(),
            session_id: step.session_id().clone(),
            live: step.is_live(),
            timestamp,
            model: found.model.clone(),
            prompt: self.prompt_of(holders[shown], &step)?,
            lines: 0,
            elsewhere: elsewhere.collect(),
            step,
        }))
    }

    fn source(&mut self, session: usize) -> Result<StepSource> {
        if let Some(source) = self.opened.get(&session) {
            return Ok(source.clone());
        }
        let store = self.searched.store;
        let opened = OpenSession::open(store, self.searched.sessions[session].id())?;
        let source = StepSource::new(store, opened)?;
        self.opened.insert(session, source.clone());
        Ok(source)
    }

    /// The last thing that a person typed upstream of `step`, other than a command such as `/model`.
    fn prompt_of(&self, session: usize, step: &Step) -> Result<Option<CitedPrompt>> {
        let upstream = step.source.graph().with_upstream([step.seq].into_iter());
        let prompts = self.searched.steps[session].fold.prompts.iter().rev();
        for prompt in prompts.filter(|prompt| upstream.get(prompt.seq as usize) == Some(&true)) {
            let mut text = step.source.content().text(&prompt.text)?;
            if prompt.is_command {
                text = text.as_deref().and_then(command_as_typed);
            }
            if text.is_some() || !prompt.is_command {
                let text = text.map(|text| one_line(&text, PROMPT_WIDTH));
                return Ok(Some(CitedPrompt { hash: prompt.hash, text }));
            }
        }
        Ok(None)
    }

    /// Gives the usual warnings for each session whose states are shown, and adds its gaps to `limits`.
    ///
    /// Returns the steps that wrote lines, oldest first.
    pub(super) fn finish(
        self,
        observer: &mut dyn Observer,
        limits: &mut Vec<Limit>,
    ) -> Vec<CitedStep> {
        for session in self.opened.values().map(StepSource::session) {
            warnings::of_trust(&mut AboutSession { observer, session: session.id() }, session);
            limits.extend(gaps_of(session).into_iter().map(|gap| Limit {
                kind: LimitKind::Gap,
                text: format!("session {}: {gap}", session.id()),
                steps: Vec::new(),
            }));
        }
        let mut steps: Vec<_> = self.steps.into_values().flatten().collect();
        steps.sort_by_key(|cited| (cited.timestamp, cited.step.seq));
        steps
    }
}

/// The session whose own log has the event at `seq` of this one's history.
fn recorder_of(session: &ScopedSession, seq: Seq) -> Option<&SessionId> {
    let mut segments = session.history.segments();
    segments.find(|segment| u64::from(seq) < segment.end.next_seq).map(|segment| &segment.session)
}

fn is_distrusted(step: &Step) -> bool {
    step.is_live()
        && matches!(
            step.state(),
            State::Failed | State::Suspect | State::Tainted | State::Superseded
        )
}

/// Passes on remarks, each with the session that it is about.
struct AboutSession<'a> {
    observer: &'a mut dyn Observer,
    session: &'a SessionId,
}

impl Observer for AboutSession<'_> {
    fn note(&mut self, text: &dyn Display) {
        self.observer.note(&format_args!("session {}: {text}", self.session));
    }

    fn warn(&mut self, text: &dyn Display) {
        self.observer.warn(&format_args!("session {}: {text}", self.session));
    }

    fn hint(&mut self, text: &dyn Display) {
        self.observer.hint(text);
    }
}
