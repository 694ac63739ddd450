//! Makes steps of a command's processes, joined by the files and pipes between them.
//!
//! A step has to come after all that it used, so a process is reported as late as may be: when it
//! has ended, or when another needs what it has done so far. Most processes are one step. One that
//! starts others, such as a shell, is a step around theirs, and what it read or wrote itself is in
//! further steps inside it.
//!
//! `processes` follows starts and ends, `files` what is read and written, and `steps` reports. The
//! steps of a scanned interpreter are fitted in by `scanned`.

mod files;
mod processes;
mod scanned;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::places::Places;
use super::record::{Action, ProcessId, ProgramStart, Record, StreamKey};
use crate::run::identity::StepId;
use crate::run::message::ReportedStep;

/// The steps of processes are numbered from here, apart from those of the scanner and the proxy.
const FIRST_ID: StepId = 1 << 44;

/// The place of a process in [`Lineage::processes`]. The first is the command itself.
pub(super) type ProcessIndex = usize;
/// The steps that another depends on, each with how that was found.
type Dependencies = BTreeMap<StepId, &'static str>;

/// What is known of one command's processes.
pub(super) struct Lineage {
    places: Places,
    /// The words that the user gave, which name the first process whatever it goes on to become.
    command: Vec<String>,
    /// The port on which the proxy listens, if there is one.
    proxy_port: Option<u16>,
    processes: Vec<Process>,
    by_id: HashMap<ProcessId, ProcessIndex>,
    /// The processes that are running, or that have ended and wait to be reported.
    unreported: BTreeSet<ProcessIndex>,
    /// The processes whose files cannot be seen.
    unseen: Vec<ProcessIndex>,
    /// Whether each program's file is one whose files cannot be seen, and why.
    unseen_programs: HashMap<String, Option<&'static str>>,
    /// The files that the command has written or removed, by their absolute paths.
    files: BTreeMap<String, FileVersion>,
    /// The processes that write to each pipe.
    pipe_writers: HashMap<StreamKey, BTreeSet<ProcessIndex>>,
    /// For one socket of each pair, the other, which stands for both.
    paired_sockets: HashMap<StreamKey, StreamKey>,
    /// The streams that the whole command was given. They join none of its processes.
    outer_streams: HashSet<StreamKey>,
    /// The project's files among those that it writes to, and whether each had any bytes before.
    output_files: BTreeMap<String, bool>,
    /// For each database file, the scanned steps that have written to its tables.
    table_writers: HashMap<String, Vec<StepId>>,
    /// The steps on which no other depends yet.
    unfollowed: BTreeSet<StepId>,
    last_id: StepId,
    /// The steps that are ready for the recorder, in order.
    pub(super) ready: Vec<ReportedStep>,
}

/// One process, from the time that it became its program.
#[derive(Default)]
struct Process {
    /// The number of the step that stands for the whole of it.
    id: StepId,
    start: ProgramStart,
    /// False for a copy of its parent, such as a subshell, which has no step around its work.
    is_program: bool,
    parent: Option<ProcessIndex>,
    /// Whether it took its parent's place by an exec, so that the two end together.
    replaced_parent: bool,
    /// The step of a scanned interpreter that started it.
    started_by: Option<StepId>,
    /// Why its files cannot be seen.
    unseen: Option<&'static str>,
    started_at: u64,
    end: Option<ProcessEnd>,
    progress: Progress,
    /// Whether any step lies inside its own.
    has_parts: bool,
    /// What its next step depends on.
    deps: Dependencies,
    /// The files that it has read since its last step.
    reads: BTreeSet<String>,
    /// For each file that it has ever read, the step that had written it.
    known_reads: HashMap<String, Option<StepId>>,
    /// The files that it has changed since its last step.
    writes: BTreeMap<String, FileWrite>,
    /// The first few files of the project that it, or any process inside it, has written.
    outputs: BTreeSet<String>,
    /// Whether it, or any process inside it, has added to a file such as a log, and so follows others.
    has_added_to_file: bool,
    /// The files that were reported while it may still have had them open, and when.
    reported_early: Vec<(String, u64)>,
    /// The steps that reported those.
    written_in: Vec<StepId>,
    /// The pipes that it reads, as long as they may bring more.
    pipes: BTreeSet<StreamKey>,
    writes_to_pipe: bool,
    has_used_network: bool,
    has_used_proxy: bool,
    scanner: Option<Scanner>,
}

#[derive(Clone, Copy)]
struct ProcessEnd {
    /// `None` if it was not seen to end.
    code: Option<i32>,
    time: u64,
}

/// How far a process has been reported.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    Open,
    /// Its steps are being made. One that it waits for cannot wait for it in turn.
    Reporting,
    /// It has ended, and did nothing that needs a step unless another reads what it printed.
    PassedOver,
    Reported,
}

/// What a process has done to a file.
#[derive(Clone, Copy, PartialEq)]
enum FileWrite {
    /// It only made the file or emptied it, perhaps for another process to fill.
    Prepared,
    Written,
    Removed,
}

/// The bytes that a file holds now.
#[derive(Default)]
struct FileVersion {
    /// The last step that was reported to have written them.
    step: Option<StepId>,
    /// The process of that step.
    process: Option<ProcessIndex>,
    /// The interpreter, and its step, during which that was done by a child.
    scanned_step: Option<(ProcessIndex, StepId)>,
    /// The processes that are adding to them, and have not been reported.
    writers: BTreeSet<ProcessIndex>,
    /// Whether they start with what the file held before the command.
    has_older_start: bool,
}

/// The state of an interpreter that is scanned.
#[derive(Default)]
struct Scanner {
    /// Whether more of its steps may be on their way.
    is_open: bool,
    /// What is added to the numbers of its steps. It is 0 only for the run's own script.
    id_offset: StepId,
    /// The step that last started a process, and what it then depended on.
    spawning: Option<(StepId, Vec<StepId>)>,
    /// The steps that have started a process, and whether each has been reported.
    spawners: HashMap<StepId, bool>,
    /// The children that may still pass something to a later step, or be given something by one.
    children: Vec<ProcessIndex>,
    /// The calls of a child interpreter that have begun, and not ended.
    unfinished: BTreeMap<StepId, ReportedStep>,
    /// Its steps on which no other of them depends.
    last_steps: BTreeSet<StepId>,
}

impl Lineage {
    /// The lineage of a command that is the process `root`, with these `words`.
    pub(super) fn new(
        places: Places,
        proxy_port: Option<u16>,
        (root, words): (ProcessId, Vec<String>),
        outer_streams: HashSet<StreamKey>,
    ) -> Self {
        let command = Process { id: FIRST_ID, is_program: true, ..Process::default() };
        Self {
            places,
            command: words,
            proxy_port,
            processes: vec![command],
            by_id: [(root, 0)].into_iter().collect(),
            unreported: [0].into(),
            unseen: Vec::new(),
            unseen_programs: HashMap::default(),
            files: BTreeMap::new(),
            pipe_writers: HashMap::default(),
            paired_sockets: HashMap::default(),
            outer_streams,
            output_files: BTreeMap::new(),
            table_writers: HashMap::default(),
            unfollowed: BTreeSet::new(),
            last_id: FIRST_ID,
            ready: Vec::new(),
        }
    }

    pub(super) fn places(&self) -> &Places {
        &self.places
    }

    fn new_id(&mut self) -> StepId {
        self.last_id += 1;
        self.last_id
    }

    /// Whether `record` has to wait, since it ends an interpreter whose steps are still on their way.
    pub(super) fn must_wait(&self, record: &Record) -> bool {
        let scanner =
            self.by_id.get(&record.process).and_then(|it| self.processes[*it].scanner.as_ref());
        scanner.is_some_and(|scanner| scanner.is_open)
            && matches!(record.action, Action::Ended { .. } | Action::Started(_))
    }

    /// Takes in the next record of the log.
    pub(super) fn read(&mut self, Record { process: id, time, action }: Record) {
        let running = self.by_id.get(&id).copied().filter(|it| self.processes[*it].end.is_none());
        match (action, running) {
            (Action::Forked { parent, is_shell }, _) => self.fork(id, parent, is_shell, time),
            (Action::Started(start), _) => self.start(id, running, start, time),
            (Action::Ended { code }, Some(process)) => {
                self.end(process, ProcessEnd { code: Some(code), time });
            }
            (Action::Used(how, stream), Some(process)) => {
                self.use_stream(process, how, stream, time)
            }
            (Action::PairedSockets([first, second]), _) => {
                self.paired_sockets.insert(second, first);
            }
            (Action::Connected { port }, Some(process)) => {
                let process = &mut self.processes[process];
                process.has_used_network = true;
                process.has_used_proxy |= Some(port) == self.proxy_port;
            }
            (Action::Removed { path }, Some(process)) => self.remove(process, &path),
            (Action::Renamed { from, to, keeps_old }, Some(process)) => {
                self.rename(process, [&from, &to], keeps_old, time);
            }
            _ => {}
        }
    }
}
