//! What tells one session from another: its task, where it worked, its client and its dates.
//!
//! The text of most of these is content, so the fold only says which items hold it.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use super::seq::Seq;
use super::traits::{Fold, ResumableFold, read_json, write_json};
use crate::error::Result;
use crate::event::own::{FilesSeen, OwnData, PlaceNoted, SourceRecord};
use crate::event::{ContentRef, Event, EventHash, Kind, Source, Timestamp};

/// How many of the first prompts and commands are kept. A later one makes a poor title.
const MAX_OPENINGS: usize = 4;

/// The events that describe a history.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DescriptionFold {
    events: Seq,
    /// The format that it was imported from, which is named after the client.
    pub(crate) format: Option<String>,
    /// The source record with the name that a person last gave the session.
    pub(crate) given_title: Option<ContentRef>,
    /// The source record with the name that the client last gave it.
    pub(crate) generated_title: Option<ContentRef>,
    /// The first prompts that a person typed, each with its step.
    pub(crate) prompts: Vec<(EventHash, ContentRef)>,
    /// The first commands that a person gave the client, such as `/review`.
    pub(crate) commands: Vec<ContentRef>,
    /// The name of the first run.
    pub(crate) run_name: Option<String>,
    /// The item `machine` of the first run that has one.
    pub(crate) run_machine: Option<ContentRef>,
    /// The first folder that the hooks listed.
    pub(crate) listed_folder: Option<ContentRef>,
    /// In log order. An import into an older log adds them after the steps that they are about.
    pub(crate) places: Vec<NotedPlace>,
    /// The times of the first and the last step since the latest fork, of those with real times.
    pub(crate) step_times: Option<(Timestamp, Timestamp)>,
    /// When it began, if its source says so in a heading. Aider gives no other time.
    pub(crate) heading_time: Option<Timestamp>,
}

/// An `agentlog.place`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NotedPlace {
    pub(crate) seq: u64,
    pub(crate) time: Timestamp,
    /// Empty for the main agent.
    pub(crate) agent: String,
    pub(crate) folder: ContentRef,
    pub(crate) branch: Option<ContentRef>,
}

impl DescriptionFold {
    fn add_step(&mut self, event: Event<'_>) {
        let (facts, time) = (event.facts(), event.timestamp());
        if !facts.untimed {
            let (first, last) = self.step_times.unwrap_or((time, time));
            self.step_times = Some((first.min(time), last.max(time)));
        }
        // A subagent's prompt was written by a model.
        if facts.is_of_subagent() {
            return;
        }
        if self.prompts.len() < MAX_OPENINGS {
            self.prompts.extend(event.content_named("prompt").map(|item| (event.hash(), item)));
        }
        if self.commands.len() < MAX_OPENINGS && event.is_client_command() {
            self.commands.extend(event.content_named("text"));
        }
    }

    fn add_own_event(&mut self, event: Event<'_>) {
        let data = event.data();
        match event.type_name() {
            Source::TYPE => self.format = data.get_str("format").map(Into::into),
            FilesSeen::TYPE => {
                self.listed_folder = self.listed_folder.or(event.content_named("folder"));
            }
            PlaceNoted::TYPE if let Some(folder) = event.content_named("folder") => {
                self.places.push(NotedPlace {
                    seq: event.seq(),
                    time: event.timestamp(),
                    agent: data.get_str("agent_id").unwrap_or_default().into(),
                    folder,
                    branch: event.content_named("branch"),
                });
            }
            SourceRecord::TYPE => match data.get_str("record_type").as_deref() {
                Some("custom-title" | "event_msg/thread_name_updated" | "session_info") => {
                    self.given_title = event.content_named("record");
                }
                Some("heading") => self.heading_time = Some(event.timestamp()),
                Some("ai-title") => self.generated_title = event.content_named("record"),
                _ => {}
            },
            _ => {}
        }
    }
}

impl Fold for DescriptionFold {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        self.events += 1;
        match event.kind() {
            kind if kind.is_step() => self.add_step(event),
            Kind::Own => self.add_own_event(event),
            Kind::SessionForked => (self.step_times, self.heading_time) = (None, None),
            Kind::StepAmended if event.marks_prompt_as_injected() => {
                let subject = event.facts().subject;
                self.prompts.retain(|(step, _)| Some(*step) != subject);
            }
            Kind::RunStarted => {
                let name = || event.data().get_str("name").map(Into::into);
                self.run_name = self.run_name.take().or_else(name);
                self.run_machine = self.run_machine.or(event.content_named("machine"));
            }
            _ => {}
        }
        Ok(())
    }
}

impl ResumableFold for DescriptionFold {
    const SNAPSHOT_NAME: &str = "description";
    const SNAPSHOT_VERSION: &str = "2";
    // The snapshot is small, and a list of sessions needs one for each.
    const SNAPSHOT_AFTER: Seq = 20;

    fn events_folded(&self) -> Seq {
        self.events
    }

    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        write_json(self, out)
    }

    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self> {
        read_json(input, size)
    }
}
