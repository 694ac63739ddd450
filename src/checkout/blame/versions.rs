//! The texts that one file had during one session, with the origin of each line.

use super::lines::{LineId, LineTable, UNKNOWN_LINE};
use super::matching::{Pairing, kept_lines};
use super::record::StepId;

/// With fewer than one in so many of a session's lines kept, a stray one may match by chance.
const KEPT_ONE_IN: usize = 4;

/// A step's write, and when the lines were there at the earliest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Writer {
    pub(super) step: StepId,
    pub(super) time: i64,
    /// Whether only a hook's snapshot after the step shows it.
    pub(super) is_from_snapshot: bool,
}

/// Where a line came from, as far as one session shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// It was there when the session first saw that part of the file.
    Earlier,
    /// It was not there at this time, and no step of the session added it.
    AbsentAt(i64),
    Written {
        writer: Writer,
        /// The line as the step wrote it.
        text: LineId,
    },
}

/// The file at one moment. Where only parts are known, an unknown line stands between them.
#[derive(Clone, Default)]
pub(super) struct Version {
    pub(super) time: i64,
    pub(super) lines: Vec<LineId>,
    pub(super) origins: Vec<Origin>,
    /// Whether the record shows that the file held this text and no more.
    pub(super) is_whole: bool,
}

/// Whether a change of a line's indentation or alignment makes it the step's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// It does: a model typed the line.
    Counts,
    /// It does not: the step may be a formatter.
    Ignored,
}

/// Whether a text is known to have come from a version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lineage {
    Known,
    /// It is a commit's, and the version may be from a branch that never reached that commit.
    InDoubt,
}

/// The versions of one file in one session, oldest first.
#[derive(Default)]
pub(super) struct Versions {
    pub(super) all: Vec<Version>,
    /// The text of the last version.
    text: String,
    /// The form of each line that a step removed, and when.
    pub(super) removed: Vec<(LineId, i64)>,
}

impl Version {
    /// The origin that each of `lines` has here, if it is surely the same line, and how they pair.
    ///
    /// Only the lines that are `wanted` get an origin, or speak for their neighbours.
    pub(super) fn origins_of(
        &self,
        table: &LineTable,
        lines: &[LineId],
        lineage: Lineage,
        wanted: impl Fn(usize) -> bool,
    ) -> (Vec<Option<Origin>>, Pairing) {
        let pairing = Pairing::of(table, &table.forms(&self.lines), &table.forms(lines));
        let is_written = |at: usize| matches!(self.origins[at], Origin::Written { .. });
        let unwritten = |at: &Option<usize>| at.filter(|at| !is_written(*at));
        let mut origins: Vec<_> =
            pairing.old_index.iter().map(|at| unwritten(at).map(|at| self.origins[at])).collect();
        let mut stretches =
            pairing.sure_stretches(&self.lines, |index, at| wanted(index) && is_written(at));
        if lineage == Lineage::InDoubt && !self.is_work_kept(table, &pairing) {
            stretches.retain(|stretch| pairing.is_distinctive(stretch));
        }
        for index in stretches.into_iter().flatten() {
            let Some(at) = pairing.old_index[index] else { continue };
            // A `}` at another depth, next to changed lines, may well close another block.
            let is_same = self.lines[at] == lines[index]
                || table.is_telling(lines[index])
                || (pairing.is_joined_at(index) && pairing.is_joined_at(index + 1));
            origins[index] = is_same.then_some(self.origins[at]);
        }
        (origins, pairing)
    }

    /// Whether `pairing` finds enough of what the session wrote for its work to have gone there.
    fn is_work_kept(&self, table: &LineTable, pairing: &Pairing) -> bool {
        let is_own = |at: &usize| {
            matches!(self.origins[*at], Origin::Written { .. }) && table.is_telling(self.lines[*at])
        };
        let kept = pairing.old_index.iter().flatten().copied().filter(is_own).count();
        kept * KEPT_ONE_IN >= (0..self.lines.len()).filter(is_own).count()
    }
}

impl Versions {
    /// The text of the last version, if there is one.
    pub(super) fn text(&self) -> Option<&str> {
        self.all.last().map(|_| self.text.as_str())
    }

    /// Whether there is a last version, and it has no unknown part.
    pub(super) fn is_known(&self) -> bool {
        self.all.last().is_some_and(|last| !last.lines.contains(&LineId::UNKNOWN))
    }

    /// The index of the last version that there may have been by `time`.
    pub(super) fn last_by(&self, time: i64) -> Option<usize> {
        self.all.iter().rposition(|version| version.time <= time)
    }

    /// Notes that the file held `text`, which no recorded step need have written.
    ///
    /// Unless `is_seen`, that is only taken to be so, for want of a later text.
    pub(super) fn find(&mut self, table: &mut LineTable, text: &str, time: i64, is_seen: bool) {
        let next = match self.all.last() {
            Some(last) if self.text == text => Version { time, is_whole: is_seen, ..last.clone() },
            last => {
                let (lines, none) = (table.ids(text), Version::default());
                let last = last.unwrap_or(&none);
                let (origins, pairing) = last.origins_of(table, &lines, Lineage::Known, |_| true);
                let origin_of = |(origin, paired): (Option<Origin>, Option<usize>)| {
                    let is_new = paired.is_none() && last.is_whole;
                    origin.unwrap_or(if is_new {
                        Origin::AbsentAt(last.time)
                    } else {
                        Origin::Earlier
                    })
                };
                let origins = origins.into_iter().zip(pairing.old_index).map(origin_of).collect();
                Version { time, lines, origins, is_whole: is_seen }
            }
        };
        self.push(next, text.to_owned());
    }

    /// Notes that a step changed the last version into `text`. `is_whole` if that is surely all of it.
    pub(super) fn write(
        &mut self,
        table: &mut LineTable,
        text: String,
        writer: Writer,
        layout: Layout,
        is_whole: bool,
    ) {
        let lines = self.lines_of(table, &text);
        let none = Version::default();
        let last = self.all.last().unwrap_or(&none);
        let Some(next) = edited(table, last, lines, writer, layout, &mut self.removed) else {
            return self.find(table, &text, writer.time, is_whole);
        };
        self.push(Version { is_whole, ..next }, text);
    }

    /// Notes that a step replaced `old` with `new`, somewhere in a file whose text is not known.
    pub(super) fn replace_part(
        &mut self,
        table: &mut LineTable,
        old: &str,
        new: &str,
        writer: Writer,
    ) {
        let last = self.all.last().cloned().unwrap_or_default();
        let old_lines = table.ids(old);
        let (origins, pairing) = last.origins_of(table, &old_lines, Lineage::Known, |_| true);
        let origins = origins.into_iter().map(|it| it.unwrap_or(Origin::Earlier)).collect();
        let part = Version { lines: old_lines, origins, ..Version::default() };
        let new_lines = table.ids(new);
        let Some(part) = edited(table, &part, new_lines, writer, Layout::Counts, &mut self.removed)
        else {
            return;
        };
        // The part goes at the end, so what was known of it is taken out of the rest.
        let mut texts: Vec<_> = self.text.lines().collect();
        let mut next = Version { time: writer.time, is_whole: false, ..last };
        for at in pairing.sure_stretches(&next.lines, |_, _| true) {
            for at in pairing.old_index[at].iter().flatten() {
                (texts[*at], next.lines[*at]) = (UNKNOWN_LINE, LineId::UNKNOWN);
            }
        }
        texts.extend([UNKNOWN_LINE].into_iter().chain(new.lines()).chain([UNKNOWN_LINE]));
        next.lines.extend([&[LineId::UNKNOWN], &part.lines[..], &[LineId::UNKNOWN]].concat());
        next.origins.extend([&[Origin::Earlier], &part.origins[..], &[Origin::Earlier]].concat());
        let text = texts.join("\n") + "\n";
        self.push(next, text);
    }

    /// The lines of `text`. Most are those of the last version, and need not be looked up.
    fn lines_of(&self, table: &mut LineTable, text: &str) -> Vec<LineId> {
        let Some(last) = self.all.last() else { return table.ids(text) };
        let (old, new): (Vec<_>, Vec<_>) = (self.text.lines().collect(), text.lines().collect());
        let id_of = |(index, line): (usize, &&str)| {
            let from_end = (index + old.len()).checked_sub(new.len());
            let same =
                [Some(index), from_end].into_iter().flatten().find(|at| old.get(*at) == Some(line));
            same.map_or_else(|| table.id(line), |at| last.lines[at])
        };
        new.iter().enumerate().map(id_of).collect()
    }

    fn push(&mut self, version: Version, text: String) {
        self.all.push(version);
        self.text = text;
    }
}

/// What `writer` made of `old` by leaving `lines`. The lines that it took out are added to `removed`.
///
/// `None` if the change is too large to tell what it kept.
fn edited(
    table: &LineTable,
    old: &Version,
    lines: Vec<LineId>,
    writer: Writer,
    layout: Layout,
    removed: &mut Vec<(LineId, i64)>,
) -> Option<Version> {
    let kept = match layout {
        Layout::Counts => kept_lines(table, &old.lines, &lines)?,
        Layout::Ignored => kept_lines(table, &table.forms(&old.lines), &table.forms(&lines))?,
    };
    let mut is_kept = vec![false; old.lines.len()];
    kept.iter().flatten().for_each(|at| is_kept[*at] = true);
    let gone = old.lines.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept);
    removed.extend(gone.map(|(line, _)| (table.form(*line), writer.time)));
    let origin_of = |(kept, text): (&Option<usize>, &LineId)| {
        kept.map_or(Origin::Written { writer, text: *text }, |at| old.origins[at])
    };
    let origins = kept.iter().zip(&lines).map(origin_of).collect();
    Some(Version { time: writer.time, lines, origins, is_whole: false })
}
