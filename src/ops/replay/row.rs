//! What a timeline says of each event: a headline, and a preview of its content.

use foldhash::HashMap;

use super::filter::step_of;
use crate::analysis::{details, event_title, outcome_text, preview};
use crate::error::Result;
use crate::event::own::{ContentCopied, OwnData};
use crate::event::{Event, EventHash, Facts, Json, Kind, Outcome, Source, Timestamp};
use crate::fold::{Graph, Seq, State, Trust};
use crate::store::{Content, StoredItem};
use crate::text::{clip, counted};

/// The most files that are listed under a snapshot, unless content is wanted in full.
const MAX_FILES_LISTED: usize = 5;
/// Follows the name of an erased item whose copy is shown.
const COPY_LABEL: &str = " (copy, text erased)";

/// One event of a timeline. All its text but `agent` is safe to print.
pub(crate) struct TimelineRow<'a> {
    pub(crate) hash: EventHash,
    /// `None` if the event's source gave no time.
    pub(crate) timestamp: Option<Timestamp>,
    /// Whether its date is not that of the rows before it.
    pub(crate) starts_day: bool,
    /// `None` if the event is no step.
    pub(crate) step: Option<RowStep>,
    /// The id of its step's agent. Empty for the main agent.
    pub(crate) agent: &'a str,
    /// How many subagents and calls it is inside.
    pub(crate) depth: usize,
    pub(crate) title: String,
    pub(crate) outcome: Option<RowOutcome>,
    /// Its duration, tokens and other fields, each as a short phrase.
    pub(crate) details: Vec<String>,
    pub(crate) content: RowContent,
}

/// Where the step of a row stands.
#[derive(Clone, Copy)]
pub(crate) struct RowStep {
    pub(crate) state: State,
    /// Whether it is only a statement between stages.
    pub(crate) is_statement: bool,
    pub(crate) liveness: Liveness,
}

/// Whether a step still counts, and if not, why.
#[derive(Clone, Copy)]
pub(crate) enum Liveness {
    Live,
    DroppedByFork,
    RetiredByLaterRun,
}

/// How the work of a row ended.
pub(crate) enum RowOutcome {
    /// `text` says it in words, as in `failed (exit 2)`.
    Known { outcome: Outcome, text: String },
    /// It is a tool call whose result is not in the log.
    Unrecorded,
}

/// The content of a row's event.
#[derive(Default)]
pub(crate) struct RowContent {
    pub(crate) previews: Vec<ContentPreview>,
    pub(crate) not_kept: Vec<UnkeptItem>,
    /// For the record of an erasure, how many items it erased or copied.
    pub(crate) erased_items: Option<usize>,
}

/// One item of content, or one file of a snapshot, as it is shown under its row.
pub(crate) struct ContentPreview {
    pub(crate) label: String,
    pub(crate) body: PreviewBody,
}

/// The lines of a preview, or why there are none.
pub(crate) enum PreviewBody {
    Lines(Vec<String>),
    Erased,
    /// The store should have it, and has lost it or holds other bytes.
    Missing,
}

/// An item of content that was recorded without its bytes.
pub(crate) struct UnkeptItem {
    pub(crate) label: String,
    pub(crate) size: u64,
}

/// What the rows of a timeline could not show.
#[derive(Clone, Copy, Default)]
pub(crate) struct Omissions {
    /// How many items were recorded without their bytes.
    pub(crate) not_kept: u64,
    /// How many items are missing or corrupt.
    pub(crate) missing: u64,
    /// Whether any content was shortened.
    pub(crate) shortened: bool,
}

/// Makes the rows of one timeline, in order.
pub(super) struct RowBuilder {
    content: Content,
    /// Whether content is shown whole.
    full: bool,
    /// The date of the last row that started a day.
    date: String,
    /// For each subagent, how many agents are above it.
    agent_depths: HashMap<String, usize>,
    omissions: Omissions,
}

impl RowBuilder {
    pub(super) fn new(content: Content, full: bool) -> Self {
        Self {
            content,
            full,
            date: String::new(),
            agent_depths: HashMap::default(),
            omissions: Omissions::default(),
        }
    }

    /// What the rows so far could not show.
    pub(super) fn omissions(&self) -> Omissions {
        self.omissions
    }

    /// Takes in the content that was stored since the last row.
    pub(super) fn refresh_content(&mut self) -> Result<()> {
        self.content.refresh()
    }

    /// Notes the depth of the agent that `event` starts, if it starts one.
    ///
    /// It has to see every event, shown or not, so that agents nest the same under any filter.
    pub(super) fn track_agents(&mut self, event: Event<'_>) {
        if event.kind() == Kind::AgentSpawned
            && let Some(agent) = event.data().get_str("agent_id")
        {
            let parent = event.data().get_str("parent_agent");
            let parent_depth = parent.map_or(0, |parent| self.depth_of(&parent));
            self.agent_depths.insert(agent.into(), parent_depth + 1);
        }
    }

    fn depth_of(&self, agent: &str) -> usize {
        self.agent_depths.get(agent).copied().unwrap_or(0)
    }

    pub(super) fn row<'a>(
        &mut self,
        graph: &'a Graph,
        trust: &Trust,
        event: Event<'_>,
    ) -> Result<TimelineRow<'a>> {
        let (facts, seq) = (event.facts(), event.seq() as Seq);
        let timestamp = (!facts.untimed).then(|| event.timestamp());
        let agent = step_of(graph, event).map_or("", |step| graph.agent(step));
        // A call is the last frame of its own stack, which a statement is not.
        let frames = event.data().get("stack").map_or(0, |stack| stack.items().count());
        let enclosing_calls = frames.saturating_sub(usize::from(!event.is_statement_or_cell()));
        let (title, fields_in_title) = row_title(graph, event);
        Ok(TimelineRow {
            hash: event.hash(),
            timestamp,
            starts_day: timestamp.is_some_and(|time| self.starts_day(event, time)),
            step: graph.is_step(seq).then(|| RowStep::of(graph, trust, seq)),
            agent,
            depth: self.depth_of(agent) + enclosing_calls,
            title,
            outcome: RowOutcome::of(graph, event, &facts),
            details: details(event, &facts, fields_in_title),
            content: self.content_of(event)?,
        })
    }

    /// Whether `event` is the first row of a new date, which is then remembered.
    fn starts_day(&mut self, event: Event<'_>, time: Timestamp) -> bool {
        // The record of an import has the date of the import, and not that of the events around it.
        let is_new = event.type_name() != Source::TYPE && self.date != time.date();
        if is_new {
            time.date().clone_into(&mut self.date);
        }
        is_new
    }

    fn content_of(&mut self, event: Event<'_>) -> Result<RowContent> {
        if event.kind() == Kind::ContentErased {
            Ok(RowContent { erased_items: Some(event.content().count()), ..RowContent::default() })
        } else if event.type_name() == ContentCopied::TYPE {
            let copies = ContentCopied::links(event).len();
            Ok(RowContent { erased_items: Some(copies), ..RowContent::default() })
        } else if preview::is_snapshot(event) {
            Ok(RowContent { previews: self.snapshot_files(event)?, ..RowContent::default() })
        } else {
            self.items_of(event)
        }
    }

    /// The files that a hook saw change. Those of a whole listing are given only in full.
    fn snapshot_files(&mut self, event: Event<'_>) -> Result<Vec<ContentPreview>> {
        let mut previews = Vec::new();
        if event.content_named("folder").is_some() && !self.full {
            return Ok(previews);
        }
        let listed = event.data().get("writes").or(event.data().get("files"));
        let mut files = listed.into_iter().flat_map(Json::items);
        for file in files.by_ref().take(if self.full { usize::MAX } else { MAX_FILES_LISTED }) {
            let path = file.get_str("path_in").and_then(|name| event.content_named(&name));
            if let Some(item) = path
                && let StoredItem::Present(path) = self.content.read(&item)?
            {
                let label = if file.get("absent").is_some() { "deleted" } else { "file" };
                let path = clip(&String::from_utf8_lossy(&path), 240);
                let note = if self.content.is_copy(&item)? { COPY_LABEL } else { "" };
                previews.push(ContentPreview::one_line(&format!("{label}{note}"), path));
            }
        }
        if let more @ 1.. = files.count() {
            self.omissions.shortened = true;
            let line = format!("… {}", counted(more, "more file"));
            previews.push(ContentPreview::one_line("", line));
        }
        Ok(previews)
    }

    /// The items of an ordinary event, without the bulky ones that only agentlog itself reads.
    fn items_of(&mut self, event: Event<'_>) -> Result<RowContent> {
        let mut row = RowContent::default();
        // An importer takes a call's paths from its input, so to show both would repeat them.
        let paths_are_in_input =
            event.content_named("input").is_some() && event.data().get("source_ids").is_some();
        for (name, item) in preview::in_reading_order(event) {
            let is_wanted_source = self.full && name == "source";
            if preview::is_bulk(event, &name) && !is_wanted_source {
                continue;
            }
            let mut label = clip(&name, 20);
            let body = match self.content.read(&item)? {
                StoredItem::Missing => {
                    self.omissions.missing += 1;
                    PreviewBody::Missing
                }
                _ if paths_are_in_input && name.starts_with("path") => continue,
                StoredItem::Erased => PreviewBody::Erased,
                StoredItem::NotKept => {
                    self.omissions.not_kept += 1;
                    row.not_kept.push(UnkeptItem { label, size: item.size });
                    continue;
                }
                StoredItem::Present(bytes) => {
                    let (lines, is_shortened) = preview::lines(&name, &bytes, self.full);
                    self.omissions.shortened |= is_shortened;
                    if item.masked {
                        label.push_str(" (masked)");
                    }
                    if self.content.is_copy(&item)? {
                        label.push_str(COPY_LABEL);
                    }
                    PreviewBody::Lines(lines)
                }
            };
            row.previews.push(ContentPreview { label, body });
        }
        Ok(row)
    }
}

impl RowStep {
    fn of(graph: &Graph, trust: &Trust, step: Seq) -> Self {
        let liveness = if graph.is_live(step) {
            Liveness::Live
        } else if graph.is_dropped(step) {
            Liveness::DroppedByFork
        } else {
            Liveness::RetiredByLaterRun
        };
        Self { state: trust.state(step), is_statement: graph.is_statement(step), liveness }
    }
}

impl RowOutcome {
    /// For a step it is the latest outcome, which an amendment may have given.
    fn of(graph: &Graph, event: Event<'_>, facts: &Facts<'_>) -> Option<Self> {
        let seq = event.seq() as Seq;
        let outcome = if graph.is_step(seq) { graph.outcome(seq) } else { facts.outcome() };
        match outcome {
            Some(outcome) => Some(Self::Known { outcome, text: outcome_text(outcome, facts) }),
            None => (event.kind() == Kind::ToolCalled).then_some(Self::Unrecorded),
        }
    }
}

impl ContentPreview {
    fn one_line(label: &str, line: String) -> Self {
        Self { label: label.to_owned(), body: PreviewBody::Lines(vec![line]) }
    }
}

/// What to call `event`, and the fields of its `data` that this already says.
///
/// A verdict or an amendment is named after its step.
fn row_title(graph: &Graph, event: Event<'_>) -> (String, &'static [&'static str]) {
    let seq = event.seq() as Seq;
    let named =
        |step: Seq| format!("{} ({})", graph.hash(step).short(), clip(graph.name(step), 60));
    if let Some((step, verdict)) = graph.verdict_at(seq) {
        let covers_upstream = event.data().get("upstream").is_some_and(Json::is_true);
        let reach = if covers_upstream { ", with all upstream" } else { "" };
        return (format!("verdict on {}: {verdict}{reach}", named(step)), &["verdict", "upstream"]);
    }
    match graph.amended_at(seq) {
        Some(step) if preview::is_snapshot(event) => {
            let count = event.data().get("writes").map_or(0, |writes| writes.items().count());
            let title = format!("{} changed {}", named(step), counted(count, "file"));
            (title, &["files_seen", "unsettled"])
        }
        Some(step) => (format!("added to {}", named(step)), &[]),
        None => {
            let title = event_title(event);
            (title.text, title.fields_used)
        }
    }
}
