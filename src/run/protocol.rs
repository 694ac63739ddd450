//! Listens to a running scanner until its script ends, and answers what it asks.

use std::io::{BufReader, Read, Write};

use serde_json::{Value, json};

use super::earlier_requests::EarlierRequests;
use super::exit::{RunExit, wait_for_exit_code};
use super::launch::ScannerProcess;
use super::message::{ReportedStep, ScannerMessage};
use super::models::{Reply, RequestDigests, RequestReader, api_at};
use super::past::{Past, Permission, UNRECORDED_EFFECT};
use super::reuse::ReuseCandidates;
use super::signals::SignalGuard;
use crate::error::Result;

/// Takes what a scanner reports: its sources, files, variables, steps and effects.
pub(super) trait Listener {
    fn report(&mut self, message: ScannerMessage);

    /// Returns once the intent is durable, or with `false` once it cannot be.
    fn report_intent(&mut self, intent: ReportedStep) -> bool;
}

/// What a scanner may be told of earlier runs.
#[derive(Default)]
pub(super) struct EarlierWork<'a> {
    /// The steps that a run may reuse. Once they cannot be read, none is offered.
    pub(super) candidates: Option<ReuseCandidates<'a>>,
    /// What a continue or a replay is served.
    pub(super) past: Option<Past>,
    pub(super) requests: EarlierRequests,
}

impl From<Past> for EarlierWork<'_> {
    fn from(past: Past) -> Self {
        Self { candidates: None, requests: EarlierRequests::new(past.requests()), past: Some(past) }
    }
}

/// A line of JSON, and the items whose bytes follow it.
struct Answer(Value, Vec<Vec<u8>>);

impl From<Value> for Answer {
    fn from(line: Value) -> Self {
        Self(line, Vec::new())
    }
}

/// Serves the scanner until the script ends.
pub(super) fn serve_scanner(
    scanner: ScannerProcess,
    earlier: EarlierWork<'_>,
    listener: &mut dyn Listener,
) -> Result<RunExit> {
    let ScannerProcess { child, from_scanner, mut to_scanner } = scanner;
    let signals = SignalGuard::forward_to(&child);
    let exit = serve_pipes(from_scanner, &mut to_scanner, earlier, listener);
    // A scanner that is still sending finds the pipe closed, and leaves the script alone.
    drop(to_scanner);
    let exit_code = wait_for_exit_code(child)?;
    Ok(RunExit {
        exit_code,
        is_exit_unknown: false,
        interrupted: signals.was_interrupted(),
        ..exit
    })
}

/// Serves a scanner until it has sent its last message. The exit code is the one that it expects.
pub(super) fn serve_pipes(
    from_scanner: impl Read,
    to_scanner: &mut impl Write,
    earlier: EarlierWork<'_>,
    listener: &mut dyn Listener,
) -> RunExit {
    let mut from_scanner = BufReader::with_capacity(64 << 10, from_scanner);
    let mut host = Host {
        earlier,
        listener,
        requests: RequestReader::default(),
        last_request: Vec::new(),
        exit: RunExit { is_exit_unknown: true, ..RunExit::default() },
    };
    loop {
        let message = match ScannerMessage::read(&mut from_scanner) {
            Ok(Some(ScannerMessage::End { faults, exit_code })) => {
                (host.exit.exit_code, host.exit.is_exit_unknown) = (exit_code, false);
                host.exit.faults.extend(faults);
                break;
            }
            Ok(Some(message)) => message,
            Ok(None) => break,
            Err(cause) => {
                host.exit.faults.push(format!("the scanner's message is unreadable: {cause}"));
                host.exit.is_incomplete = true;
                break;
            }
        };
        if let Some(Answer(mut line, items)) = host.take(message) {
            line["sizes"] = items.iter().map(Vec::len).collect();
            let line = format!("{line}\n").into_bytes();
            // A script that has died needs no answer.
            let _ = [&line].into_iter().chain(&items).try_for_each(|it| to_scanner.write_all(it));
        }
    }
    host.exit
}

/// This side of the pipes to one scanner.
struct Host<'a, 'l> {
    earlier: EarlierWork<'a>,
    listener: &'l mut dyn Listener,
    requests: RequestReader,
    /// The body that the scanner last asked about. It may be long, so its step does not send it again.
    last_request: Vec<u8>,
    exit: RunExit,
}

impl Host<'_, '_> {
    /// Acts on a message, and answers it if it is a question.
    fn take(&mut self, message: ScannerMessage) -> Option<Answer> {
        let past = self.earlier.past.as_mut();
        Some(match message {
            ScannerMessage::Ready { python, watched } => {
                tracing::debug!(%python, watched, "the scanner is ready");
                (self.exit.python_version, self.exit.watched) = (Some(python), watched);
                return None;
            }
            ScannerMessage::Find { name, keys } => {
                let found = self.ask_candidates(|all| Ok(json!(all.find(&name, &keys)?)));
                json!({ "found": found.unwrap_or(json!([])) }).into()
            }
            ScannerMessage::Fetch { step, names } => {
                match self.ask_candidates(|all| all.fetch(step, &names)) {
                    Some(Ok(items)) => Answer(json!({}), items),
                    Some(Err(problem)) => json!({ "problem": problem }).into(),
                    None => json!({ "problem": "the store cannot be read" }).into(),
                }
            }
            ScannerMessage::Request { url, bytes, .. } => {
                let answer = self.read_request(&url, &bytes);
                self.last_request = bytes;
                answer
            }
            ScannerMessage::Step(mut step) if step.has_last_request => {
                step.add_item("request", std::mem::take(&mut self.last_request));
                self.listener.report(ScannerMessage::Step(step));
                return None;
            }
            ScannerMessage::Reply { url, bytes, .. } => {
                json!({ "reply": api_at(&url).map(|(api, _)| Reply::read(api, &bytes)) }).into()
            }
            ScannerMessage::Recall { name, identity, names } => {
                match past.and_then(|past| past.recall(&name, &identity, &names)) {
                    Some((found, items)) => Answer(json!({ "found": found }), items),
                    None => json!({ "found": null }).into(),
                }
            }
            ScannerMessage::Served { number } => {
                past?.mark_served(number);
                return None;
            }
            ScannerMessage::Draw { place } => {
                json!({ "value": past.and_then(|past| past.next_draw(&place)) }).into()
            }
            ScannerMessage::Destroy { file } => {
                let permission = past.map_or(Permission::Go, |past| past.may_destroy(&file));
                self.tell(permission)
            }
            ScannerMessage::Stop { reason } => {
                self.exit.stopped.get_or_insert(reason);
                return None;
            }
            ScannerMessage::Intent(intent) => self.answer_intent(intent),
            spawning @ ScannerMessage::Spawning { .. } => {
                self.listener.report(spawning);
                json!({}).into()
            }
            report => {
                self.listener.report(report);
                return None;
            }
        })
    }

    /// `None` if there are no candidates, or if they turn out to be unreadable.
    fn ask_candidates<T>(
        &mut self,
        ask: impl FnOnce(&mut ReuseCandidates<'_>) -> Result<T>,
    ) -> Option<T> {
        let answer = ask(self.earlier.candidates.as_mut()?);
        if let Err(error) = &answer {
            self.exit.faults.push(format!("earlier steps cannot be read: {error}"));
            self.earlier.candidates = None;
        }
        answer.ok()
    }

    /// Says which model a request calls, if any, and how it differs from that of an earlier run.
    fn read_request(&mut self, url: &str, body: &[u8]) -> Answer {
        let Some(request) = self.requests.read(url, body) else { return json!({}).into() };
        let digests = RequestDigests::of(&request);
        let comparison = self.earlier.requests.compare(&digests);
        if self.earlier.past.as_ref().is_some_and(Past::is_regression_test)
            && let Some(difference) = comparison.as_ref().and_then(|it| it.difference.as_ref())
        {
            return self
                .tell(Permission::Stop(format!("in a call of {}, {difference}", request.model)));
        }
        json!({ "model": request.model, "digests": digests, "earlier": comparison }).into()
    }

    fn answer_intent(&mut self, intent: ReportedStep) -> Answer {
        let Some(past) = &mut self.earlier.past else {
            self.listener.report_intent(intent);
            return self.tell(Permission::Go);
        };
        let permission = match past.permit(&intent, self.earlier.requests.first_difference()) {
            Permission::Go if !self.listener.report_intent(intent) => {
                Permission::Stop(UNRECORDED_EFFECT.to_owned())
            }
            permission => permission,
        };
        self.tell(permission)
    }

    fn tell(&mut self, permission: Permission) -> Answer {
        match permission {
            Permission::Go => json!({}).into(),
            Permission::Wait => json!({ "wait": true }).into(),
            Permission::Stop(reason) => {
                self.exit.stopped.get_or_insert(reason);
                json!({ "stop": true }).into()
            }
        }
    }
}
