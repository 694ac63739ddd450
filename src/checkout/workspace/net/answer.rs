//! A session's net change, and how far the record bears it out.

use schemars::JsonSchema;
use serde::Serialize;

use crate::event::EventHash;

/// The first known text of each file against its last.
#[derive(Serialize, JsonSchema)]
pub(crate) struct NetChange {
    /// The folder from which the paths start. Null if the record has only relative paths, or none.
    pub(crate) root: Option<String>,
    /// How that folder was found.
    pub(crate) root_source: RootSource,
    /// The files that are not `left_out`, in the form that `git apply` takes.
    pub(crate) patch: String,
    /// The lines that the patch adds.
    pub(crate) added: u64,
    /// The lines that the patch removes.
    pub(crate) removed: u64,
    /// Each file that changed or may have, in the order of their paths.
    pub(crate) files: Vec<ChangedFile>,
    /// The files that were changed and changed back, or created and removed.
    pub(crate) changed_back: Vec<String>,
    /// The steps that wrote files whose names were not kept or were erased.
    pub(crate) steps_without_paths: Vec<EventHash>,
    /// The commands and tools that nothing observed, and that may have changed files which are not listed.
    pub(crate) unobserved_steps: Vec<EventHash>,
}

impl NetChange {
    /// How many of its files are in the patch.
    pub(crate) fn files_in_patch(&self) -> usize {
        self.files.iter().filter(|file| file.certainty != Certainty::LeftOut).count()
    }
}

/// How the folder from which the paths start was found.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RootSource {
    /// The request named it.
    Given,
    /// The session began in it.
    Project,
    /// The session began in a subfolder of this Git repository, which is on this machine.
    Repository,
    /// The record does not say, so it is taken from the session's other records or from the paths of its files.
    Guessed,
}

/// One file of a net change.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ChangedFile {
    /// Relative to the root, unless it lies outside that.
    pub(crate) path: String,
    /// Its earlier path, if it was renamed.
    pub(crate) renamed_from: Option<String>,
    /// What became of it.
    pub(crate) change: ChangeKind,
    /// The worst that its `doubts` allow.
    pub(crate) certainty: Certainty,
    /// The lines added. Null unless both of its texts are known.
    pub(crate) added: Option<u64>,
    /// The lines removed. Null unless both of its texts are known.
    pub(crate) removed: Option<u64>,
    /// The steps that changed it, in order.
    pub(crate) steps: Vec<EventHash>,
    /// Why it is not exact, the gravest first. Each reason comes once.
    pub(crate) doubts: Vec<Doubt>,
}

/// What became of a file.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
    /// The record does not show whether it changed, or how.
    Unknown,
}

/// How far the record bears out a file's change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Certainty {
    /// Both texts are in the record, and no later step could have changed the file.
    Exact,
    /// Nothing speaks against the change, but the record does not prove it.
    Likely,
    /// It is in the patch, and there is a particular reason to think that it is wrong or not all the agent's.
    Doubtful,
    /// It is not in the patch.
    LeftOut,
}

/// One reason why a file is not exact.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Doubt {
    /// The reason, as a name.
    pub(crate) reason: Reason,
    /// The reason, in words.
    pub(crate) text: &'static str,
    /// The step behind it.
    pub(crate) step: EventHash,
}

/// Why a file is not exact, from the gravest reason down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    OutsideProject,
    ContentMissing,
    Binary,
    TooLarge,
    MaskedChange,
    EarlierTextUnknown,
    EditNotApplied,
    MayBeDeleted,
    ResultUnknown,
    OutcomeUnknown,
    ChangedByOthers,
    ChangedByGit,
    CommandBefore,
    CommandAfter,
    Masked,
    ConflictWithDropped,
    FormatterAfter,
    ProgramAfter,
    ChangedByCommand,
    ProgramBefore,
    PartlyFollowed,
    FromNumberedLines,
    MayBeRedacted,
    RecordHasGap,
    AssumedNew,
    WithoutDropped,
    ModeUnknown,
    LineEndsUnknown,
}

impl Reason {
    /// The most that can be said of a file which has this doubt.
    pub(super) fn certainty(self) -> Certainty {
        match self {
            _ if self <= Self::ResultUnknown => Certainty::LeftOut,
            _ if self <= Self::ConflictWithDropped => Certainty::Doubtful,
            _ => Certainty::Likely,
        }
    }

    pub(super) fn text(self) -> &'static str {
        match self {
            Self::OutsideProject => "outside the project",
            Self::ContentMissing => "its content was not kept, or was erased",
            Self::Binary => "binary, or not UTF-8",
            Self::TooLarge => "larger than 16 MiB",
            Self::MaskedChange => {
                "masked or erased text is in its name, or in or beside the change"
            }
            Self::EarlierTextUnknown => "its earlier text is unknown",
            Self::EditNotApplied => "an edit could not be applied to its known text",
            Self::MayBeDeleted => "written and then removed, and it may have been there before",
            Self::ResultUnknown => "a step may have changed it, and the result was not recorded",
            Self::OutcomeUnknown => "a change is taken to have worked, which was not recorded",
            Self::ChangedByOthers => {
                "includes a change by someone else, or by an unobserved program"
            }
            Self::ChangedByGit => {
                "includes a change that Git may have brought in from another commit"
            }
            Self::CommandBefore => "a command may have written it before its first known text",
            Self::CommandAfter => "a step may have changed it after its last known text",
            Self::Masked => "has masked or erased text, which may hide a change",
            Self::ConflictWithDropped => "lacks a change that overlaps one which a fork dropped",
            Self::FormatterAfter => "a formatter ran after its last known text",
            Self::ProgramAfter => "a program ran after its last known text",
            Self::ChangedByCommand => "includes a change that a command seems to have made",
            Self::ProgramBefore => {
                "it changed after a program ran, before the agent first edited it"
            }
            Self::PartlyFollowed => "a text between its first and its last is unknown",
            Self::FromNumberedLines => "its text was rebuilt from the numbered lines of a read",
            Self::MayBeRedacted => {
                "has the word REDACTED, so the source may have been altered before the import"
            }
            Self::RecordHasGap => {
                "part of the source could not be read, and may hold another change"
            }
            Self::AssumedNew => "taken to be new, though it may have replaced a file",
            Self::WithoutDropped => "worked out without a change that a fork dropped",
            Self::ModeUnknown => "its mode was set, and may have been the same before",
            Self::LineEndsUnknown => "written on Windows by a tool that does not report line ends",
        }
    }
}
