//! Sends packages to agents: within the budget, with retries, and never twice for one answer.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::instructions::{answer_schema, instructions};
use crate::error::{Error, Result};
use crate::event::own::{AgentTask, ReceiptReceived, RequestOutcome, RequestSent};
use crate::event::{EventHash, Payload, Usage};
use crate::review::agents::{AgentFailure, AgentReply, AgentRequest, ReviewerWithRetries};
use crate::review::journal::Journal;
use crate::review::ledger::estimated_tokens;
use crate::review::options::Progress;
use crate::review::package::{Rejection, Untrusted, cut};
use crate::text::decode;

/// The longest wait before a retry.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// A count of tokens from here up is not believed. No real one is so large, nor could the log hold it.
const MAX_TOKENS: u64 = 1 << 40;

/// One question for an agent, which may take several rounds to answer.
pub(in crate::review) trait Dialogue {
    /// What a valid and final answer comes to.
    type Answer;

    const TASK: AgentTask;

    /// Whether the package has nodes, which the agent can cite and ask for more of.
    fn shows_nodes(&self) -> bool;

    /// The package for the next round, which says why the last answer was refused if it was.
    fn package(&self, rejected: Option<Rejection>) -> serde_json::Result<Value>;

    /// Holds an answer to the package. It must depend on nothing but the log.
    fn read_answer(&mut self, journal: &Journal<'_>, answer: &str) -> Result<Turn<Self::Answer>>;
}

/// How one round of a [`Dialogue`] ended.
pub(in crate::review) enum Turn<T> {
    Done(T),
    /// The agent asked for more evidence, and the next package has that.
    AskedForMore,
    /// What is wrong with the answer, worded for the agent.
    Rejected(String),
}

/// How a whole [`Dialogue`] ended.
pub(in crate::review) enum Exchange<T> {
    Answered {
        answer: T,
        /// The event that records the answer.
        receipt: EventHash,
    },
    /// The agent failed, or gave no valid answer, as often as it may.
    NoAnswer(String),
    /// The next request would have passed the budget, and was not sent.
    OverBudget,
}

/// Carries dialogues to agents, and records each request and receipt in the journal.
pub(in crate::review) struct Messenger<'a> {
    token_budget: u64,
    /// How many refused answers are asked for again, in one dialogue.
    receipt_retries: u32,
    is_over_budget: bool,
    progress: Progress<'a>,
}

/// One round's message to an agent, masked as it is stored.
struct Message {
    task: AgentTask,
    agent_name: String,
    instructions: String,
    schema: String,
    package: Payload,
}

/// How sending a message ended, after any retries.
enum Delivery {
    Replied(AgentReply, SentRequest),
    Failed(String),
    OverBudget,
}

/// A request that was recorded and sent, and now needs its receipt.
struct SentRequest {
    hash: EventHash,
    duration: Duration,
}

impl<'a> Messenger<'a> {
    pub(in crate::review) fn new(
        token_budget: u64,
        receipt_retries: u32,
        progress: Progress<'a>,
    ) -> Self {
        Self { token_budget, receipt_retries, is_over_budget: false, progress }
    }

    /// Whether a request has been held back for the budget.
    pub(in crate::review) fn is_over_budget(&self) -> bool {
        self.is_over_budget
    }

    /// What to tell the user, if a request has been held back for the budget.
    pub(in crate::review) fn budget_problem(&self) -> Option<String> {
        self.is_over_budget.then(|| format!("the budget of {} tokens is spent", self.token_budget))
    }

    /// Tells the user what is about to be asked.
    pub(in crate::review) fn announce(&self, line: &str) {
        (self.progress)(line);
    }

    /// Takes `dialogue` to its end. An answer that the open review has recorded is read from the log.
    pub(in crate::review) fn exchange<D: Dialogue>(
        &mut self,
        journal: &mut Journal<'_>,
        agent: &ReviewerWithRetries,
        dialogue: &mut D,
    ) -> Result<Exchange<D::Answer>> {
        let mut rejected = None;
        let mut rejected_answers = 0;
        loop {
            let package = dialogue.package(rejected.take()).map_err(Error::encoding)?;
            let message = Message::new(journal, agent, D::TASK, dialogue.shows_nodes(), package)?;
            let (turn, receipt) = match message.recorded_answer(journal)? {
                Some((answer, receipt)) => {
                    (dialogue.read_answer(journal, &decode(&answer))?, receipt)
                }
                None => match self.send(journal, agent, &message)? {
                    Delivery::Replied(reply, sent) => {
                        receive(journal, dialogue, &message, reply, &sent)?
                    }
                    Delivery::Failed(problem) => return Ok(Exchange::NoAnswer(problem)),
                    Delivery::OverBudget => return Ok(Exchange::OverBudget),
                },
            };
            let problem = match turn {
                Turn::Done(answer) => return Ok(Exchange::Answered { answer, receipt }),
                Turn::AskedForMore => continue,
                Turn::Rejected(problem) => problem,
            };
            let (name, excerpt) = (&message.agent_name, cut(&problem, 500));
            if rejected_answers >= self.receipt_retries {
                return Ok(Exchange::NoAnswer(format!("{name} gave no valid answer: {excerpt}")));
            }
            rejected_answers += 1;
            self.announce(&format!("the answer of {name} is refused: {excerpt}"));
            rejected = Some(Rejection {
                answers: rejected_answers,
                problem: Untrusted::new(cut(&problem, 1000)),
            });
        }
    }

    /// Sends `message` until the agent replies, its retries are used up, or the budget is.
    fn send(
        &mut self,
        journal: &mut Journal<'_>,
        agent: &ReviewerWithRetries,
        message: &Message,
    ) -> Result<Delivery> {
        let name = &message.agent_name;
        let mut retries_left = agent.retries;
        let mut backoff = agent.backoff;
        loop {
            let tokens_after =
                journal.ledger.spent().tokens().saturating_add(estimated_tokens(message.bytes()));
            if tokens_after > self.token_budget {
                tracing::debug!(tokens_after, budget = self.token_budget, "a request is held back");
                self.is_over_budget = true;
                return Ok(Delivery::OverBudget);
            }
            let (result, sent) = message.send_once(journal, agent)?;
            let failure = match result {
                Ok(reply) => return Ok(Delivery::Replied(reply, sent)),
                Err(failure) => failure,
            };
            let problem = record_failure(journal, message, &sent, &failure)?;
            let retry_after = match failure {
                AgentFailure::Permanent(error) => {
                    let hint = error.advice().unwrap_or("check the agent's settings");
                    return Err(Error::refused(problem).hint(hint).caused_by(error));
                }
                AgentFailure::Stopped { .. } => {
                    return Ok(Delivery::Failed(format!("{name} gave no whole answer: {problem}")));
                }
                _ if retries_left == 0 => {
                    return Ok(Delivery::Failed(format!("{name} did not answer: {problem}")));
                }
                AgentFailure::Transient { retry_after, .. } => retry_after,
                AgentFailure::TimedOut(_) => None,
            };
            let wait = retry_after.unwrap_or_default().max(backoff).min(MAX_WAIT);
            self.announce(&format!(
                "{name} did not answer: {problem}; trying again in {}",
                humantime::format_duration(wait)
            ));
            std::thread::sleep(wait);
            retries_left -= 1;
            backoff = wait * 2;
        }
    }
}

impl Message {
    fn new(
        journal: &Journal<'_>,
        agent: &ReviewerWithRetries,
        task: AgentTask,
        shows_nodes: bool,
        mut package: Value,
    ) -> Result<Self> {
        journal.masker().mask_value(&mut package);
        Ok(Self {
            task,
            agent_name: journal.mask(&agent.name),
            instructions: instructions(task, shows_nodes),
            schema: answer_schema(task, shows_nodes),
            package: journal.payload("package", package.to_string())?,
        })
    }

    fn bytes(&self) -> u64 {
        (self.instructions.len() + self.schema.len() + self.package.bytes.len()) as u64
    }

    /// What this agent has already answered to this package in the open review, and the receipt's hash.
    fn recorded_answer(&self, journal: &Journal<'_>) -> Result<Option<(Vec<u8>, EventHash)>> {
        let Some(review) = &journal.ledger.open_review else { return Ok(None) };
        let mut ids = journal.ids_of(self.package.digest)?.into_iter();
        let Some(recorded) = ids.find_map(|id| review.answer_to(&self.agent_name, id)) else {
            return Ok(None);
        };
        tracing::debug!(task = self.task.name(), receipt = %recorded.receipt, "the log has the answer");
        Ok(journal.bytes(&recorded.answer)?.map(|answer| (answer, recorded.receipt)))
    }

    /// Records the request, and then makes it.
    fn send_once(
        &self,
        journal: &mut Journal<'_>,
        agent: &ReviewerWithRetries,
    ) -> Result<(Result<AgentReply, AgentFailure>, SentRequest)> {
        let content = vec![
            journal.payload("instructions", &self.instructions)?,
            journal.payload("schema", &self.schema)?,
            self.package.clone(),
        ];
        let request =
            RequestSent { task: self.task, agent: self.agent_name.clone(), bytes: self.bytes() };
        let hash = journal.record(&request, content)?;
        tracing::debug!(task = self.task.name(), bytes = request.bytes, "asking an agent");
        let start = Instant::now();
        let result = agent.agent.answer(&AgentRequest {
            task: self.task,
            instructions: &self.instructions,
            schema: &self.schema,
            package: &String::from_utf8_lossy(&self.package.bytes),
        });
        Ok((result, SentRequest { hash, duration: start.elapsed() }))
    }

    fn receipt(
        &self,
        sent: &SentRequest,
        outcome: RequestOutcome,
        usage: Option<Usage>,
    ) -> ReceiptReceived {
        ReceiptReceived {
            task: self.task,
            agent: self.agent_name.clone(),
            bytes: self.bytes(),
            request: sent.hash,
            duration_ms: sent.duration.as_millis() as u64,
            outcome,
            usage,
        }
    }
}

/// Records the receipt of a request that got no answer. Returns the problem, masked and cut short.
fn record_failure(
    journal: &mut Journal<'_>,
    message: &Message,
    sent: &SentRequest,
    failure: &AgentFailure,
) -> Result<String> {
    let no_tokens = Some(Usage { input: Some(0), output: Some(0), ..Usage::default() });
    let (problem, outcome, usage) = match failure {
        // It may well have been paid for, so it keeps its estimate.
        AgentFailure::TimedOut(problem) => (problem.clone(), RequestOutcome::TimedOut, None),
        AgentFailure::Transient { problem, .. } => {
            (problem.clone(), RequestOutcome::NoAnswer, no_tokens)
        }
        AgentFailure::Stopped { problem, usage } => {
            (problem.clone(), RequestOutcome::NoAnswer, *usage)
        }
        AgentFailure::Permanent(error) => (error.to_string(), RequestOutcome::NoAnswer, no_tokens),
    };
    // It is masked before it is cut: half a secret would not be recognised.
    let problem = cut(&journal.mask(&problem), 500);
    let content = vec![journal.payload("problem", &problem)?];
    journal.record(&message.receipt(sent, outcome, usage), content)?;
    Ok(problem)
}

/// Has `dialogue` read a reply, and records the receipt. Returns the turn and the receipt's hash.
///
/// The answer is read as it is stored, masked, so that a restart reads the same.
fn receive<D: Dialogue>(
    journal: &mut Journal<'_>,
    dialogue: &mut D,
    message: &Message,
    reply: AgentReply,
    sent: &SentRequest,
) -> Result<(Turn<D::Answer>, EventHash)> {
    let is_believable =
        |usage: &Usage| usage.buckets().into_iter().flatten().all(|count| count < MAX_TOKENS);
    let usage = reply.usage.filter(is_believable).unwrap_or(Usage {
        input: Some(estimated_tokens(message.bytes())),
        output: Some(estimated_tokens(reply.answer.len() as u64)),
        estimated: true,
        ..Usage::default()
    });
    let answer = journal.payload("answer", reply.answer)?;
    let turn = dialogue.read_answer(journal, &decode(&answer.bytes))?;
    let mut content = vec![answer, message.package.clone()];
    let outcome = match &turn {
        Turn::Done(_) => RequestOutcome::Accepted,
        Turn::AskedForMore => RequestOutcome::Asked,
        Turn::Rejected(problem) => {
            content.push(journal.payload("problem", problem)?);
            RequestOutcome::Rejected
        }
    };
    tracing::debug!(?outcome, duration = ?sent.duration, "the agent answered");
    let receipt = journal.record(&message.receipt(sent, outcome, Some(usage)), content)?;
    Ok((turn, receipt))
}
