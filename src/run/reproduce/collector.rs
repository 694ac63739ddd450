//! Gathers the steps of a replay as the scanner reports them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::analysis::StepOutputs;
use crate::checkout::write_new_file;
use crate::event::{Drafter, Masker, Observation, Record};
use crate::fold::{ComparableStep, Seq};
use crate::run::message::{BlobId, ReportedStep, ScannerMessage};
use crate::run::protocol::Listener;

/// The outputs of steps that match no recorded one are held up to this size, to say how they differ.
const MAX_HELD_BYTES: usize = 256 << 20;

/// The steps of a replay, in the order that they ended.
#[derive(Default)]
pub(super) struct ReplayedSteps {
    pub(super) steps: Vec<ComparableStep>,
    /// The outputs of the first steps that gave what no recorded step did, by their index in `steps`.
    pub(super) outputs: HashMap<usize, StepOutputs>,
}

/// Turns the scanner's messages into [`ReplayedSteps`].
pub(super) struct StepCollector<'a> {
    /// What each recorded step gave.
    recorded_outputs: HashSet<&'a [Observation]>,
    /// Masks outputs as they would be on their way to the store, since a difference is printed.
    drafter: Drafter,
    /// Files are held in this folder and not in memory: there may be many, and few will be wanted.
    blob_folder: PathBuf,
    replayed: ReplayedSteps,
    held_bytes: usize,
}

impl<'a> StepCollector<'a> {
    pub(super) fn new(
        recorded: &'a [ComparableStep],
        masker: Masker,
        blob_folder: PathBuf,
    ) -> Self {
        Self {
            recorded_outputs: recorded.iter().map(|step| step.record.outputs.as_slice()).collect(),
            drafter: Drafter::new(masker),
            blob_folder,
            replayed: ReplayedSteps::default(),
            held_bytes: 0,
        }
    }

    pub(super) fn into_steps(self) -> ReplayedSteps {
        self.replayed
    }

    /// Takes in a step, unless it has no record to compare.
    fn add_step(&mut self, step: ReportedStep) {
        let parse = |bytes| serde_json::from_slice::<Record>(bytes).ok();
        let Some(record) = step.item("record").and_then(parse) else { return };
        let has_new_outputs = !self.recorded_outputs.contains(record.outputs.as_slice());
        let name = step.name();
        let stack: Vec<_> = step.texts("stack").collect();
        let comparable =
            ComparableStep::scanned(step.id as Seq, name, &stack, step.is("glue"), record);
        if has_new_outputs && self.held_bytes < MAX_HELD_BYTES {
            let outputs = self.masked_outputs(step);
            let held = outputs.items.values().chain(outputs.files.values());
            self.held_bytes += held.map(Vec::len).sum::<usize>();
            self.replayed.outputs.insert(self.replayed.steps.len(), outputs);
        }
        self.replayed.steps.push(comparable);
    }

    fn masked_outputs(&self, step: ReportedStep) -> StepOutputs {
        let masked = |name: String, bytes| {
            let bytes = self.drafter.binary(&name, bytes, true).ok()?.bytes;
            Some((name, bytes))
        };
        let written_file = |write: &Value| {
            let bytes = fs::read(self.blob_path(step.blob_of(write)?)).ok()?;
            masked(write["path"].as_str()?.to_owned(), bytes)
        };
        let files: BTreeMap<_, _> = step.list("writes").iter().filter_map(written_file).collect();
        let mut previews = step.previews.get("output").cloned().unwrap_or_default();
        self.drafter.masker().mask_value(&mut previews);
        let items =
            step.items.into_iter().filter_map(|item| masked(item.name, item.bytes)).collect();
        StepOutputs { items, files, previews }
    }

    fn blob_path(&self, blob: BlobId) -> PathBuf {
        self.blob_folder.join(blob.to_string())
    }
}

impl Listener for StepCollector<'_> {
    fn report(&mut self, message: ScannerMessage) {
        match message {
            ScannerMessage::Blob { id, bytes, .. } => {
                // Without its bytes a file is still compared, by the digest in its step's record.
                let _ = write_new_file(&self.blob_path(id), &bytes);
            }
            ScannerMessage::Variable { name, value } => {
                self.drafter.masker_mut().learn(&name, &value)
            }
            ScannerMessage::Step(step) => self.add_step(step),
            _ => {}
        }
    }

    /// A replay records nothing, and so may cause no effect.
    fn report_intent(&mut self, _: ReportedStep) -> bool {
        false
    }
}
