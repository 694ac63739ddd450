//! What people said to an agent in a session, what it said last, and how the session ends.

use foldhash::HashSet;

use super::description::command_as_typed;
use crate::error::Result;
use crate::event::{ContentId, ContentRef, Event, EventHash, Kind, Outcome, Timestamp};
use crate::fold::Seq;
use crate::session::OpenSession;
use crate::store::Content;

/// The words of a session, without the steps that a fork dropped and the talk among its agents.
#[derive(Default)]
pub(crate) struct Conversation {
    /// What people said, in order.
    pub(crate) said: Vec<Said>,
    /// The last thing that the main agent said.
    pub(crate) last_reply: Option<Said>,
    /// How the record ends, and the event that shows it.
    pub(crate) ending: Option<(Ending, EventHash)>,
}

/// One thing that was said.
pub(crate) struct Said {
    pub(crate) hash: EventHash,
    /// `None` if the source has no times.
    pub(crate) time: Option<Timestamp>,
    pub(crate) kind: SaidKind,
    /// `None` if there were no words, or they cannot be read.
    pub(crate) text: Option<String>,
}

/// On what occasion something was said.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SaidKind {
    Prompt,
    /// A message that was typed while the agent worked.
    WhileWorking,
    /// Such a message, which the model never got.
    Undelivered,
    /// A command to the client, such as `/review`.
    Command,
    /// An answer to a question of the agent's.
    Answer,
    /// The reason for refusing a call.
    ReasonForRefusal,
    Interruption,
    /// The agent's own words.
    Reply,
}

/// What the last step of the main agent, or the last run, came to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Replied,
    PromptUnanswered,
    Interrupted,
    Error,
    /// It is a call, and no reply follows.
    InMidWork,
    RunSucceeded,
    RunFailed,
    RunUnfinished,
}

impl Conversation {
    /// Reads it from the events of `session`, starting with the one numbered `first_seq`.
    pub(crate) fn of(session: &OpenSession, content: &mut Content, first_seq: u64) -> Result<Self> {
        let mut reader = Reader {
            session,
            content,
            conversation: Self::default(),
            run_prompts: RunPrompts::default(),
        };
        let mut last_reply = None;
        session.history.scan(|event| {
            let seq = event.seq() as Seq;
            if session.graph.is_dropped(seq) || event.seq() < first_seq {
                return Ok(());
            }
            let facts = event.facts();
            if event.kind() == Kind::ToolCalled {
                reader.read_answer(event)?;
            }
            if facts.is_of_subagent() || facts.is_in_call {
                return Ok(());
            }
            let is_typed = reader.read_message(event)?;
            if event.kind() == Kind::LlmCalled && reader.item(event, "text")?.is_some() {
                last_reply = Some(event.to_owned());
            }
            let ending =
                ending_at(event).filter(|ending| is_typed || *ending != Ending::PromptUnanswered);
            reader.conversation.ending =
                ending.map(|it| (it, event.hash())).or(reader.conversation.ending);
            Ok(())
        })?;
        if let Some(reply) = last_reply {
            let text = reader.text(reply.get(), "text")?;
            reader.conversation.last_reply = Some(Said::new(reply.get(), SaidKind::Reply, text));
        }
        Ok(reader.conversation)
    }
}

impl Said {
    fn new(event: Event<'_>, kind: SaidKind, text: Option<String>) -> Self {
        let time = (!event.facts().untimed).then(|| event.timestamp());
        Self { hash: event.hash(), time, kind, text }
    }
}

/// Gathers a conversation from one event after another.
struct Reader<'a> {
    session: &'a OpenSession,
    content: &'a mut Content,
    conversation: Conversation,
    run_prompts: RunPrompts,
}

/// The prompts that runs have sent to models.
#[derive(Default)]
struct RunPrompts {
    all: HashSet<ContentId>,
    /// The first of them, and the run that sent it.
    opening: Option<(ContentId, String)>,
}

impl RunPrompts {
    /// Takes in the prompt of `step`, and says whether it is only an earlier one again: that of a
    /// served call, or the opening, sent by a later run.
    fn is_repeated_by(&mut self, step: Event<'_>) -> bool {
        let facts = step.facts();
        let Some((prompt, run)) = step.content_named("prompt").zip(facts.run_id) else {
            return false;
        };
        let is_known = !self.all.insert(prompt.id);
        let (opening, first_run) = self.opening.get_or_insert_with(|| (prompt.id, run.to_string()));
        is_known && (facts.reused || (*opening == prompt.id && *first_run != run))
    }
}

impl Reader<'_> {
    /// Takes in `event` if a person typed it, and says whether one did.
    fn read_message(&mut self, event: Event<'_>) -> Result<bool> {
        let (kind, text) = match event.kind() {
            _ if event.is_interruption() => (SaidKind::Interruption, None),
            _ if event.is_client_command() => {
                match self.text(event, "text")?.as_deref().and_then(command_as_typed) {
                    Some(command) => (SaidKind::Command, Some(command)),
                    None => return Ok(false),
                }
            }
            kind if !kind.is_step() || event.content_named("prompt").is_none() => {
                return Ok(false);
            }
            _ if self.was_injected(event)? => return Ok(false),
            _ if self.run_prompts.is_repeated_by(event) => return Ok(false),
            _ if event.type_name() == "message_queued" => {
                (SaidKind::Undelivered, self.text(event, "prompt")?)
            }
            _ if event.is_mid_turn() => (SaidKind::WhileWorking, self.text(event, "prompt")?),
            _ => (SaidKind::Prompt, self.text(event, "prompt")?),
        };
        self.conversation.said.push(Said::new(event, kind, text));
        Ok(true)
    }

    /// Takes in what a person said in the result of `call`, in the words in which Claude Code passes that on.
    fn read_answer(&mut self, call: Event<'_>) -> Result<()> {
        let (graph, step) = (&self.session.graph, call.seq() as Seq);
        if graph.is_refused(step) {
            let output = self.text(call, "output")?.unwrap_or_default();
            if let Some(reason) = reason_for_refusal(&output) {
                self.conversation.said.push(Said::new(
                    call,
                    SaidKind::ReasonForRefusal,
                    Some(reason.into()),
                ));
            }
        } else if graph.name(step) == "AskUserQuestion"
            && graph.outcome(step) == Some(Outcome::Succeeded)
        {
            let answers = self.text(call, "output")?.map(|output| answers_in(&output).to_owned());
            self.conversation.said.push(Said::new(call, SaidKind::Answer, answers));
        }
        Ok(())
    }

    /// Whether a later import found that nobody typed this prompt.
    fn was_injected(&self, prompt: Event<'_>) -> Result<bool> {
        let events = self.session.with_amendments(prompt.seq() as Seq)?;
        Ok(events.iter().any(|event| event.get().marks_prompt_as_injected()))
    }

    /// The item `name` of a step, or of its latest amendment that has one.
    fn item(&self, step: Event<'_>, name: &str) -> Result<Option<ContentRef>> {
        let mut item = step.content_named(name);
        for amendment in self.session.amendments_of(step.seq() as Seq) {
            item = self.session.event(amendment)?.get().content_named(name).or(item);
        }
        Ok(item)
    }

    fn text(&mut self, step: Event<'_>, name: &str) -> Result<Option<String>> {
        self.item(step, name)?.map_or(Ok(None), |item| self.content.text(&item))
    }
}

/// What a person said on refusing a call, from its `output` in Claude Code's words.
pub(crate) fn reason_for_refusal(output: &str) -> Option<&str> {
    Some(output.split_once("the user said:")?.1.trim())
}

/// What a person answered, from the `output` of Claude Code's `AskUserQuestion`.
pub(crate) fn answers_in(output: &str) -> &str {
    let answers = output.trim_start_matches("User has answered your questions:");
    answers.split(" You can now continue").next().unwrap_or_default().trim()
}

/// How a record ends if `event` is the last thing in it. `None` if the event says nothing of that.
fn ending_at(event: Event<'_>) -> Option<Ending> {
    let facts = event.facts();
    Some(match event.kind() {
        Kind::RunStarted => Ending::RunUnfinished,
        Kind::RunFinished if facts.outcome() == Some(Outcome::Succeeded) => Ending::RunSucceeded,
        Kind::RunFinished => Ending::RunFailed,
        _ if facts.run_id.is_some() => return None,
        _ if event.is_interruption() => Ending::Interrupted,
        Kind::TaskAssigned => Ending::PromptUnanswered,
        Kind::ErrorOccurred => Ending::Error,
        Kind::ToolCalled
            if event.data().get("ends_turn").is_some()
                && facts.outcome() != Some(Outcome::Failed) =>
        {
            Ending::Replied
        }
        Kind::ToolCalled => Ending::InMidWork,
        Kind::LlmCalled => Ending::Replied,
        _ => return None,
    })
}
