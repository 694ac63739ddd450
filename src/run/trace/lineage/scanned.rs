//! Fits the steps of scanned interpreters in among those of the other processes.

use super::{FileVersion, Lineage, ProcessIndex, Scanner};
use crate::run::identity::StepId;
use crate::run::message::ReportedStep;
use crate::run::system::change_time;

/// The steps of each child interpreter are numbered in a range of this size.
const IDS_OF_INTERPRETER: StepId = 1 << 32;
/// Where the first of those ranges starts, past the numbers that anything else gives.
const FIRST_OFFSET: StepId = 1 << 56;

impl Lineage {
    /// Takes in that a scanner has started in the process. Returns what is added to its steps' numbers.
    ///
    /// The run's `own_script` keeps its numbers, and has no step around those that it reports.
    pub(in crate::run::trace) fn begin_scanning(
        &mut self,
        index: ProcessIndex,
        own_script: bool,
    ) -> StepId {
        let id_offset =
            if own_script { 0 } else { FIRST_OFFSET + index as StepId * IDS_OF_INTERPRETER };
        self.processes[index].scanner =
            Some(Scanner { is_open: true, id_offset, ..<_>::default() });
        id_offset
    }

    /// Takes in that the process's scanner has sent all that it will.
    pub(in crate::run::trace) fn end_scanning(&mut self, index: ProcessIndex) {
        let Some(scanner) = &mut self.processes[index].scanner else { return };
        scanner.is_open = false;
        // The innermost call began last, and has to be reported first.
        for call in std::mem::take(&mut scanner.unfinished).into_values().rev() {
            self.add_scanned_step(index, call.aborted());
        }
    }

    /// Keeps a `call` that a child interpreter has begun, to report it even if it never ends.
    pub(in crate::run::trace) fn begin_call(&mut self, index: ProcessIndex, call: ReportedStep) {
        if let Some(scanner) = &mut self.processes[index].scanner {
            scanner.unfinished.insert(call.id, call);
        }
    }

    /// Takes in that the interpreter's running `step`, which has these `deps`, is starting a process.
    pub(in crate::run::trace) fn begin_spawning(
        &mut self,
        index: ProcessIndex,
        step: StepId,
        deps: Vec<StepId>,
    ) {
        if let Some(scanner) = &mut self.processes[index].scanner {
            scanner.spawners.entry(step).or_insert(false);
            scanner.spawning = Some((step, deps));
        }
    }

    /// Whether the interpreter has reported `step`, which is one that started a process.
    pub(super) fn has_reported(&self, index: ProcessIndex, step: StepId) -> bool {
        self.processes[index]
            .scanner
            .as_ref()
            .is_some_and(|it| it.spawners.get(&step) == Some(&true))
    }

    /// The nearest interpreter above the process, and its step that led to the process.
    pub(super) fn scanned_step_around(
        &self,
        index: ProcessIndex,
    ) -> Option<(ProcessIndex, StepId)> {
        let mut line = std::iter::successors(Some(index), |it| self.processes[*it].parent);
        line.find_map(|it| self.processes[it].parent.zip(self.processes[it].started_by))
    }

    /// Joins a `step` that the interpreter has ended to the other processes, and makes it ready.
    pub(in crate::run::trace) fn add_scanned_step(
        &mut self,
        index: ProcessIndex,
        mut step: ReportedStep,
    ) {
        let is_its_part = |it: &&ProcessIndex| {
            self.has_ended_by(**it, &step)
                && self.scanned_step_around(**it) == Some((index, step.id))
        };
        for child in self.unreported.iter().filter(is_its_part).copied().collect::<Vec<_>>() {
            self.report_end(child, false);
        }
        if self.processes.len() > 1 {
            self.link_to_other_processes(index, &mut step);
            self.link_to_children(index, &mut step);
        }
        for database in self.databases_in(&step, "writes") {
            self.table_writers.entry(database).or_default().push(step.id);
        }
        let scanned_step = self.scanned_step_around(index);
        for path in self.paths_in(&step, "writes") {
            self.end_version(&path, Some(index));
            // Its own output may have been sent to that very file.
            let writers = self.processes[index]
                .writes
                .contains_key(&path)
                .then_some(index)
                .into_iter()
                .collect();
            let file = FileVersion { step: Some(step.id), scanned_step, writers, ..<_>::default() };
            self.files.insert(path.clone(), file);
            self.note_output(index, &path, false);
        }
        step.inside = step.inside.or_else(|| self.step_for_parts(index));
        step.follows_model_calls = self.processes[index].has_used_proxy;
        let Some(scanner) = &mut self.processes[index].scanner else { return };
        scanner.unfinished.remove(&step.id);
        scanner.spawners.entry(step.id).and_modify(|is_reported| *is_reported = true);
        for dependency in &step.deps {
            scanner.last_steps.remove(&dependency.step);
        }
        scanner.last_steps.insert(step.id);
        if scanner.id_offset == 0 {
            self.note_step(&step);
            self.ready.push(step);
        } else {
            self.add_step(step);
        }
    }

    /// Makes `step` depend on what gave its interpreter its arguments and input, and on what wrote its files.
    fn link_to_other_processes(&mut self, index: ProcessIndex, step: &mut ReportedStep) {
        let mut sources = Vec::new();
        if step.deps.is_empty() {
            sources.extend(self.knowledge_of(index, "parent"));
        }
        let source_file = step.text("file").map(|name| self.places.path(name));
        for path in self.paths_in(step, "reads").into_iter().chain(source_file) {
            let changed = change_time(path.as_ref());
            let found = self.sources_of_file(&path, Some(index), changed, 0);
            // The graph finds the file's writer by itself, and compares the bytes where it can.
            sources.extend(found.into_iter().filter(|(_, via)| *via != "read"));
        }
        for database in
            [self.databases_in(step, "reads"), self.databases_in(step, "writes")].concat()
        {
            let found = self.sources_of_file(&database, Some(index), None, 0);
            sources.extend(found.into_iter().map(|(earlier, _)| (earlier, "process")));
        }
        add_new_dependencies(step, sources);
    }

    /// Whether the process ended before `step` did. The log may have been read further than that.
    fn has_ended_by(&self, index: ProcessIndex, step: &ReportedStep) -> bool {
        self.processes[index].end.is_some_and(|end| step.ended_ns.is_none_or(|at| end.time <= at))
    }

    /// Whether an interpreter's child is a copy of it, or Python too.
    fn is_worker(&self, index: ProcessIndex) -> bool {
        let process = &self.processes[index];
        let name = process.start.program.rsplit('/').next().unwrap_or_default();
        !process.is_program || name.starts_with("python")
    }

    /// Whether the process is a worker on which a step that is still on its way may bear.
    pub(super) fn waits_for_scanner(&self, index: ProcessIndex) -> bool {
        let scanner =
            self.processes[index].parent.and_then(|it| self.processes[it].scanner.as_ref());
        let is_listed = |it: &Scanner| it.is_open && it.children.binary_search(&index).is_ok();
        scanner.is_some_and(is_listed) && self.is_worker(index)
    }

    /// Joins `step` to the children that earlier steps started and left running.
    ///
    /// A worker, as of `multiprocessing`, can be given anything by any step, and can give back all that
    /// it has read. Any other child is heard from once it has ended.
    fn link_to_children(&mut self, index: ProcessIndex, step: &mut ReportedStep) {
        let Some(scanner) = &mut self.processes[index].scanner else { return };
        let mut running = Vec::new();
        for child in std::mem::take(&mut scanner.children) {
            let (process, has_ended) = (&self.processes[child], self.has_ended_by(child, step));
            let is_worker = self.is_worker(child);
            let is_earlier = process.started_by.is_some_and(|it| self.has_reported(index, it));
            if has_ended && is_earlier && (is_worker || process.writes_to_pipe) {
                add_new_dependencies(step, self.output_of(child, "process"));
            } else if is_worker && !has_ended {
                if is_earlier && !process.known_reads.is_empty() {
                    add_new_dependencies(step, self.knowledge_of(child, "process"));
                }
                self.processes[child].deps.insert(step.id, "parent");
            }
            running.extend((!has_ended).then_some(child));
        }
        if let Some(scanner) = &mut self.processes[index].scanner {
            scanner.children = running;
        }
    }

    /// The absolute paths of the database files whose tables are in a list of `step`.
    fn databases_in(&self, step: &ReportedStep, field: &str) -> Vec<String> {
        let tables = step.list(field).iter().filter_map(|place| place["table"].as_str());
        tables.filter_map(|table| Some(self.places.path(table.rsplit_once('/')?.0))).collect()
    }

    /// The absolute paths of the files in a list of `step`.
    fn paths_in(&self, step: &ReportedStep, field: &str) -> Vec<String> {
        let names = step.list(field).iter().filter_map(|file| file["path"].as_str());
        names.map(|name| self.places.path(name)).collect()
    }
}

/// Makes `step` depend on each of `sources` that it does not yet.
fn add_new_dependencies(
    step: &mut ReportedStep,
    sources: impl IntoIterator<Item = (StepId, &'static str)>,
) {
    for (earlier, via) in sources {
        if !step.deps.iter().any(|known| known.step == earlier) {
            step.add_dependency(earlier, via);
        }
    }
}
