//! The actions of one session.

use foldhash::HashMap;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::action::{Action, ClassedFrom};
use super::findings::{Findings, Surroundings, Target, TargetType};
use super::intents::{OpenIntents, add_intent};
use super::places::ProjectFolder;
use super::programs::add_request;
use super::steps::{FilePath, FileUse, RecordedStep};
use super::tools::{Classifier, folder_in_context, typed_command};
use crate::analysis::CallOutcome;
use crate::analysis::scope::{Period, ScopedSession};
use crate::error::Result;
use crate::event::own::{ActionsClassed, CallStarted, Gap, GapFilled, OwnData, SourceRecord};
use crate::event::{
    ActionKind, ContentRef, Event, EventHash, Json, Kind, SessionId, standard_tool_name,
};
use crate::session::ErasedFolder;
use crate::shell::is_among;
use crate::store::Content;
use crate::store::audit_rules::AuditRules;

/// The causes of a gap after which every step is still in the log.
const GAPS_THAT_HIDE_NO_STEP: &str = "added_late files_not_recorded no_transcript output_not_found \
    spans_out_of_order subagent_without_call trace_filed_apart";
/// How many source records are searched for the project, in a log that does not name it.
const MAX_SOURCE_RECORDS: usize = 50;

/// What one session did in a period.
pub(crate) struct SessionActions {
    /// In log order.
    pub(crate) actions: Vec<Action>,
    /// How many calls were looked at, with those that took no action.
    pub(crate) calls: u64,
    /// How many of those could not be held against `secret_paths`, since their content is not there.
    pub(crate) calls_without_content: u64,
    /// Whether a write could not be placed, because the session's project is not known.
    pub(crate) lacks_project: bool,
    pub(crate) gaps: Vec<AuditGap>,
}

/// A gap in a log that may hide actions.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct AuditGap {
    pub(crate) session_id: SessionId,
    /// The `agentlog.gap`.
    pub(crate) hash: EventHash,
    pub(crate) cause: String,
}

/// What one pass over a log finds.
#[derive(Default)]
struct Scanned {
    steps: IndexMap<EventHash, RecordedStep>,
    /// By their cause, and what they are about.
    gaps: IndexMap<(String, String), EventHash>,
    /// The stand-in for each call that has no step yet, by the call's id.
    open_calls: HashMap<String, EventHash>,
    open_intents: OpenIntents,
    source_records: Vec<ContentRef>,
    /// How many of `steps` came before the log that is being read. Those are an ancestor's.
    first_of_log: usize,
}

/// The actions that `session` took in `period`. Of the `rules`, only `secret_paths` bears on them.
///
/// A step that a fork dropped is listed too, since it happened.
pub(crate) fn actions_of(
    session: &ScopedSession,
    period: Period,
    rules: &AuditRules,
    content: &mut Content,
) -> Result<SessionActions> {
    let description = session.description(content)?;
    let mut scanned = Scanned::default();
    session.scan(|event| {
        scanned.take_in(event, period, description.folders.of_step(event));
        Ok(())
    })?;
    let project = match &description.project {
        Some(project) => Some(project.clone()),
        None => scanned.project(content)?,
    };
    let mut erased_project = project.as_deref().and_then(ErasedFolder::new);
    if let Some(erased) = &mut erased_project {
        session.scan(|event| erased.take_in(event, content))?;
    }
    let session_id = session.id();
    let gaps = scanned.gaps.into_iter();
    let gaps =
        gaps.map(|((cause, _), hash)| AuditGap { session_id: session_id.clone(), hash, cause });
    let mut found = SessionActions {
        actions: Vec::new(),
        calls: 0,
        calls_without_content: 0,
        lacks_project: false,
        gaps: gaps.collect(),
    };
    let mut classifier = Classifier::default();
    let project_folder = project.as_deref().map(ProjectFolder::at);
    for mut step in scanned.steps.into_values() {
        let folder = step.folder.take();
        let surroundings = Surroundings {
            folder: folder.as_deref().or(project.as_deref()),
            project: project_folder,
            erased_project: erased_project.as_ref().filter(|it| it.was_erased_before(step.seq)),
            extra_secrets: Some(&rules.secret_paths),
        };
        let (findings, classed_from) =
            class_step(&mut step, surroundings, &mut classifier, content)?;
        found.calls += u64::from(step.is_call);
        found.calls_without_content +=
            u64::from(step.needs_content && classed_from != ClassedFrom::Content);
        found.lacks_project |=
            project.is_none() && findings.targets.iter().any(Target::is_unplaced_write);
        if !findings.kinds.is_empty() {
            found.actions.push(action_of(session_id, step, findings, classed_from));
        }
    }
    Ok(found)
}

impl Scanned {
    /// The project of a session whose log has no place, from the records and instructions that it kept.
    ///
    /// That is the first folder which they name, or the highest one above it.
    fn project(&self, content: &mut Content) -> Result<Option<String>> {
        let instructions =
            self.steps.values().filter(|step| step.context_type.as_deref() == Some("instructions"));
        let texts = instructions.filter_map(|step| step.text.as_ref()).take(MAX_SOURCE_RECORDS);
        let mut project = None::<String>;
        for item in self.source_records.iter().chain(texts) {
            let text = content.text(item)?.unwrap_or_default();
            let stated = SourceRecord::folder_in(&text);
            if let Some(folder) = stated.as_deref().or_else(|| folder_in_context(&text))
                && project.as_ref().is_none_or(|known| known.starts_with(&format!("{folder}/")))
            {
                project = Some(folder.to_owned());
            }
        }
        Ok(project)
    }

    /// Lets an `agentlog.call_started` stand for its call, until the call's own step comes.
    fn follow_open_calls(&mut self, event: Event<'_>) {
        if let Some(call) = CallStarted::of(event) {
            self.open_calls.insert(call.call_id, event.hash());
        } else if !self.open_calls.is_empty() && event.kind() == Kind::ToolCalled {
            let ids = event.facts().source_ids.into_iter().flat_map(Json::items);
            for stand_in in ids.filter_map(|id| self.open_calls.remove(&*id.as_str()?)) {
                self.steps.shift_remove(&stand_in);
            }
        }
    }

    fn take_in(&mut self, event: Event<'_>, period: Period, folder: Option<&str>) {
        let gap_key = || {
            let field = |name| event.data().get_str(name).unwrap_or_default().into_owned();
            (field("cause"), field("about"))
        };
        self.follow_open_calls(event);
        match (event.kind(), event.type_name()) {
            (Kind::StepAmended, _) => {
                let subject = event.facts().subject;
                if let Some(step) = subject.and_then(|hash| self.steps.get_mut(&hash)) {
                    step.take_in(event);
                }
            }
            (Kind::SessionForked, _) => self.first_of_log = self.steps.len(),
            (_, ActionsClassed::TYPE) => {
                let own_steps = self.steps.values_mut().skip(self.first_of_log);
                for step in own_steps.filter(|step| step.is_imported) {
                    step.kinds.get_or_insert_default();
                }
            }
            (_, Gap::TYPE) if !is_among(GAPS_THAT_HIDE_NO_STEP, &gap_key().0) => {
                self.gaps.insert(gap_key(), event.hash());
            }
            (_, GapFilled::TYPE) => drop(self.gaps.shift_remove(&gap_key())),
            (_, SourceRecord::TYPE) if self.source_records.len() < MAX_SOURCE_RECORDS => {
                self.source_records.extend(event.content_named("record"));
            }
            _ if period.contains(event.timestamp()) => {
                self.steps.extend(RecordedStep::of(event, folder).map(|step| (step.hash, step)));
            }
            _ => {}
        }
        self.open_intents.follow(event, &mut self.steps);
    }
}

/// What `step` did: the classes that were recorded for it, and whatever its content and files show.
fn class_step<'a>(
    step: &mut RecordedStep,
    surroundings: Surroundings<'a>,
    classifier: &mut Classifier,
    content: &mut Content,
) -> Result<(Findings<'a>, ClassedFrom)> {
    let mut text_of = |item: Option<ContentRef>| item.map_or(Ok(None), |item| content.text(&item));
    let (mut found, mut has_content) = (None, false);
    let command = text_of(step.command)?.or(step.stated_command.take());
    let url = text_of(step.url)?;
    if let Some((name, about)) = &step.intent {
        let about = text_of(*about)?;
        add_intent(name, about.as_deref(), found.insert(Findings::new(surroundings)));
        has_content = about.is_some();
    } else if let Some(context_type) = &step.context_type {
        let text = text_of(step.text)?;
        let typed = text.as_deref().and_then(|text| typed_command(context_type, text));
        // Of injected text, only a typed command is classed at an import.
        step.evidence.is_typed =
            typed.is_some() || step.kinds.as_ref().is_some_and(|kinds| !kinds.is_empty());
        found = typed.map(|command| classifier.command(&command, surroundings));
        has_content = text.is_some();
    } else if step.is_call && step.needs_content && command.is_none() && url.is_none() {
        let input = text_of(step.input)?;
        let tool = standard_tool_name(Some(&step.name), step.acts_as.as_deref());
        found = classifier.call(tool, input.as_deref(), surroundings);
        has_content = input.is_some();
    }
    let is_classed = found.is_some() || step.kinds.is_some();
    let mut found = found.unwrap_or_else(|| Findings::new(surroundings));
    if let Some(command) = &command {
        classifier.add_command(command, &mut found);
    }
    if let Some(request) = &url {
        let (method, address) = request.split_once(' ').unwrap_or(("GET", request));
        add_request(method, address, &mut found);
    }
    has_content |= command.is_some() || url.is_some();
    add_stated_effects(step, &mut found, content)?;
    found.kinds.extend(step.kinds.iter().flatten());
    let needs_content = step.needs_content || step.command.is_some();
    let classed_from = if has_content {
        ClassedFrom::Content
    } else if is_classed || !needs_content {
        ClassedFrom::Log
    } else {
        found.kinds.insert(ActionKind::Unknown);
        ClassedFrom::Nothing
    };
    Ok((found, classed_from))
}

/// Adds the files and the effects that the producer of `step` stated.
fn add_stated_effects(
    step: &RecordedStep,
    found: &mut Findings<'_>,
    content: &mut Content,
) -> Result<()> {
    for (path, file_use) in &step.files {
        let path = match path {
            FilePath::Stated(path) => path.clone(),
            FilePath::InContent(item) => content.text(item)?.unwrap_or("$PATH".to_owned()),
        };
        match file_use {
            FileUse::Read => found.reads(&path),
            // A file that was moved is gone from its old place.
            FileUse::Removed if !(step.is_process && step.name == "mv") => found.deletes(&path),
            FileUse::Removed | FileUse::Written => found.writes(&path),
        }
    }
    if step.has_written_database {
        let tables: Vec<_> = step.tables.iter().map(String::as_str).collect();
        found.add_all(ActionKind::DatabaseWrite, TargetType::Object, &tables);
    }
    let has_effect = |name: &str| step.effects.iter().any(|effect| effect == name);
    if (has_effect("network") || step.url.is_some()) && !found.kinds.contains(&ActionKind::Network)
    {
        found.contacts("");
    }
    if has_effect("command") && found.command.is_none() && !step.needs_content {
        found.unknown(&step.name);
    }
    Ok(())
}

fn action_of(
    session: &SessionId,
    step: RecordedStep,
    found: Findings<'_>,
    classed_from: ClassedFrom,
) -> Action {
    let (approval, approval_basis) = step.evidence.approval();
    Action {
        session_id: session.clone(),
        hash: step.hash,
        timestamp: step.timestamp,
        untimed: step.untimed,
        kinds: found.kinds.into_iter().collect(),
        approval,
        approval_basis,
        outcome: CallOutcome::new(step.outcome, step.evidence.is_refused),
        tool: if step.evidence.is_typed { "typed command".to_owned() } else { step.name },
        command: found.command,
        targets: found.targets,
        classed_from,
    }
}
