//! `replay --execute`: runs a recorded run again in a scratch folder, and compares each step.
//!
//! The scratch folder stands for `/`, so that every recorded path has a place in it. Nothing is
//! added to the log.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::launch::{Launch, Options};
use super::message::{Message, Step};
use super::protocol::converse;
use super::reuse::Earlier;
use crate::analysis::{ChangedStep, Outputs};
use crate::checkout::{LeftOutFile, Tree, Written, contained, create, stage_props};
use crate::error::{Error, Result};
use crate::event::{Drafter, EventHash, Record, SessionId};
use crate::fold::{Comparison, Pair, Seq, Trace};
use crate::session::{OpenSession, Run, really_ran, traces};
use crate::store::{Content, Store, Stored};

/// The outputs of so many steps that match no recorded one are held, to say how they differ.
const MAX_HELD: usize = 16;

#[derive(Serialize)]
pub(crate) struct Reproduction {
    pub(crate) run_id: String,
    pub(crate) reproduced: bool,
    /// How many steps were compared, and how many recorded ones inside others had no partner.
    pub(crate) compared: usize,
    pub(crate) not_compared: usize,
    pub(crate) first_difference: Option<ChangedStep>,
    /// The first step at the top of one run that the other does not have.
    pub(crate) missing: Option<Unpaired>,
    pub(crate) extra: Option<Unpaired>,
    /// As recorded, and now.
    pub(crate) exit_codes: [Option<i64>; 2],
    /// The inputs that could not be put in the scratch folder, each with the reason.
    #[serde(serialize_with = "as_pairs")]
    pub(crate) left_out: Vec<LeftOutFile>,
    /// The sources and inputs that were used with a secret masked in them.
    pub(crate) masked: Vec<String>,
    pub(crate) faults: Vec<String>,
}

fn as_pairs<S: serde::Serializer>(files: &[LeftOutFile], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.iter().map(|file| (&file.path, file.reason)))
}

#[derive(Serialize)]
pub(crate) struct Unpaired {
    pub(crate) name: String,
    pub(crate) hash: Option<EventHash>,
}

/// The steps of the replay, as they arrive.
struct Collector {
    recorded_outputs: HashSet<Vec<crate::event::Entry>>,
    drafter: Drafter,
    traces: Vec<Trace>,
    outputs: HashMap<usize, Outputs>,
    /// Files are held on the disk: there may be many, and few will be wanted.
    blobs: PathBuf,
}

impl Collector {
    fn take(&mut self, message: Message) {
        match message {
            Message::Blob { id, bytes, .. } => {
                drop(create(&self.blobs.join(id.to_string()), &bytes))
            }
            Message::Variable { name, value } => self.drafter.masker_mut().learn(&name, &value),
            Message::Step(step) => self.step(step),
            _ => {}
        }
    }

    fn step(&mut self, step: Step) {
        let Some(record) =
            step.item("record").and_then(|it| serde_json::from_slice::<Record>(it).ok())
        else {
            return;
        };
        let stack = step.data.get("stack").and_then(Value::as_array).into_iter().flatten();
        let stack: Vec<_> = stack.filter_map(Value::as_str).collect();
        let is_new = !self.recorded_outputs.contains(&record.outputs);
        let name = step.text("name").unwrap_or_default();
        self.traces.push(Trace::scanned(step.id as Seq, name, &stack, step.is("glue"), record));
        if is_new && self.outputs.len() < MAX_HELD {
            let outputs = self.outputs_of(step);
            self.outputs.insert(self.traces.len() - 1, outputs);
        }
    }

    /// What differs is printed, so it is masked as it would be on its way to the store.
    fn outputs_of(&mut self, step: Step) -> Outputs {
        let masked = |(name, bytes): (String, Vec<u8>)| {
            let bytes = self.drafter.binary(&name, bytes, true).ok()?.bytes;
            Some((name, bytes))
        };
        let writes = step.data.get("writes").and_then(Value::as_array).into_iter().flatten();
        let files = writes.filter_map(|it| {
            let blob = step.blobs.get(it["content"].as_str()?)?;
            Some((
                it["path"].as_str()?.to_owned(),
                fs::read(self.blobs.join(blob.to_string())).ok()?,
            ))
        });
        let mut previews = step.previews.get("output").cloned().unwrap_or_default();
        self.drafter.masker().mask_value(&mut previews);
        let files = files.filter_map(masked).collect();
        Outputs { files, items: step.content.into_iter().filter_map(masked).collect(), previews }
    }
}

/// What each step drew from the clock and from entropy, under its name and key.
fn draws(
    view: &OpenSession,
    content: &mut Content,
    recorded: &[Trace],
) -> Result<Vec<[String; 3]>> {
    let mut tapes = Vec::new();
    for trace in recorded {
        let item = view.event(trace.step)?.get().content_named("draws");
        if let Some(Stored::Present(tape)) = item.map(|item| content.read(&item)).transpose()? {
            tapes.push([trace.name.clone(), trace.record.key.clone(), const_hex::encode(tape)]);
        }
    }
    Ok(tapes)
}

pub(crate) fn reproduce(
    store: &Store,
    session: &SessionId,
    run_id: &str,
    python: &Path,
) -> Result<Reproduction> {
    let view = OpenSession::open_uncached(store, store.history(session)?)?;
    let (runs, config, mut content) = (Run::all(&view)?, store.config()?, store.content());
    let run = runs.iter().rfind(|run| run.id == run_id);
    let run = run.ok_or_else(|| Error::refused(format!("there is no run {run_id}")))?;
    let (command, machine) = (run.command(&mut content)?, run.machine(&mut content)?);
    let mut steps = really_ran(&view, &runs, run);
    let with_record: HashSet<_> = runs
        .iter()
        .flat_map(|it| &it.steps)
        .filter(|it| it.record.is_some())
        .map(|it| it.seq)
        .collect();
    steps.retain(|step| with_record.contains(step));
    if steps.is_empty() {
        return Err(Error::refused(format!("{run_id} recorded no step that could be compared")));
    }
    let recorded = traces(&view, &mut content, &steps)?;

    let failed = |cause| Error::io("create", "a scratch folder".as_ref(), cause);
    let temporary =
        tempfile::Builder::new().prefix("agentlog-replay-").tempdir().map_err(failed)?;
    let scratch = temporary.path().canonicalize().map_err(failed)?.join("root");
    let folder = Path::new(&machine.root).join(&command.folder);
    let in_scratch = |path: PathBuf| scratch.join(contained(&path));
    fs::create_dir_all(in_scratch(folder.clone())).map_err(failed)?;
    let tree = Tree::before(&view, run)?;
    let Written { left_out, masked, .. } =
        tree.write(&mut content, |name, _| in_scratch(Path::new(&machine.root).join(name)))?;
    let masked =
        masked.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy().into())).collect();
    if let Some(LeftOutFile { path, reason: problem }) =
        left_out.iter().find(|file| run.sources.iter().any(|it| it.0 == file.path))
    {
        return Err(Error::refused(format!(
            "{run_id} cannot be executed: its source {path} {problem}"
        )));
    }
    let listings = stage_props(&recorded, true, |name| in_scratch(folder.join(name)));
    let served = json!({ "draws": draws(&view, &mut content, &recorded)?, "listings": listings });

    let has_reused = run.steps.iter().any(|step| step.reused);
    let (exit_code, is_whole) = (run.exit_code, run.finished.is_some());
    let mut earlier = Earlier::new(store, OpenSession::open(store, session)?, runs, Some(&steps))?;
    let options = Options {
        content: true,
        max_calls: machine.max_calls,
        max_value: config.run.max_value_size,
        pickle: false,
        reuse: false,
        root: &machine.root,
        scratch: &scratch.to_string_lossy(),
        copied: "",
        replay: true,
        stateless: &config.run.stateless_libraries,
        known: earlier.names(),
    };
    let folder = in_scratch(folder);
    let launch = Launch {
        python,
        command: &command,
        folder: &folder,
        hash_seed: &machine.hash_seed,
        errors: Some(&tempfile::tempfile().map_err(failed)?),
    };
    let running = launch.scanned(&options, served)?;
    let mut replayed = Collector {
        recorded_outputs: recorded.iter().map(|it| it.record.outputs.clone()).collect(),
        drafter: Drafter::new(super::masker(config.masker)),
        traces: Vec::new(),
        outputs: HashMap::default(),
        blobs: temporary.path().join("blobs"),
    };
    let ending = converse(running, Some(&mut earlier), |message| replayed.take(message))?;
    if ending.python.is_none() {
        return Err(Error::refused(format!("the scanner cannot start in {}", python.display()))
            .hint("name a Python of 3.10 or later with --python"));
    }

    let comparison = Comparison::of(&recorded, &replayed.traces);
    // Only masking can have changed a statement, which then sets a secret to its mask.
    let is_masked = |pair: &&Pair| {
        recorded[pair.before].glue && pair.inputs.iter().any(|it| it.1 == "statement")
    };
    // A run that was stopped has no record of what it would have gone on to do.
    let was_killed = !is_whole || exit_code >= Some(128);
    let was_cut = |pair: &&Pair| {
        was_killed && recorded[pair.before].record.outputs.iter().any(|it| it.0 == "error")
    };
    let first = comparison.changed().find(|pair| !is_masked(pair) && !was_cut(pair)).map(|pair| {
        let (old, new) = (&recorded[pair.before], &replayed.traces[pair.after]);
        let now = replayed.outputs.remove(&pair.after).unwrap_or_default();
        Ok::<_, Error>(ChangedStep::new(
            pair,
            old,
            new,
            [Outputs::of(&view, &mut content, old.step)?, now],
        ))
    });
    let first_difference = first.transpose()?;
    let unpaired = |trace: &Trace| Unpaired { name: trace.name.clone(), hash: trace.hash };
    let only_recorded = comparison.only_before.iter().map(|at| &recorded[*at]);
    // Reuse shifts which calls fall past their limit, and a failed request is not tried again.
    let is_required = |it: &&Trace| {
        let is_request = it.record.inputs.iter().any(|input| input.0 == "request");
        !is_request && (it.is_top || !has_reused)
    };
    let missing = only_recorded.clone().find(is_required).map(unpaired);
    let extra = comparison
        .only_after
        .iter()
        .map(|at| &replayed.traces[*at])
        .find(|it| is_required(it) && !was_killed)
        .map(unpaired);
    let exit_codes = [exit_code, Some(ending.exit_code.into())];
    let is_alike = first_difference.is_none() && missing.is_none() && extra.is_none();
    Ok(Reproduction {
        run_id: run_id.to_owned(),
        reproduced: is_alike
            && ending.faults.is_empty()
            && (was_killed || exit_codes[0] == exit_codes[1]),
        compared: comparison.pairs.len(),
        not_compared: only_recorded.count(),
        first_difference,
        missing,
        extra,
        exit_codes,
        left_out,
        masked,
        faults: ending.faults,
    })
}
