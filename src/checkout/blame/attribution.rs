//! Gives the lines of a file or a commit their steps.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::claims::{Claim, Claims, Question};
use super::commit_call::{CommitEvidence, call_that_made};
use super::copies::Copies;
use super::git::{AddedLine, AddedLines, CommittedFile};
use super::lines::{LineId, LineTable};
use super::matching::Pairing;
use super::project::{Project, ProjectFile};
use super::record::{FileRecord, StepId};
use super::replay::{Replay, UnclearWrites};
use super::session_file::SessionFile;
use super::versions::Origin;
use crate::error::{Error, Result};

/// How many earlier commits of a file are searched for a line that was taken out and put back.
const MAX_EARLIER_COMMITS: usize = 100;

/// The lines of one file that were asked about, in order.
pub(crate) struct AttributedFile {
    /// From the project's top.
    pub(crate) path: String,
    pub(crate) lines: Vec<AttributedLine>,
}

/// A line, and the step that wrote it if the record shows one.
pub(crate) struct AttributedLine {
    /// From 1.
    pub(crate) number: usize,
    pub(crate) text: String,
    /// The commit that added it.
    pub(crate) commit: Option<String>,
    pub(crate) source: Option<LineSource>,
}

/// The step that wrote a line.
#[derive(Clone, Copy)]
pub(crate) struct LineSource {
    pub(crate) step: StepId,
    pub(crate) matched: LineMatch,
    /// Whether only a hook's snapshot after the step shows it.
    pub(crate) is_from_snapshot: bool,
}

/// How a line compares with the one that its step wrote.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LineMatch {
    /// It is the same, apart from its line end.
    Exact,
    /// It has since been indented or aligned differently.
    Reformatted,
}

/// What may have kept lines from getting their steps.
#[derive(Default)]
pub(crate) struct Obstacles {
    pub(crate) unclear: UnclearWrites,
    /// The steps that wrote some file whose path is not known.
    pub(crate) unplaced: BTreeSet<StepId>,
    /// The steps with no time that wrote the file, and may or may not be earlier than its commits.
    pub(crate) undated: BTreeSet<StepId>,
    /// The folders in which a file of the same name was written, and which may be other projects.
    pub(crate) other_folders: BTreeSet<String>,
    /// Why Git could not say which commit added each line.
    pub(crate) git_error: Option<Error>,
    /// The sessions with a gap in their record, of those that had begun in time.
    pub(crate) sessions_with_gaps: Vec<usize>,
    /// The files of a commit that are too large, or are no text.
    pub(crate) unread_files: BTreeSet<String>,
}

/// Answers one question about a project from a record.
pub(crate) struct Attribution<'a> {
    record: FileRecord<'a>,
    project: Project,
    copies: Copies,
    table: LineTable,
    /// No step that began after this time counts.
    until: i64,
    obstacles: Obstacles,
}

/// The lines that one commit added, with the text that it left and the claim on each.
struct ClaimedLines {
    added: AddedLines,
    lines: Vec<LineId>,
    claims: Vec<Option<Claim>>,
}

impl<'a> Attribution<'a> {
    /// `is_vouched_for` if the user has said that the record's sessions worked on `project`.
    pub(crate) fn new(record: FileRecord<'a>, project: Project, is_vouched_for: bool) -> Self {
        let until = project.commit().map_or(i64::MAX, |commit| commit.committed);
        let copies = Copies::new(&project, is_vouched_for, until);
        Self {
            record,
            project,
            copies,
            table: LineTable::default(),
            until,
            obstacles: Obstacles::default(),
        }
    }

    /// Every line of `file`.
    pub(crate) fn of_file(&mut self, file: &ProjectFile) -> Result<AttributedFile> {
        let commit = self.project.commit();
        let git =
            self.project.git.as_ref().filter(|git| commit.is_some() || git.is_tracked(&file.path));
        let blamed = git.map(|git| git.blame(commit, &file.path)).transpose();
        let blamed = blamed.inspect_err(|error| self.obstacles.git_error = Some(error.clone()));
        let groups = blamed.ok().flatten().unwrap_or_else(|| {
            let all =
                (0..file.text.lines().count()).map(|index| AddedLine { then: index, now: index });
            let (commit, path) = (commit.cloned(), file.path.clone());
            vec![AddedLines { commit, path, old_path: None, lines: all.collect() }]
        });
        if self.project.is_refused_by_git() {
            self.obstacles.git_error = Some(Error::refused("git cannot read the repository"));
        }
        self.read_commands(&names_in(&groups))?;
        self.attribute(file, groups)
    }

    /// The lines that the project's commit added.
    pub(crate) fn of_commit(&mut self) -> Result<Vec<AttributedFile>> {
        let (Some(git), Some(commit)) = (&self.project.git, self.project.commit()) else {
            return Ok(Vec::new());
        };
        let groups = git.added_lines(commit)?;
        self.read_commands(&names_in(&groups))?;
        let mut files = Vec::new();
        for added in groups {
            let path = added.path.clone();
            match self.project.text_of(&path)? {
                Some(text) => files.push(self.attribute(&ProjectFile { path, text }, vec![added])?),
                None => drop(self.obstacles.unread_files.insert(path)),
            }
        }
        Ok(files)
    }

    /// The call that made the project's commit. Ask for its lines first.
    pub(crate) fn commit_call(&mut self) -> Result<Option<(StepId, CommitEvidence)>> {
        self.project.commit().map_or(Ok(None), |commit| call_that_made(&mut self.record, commit))
    }

    /// Completes the record for the files with these `names`. Call it once, before asking for paths.
    pub(crate) fn read_commands(&mut self, names: &[&str]) -> Result<()> {
        self.record.read_commands(names, self.until)?;
        self.record.join_erased_folders();
        Ok(())
    }

    /// The paths in the record at which a step wrote the project's file `name`.
    pub(crate) fn recorded_paths(&mut self, name: &str) -> Result<Vec<String>> {
        let others = &mut self.obstacles.other_folders;
        self.copies.paths_of(name, &mut self.record, &mut self.project, others)
    }

    pub(crate) fn record(&self) -> &FileRecord<'a> {
        &self.record
    }

    pub(crate) fn into_obstacles(self) -> Obstacles {
        let is_in_time = |step: &StepId| self.record.step(*step).started <= self.until;
        let unplaced = self.record.unplaced.iter().copied().filter(is_in_time).collect();
        let may_lack_step = |session: &usize| {
            let fold = &self.record.sessions[*session].fold;
            fold.has_gaps() && fold.steps.first().is_none_or(|first| first.started <= self.until)
        };
        let sessions_with_gaps = (0..self.record.sessions.len()).filter(may_lack_step).collect();
        Obstacles { unplaced, sessions_with_gaps, ..self.obstacles }
    }

    /// The lines of `file` that are in `groups`.
    fn attribute(&mut self, file: &ProjectFile, groups: Vec<AddedLines>) -> Result<AttributedFile> {
        let mut views = BTreeMap::new();
        for name in names_in(&groups) {
            views.insert(name.to_owned(), self.views_of(name)?);
        }
        let now = self.table.ids(&file.text);
        let mut claimed = Vec::new();
        for added in groups {
            claimed.push(self.claim(added, &now, &views)?);
        }
        self.drop_restored(&file.path, &mut claimed)?;

        let texts: Vec<_> = file.text.lines().collect();
        let mut lines = Vec::new();
        // When the earliest commit was made that has a line with no step.
        let mut earliest_unclaimed = i64::MAX;
        for ClaimedLines { added, claims, .. } in claimed {
            for line in added.lines.iter().filter(|line| line.now < now.len()) {
                let claim = claims.get(line.then).copied().flatten();
                if let (None, Some(commit)) = (claim, &added.commit) {
                    earliest_unclaimed = earliest_unclaimed.min(commit.committed);
                }
                lines.push(AttributedLine {
                    number: line.now + 1,
                    text: texts[line.now].to_owned(),
                    commit: added.commit.as_ref().map(|commit| commit.hash.clone()),
                    source: claim.and_then(|claim| self.source_of(now[line.now], claim)),
                });
            }
        }
        lines.sort_by_key(|line| line.number);
        if lines.iter().any(|line| line.source.is_none()) {
            views.iter().for_each(|(name, views)| self.note_erasures(name, views));
            for name in views.keys() {
                self.note_undated_writers(name, earliest_unclaimed)?;
            }
        }
        Ok(AttributedFile { path: file.path.clone(), lines })
    }

    /// Notes the steps whose lines of the file `name` cannot be matched since a text was erased.
    fn note_erasures(&mut self, name: &str, views: &[SessionFile]) {
        let versions = views.iter().flat_map(|view| &view.versions.all);
        for origin in versions.flat_map(|version| &version.origins) {
            if let Origin::Written { writer, text } = origin
                && self.table.has_erased_text(*text)
            {
                self.obstacles.unclear.erased.insert(writer.step);
            }
        }
        let writers = self.record.writers_of_erased_name(name).into_iter();
        let in_time = writers.filter(|step| self.record.step(*step).started <= self.until);
        self.obstacles.unclear.erased.extend(in_time);
    }

    /// Notes the steps that wrote the file `name`, and are later than `time` only by a stand-in.
    fn note_undated_writers(&mut self, name: &str, time: i64) -> Result<()> {
        for path in self.recorded_paths(name)? {
            let record = &self.record;
            let mentions = record.mentions.get(&path).into_iter().flatten();
            let writers = mentions.filter(|it| record.is_write(**it)).map(|it| it.step);
            let is_in_doubt =
                |id: &StepId| record.step(*id).is_undated && record.step(*id).started > time;
            self.obstacles.undated.extend(writers.filter(is_in_doubt));
        }
        Ok(())
    }

    /// Each session's view of the project's file `name`.
    fn views_of(&mut self, name: &str) -> Result<Vec<SessionFile>> {
        let mut views = Vec::new();
        for path in self.recorded_paths(name)? {
            let (record, table) = (&mut self.record, &mut self.table);
            let mut replay = Replay { record, table, unclear: &mut self.obstacles.unclear };
            views.extend(replay.session_files(&path, self.until, None)?);
        }
        Ok(views)
    }

    /// Finds the claims on the `added` lines, in the text of their own commit, which is nearest to
    /// what the sessions saw. `now` is the text that was asked about.
    fn claim(
        &mut self,
        added: AddedLines,
        now: &[LineId],
        views: &BTreeMap<String, Vec<SessionFile>>,
    ) -> Result<ClaimedLines> {
        let views: Vec<_> = names_of(&added).flat_map(|name| views.get(name)).flatten().collect();
        let lines = match &added.commit {
            Some(commit) if !views.is_empty() => {
                let text = self.project.text_in_git(&format!("{}:{}", commit.hash, added.path))?;
                self.table.ids(&text.unwrap_or_default())
            }
            Some(_) => Vec::new(),
            None => now.to_vec(),
        };
        let mut is_wanted = vec![false; lines.len()];
        for line in added.lines.iter().filter(|line| line.then < lines.len()) {
            is_wanted[line.then] = true;
        }
        let question =
            Question { lines: &lines, is_wanted: &is_wanted, commit: added.commit.as_ref() };
        let claims = Claims::new(&self.record, &self.table, &views, question).settle();
        Ok(ClaimedLines { added, lines, claims })
    }

    /// Drops the claim on each line that was committed, then taken out, and only then put here.
    /// Whoever put it back was not that step.
    fn drop_restored(&mut self, path: &str, claimed: &mut [ClaimedLines]) -> Result<()> {
        let earliest =
            |it: &ClaimedLines| it.claims.iter().flatten().map(|it| it.writer.time).min();
        let (Some(git), Some(since)) =
            (&self.project.git, claimed.iter().filter_map(earliest).min())
        else {
            return Ok(());
        };
        let history = git.file_history(self.project.commit(), path, since);
        let mut texts = BTreeMap::new();
        for group in claimed {
            let Some(since) = earliest(group) else { continue };
            let own = |file: &CommittedFile| {
                group.added.commit.as_ref().is_some_and(|it| it.hash == file.commit)
            };
            let start = match group.added.commit {
                Some(_) => history.iter().position(own).map_or(history.len(), |at| at + 1),
                None => 0,
            };
            let earlier = history[start..].iter().filter(|file| file.authored >= since);
            let earlier: Vec<_> = earlier.take(MAX_EARLIER_COMMITS).collect();
            if earlier.len() < 2 {
                continue;
            }
            let (forms, mut was_absent) =
                (self.table.forms(&group.lines), vec![false; group.lines.len()]);
            for file in earlier {
                if !texts.contains_key(&file.blob) {
                    let text = self.project.text_in_git(&file.blob)?.unwrap_or_default();
                    let lines = self.table.ids(&text);
                    texts.insert(&file.blob, self.table.forms(&lines));
                }
                let pairing = Pairing::of(&self.table, &texts[&file.blob], &forms);
                for (index, claim) in group.claims.iter_mut().enumerate() {
                    let is_there = pairing.old_index[index].is_some();
                    claim.take_if(|it| {
                        is_there && was_absent[index] && it.writer.time <= file.authored
                    });
                    was_absent[index] |= !is_there;
                }
            }
        }
        Ok(())
    }

    /// The source of `line`, unless it is not the line that was claimed, as after a filter of Git's.
    fn source_of(&self, line: LineId, claim: Claim) -> Option<LineSource> {
        (self.table.form(line) == self.table.form(claim.text)).then_some(LineSource {
            step: claim.writer.step,
            matched: if line == claim.text { LineMatch::Exact } else { LineMatch::Reformatted },
            is_from_snapshot: claim.writer.is_from_snapshot,
        })
    }
}

/// The names that the file had when it got these lines.
fn names_of(added: &AddedLines) -> impl Iterator<Item = &str> {
    let old_name = added.old_path.as_deref().filter(|old| *old != added.path);
    [added.path.as_str()].into_iter().chain(old_name)
}

fn names_in(groups: &[AddedLines]) -> Vec<&str> {
    groups.iter().flat_map(names_of).collect::<BTreeSet<_>>().into_iter().collect()
}
