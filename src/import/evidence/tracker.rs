//! Remembers where each piece of text and each file came from, and links a step to those it repeats.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::commands::commands_of;
use super::files::FileHistory;
use super::pieces::{Piece, PieceKind, Reading, TextNumber, for_each_piece};
use super::shell::{CommandFacts, CommandReader};
use crate::event::{Effects, EventHash, Kind, Payload};
use crate::import::output::event::{NamedText, ParsedEvent, numbered};
use crate::text::paths::resolved;

/// A text up to this size is short: whatever comes back from it is likely to be what it was read for.
const SHORT_BYTES: usize = 1000;
/// A weak piece counts until this many further texts have been given.
const RECENT_TEXTS: u32 = 12;
/// In a file that is written, such as a report at the end, it counts for this many.
const TEXTS_OF_A_TASK: u32 = 60;
/// A single digit counts only in the response and the call that come next.
const NEXT_TEXTS: u32 = 4;
/// So many pieces of one text are evidence together, though none is by itself.
const MANY_PIECES: u32 = 3;
/// A name or a phrase that more outputs than this have held is part of the project's vocabulary.
const MAX_SIGHTINGS: u32 = 2;
/// A step lists at most this many others, so that its event fits: first by files, then by text.
const MAX_LINKS: usize = 5000;
/// Once it knows this many pieces, the older half is forgotten.
const MAX_PIECES: usize = 1 << 20;

/// A step that a text belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::import) enum StepReference {
    /// One that an earlier hook recorded.
    Recorded(EventHash),
    /// The one at this index in the ledger.
    InLedger(usize),
}

/// That a step used an earlier one, and how that shows.
#[derive(Clone)]
pub(in crate::import) struct FoundUse {
    pub(in crate::import) step: StepReference,
    shown_by: UseSign,
}

/// Where in the later step a use shows.
#[derive(Clone)]
enum UseSign {
    /// In this range of this item of its content.
    Text(String, Range<usize>),
    /// In the item that holds a file's path.
    File(String),
    /// Nowhere: its command reads files that it does not name.
    UnnamedFiles,
}

impl FoundUse {
    /// Its entry in `used_steps`, where `step` is how the event refers to the earlier step.
    pub(in crate::import) fn to_entry(&self, step: String) -> Value {
        match &self.shown_by {
            UseSign::Text(item, range) => {
                json!({ "step": step, "text_in": item, "range": [range.start, range.end] })
            }
            UseSign::File(item) => json!({ "step": step, "path_in": item }),
            UseSign::UnnamedFiles => json!({ "step": step, "unnamed_files": true }),
        }
    }
}

/// Stands for no text: a piece that the model knew by itself has no source.
const NO_TEXT: TextNumber = 0;

/// Where a piece has been seen.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Sightings {
    first: TextNumber,
    /// The last output that held it.
    last: TextNumber,
    /// How many outputs have held it.
    outputs: u32,
    /// The last text of any kind that held it.
    touched: TextNumber,
}

/// One item of a step's content, or the files of a call.
#[derive(Clone, Copy)]
struct SeenText {
    step: Option<StepReference>,
    is_short: bool,
}

/// What an item of content is to the agent.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// What a tool or the client showed to the model.
    Output,
    /// A prompt, or a subagent's answer. It can repeat earlier text, and is shown to a model.
    Message,
    /// The arguments of a call that writes a file.
    Product,
    /// The arguments of any other call.
    Request,
    /// What the model said.
    Remark,
    /// What the model thought. That goes over much that it does nothing with.
    Thought,
}

/// The evidence so far that a step used the step of one text.
struct Candidate {
    pieces: u32,
    /// Whether one of those pieces is enough by itself.
    is_enough: bool,
    /// The piece that shows it best, and the item that holds that.
    best: (Piece, String),
}

/// What one hook leaves of a tracker for the next, besides the numbers that [`UseTracker::save`] gives.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::import) struct SavedUses {
    /// The step of each text, and whether the text was short.
    texts: Vec<(Option<EventHash>, bool)>,
    files: FileHistory,
}

/// Is given the events of one session in order, and finds what each used.
///
/// It holds fingerprints only, and none of a secret: it reads the content as it is stored.
#[derive(Default)]
pub(in crate::import) struct UseTracker {
    texts: Vec<SeenText>,
    /// By the fingerprint of a piece.
    sightings: HashMap<u64, Sightings>,
    files: FileHistory,
    shell: Option<CommandReader>,
}

impl UseTracker {
    /// Reads the shell commands in the masked `content` of `call`, and gives it the files that they
    /// may read, as `named_files`.
    pub(in crate::import) fn read_commands(
        &mut self,
        call: &mut ParsedEvent,
        content: &[Payload],
    ) -> CommandFacts {
        let mut found = CommandFacts::default();
        for command in commands_of(call, content) {
            let folder = command.folder.map(|folder| resolved(call.folder.as_deref(), &folder));
            let folder = folder.as_deref().or(call.folder.as_deref());
            self.shell.get_or_insert_default().read(&command.text, folder, &mut found);
        }
        let mut list = Vec::new();
        for (number, file) in (1..).zip(found.files.iter().filter(|file| file.may_be_read)) {
            let name = numbered("named", number);
            list.push(json!({ "path_in": name }));
            call.content.push(NamedText { name, text: file.path.clone() });
        }
        if !list.is_empty() {
            call.data.insert("named_files".to_owned(), list.into());
        }
        found
    }

    /// Takes in the masked `content` of `event`, which is the step `step` or adds to it. Returns the
    /// earlier steps that it used.
    pub(in crate::import) fn read(
        &mut self,
        step: StepReference,
        event: &ParsedEvent,
        content: &[Payload],
        commands: &CommandFacts,
    ) -> Vec<FoundUse> {
        if let Some(folder) = &event.folder {
            self.take_as_known(folder.as_bytes());
        }
        let mut uses = self.read_files(step, event, content, commands);
        let mut candidates = BTreeMap::new();
        for item in content {
            if let Some(role) = role_of(event, &item.name, commands) {
                self.read_text(step, item, role, &mut candidates);
            }
        }
        let mut candidates: Vec<_> = candidates.into_iter().collect();
        candidates.retain(|(_, candidate)| candidate.is_enough || candidate.pieces >= MANY_PIECES);
        candidates.sort_by_key(|(_, candidate)| std::cmp::Reverse(candidate.pieces));
        for (source, Candidate { best: (piece, item), .. }) in candidates {
            if !uses.iter().any(|known| known.step == source) {
                uses.push(FoundUse { step: source, shown_by: UseSign::Text(item, piece.range) });
            }
        }
        uses.retain(|found| found.step != step);
        uses.truncate(MAX_LINKS);
        self.forget_old_pieces();
        uses
    }

    fn add_text(&mut self, step: StepReference, is_short: bool) -> TextNumber {
        self.texts.push(SeenText { step: Some(step), is_short });
        self.texts.len() as TextNumber
    }

    fn text(&self, number: TextNumber) -> Option<SeenText> {
        self.texts.get(number.checked_sub(1)? as usize).copied()
    }

    /// Makes the pieces of `text` evidence of nothing, since the model is told them anyway.
    fn take_as_known(&mut self, text: &[u8]) {
        let reading = Reading { weak_pieces: true, is_arguments: false, roundings: false };
        let known =
            Sightings { outputs: u32::MAX, touched: TextNumber::MAX, ..Sightings::default() };
        for_each_piece(text, reading, |piece| {
            self.sightings.insert(piece.fingerprint, known);
        });
    }

    /// Links a call to those that wrote or showed its files.
    fn read_files(
        &mut self,
        step: StepReference,
        event: &ParsedEvent,
        content: &[Payload],
        commands: &CommandFacts,
    ) -> Vec<FoundUse> {
        if event.kind() != Kind::ToolCalled {
            return Vec::new();
        }
        let this = self.add_text(step, true);
        let found = self.files.read_call(this, &event.changed_files, content, commands);
        let found = found.into_iter().filter_map(|(number, item)| {
            let shown_by =
                item.map_or(UseSign::UnnamedFiles, |item| UseSign::File(item.to_owned()));
            Some(FoundUse { step: self.text(number)?.step?, shown_by })
        });
        found.collect()
    }

    /// Adds the evidence in `item` to `candidates`, and remembers the pieces that it is a source of.
    fn read_text(
        &mut self,
        step: StepReference,
        item: &Payload,
        role: Role,
        candidates: &mut BTreeMap<StepReference, Candidate>,
    ) {
        let is_short = item.bytes.len() <= SHORT_BYTES;
        let this = self.add_text(step, is_short && role != Role::Product);
        let is_shown = matches!(role, Role::Output | Role::Message);
        let reading = Reading {
            weak_pieces: is_short || role != Role::Output,
            is_arguments: matches!(role, Role::Product | Role::Request),
            roundings: is_short && is_shown,
        };
        for_each_piece(&item.bytes, reading, |piece| {
            let may_be_source = match role {
                Role::Output | Role::Message => is_short || !piece.kind.is_weak(),
                Role::Product => !piece.kind.is_weak(),
                Role::Request => false,
                // A model works a value out in words, and then gives it to a tool.
                Role::Remark | Role::Thought => {
                    piece.kind == PieceKind::Number
                        || (is_short && is_quantity(&piece, &item.bytes))
                }
            };
            let old = self.sightings.get(&piece.fingerprint).copied();
            if old.is_some_and(|old| old.touched >= this) {
                return;
            }
            if let Some(old) = old.filter(|_| role != Role::Output) {
                self.add_evidence(old, &piece, (this, item, role), candidates);
            }
            // A name that the model has only spoken of is still new when a call first writes it.
            let is_worth_keeping = may_be_source
                || (role == Role::Request && piece.kind == PieceKind::Name)
                || (is_short
                    && !matches!(role, Role::Remark | Role::Thought)
                    && piece.kind == PieceKind::Word);
            let first = if may_be_source { this } else { NO_TEXT };
            let Some(mut new) =
                old.or(is_worth_keeping.then(|| Sightings { first, ..<_>::default() }))
            else {
                return;
            };
            if is_shown && may_be_source {
                (new.last, new.outputs) = (this, new.outputs.saturating_add(1));
            }
            self.sightings.insert(piece.fingerprint, Sightings { touched: this, ..new });
        });
    }

    /// Counts `piece`, which the text `this` holds, for the texts that had it first and last.
    fn add_evidence(
        &self,
        seen: Sightings,
        piece: &Piece,
        (this, item, role): (TextNumber, &Payload, Role),
        candidates: &mut BTreeMap<StepReference, Candidate>,
    ) {
        // An address or an id stays a value of its own, however often it is shown.
        let is_value = piece.kind.is_number()
            || (piece.kind == PieceKind::Name
                && self.text(seen.first).is_some_and(|text| text.is_short)
                && item.bytes[piece.range.clone()].iter().any(u8::is_ascii_digit));
        if seen.outputs > MAX_SIGHTINGS && !is_value {
            return;
        }
        // A name that the model gave before it was shown one is its own.
        let has_last = seen.last != seen.first && (seen.first != NO_TEXT || is_value);
        for number in [seen.first].into_iter().chain(has_last.then_some(seen.last)) {
            let Some(SeenText { step: Some(source), is_short }) = self.text(number) else {
                continue;
            };
            let age = this - number;
            if !is_evidence(piece.kind, role, is_short, age) {
                continue;
            }
            let best = || (piece.clone(), item.name.clone());
            let new = || Candidate { pieces: 0, is_enough: false, best: best() };
            let candidate = candidates.entry(source).or_insert_with(new);
            let is_unique = seen.outputs <= 1 && piece.kind == PieceKind::Name;
            candidate.pieces += 1;
            candidate.is_enough |= is_short || age <= RECENT_TEXTS || is_value || is_unique;
            if telling(piece) > telling(&candidate.best.0) {
                candidate.best = best();
            }
        }
    }

    fn forget_old_pieces(&mut self) {
        if self.sightings.len() > MAX_PIECES {
            let mut ages: Vec<_> = self.sightings.values().map(|seen| seen.touched).collect();
            let middle = *ages.select_nth_unstable(MAX_PIECES / 2).1;
            self.sightings.retain(|_, seen| seen.touched > middle);
        }
    }

    /// What to leave for the next hook. `hash_of` gives the hash of a step in the ledger.
    pub(in crate::import) fn save(
        &self,
        hash_of: impl Fn(usize) -> Option<EventHash>,
    ) -> (SavedUses, Vec<u64>) {
        let saved = |text: &SeenText| match text.step {
            Some(StepReference::InLedger(index)) => (hash_of(index), text.is_short),
            Some(StepReference::Recorded(hash)) => (Some(hash), text.is_short),
            None => (None, text.is_short),
        };
        let numbers = self.sightings.iter().flat_map(|(fingerprint, seen)| {
            let [low, high]: [u64; 2] = bytemuck::cast(*seen);
            [*fingerprint, low, high]
        });
        (
            SavedUses { texts: self.texts.iter().map(saved).collect(), files: self.files.clone() },
            numbers.collect(),
        )
    }

    /// The tracker that [`UseTracker::save`] saved.
    pub(in crate::import) fn restore(saved: SavedUses, numbers: &[u64]) -> Self {
        let text = |(hash, is_short): (Option<EventHash>, bool)| SeenText {
            step: hash.map(StepReference::Recorded),
            is_short,
        };
        let entries = numbers.as_chunks().0.iter();
        Self {
            texts: saved.texts.into_iter().map(text).collect(),
            sightings: entries
                .map(|[key, low, high]| (*key, bytemuck::cast([*low, *high])))
                .collect(),
            files: saved.files,
            shell: None,
        }
    }
}

/// Whether `call` writes or edits the files that it is given. A patch can be inside a script.
fn changes_files(call: &ParsedEvent) -> bool {
    let effects = Effects::of_tool(call.standard_tool());
    effects.changes_named_files() || !call.changed_files.is_empty()
}

/// Whether a piece in a text of this `role` says anything of a source that is `age` texts older.
fn is_evidence(kind: PieceKind, role: Role, is_source_short: bool, age: u32) -> bool {
    match (kind, role) {
        (PieceKind::Number, _) => true,
        (_, Role::Thought) => false,
        (PieceKind::Digit, _) => is_source_short && age <= NEXT_TEXTS,
        (_, Role::Product) if kind.is_weak() => is_source_short && age <= TEXTS_OF_A_TASK,
        _ if kind.is_weak() || role == Role::Remark => is_source_short && age <= RECENT_TEXTS,
        _ => true,
    }
}

/// Whether `piece` of `text` is a number of several digits, with or without a unit.
fn is_quantity(piece: &Piece, text: &[u8]) -> bool {
    matches!(piece.kind, PieceKind::SmallNumber | PieceKind::Name)
        && text[piece.range.start].is_ascii_digit()
}

/// Orders pieces by how well they would show a reader that a text was copied.
fn telling(piece: &Piece) -> (bool, bool, usize) {
    let is_value = piece.kind == PieceKind::Name || piece.kind.is_number();
    (!piece.kind.is_weak(), is_value, piece.range.len())
}

/// What the item `name` of `event` is to the agent. `None` for one that no model saw or wrote.
fn role_of(event: &ParsedEvent, name: &str, commands: &CommandFacts) -> Option<Role> {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_');
    Some(match (stem, event.kind()) {
        ("prompt", _) | ("output", Kind::ResultReceived) => Role::Message,
        ("output" | "full_output" | "message", _) | ("text", Kind::Custom) => Role::Output,
        ("text", _) => Role::Remark,
        ("thinking", _) => Role::Thought,
        ("input", _)
            if changes_files(event) || commands.files.iter().any(|it| it.may_be_written) =>
        {
            Role::Product
        }
        ("input", _) => Role::Request,
        _ => return None,
    })
}
