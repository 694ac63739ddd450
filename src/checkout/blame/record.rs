//! What the sessions in question say of files: their steps, and each mention of each path.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::paths::{as_recorded, normalised, placed};
use super::shell::{HereDocument, Script};
use crate::error::Result;
use crate::event::own::ContentCopied;
use crate::event::{ContentId, ContentRef, Digest, Effects, Machine};
use crate::fold::{FileNote, FileRole, FileStep, FileStepsFold, NotedPath, Seq};
use crate::shell::CallInput;
use crate::store::{Content, Store};
use crate::text::paths::{is_absolute, last_part};

/// The steps of one session that bear on files.
pub(crate) struct SessionSteps {
    pub(crate) fold: FileStepsFold,
    /// The `seq` of its first event that is not also read from an ancestor.
    pub(crate) first_seq: Seq,
    /// The steps that a fork has dropped, in log order.
    pub(crate) dropped: Vec<Seq>,
}

/// Says where a session worked. It is asked only about those that wrote a file in question.
pub(crate) trait Places {
    /// The folder that the agent of `step` was in, if that is known.
    fn folder_of(&self, step: StepId) -> Option<String>;

    /// The folder in which a session began, if that is known.
    fn project_of(&self, session: usize) -> Option<String>;

    /// The Git branches that a session is known to have been on.
    fn branches_of(&self, session: usize) -> Vec<String>;
}

/// A step, by its session's index and its own among that session's [`FileStep`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct StepId {
    pub(crate) session: usize,
    pub(crate) index: usize,
}

/// One thing that a step says of one file.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub(super) step: StepId,
    pub(super) kind: MentionKind,
}

#[derive(Clone, Copy)]
pub(super) enum MentionKind {
    /// The entry with this index in the step's `files`.
    Note(usize),
    /// The entry with this index in [`FileRecord::here_documents`].
    HereDocument(usize),
    /// The input of a file tool, in a format whose importer does not list what a call wrote.
    Input,
}

/// All that some sessions say of files.
pub(crate) struct FileRecord<'a> {
    pub(super) sessions: &'a [SessionSteps],
    pub(super) places: &'a dyn Places,
    pub(super) content: Content,
    /// The mentions of each file, by its whole path, in the order of the sessions and their logs.
    pub(super) mentions: BTreeMap<String, Vec<Mention>>,
    pub(super) here_documents: Vec<HereDocument>,
    /// The steps that wrote a file whose path is not in the store, or cannot be worked out.
    pub(super) unplaced: Vec<StepId>,
    /// The commands that have the word `git`.
    pub(super) git_commands: Vec<StepId>,
}

impl<'a> FileRecord<'a> {
    /// Reads the paths that `sessions` name. It reads no file's text.
    pub(crate) fn read(
        store: &Store,
        sessions: &'a [SessionSteps],
        places: &'a dyn Places,
    ) -> Result<Self> {
        let mut record = Self {
            sessions,
            places,
            content: store.content(),
            mentions: BTreeMap::new(),
            here_documents: Vec::new(),
            unplaced: Vec::new(),
            git_commands: Vec::new(),
        };
        let store_project = store.project().ok().map(|path| path.to_string_lossy().into_owned());
        let mut texts = HashMap::default();
        for id in record.step_ids() {
            record.add_notes(id, store_project.as_deref(), &mut texts)?;
            record.add_unlisted_write(id)?;
        }
        Ok(record)
    }

    /// Reads the commands that started by `until`, for what they wrote to files with these `names`.
    pub(super) fn read_commands(&mut self, names: &[&str], until: i64) -> Result<()> {
        for id in self.step_ids() {
            let step = self.step(id);
            if step.started > until || !Effects::of_tool(&step.name).runs_commands() {
                continue;
            }
            let Some(input) = self.text(step.input)? else { continue };
            if input.contains("git") {
                self.git_commands.push(id);
            }
            let may_write = step.succeeded == Some(true)
                && input.contains("<<")
                && (input.contains(ContentCopied::MARKER)
                    || names.iter().any(|name| input.contains(last_part(name))));
            if let Some(script) = may_write.then(|| Script::in_input(&input)).flatten() {
                self.add_here_documents(id, script.here_documents);
            }
        }
        Ok(())
    }

    fn add_here_documents(&mut self, step: StepId, documents: Vec<HereDocument>) {
        for document in documents {
            let path = normalised(self.places.folder_of(step).as_deref(), &document.path);
            if !is_absolute(&path) {
                self.unplaced.push(step);
                continue;
            }
            let kind = MentionKind::HereDocument(self.here_documents.len());
            self.mentions.entry(path).or_default().push(Mention { step, kind });
            self.here_documents.push(document);
        }
    }

    /// Adds the files of a step. `texts` has the paths and folders that have been read, by their items.
    fn add_notes(
        &mut self,
        id: StepId,
        store_project: Option<&str>,
        texts: &mut HashMap<ContentId, Option<String>>,
    ) -> Result<()> {
        let step = self.step(id);
        let mut read = |item: ContentRef, parse: fn(String) -> Option<String>| -> Result<_> {
            if let Some(text) = texts.get(&item.id) {
                return Ok(text.clone());
            }
            let text = self.content.text(&item)?.and_then(parse);
            texts.insert(item.id, text.clone());
            Ok(text)
        };
        let root_of = |text: String| Some(serde_json::from_str::<Machine>(&text).ok()?.root);
        let machine = step.run.and_then(|run| run.machine);
        let root = machine.map(|item| read(item, root_of)).transpose()?.flatten();
        for (index, note) in step.files.iter().enumerate() {
            let path = match &note.path {
                NotedPath::InLog(path) => Some(normalised(root.as_deref().or(store_project), path)),
                NotedPath::InContent(item) => read(*item, |path| Some(normalised(None, &path)))?,
            };
            let mention = Mention { step: id, kind: MentionKind::Note(index) };
            match path.map(|path| placed(id.session, path)) {
                Some(path) => self.mentions.entry(path).or_default().push(mention),
                None if note.role == FileRole::Written => self.unplaced.push(id),
                None => {}
            }
        }
        Ok(())
    }

    /// Adds the file of a file tool that succeeded, if its step does not list one.
    fn add_unlisted_write(&mut self, id: StepId) -> Result<()> {
        let step = self.step(id);
        let is_unlisted = step.succeeded == Some(true)
            && step.run.is_none()
            && Effects::of_tool(&step.name).changes_named_files()
            && step.files.iter().all(|note| note.role != FileRole::Written);
        if !is_unlisted {
            return Ok(());
        }
        let input = self.text(step.input)?.unwrap_or_default();
        let path = CallInput::of(&input).and_then(|input| input.string("file_path"));
        let mention = Mention { step: id, kind: MentionKind::Input };
        match path.map(|path| normalised(None, &path)).filter(|path| is_absolute(path)) {
            Some(path) => self.mentions.entry(path).or_default().push(mention),
            None => self.unplaced.push(id),
        }
        Ok(())
    }

    /// The steps that wrote a file whose path is `whole_path`, and was recorded but not kept.
    pub(crate) fn writers_of_unkept(&mut self, whole_path: &str) -> Result<Vec<StepId>> {
        let ids = self.content.ids_of(Digest::of(whole_path.as_bytes()))?;
        let is_it = |note: &FileNote| {
            note.role == FileRole::Written
                && matches!(note.path, NotedPath::InContent(item) if ids.contains(&item.id))
        };
        let wrote_it =
            |id: &StepId| !self.is_inherited(*id) && self.step(*id).files.iter().any(is_it);
        Ok(self.unplaced.iter().copied().filter(wrote_it).collect())
    }

    fn step_ids(&self) -> impl Iterator<Item = StepId> + use<'a> {
        self.sessions.iter().enumerate().flat_map(|(session, steps)| {
            (0..steps.fold.steps.len()).map(move |index| StepId { session, index })
        })
    }

    pub(crate) fn step(&self, id: StepId) -> &'a FileStep {
        &self.sessions[id.session].fold.steps[id.index]
    }

    /// Whether the step is one that its session inherits, and that an ancestor's steps have too.
    pub(super) fn is_inherited(&self, id: StepId) -> bool {
        self.step(id).seq < self.sessions[id.session].first_seq
    }

    pub(super) fn is_dropped(&self, id: StepId) -> bool {
        self.sessions[id.session].dropped.binary_search(&self.step(id).seq).is_ok()
    }

    /// Whether a mention says that its step wrote the file.
    pub(super) fn is_write(&self, mention: Mention) -> bool {
        match mention.kind {
            MentionKind::Note(index) => matches!(
                self.step(mention.step).files[index].role,
                FileRole::Written | FileRole::ChangedAfter
            ),
            MentionKind::HereDocument(_) | MentionKind::Input => true,
        }
    }

    /// The text of an item, if there is one and its bytes are in the store.
    pub(super) fn text(&mut self, item: Option<ContentRef>) -> Result<Option<String>> {
        item.map_or(Ok(None), |item| self.content.text(&item))
    }

    /// The steps that wrote the file at `path` and do not list it, as with a here-document.
    pub(crate) fn unlisted_writers(&self, path: &str) -> impl Iterator<Item = StepId> {
        let mentions = self.mentions.get(path).into_iter().flatten();
        mentions.filter(|it| !matches!(it.kind, MentionKind::Note(_))).map(|it| it.step)
    }

    /// Each path that is `wanted` and that a step wrote, with the last such step of each session.
    pub(crate) fn last_writes(&self, wanted: impl Fn(&str) -> bool) -> Vec<(&str, StepId)> {
        let mut last = BTreeMap::new();
        for (path, mentions) in
            self.mentions.iter().filter(|(path, _)| wanted(path) || wanted(as_recorded(path)))
        {
            for write in mentions.iter().filter(|it| self.is_write(**it)) {
                if !self.is_inherited(write.step) {
                    last.insert((as_recorded(path), write.step.session), write.step);
                }
            }
        }
        last.into_iter().map(|((path, _), step)| (path, step)).collect()
    }
}
