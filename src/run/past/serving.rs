//! Serves a scanned program its kept work, and decides whether it may cause each new effect.
//!
//! An effect that happens twice is the worst that this can allow, so every doubt ends in a stop.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::history::History;
use super::work::{Status, Work, step_name};
use crate::error::excerpt;
use crate::fold::Seq;
use crate::run::identity::{Draw, Identity, StepId, WorkKind};
use crate::run::message::ReportedStep;
use crate::run::models::RequestDigests;
use crate::store::{Content, StoredItem};
use crate::text::{clip, shell_word};

/// Why a continue stops once the store fails.
pub(in crate::run) const UNRECORDED_EFFECT: &str =
    "its next effect cannot be recorded, so a later continue might repeat it";

/// The answer to a program that is about to cause an effect.
pub(in crate::run) enum Permission {
    Go,
    /// Kept effects remain, which another thread or task may be about to reach.
    Wait,
    /// The program has left the record, in this way.
    Stop(String),
}

/// What the past is served for.
enum Purpose {
    /// The effects of the steps with these names may be repeated.
    Continue {
        allowed: Vec<String>,
    },
    ExactReplay,
    /// Today's code is run, and may do nothing that the record lacks.
    RegressionTest,
}

/// The kept work of earlier runs, and how much of it this run has reached.
pub(in crate::run) struct Past {
    purpose: Purpose,
    content: Content,
    work: Vec<Work>,
    is_reached: Vec<bool>,
    /// The kept work that is not yet served, by its kind and key, in order.
    waiting: HashMap<(WorkKind, String), VecDeque<usize>>,
    /// How far into the log the work that was reached lies.
    furthest: Seq,
    /// The `reply_id` of each reply that was served.
    served_replies: HashSet<String>,
    /// The calls that were served whole.
    served_calls: HashSet<(usize, StepId)>,
    draws: HashMap<String, VecDeque<(usize, Draw)>>,
}

/// Kept work, as the scanner is told of it.
#[derive(Serialize)]
pub(in crate::run) struct Found<'a> {
    number: usize,
    /// The step to name as `same_as`.
    step: Seq,
    cost_ms: f64,
    identity: &'a Identity,
    /// Whether it was matched by its place, since what was asked has changed.
    is_by_place: bool,
    /// The items that are not as the program saw them, each with the reason.
    inexact: HashMap<&'a str, &'static str>,
    /// Whether the runs are those of an agent, or of anything else that calls a model.
    has_model_calls: bool,
    set_by: Option<&'a str>,
    given: Option<&'a str>,
}

impl Past {
    pub(in crate::run) fn for_continue(
        history: History,
        content: Content,
        allowed: Vec<String>,
    ) -> Self {
        Self::new(history, content, Purpose::Continue { allowed })
    }

    pub(in crate::run) fn for_replay(history: History, content: Content, is_current: bool) -> Self {
        let purpose = if is_current { Purpose::RegressionTest } else { Purpose::ExactReplay };
        Self::new(history, content, purpose)
    }

    fn new(
        History { work, draws: drawn, .. }: History,
        content: Content,
        purpose: Purpose,
    ) -> Self {
        let is_continue = matches!(purpose, Purpose::Continue { .. });
        let mut waiting = HashMap::<_, VecDeque<_>>::default();
        for (number, one) in work.iter().enumerate() {
            let is_offered = match one.identity.kind {
                _ if is_continue => one.is_kept(),
                // A replay runs every function that gave its own result, and meets the same failures.
                WorkKind::Call if !one.identity.is_remote => one.is_kept() && one.set_by.is_some(),
                WorkKind::Model => one.is_kept(),
                _ => one.is_kept() || one.status == Status::Unfinished,
            };
            if is_offered {
                let key = (one.identity.kind, one.identity.key.clone());
                waiting.entry(key).or_default().push_back(number);
            }
        }
        let mut draws = HashMap::<_, VecDeque<_>>::default();
        for (run, draw) in drawn {
            draws.entry(draw.place.clone()).or_default().push_back((run, draw));
        }
        Self {
            purpose,
            content,
            is_reached: vec![false; work.len()],
            work,
            waiting,
            furthest: 0,
            served_replies: HashSet::default(),
            served_calls: HashSet::default(),
            draws,
        }
    }

    pub(in crate::run) fn is_regression_test(&self) -> bool {
        matches!(self.purpose, Purpose::RegressionTest)
    }

    /// The requests of the model calls that were answered, kept or not.
    pub(in crate::run) fn requests(&self) -> Vec<RequestDigests> {
        let is_continue = matches!(self.purpose, Purpose::Continue { .. });
        let answered = self.work.iter().filter(|one| one.succeeded == Some(true));
        let wanted = answered.filter(|one| is_continue || one.is_kept());
        wanted.filter_map(|one| one.identity.request.clone()).collect()
    }

    /// The places at which times or ids were drawn.
    pub(in crate::run) fn draw_places(&self) -> Vec<&str> {
        self.draws.keys().map(String::as_str).collect()
    }

    /// The files that kept effects changed in place.
    pub(in crate::run) fn changed_files(&self) -> HashSet<&str> {
        let files = self.work.iter().filter(|one| one.is_kept()).map(|one| &*one.identity.file);
        files.filter(|file| !file.is_empty()).collect()
    }

    /// The kept work that `asked` stands for, with the bytes of its items of these `names`.
    pub(in crate::run) fn recall<'a>(
        &'a mut self,
        name: &str,
        asked: &Identity,
        names: &'a [String],
    ) -> Option<(Found<'a>, Vec<Vec<u8>>)> {
        let by_key = self.take_by_key(asked);
        let number = by_key.or_else(|| self.find_by_place(name, asked))?;
        self.is_reached[number] = true;
        let one = &self.work[number];
        self.furthest = self.furthest.max(one.seq);
        if one.is(WorkKind::Model) {
            self.served_replies.insert(one.identity.reply_id.clone());
        }
        let mut inexact = HashMap::default();
        let read = |name: &'a String| {
            let Some(item) = one.item(name) else { return Vec::new() };
            match self.content.read_original(&item) {
                Ok(StoredItem::Present(bytes)) => {
                    inexact.extend(item.masked.then_some((name.as_str(), "had a secret masked")));
                    bytes
                }
                _ => {
                    inexact.insert(name, "is not stored");
                    Vec::new()
                }
            }
        };
        let items = names.iter().map(read).collect();
        let found = Found {
            number,
            step: one.seq,
            cost_ms: one.cost_ms,
            identity: &one.identity,
            is_by_place: by_key.is_none(),
            inexact,
            has_model_calls: self.work.iter().any(|one| one.is(WorkKind::Model)),
            set_by: one.set_by.as_deref(),
            given: one.given.as_deref(),
        };
        Some((found, items))
    }

    /// The next kept work with the key of `asked`. Model calls with one conversation can differ in
    /// their system prompts, as when several agents are given one task at once.
    fn take_by_key(&mut self, asked: &Identity) -> Option<usize> {
        let queue = self.waiting.get_mut(&(asked.kind, asked.key.clone()))?;
        let is_inside_served =
            |one: &Work| one.enclosing().any(|it| self.served_calls.contains(&it));
        queue.retain(|number| !is_inside_served(&self.work[*number]));
        let system =
            |identity: &Identity| identity.request.as_ref().map(|it| it.system().to_owned());
        let has_same_system = |one: &Work| system(&one.identity) == system(asked);
        let position = queue.iter().position(|number| has_same_system(&self.work[*number]));
        let is_another_agents = || {
            let mut others = self.work.iter().filter(|one| !one.is_kept());
            let is_twin = |one: &Work| one.identity.key == asked.key && has_same_system(one);
            others.any(|one| {
                is_twin(one) && one.run == queue.front().map_or(0, |it| self.work[*it].run)
            })
        };
        let position = position.or_else(|| (!is_another_agents()).then_some(0))?;
        queue.remove(position)
    }

    /// Kept work that can only be what `asked` is, though its arguments have changed.
    ///
    /// That is an effect on the same target inside a tool call that had ended, or the one call of a
    /// function. It stays on offer by its key, in case the program asks for that too.
    fn find_by_place(&self, name: &str, asked: &Identity) -> Option<usize> {
        if !matches!(self.purpose, Purpose::Continue { .. }) || asked.is_tool_call() {
            return None;
        }
        let alike = self.work.iter().enumerate().filter(|(_, one)| {
            one.is(asked.kind) && one.identity.scope == asked.scope && one.name == name
        });
        let is_left = |(number, one): &(usize, &Work)| one.is_kept() && !self.is_reached[*number];
        match asked.kind {
            WorkKind::Call if alike.clone().count() == 1 => alike.clone().find(is_left),
            WorkKind::Request | WorkKind::Effect if self.has_ended(&asked.scope) => {
                alike.filter(is_left).find(|(_, one)| one.identity.target == asked.target)
            }
            _ => None,
        }
        .map(|(number, _)| number)
    }

    /// Whether the tool call `scope` is kept.
    fn has_ended(&self, scope: &str) -> bool {
        let is_that_call = |one: &Work| one.is(WorkKind::Call) && one.identity.key == scope;
        !scope.is_empty() && self.work.iter().any(|one| one.is_kept() && is_that_call(one))
    }

    /// Notes that the call with this `number` is served whole, so that all inside it is reached.
    pub(in crate::run) fn mark_served(&mut self, number: usize) {
        let Some(call) = self.work.get(number) else { return };
        self.served_calls.insert(call.id());
        for (one, is_reached) in self.work.iter().zip(&mut self.is_reached) {
            *is_reached |= one.enclosing().any(|it| it == call.id())
                || (call.identity.is_tool_call() && one.identity.scope == call.identity.scope);
        }
    }

    /// The next value that was drawn at `place`, outside the calls that were served whole.
    pub(in crate::run) fn next_draw(&mut self, place: &str) -> Option<String> {
        let draws = self.draws.get_mut(place)?;
        let is_needed = |(run, draw): &(usize, Draw)| {
            !draw.within.iter().any(|call| self.served_calls.contains(&(*run, *call)))
        };
        std::iter::from_fn(|| draws.pop_front()).find(is_needed).map(|(_, draw)| draw.value)
    }

    /// The kept effects that the program has yet to reach, and that may not be repeated.
    fn remaining<'a>(&'a self, allowed: &'a [String]) -> impl Iterator<Item = &'a Work> {
        let unreached = self.work.iter().zip(&self.is_reached).filter(|(_, reached)| !**reached);
        let effects = unreached.map(|(one, _)| one).filter(|one| one.identity.is_effect);
        effects.filter(move |one| one.is_kept() && !one.is_named_in(allowed))
    }

    /// Whether the program may cause an effect that it was not served.
    ///
    /// `difference` says how its first model call that was not in the record differed.
    pub(in crate::run) fn permit(
        &mut self,
        intent: &ReportedStep,
        difference: Option<&str>,
    ) -> Permission {
        let asked = intent.identity.clone().unwrap_or_default();
        let name = step_name(intent.name(), &asked, intent.texts("stack"));
        let effect = described(name, intent.name(), intent.item("about").unwrap_or_default());
        let Purpose::Continue { allowed } = &self.purpose else {
            return Permission::Stop(format!("{effect} is not in the record, or cannot be served"));
        };
        let mut names = intent.texts("stack").chain([intent.name(), &asked.tool]);
        if names.any(|name| allowed.iter().any(|it| it == name)) {
            return Permission::Go;
        }
        let stop = |reason: String| {
            let first =
                difference.map_or(String::new(), |it| format!(" First, in a model call, {it}."));
            let flag = format!("--allow-repeat {}", shell_word(name));
            Permission::Stop(format!(
                "it was about to do {effect}, {reason}.{first} {flag} permits it"
            ))
        };
        // Kept work that was found, and yet is asked for, could not be served.
        if intent.was_found || self.has_ended(&asked.scope) {
            return stop("which a kept step did, or would have, and which cannot be served".into());
        }
        // A tool that a served reply asked for is on the record, whatever its siblings have reached.
        let is_on_record = self.served_replies.contains(asked.asked_by());
        let stands_before = |kept: &&Work| match is_on_record {
            true => kept.identity.scope == asked.scope,
            false => kept.seq > self.furthest || kept.identity.target == asked.target,
        };
        let Some(kept) = self.remaining(allowed).find(stands_before) else { return Permission::Go };
        if intent.can_wait {
            return Permission::Wait;
        }
        let about = kept.item("about");
        let (step, own_name, hash) = (kept.step_name().to_owned(), kept.name.clone(), kept.hash);
        let about = about.and_then(|item| self.content.exact(&item).ok()?.ok()).unwrap_or_default();
        let kept = described(&step, &own_name, &about);
        stop(match kept == effect {
            true => format!("which the kept step {} has done already", hash.short()),
            false => format!("but the record has {kept} next, at {}", hash.short()),
        })
    }

    /// Whether the program may empty or remove `file`. What kept effects put there would be lost,
    /// since they do not happen again.
    pub(in crate::run) fn may_destroy(&self, file: &str) -> Permission {
        let Purpose::Continue { allowed } = &self.purpose else { return Permission::Go };
        match self.remaining(allowed).find(|one| one.identity.file == file) {
            Some(kept) => Permission::Stop(format!(
                "it was about to empty or remove {}, and so lose what the kept step {} put there",
                excerpt(file),
                excerpt(kept.step_name())
            )),
            None => Permission::Go,
        }
    }
}

/// An effect in words, as in `` `POST example.com` in send_mail ``.
fn described(step: &str, effect: &str, about: &[u8]) -> String {
    let about = String::from_utf8_lossy(about);
    format!("`{}` in {}", clip(if about.is_empty() { effect } else { &about }, 200), clip(step, 60))
}
