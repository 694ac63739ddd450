//! A session as a person would know it again: its title, project, branch, client and dates.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::event::{ContentRef, Event, Machine, Timestamp};
use crate::fold::{DescriptionFold, NotedPlace};
use crate::session::fold_history_with_cache;
use crate::store::{Content, History};
use crate::text::one_line;

/// The most characters in a title.
const TITLE_WIDTH: usize = 100;

/// The client's commands that say nothing of the task.
const HOUSEKEEPING_COMMANDS: [&str; 6] =
    ["/clear", "/compact", "/exit", "/login", "/model", "/resume"];

/// What tells a session from the others. A field is null if it was not recorded, or its content is gone.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub(crate) struct SessionDescription {
    /// The name that a person or the client gave it, or else the start of its first prompt.
    pub(crate) title: Option<String>,
    /// The folder in which it began.
    pub(crate) project: Option<String>,
    /// The Git branch that it was last on.
    pub(crate) branch: Option<String>,
    /// Every branch that it was on, in order.
    pub(crate) branches: Vec<String>,
    /// The client that it was imported from, or `run` for a recorded program.
    pub(crate) client: Option<String>,
    /// The time of its first step. For a fork, that is its first own step.
    pub(crate) started_at: Option<Timestamp>,
    /// The time of its last step.
    pub(crate) ended_at: Option<Timestamp>,
    /// Where each of its agents worked.
    #[serde(skip)]
    pub(crate) folders: WorkingFolders,
}

/// The folders in which the agents of a history worked, over time.
#[derive(Clone, Default)]
pub(crate) struct WorkingFolders {
    /// For each agent, in order of time. The main agent has the empty id.
    by_agent: HashMap<String, Vec<FolderChange>>,
}

/// An agent's move to a folder.
#[derive(Clone)]
struct FolderChange {
    time: Timestamp,
    seq: u64,
    /// `None` if its content is gone.
    folder: Option<String>,
}

impl WorkingFolders {
    /// The folder that the agent of `step` was in when it took that step, if that is known.
    pub(crate) fn of_step(&self, step: Event<'_>) -> Option<&str> {
        let time = step.timestamp();
        let latest = |agent: &str| {
            let changes = self.by_agent.get(agent)?;
            let before = changes.partition_point(|at| (at.time, at.seq) < (time, step.seq()));
            // A place that was added to an older log comes after the step whose time it shares.
            let is_noted_at_once = before > 0 && changes[before - 1].time == time;
            let added_later = changes.get(before).filter(|at| at.time == time && !is_noted_at_once);
            added_later.or(changes[..before].last())
        };
        let own = step.data().get_str("agent_id").and_then(|agent| latest(&agent));
        own.or_else(|| latest(""))?.folder.as_deref()
    }
}

/// Describes a history. Of its content, it reads only a few small items.
pub(crate) fn describe(history: &History, content: &mut Content) -> Result<SessionDescription> {
    describe_folded(fold_history_with_cache(history)?.0, content)
}

/// Like [`describe`], for a caller that has folded the history.
pub(crate) fn describe_folded(
    mut found: DescriptionFold,
    content: &mut Content,
) -> Result<SessionDescription> {
    found.places.sort_by_key(|place| (place.time, place.seq));
    let mut description = SessionDescription {
        title: title(&found, content)?,
        client: found.format.clone().or(found.run_name.as_ref().map(|_| "run".to_owned())),
        started_at: found.step_times.map(|(first, _)| first).or(found.heading_time),
        ended_at: found.step_times.map(|(_, last)| last),
        ..SessionDescription::default()
    };
    for place in &found.places {
        description.add_place(place, content)?;
    }
    if description.project.is_none() {
        let listed = text_of(found.listed_folder, content)?;
        let machine = text_of(found.run_machine, content)?;
        let of_run = || Some(serde_json::from_str::<Machine>(&machine?).ok()?.root);
        description.project = listed.or_else(of_run);
    }
    Ok(description)
}

impl SessionDescription {
    fn add_place(&mut self, place: &NotedPlace, content: &mut Content) -> Result<()> {
        let folder = content.text(&place.folder)?;
        let changes = self.folders.by_agent.entry(place.agent.clone()).or_default();
        if place.agent.is_empty() {
            if changes.is_empty() {
                self.project.clone_from(&folder);
            }
            self.branch = text_of(place.branch, content)?.or(self.branch.take());
            let new_branch = self.branch.clone().filter(|branch| !self.branches.contains(branch));
            self.branches.extend(new_branch);
        }
        changes.push(FolderChange { time: place.time, seq: place.seq, folder });
        Ok(())
    }
}

fn text_of(item: Option<ContentRef>, content: &mut Content) -> Result<Option<String>> {
    item.map_or(Ok(None), |item| content.text(&item))
}

/// The first of these that is there: a given name, a prompt, a command, and the name of a run.
fn title(found: &DescriptionFold, content: &mut Content) -> Result<Option<String>> {
    type Reader = fn(&str) -> Option<String>;
    let named = [found.given_title, found.generated_title].into_iter().flatten();
    let sources = (named.map(|item| (item, name_in_record as Reader)))
        .chain(found.prompts.iter().map(|(_, item)| (*item, (|text| Some(text.into())) as Reader)))
        .chain(found.commands.iter().map(|item| (*item, command_as_typed as Reader)));
    for (item, read) in sources {
        let title = content.text(&item)?.as_deref().and_then(read);
        if let Some(title) = title.filter(|title| !title.trim().is_empty()) {
            return Ok(Some(one_line(&title, TITLE_WIDTH)));
        }
    }
    Ok(found.run_name.clone())
}

/// The session's name in a source record of Claude Code, Codex or Pi.
fn name_in_record(record: &str) -> Option<String> {
    let record: Value = serde_json::from_str(record).ok()?;
    let fields = ["/customTitle", "/aiTitle", "/payload/thread_name", "/name"];
    fields.iter().find_map(|field| record.pointer(field)?.as_str()).map(Into::into)
}

/// A command as it was typed, such as `/review 12`, from the tags in which Claude Code records it.
pub(crate) fn command_as_typed(text: &str) -> Option<String> {
    let tagged = |tag: &str| {
        let rest = text.split_once(&format!("<{tag}>"))?.1;
        Some(rest.split_once(&format!("</{tag}>"))?.0)
    };
    let name = tagged("command-name").filter(|name| !HOUSEKEEPING_COMMANDS.contains(name))?;
    Some(format!("{name} {}", tagged("command-args").unwrap_or_default()))
}
