//! A session's live steps, each with its part in the conversation and the way to its texts.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::answer::{QUOTE_WIDTH, QuotedStep};
use crate::analysis::description::WorkingFolders;
use crate::error::Result;
use crate::event::{Access, ContentRef, Event, Json, Kind, Resource, standard_tool_name};
use crate::fold::{Graph, Seq};
use crate::session::OpenSession;
use crate::shell::CallInput;
use crate::store::{Content, Cursor};
use crate::text::one_line;
use crate::text::paths::last_part;

/// The part that a step has in a conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A person's message to the lead agent.
    Prompt,
    /// A message to the lead agent that the client worded, such as a command or an approved plan.
    ClientPrompt,
    /// A person stopped the agent.
    Interruption,
    Reply,
    Call,
    /// An error, which the log may say was recoverable or not.
    Error {
        is_recoverable: Option<bool>,
    },
    Other,
}

/// A live step, with its amendments applied.
pub(super) struct RecordedStep {
    pub(super) seq: Seq,
    pub(super) role: Role,
    /// Whether it is a message that came while the agent worked, and so starts no turn.
    pub(super) is_mid_turn: bool,
    pub(super) exit_code: Option<f64>,
    /// For a call, the name of the tool that it acts as.
    pub(super) tool: String,
    /// The folder in which a call was made.
    pub(super) folder: Option<String>,
    pub(super) input: Option<ContentRef>,
    /// What it said: its prompt, reply, output or message.
    pub(super) text: Option<ContentRef>,
    /// The files that it read or wrote.
    files: Vec<Resource<'static>>,
}

impl RecordedStep {
    fn new(seq: Seq, event: Event<'_>, graph: &Graph, folders: &WorkingFolders) -> Self {
        let data = event.data();
        let role = match event.kind() {
            Kind::TaskAssigned if graph.agent(seq).is_empty() => Role::Prompt,
            Kind::LlmCalled => Role::Reply,
            Kind::ToolCalled => Role::Call,
            _ if event.is_interruption() => Role::Interruption,
            _ if event.is_client_command() => Role::ClientPrompt,
            Kind::ErrorOccurred => {
                Role::Error { is_recoverable: data.get("recoverable").and_then(Json::as_bool) }
            }
            _ => Role::Other,
        };
        let acts_as = data.get_str("acts_as");
        let is_mid_turn = event.is_mid_turn();
        let folder = folders.of_step(event).filter(|_| role == Role::Call).map(str::to_owned);
        Self {
            seq,
            role,
            is_mid_turn,
            tool: standard_tool_name(Some(graph.name(seq)), acts_as.as_deref()).to_owned(),
            folder,
            exit_code: None,
            input: None,
            text: None,
            files: Vec::new(),
        }
    }

    /// Takes in the step's own event, or an amendment of it.
    fn add(&mut self, event: Event<'_>) {
        let facts = event.facts();
        if self.role == Role::Prompt && event.marks_prompt_as_injected() {
            self.role = Role::ClientPrompt;
        }
        let names: &[&str] = match self.role {
            Role::Prompt => &["prompt"],
            Role::Reply => &["text"],
            _ => &["full_output", "error", "output", "message", "stderr"],
        };
        self.text = names.iter().find_map(|name| event.content_named(name)).or(self.text);
        self.input = event.standard_input().or(self.input);
        self.exit_code = facts.exit_code.or(self.exit_code);
        if self.role == Role::Call {
            let accesses =
                Access::list(event, facts.reads).chain(Access::list(event, facts.writes));
            self.files.extend(accesses.filter_map(|access| match access.place {
                Resource::File(path) => Some(Resource::File(path.into_owned().into())),
                Resource::PrivateFile(path) => Some(Resource::PrivateFile(path)),
                Resource::Table(_) => None,
            }));
            self.files.dedup();
        }
    }

    pub(super) fn starts_turn(&self) -> bool {
        matches!(self.role, Role::Prompt | Role::ClientPrompt) && !self.is_mid_turn
    }
}

/// The live steps of `session`, in log order.
pub(super) fn live_steps(
    session: &OpenSession,
    folders: &WorkingFolders,
) -> Result<Vec<RecordedStep>> {
    let (mut steps, mut positions) = (Vec::<RecordedStep>::new(), HashMap::default());
    session.history.scan_from(&mut Cursor::default(), |event| {
        let seq = event.seq().try_into().unwrap_or(Seq::MAX);
        let position = match event.kind() {
            Kind::StepAmended => {
                event.facts().subject.and_then(|hash| positions.get(&hash).copied())
            }
            _ if seq < session.graph.len() && session.graph.is_live(seq) => {
                positions.insert(event.hash(), steps.len());
                steps.push(RecordedStep::new(seq, event, &session.graph, folders));
                Some(steps.len() - 1)
            }
            _ => None,
        };
        if let Some(position) = position {
            steps[position].add(event);
        }
        Ok(())
    })?;
    Ok(steps)
}

/// Reads the texts of steps, and notes each step of which a text is not there.
pub(super) struct StepReader<'a> {
    pub(super) graph: &'a Graph,
    content: Content,
    unread: BTreeSet<Seq>,
}

impl<'a> StepReader<'a> {
    pub(super) fn new(graph: &'a Graph, content: Content) -> Self {
        Self { graph, content, unread: BTreeSet::new() }
    }

    fn read(&mut self, step: Seq, item: Option<ContentRef>) -> Result<Option<String>> {
        let Some(item) = item else { return Ok(None) };
        let text = self.content.text(&item)?;
        if text.is_none() {
            self.unread.insert(step);
        }
        Ok(text)
    }

    pub(super) fn text(&mut self, step: &RecordedStep) -> Result<Option<String>> {
        self.read(step.seq, step.text)
    }

    pub(super) fn input(&mut self, step: &RecordedStep) -> Result<Option<String>> {
        self.read(step.seq, step.input)
    }

    /// The names, without their folders, of the files that a call names.
    pub(super) fn file_names(&mut self, step: &RecordedStep) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for file in &step.files {
            paths.extend(match file {
                Resource::PrivateFile(item) => self.read(step.seq, Some(*item))?,
                Resource::File(path) | Resource::Table(path) => Some(path.to_string()),
            });
        }
        if step.files.is_empty() {
            // A write that failed lists no file.
            let input = self.input(step)?.unwrap_or_default();
            paths.extend(CallInput::of(&input).and_then(|input| input.string("file_path")));
        }
        let names = paths.iter().map(|path| last_part(path).to_owned());
        Ok(names.filter(|name| !name.is_empty()).collect())
    }

    /// Whether a text of `step` was asked for, and is not there.
    pub(super) fn is_unread(&self, step: Seq) -> bool {
        self.unread.contains(&step)
    }

    pub(super) fn unread_count(&self) -> usize {
        self.unread.len()
    }

    /// `step`, with the start of `words` as its quotation.
    pub(super) fn quoted(&self, step: &RecordedStep, words: Option<&str>) -> QuotedStep {
        let name = match step.role {
            Role::Prompt => "prompt",
            Role::Reply => "reply",
            _ => self.graph.name(step.seq),
        };
        QuotedStep {
            step: step.seq,
            hash: self.graph.hash(step.seq),
            name: name.to_owned(),
            quote: words.map(|words| one_line(words, QUOTE_WIDTH)).filter(|line| !line.is_empty()),
        }
    }
}
