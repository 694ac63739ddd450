//! Chooses, for each line of a text, among the sessions that wrote such a line.

use foldhash::{HashMap, HashSet};

use super::git::Commit;
use super::lines::{LineId, LineTable};
use super::matching::Pairing;
use super::record::FileRecord;
use super::session_file::SessionFile;
use super::versions::{Lineage, Origin, Version, Writer};

/// A file's text in a commit or on disk, and the lines of it that are asked about.
pub(super) struct Question<'a> {
    pub(super) lines: &'a [LineId],
    pub(super) is_wanted: &'a [bool],
    pub(super) commit: Option<&'a Commit>,
}

/// A step that wrote a line.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) writer: Writer,
    /// The line as the step wrote it.
    pub(super) text: LineId,
    /// The index of the view that shows it.
    view: usize,
    /// The time by which that view had the line.
    deadline: i64,
}

/// The lines of a question, as one version has them.
struct Comparison {
    origins: Vec<Option<Origin>>,
    pairing: Pairing,
}

/// Answers one [`Question`] from the sessions' views of its file.
pub(super) struct Claims<'a> {
    record: &'a FileRecord<'a>,
    table: &'a LineTable,
    views: &'a [&'a SessionFile],
    question: Question<'a>,
    /// By the indexes of a view and of its version.
    comparisons: HashMap<(usize, usize), Comparison>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(
        record: &'a FileRecord<'a>,
        table: &'a LineTable,
        views: &'a [&'a SessionFile],
        question: Question<'a>,
    ) -> Self {
        Self { record, table, views, question, comparisons: HashMap::default() }
    }

    /// For each wanted line, the last step that wrote it in time, unless it was taken out again.
    pub(super) fn settle(mut self) -> Vec<Option<Claim>> {
        // After a rebase the session may have moved on, and after an amendment it has added more.
        let deadlines = match self.question.commit {
            Some(commit) => [commit.authored.min(commit.committed), commit.committed],
            None => [i64::MAX; 2],
        };
        let (sought, record) = (self.sought(), self.record);
        let rank = |claim: &Claim| {
            let Writer { step, time, .. } = claim.writer;
            (claim.deadline == deadlines[0], time, !record.is_inherited(step), step)
        };
        let mut best = vec![None::<Claim>; self.question.lines.len()];
        for (view, file) in self.views.iter().enumerate() {
            let mut versions =
                deadlines.map(|time| Some((file.versions.last_by(time)?, time))).to_vec();
            versions.dedup_by_key(|version| version.map(|(index, _)| index));
            for (version, deadline) in versions.into_iter().flatten() {
                if !self.has_written_any(&file.versions.all[version], &sought) {
                    continue;
                }
                for (best, origin) in best.iter_mut().zip(&self.compare(view, version).origins) {
                    let Some(Origin::Written { writer, text }) = *origin else { continue };
                    let claim = Claim { writer, text, view, deadline };
                    if writer.time <= deadline && best.is_none_or(|best| rank(&best) < rank(&claim))
                    {
                        *best = Some(claim);
                    }
                }
            }
        }
        let mut successors = HashMap::default();
        for (index, best) in best.iter_mut().enumerate() {
            best.take_if(|claim| {
                let later = successors
                    .entry((claim.view, claim.writer.step, claim.deadline))
                    .or_insert_with(|| self.successors(*claim));
                later
                    .iter()
                    .any(|(view, version)| self.shows_removal(*view, *version, index, *claim))
            });
        }
        best
    }

    /// What a version must have written to be worth comparing: the [`context_of`] each wanted line.
    fn sought(&self) -> HashSet<[LineId; 3]> {
        let Question { lines, is_wanted, .. } = self.question;
        let wanted = (0..lines.len()).filter(|index| is_wanted[*index]);
        wanted.map(|index| context_of(self.table, lines, index)).collect()
    }

    fn has_written_any(&self, version: &Version, sought: &HashSet<[LineId; 3]>) -> bool {
        version.origins.iter().enumerate().any(|(index, origin)| {
            matches!(origin, Origin::Written { .. })
                && sought.contains(&context_of(self.table, &version.lines, index))
        })
    }

    fn compare(&mut self, view: usize, version: usize) -> &Comparison {
        self.comparisons.entry((view, version)).or_insert_with(|| {
            let Question { lines, is_wanted, commit } = self.question;
            let lineage = if commit.is_some() { Lineage::InDoubt } else { Lineage::Known };
            let version = &self.views[view].versions.all[version];
            let (origins, pairing) =
                version.origins_of(self.table, lines, lineage, |index| is_wanted[index]);
            Comparison { origins, pairing }
        })
    }

    /// The last versions that other sessions had of the very same file, after the claimed write.
    fn successors(&self, claim: Claim) -> Vec<(usize, usize)> {
        let (own, hash) = (self.views[claim.view], self.record.step(claim.writer.step).hash);
        let shares_branch = |other: &SessionFile| {
            let [ours, theirs] = [own, other].map(|it| self.record.places.branches_of(it.session));
            ours.is_empty() || theirs.is_empty() || ours.iter().any(|it| theirs.contains(it))
        };
        let last_version = |(view, other): (usize, &&SessionFile)| {
            let version = other.versions.last_by(claim.deadline)?;
            let is_successor = other.path == own.path
                && other.versions.all[version].time > claim.writer.time
                && !other.steps.contains(&hash);
            (is_successor && shares_branch(other)).then_some((view, version))
        };
        self.views.iter().enumerate().filter_map(last_version).collect()
    }

    /// Whether a version shows that the line at `index` was gone at some time after it was written.
    fn shows_removal(&mut self, view: usize, version: usize, index: usize, claim: Claim) -> bool {
        let (versions, form) = (&self.views[view].versions, self.table.form(claim.text));
        let Comparison { origins, pairing } = self.compare(view, version);
        let is_removal = |(line, time): &(LineId, i64)| {
            *line == form && (claim.writer.time + 1..=claim.deadline).contains(time)
        };
        match (origins[index], pairing.old_index[index]) {
            (Some(Origin::AbsentAt(time)), _) => time > claim.writer.time,
            (_, Some(_)) => false,
            (_, None) => versions.all[version].is_whole || versions.removed.iter().any(is_removal),
        }
    }
}

/// The form of the line at `index`, between those of its neighbours unless it is telling.
fn context_of(table: &LineTable, lines: &[LineId], index: usize) -> [LineId; 3] {
    let neighbour = |at: Option<usize>| {
        let line = at.and_then(|at| lines.get(at)).filter(|_| !table.is_telling(lines[index]));
        line.map_or(LineId::UNKNOWN, |line| table.form(*line))
    };
    [neighbour(index.checked_sub(1)), table.form(lines[index]), neighbour(Some(index + 1))]
}
