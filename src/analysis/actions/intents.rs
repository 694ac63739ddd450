//! The effects that a run declared before it caused them.
//!
//! A database write, an append and a mail are no steps, so each is listed as its intent. Any other
//! intent is listed only if its step never came, as after a kill.

use indexmap::IndexMap;

use super::findings::{Findings, TargetType};
use super::programs::add_request;
use super::script::class_script;
use super::steps::RecordedStep;
use crate::event::own::{EffectEnded, Intent, OwnData};
use crate::event::{ActionKind, Event, EventHash, Json, Kind, Outcome};
use crate::shell::{ShellParser, is_among};

/// What an intent is for, going by the name that the scanner or the proxy gave it.
#[derive(Clone, Copy)]
enum Intended<'a> {
    DatabaseWrite(&'a str),
    Append(&'a str),
    Mail,
    Command,
    Request { method: &'a str, host: &'a str },
    Other,
}

impl<'a> Intended<'a> {
    fn named(name: &'a str) -> Self {
        match name.split_once(' ') {
            Some(("write", database)) => Self::DatabaseWrite(database.trim_start_matches("with ")),
            Some(("append", rest)) => rest.strip_prefix("to ").map_or(Self::Other, Self::Append),
            Some(("send", "mail")) => Self::Mail,
            Some(("run", _)) => Self::Command,
            Some((method, host)) if is_among("POST PUT PATCH DELETE", method) => {
                Self::Request { method, host }
            }
            _ => Self::Other,
        }
    }

    /// Whether a later step tells all that the intent does.
    fn is_told_by_step(self) -> bool {
        !matches!(self, Self::DatabaseWrite(_) | Self::Append(_) | Self::Mail)
    }
}

/// Adds what the intent `name` was for. `about` is its item of that name, if the content is there.
pub(super) fn add_intent(name: &str, about: Option<&str>, found: &mut Findings<'_>) {
    match (Intended::named(name), about) {
        (Intended::DatabaseWrite(database), _) => {
            found.add(ActionKind::DatabaseWrite, TargetType::Object, database);
        }
        (Intended::Append(file), _) => {
            found.add(ActionKind::Append, TargetType::Path, &found.path_of(file));
        }
        (Intended::Mail, _) => found.changes_remotely(about.unwrap_or(name)),
        (Intended::Command, Some(line)) => {
            class_script(&mut ShellParser::default(), line, found);
            found.command = Some(line.to_owned());
        }
        (Intended::Request { method, host }, _) => add_request(method, host, found),
        (Intended::Command | Intended::Other, _) => found.unknown(name),
    }
}

/// The intents whose steps have not ended yet, in log order.
#[derive(Default)]
pub(super) struct OpenIntents(Vec<(EventHash, Intent)>);

impl OpenIntents {
    /// Takes in an event that `steps` has already been given, and brings those up to date.
    pub(super) fn follow(
        &mut self,
        event: Event<'_>,
        steps: &mut IndexMap<EventHash, RecordedStep>,
    ) {
        if let Some(intent) = Intent::of(event) {
            self.0.push((event.hash(), intent));
        } else if let Some(ended) = EffectEnded::of(event) {
            let is_its = |it: &Intent| it.intent == ended.intent && it.run_id == ended.run_id;
            let intent = self.0.iter().rfind(|(_, intent)| is_its(intent));
            if let Some(listed) = intent.and_then(|(hash, _)| steps.get_mut(hash)) {
                listed.outcome =
                    Some(if ended.success { Outcome::Succeeded } else { Outcome::Failed });
            }
        } else if !self.0.is_empty() {
            for (hash, intent) in self.take_ended_by(event) {
                let intended = Intended::named(&intent.name);
                if intended.is_told_by_step() {
                    steps.shift_remove(&hash);
                } else if let Intended::DatabaseWrite(_) = intended
                    && let Some(step) = steps.get_mut(&event.hash())
                {
                    // The write is listed already, as its intent.
                    step.has_written_database = false;
                }
            }
        }
    }

    /// Removes and returns the intents of which `event` is the result, the step or the run's end.
    fn take_ended_by(&mut self, event: Event<'_>) -> Vec<(EventHash, Intent)> {
        let facts = event.facts();
        let is_of_run = |intent: &Intent| facts.run_id.as_deref() == Some(&intent.run_id);
        if event.kind() == Kind::RunFinished {
            let ended = self.0.extract_if(.., |(_, intent)| is_of_run(intent));
            return ended.filter(|_| facts.outcome() == Some(Outcome::Succeeded)).collect();
        }
        if !event.kind().is_step() || facts.in_child_process {
            return Vec::new();
        }
        let is_result = |it: &Intent| is_of_run(it) && facts.name.as_deref() == Some(&it.name);
        if let Some(position) = self.0.iter().position(|(_, intent)| is_result(intent)) {
            return vec![self.0.remove(position)];
        }
        let stack = event.data().get("stack").into_iter().flat_map(Json::items);
        let stack: Vec<_> = stack.filter_map(Json::as_str).collect();
        self.0.extract_if(.., |(_, intent)| is_of_run(intent) && stack == intent.stack).collect()
    }
}
