//! Reports processes as steps, each after all that it used.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Dependencies, FileVersion, FileWrite, Lineage, ProcessIndex, Progress};
use crate::run::identity::StepId;
use crate::run::message::{Dependency, ReportedStep};
use crate::text::shell_word;

/// The files that one step changed.
type Writes = BTreeMap<String, FileWrite>;

impl Lineage {
    /// Reports the processes that have ended, unless they read from one that has not.
    ///
    /// The command's own step waits for its end, since a process in the background may outlast it.
    pub(in crate::run::trace) fn report_ended(&mut self) {
        let has_ended = |index: &ProcessIndex| self.processes[*index].end.is_some();
        let is_ready = |index: &&ProcessIndex| {
            let pipes = self.processes[**index].pipes.iter();
            let mut writers = pipes.filter_map(|pipe| self.pipe_writers.get(pipe)).flatten();
            **index != 0
                && has_ended(index)
                && !self.waits_for_scanner(**index)
                && writers.all(has_ended)
        };
        for index in self.unreported.iter().filter(is_ready).copied().collect::<Vec<_>>() {
            self.report_end(index, false);
        }
    }

    /// Reports all that the process has done by now. `as_of` is as for [`Lineage::report_so_far`].
    pub(super) fn report_now(&mut self, index: ProcessIndex, as_of: Option<u64>) {
        if self.processes[index].end.is_some() && index != 0 {
            self.report_end(index, false);
        } else {
            self.report_so_far(index, as_of);
        }
    }

    /// The steps behind what the process knows now, each marked with `via`.
    pub(super) fn knowledge_of(&mut self, index: ProcessIndex, via: &'static str) -> Dependencies {
        self.report_inputs(index);
        self.processes[index].deps.keys().map(|step| (*step, via)).collect()
    }

    /// The steps behind what the process has printed or written unseen, each marked with `via`.
    pub(super) fn output_of(&mut self, index: ProcessIndex, via: &'static str) -> Dependencies {
        if self.processes[index].end.is_some() && index != 0 {
            self.report_end(index, true);
        }
        let process = &self.processes[index];
        if process.progress == Progress::Reported && process.is_program {
            return [(process.id, via)].into();
        }
        let mut output = self.knowledge_of(index, via);
        let scanned = self.processes[index].scanner.iter().flat_map(|scanner| &scanner.last_steps);
        output.extend(scanned.map(|step| (*step, via)));
        output
    }

    /// Runs `report` on the process, unless that is already under way or over.
    fn while_reporting(&mut self, index: ProcessIndex, report: impl FnOnce(&mut Self)) {
        let progress = self.processes[index].progress;
        if matches!(progress, Progress::Open | Progress::PassedOver) {
            self.processes[index].progress = Progress::Reporting;
            self.follow_pipes(index);
            report(self);
            if self.processes[index].progress == Progress::Reporting {
                self.processes[index].progress = progress;
            }
        }
    }

    /// Makes the process depend on those that write to the pipes which it reads.
    fn follow_pipes(&mut self, index: ProcessIndex) {
        for pipe in self.processes[index].pipes.clone() {
            let known = self.pipe_writers.get(&pipe).map(|it| it.iter().copied().collect());
            let (writers, via) =
                known.map_or_else(|| (self.unseen.clone(), "unseen"), |it| (it, "pipe"));
            let mut is_finished = via == "pipe";
            for writer in writers.into_iter().filter(|writer| *writer != index) {
                let output = self.output_of(writer, via);
                is_finished &= self.processes[writer].end.is_some();
                self.processes[index].deps.extend(output);
            }
            // A shell says so again if it reads more.
            if is_finished && self.processes[index].start.is_shell {
                self.processes[index].pipes.remove(&pipe);
            }
        }
    }

    /// Puts what the process has read so far into a step, for its children to depend on.
    pub(super) fn report_inputs(&mut self, index: ProcessIndex) {
        self.while_reporting(index, |lineage| lineage.add_inputs_step(index));
    }

    fn add_inputs_step(&mut self, index: ProcessIndex) {
        let process = &self.processes[index];
        if !process.reads.is_empty() || (process.unseen.is_some() && !process.has_parts) {
            let id = self.add_inner_step(index, Writes::new());
            self.processes[index].deps = [(id, "order")].into();
        }
    }

    /// Like [`Lineage::report_so_far`], if the process has written anything.
    pub(super) fn report_so_far_if_written(&mut self, index: ProcessIndex) {
        if !self.processes[index].writes.is_empty() {
            self.report_so_far(index, None);
        }
    }

    /// Reports the files of a process that goes on. If it may write more to them, a change after the
    /// time `as_of` is reported at its end.
    pub(super) fn report_so_far(&mut self, index: ProcessIndex, as_of: Option<u64>) {
        self.while_reporting(index, |lineage| {
            let process = &mut lineage.processes[index];
            if let Some(time) = as_of.filter(|_| !process.start.is_shell) {
                process
                    .reported_early
                    .extend(process.writes.keys().map(|path| (path.clone(), time)));
            }
            lineage.add_steps_for_files(index);
        });
    }

    /// Adds steps inside the process's own for all the files that it has not reported.
    fn add_steps_for_files(&mut self, index: ProcessIndex) {
        let (writes, additions) = self.take_writes(index);
        let has_reads = !self.processes[index].reads.is_empty();
        if writes.is_empty() {
            self.add_inputs_step(index);
        } else if let (id, true) = (self.add_inner_step(index, writes), has_reads) {
            self.processes[index].deps = [(id, "order")].into();
        }
        // What a file held before is in nothing else that the process does, so each is a step apart.
        for addition in additions {
            self.add_inner_step(index, [addition].into());
        }
    }

    /// Takes the process's writes: those that made a file, and those that added to what was there.
    fn take_writes(&mut self, index: ProcessIndex) -> (Writes, Writes) {
        let writes = std::mem::take(&mut self.processes[index].writes);
        writes.into_iter().partition(|(path, _)| !self.is_addition(index, path))
    }

    fn is_addition(&self, index: ProcessIndex, path: &str) -> bool {
        let has_earlier = |file: &FileVersion| file.step.is_some() || file.has_older_start;
        self.files.get(path).is_some_and(has_earlier) && !self.processes[index].reads.contains(path)
    }

    /// Reports a process that has ended. Unless it `is_needed`, one that did nothing is passed over.
    pub(super) fn report_end(&mut self, index: ProcessIndex, is_needed: bool) {
        self.while_reporting(index, |lineage| {
            let has_ended_inside = |other: &&ProcessIndex| {
                lineage.processes[**other].end.is_some() && lineage.is_descendant(**other, index)
            };
            let inside: Vec<_> =
                lineage.unreported.range(index + 1..).filter(has_ended_inside).copied().collect();
            // A child that it fed, as `tar` does `gzip`, needs a step for what it read.
            if inside.iter().any(|child| lineage.reads_from(*child, index)) {
                lineage.add_inputs_step(index);
            }
            inside.into_iter().for_each(|child| lineage.report_end(child, false));
            if lineage.processes[index].unseen.is_some() {
                lineage.guess_files(index);
            }
            lineage.look_at_early_files(index);
            lineage.processes[index].progress = lineage.add_last_steps(index, is_needed);
            lineage.processes[index].known_reads = <_>::default();
            lineage.unreported.remove(&index);
        });
    }

    fn add_last_steps(&mut self, index: ProcessIndex, is_needed: bool) -> Progress {
        let process = &self.processes[index];
        let has_files = !process.reads.is_empty() || !process.writes.is_empty();
        let is_own_script = process.scanner.as_ref().is_some_and(|it| it.id_offset == 0);
        if is_own_script {
            return Progress::Reported;
        }
        if !process.is_program {
            self.add_steps_for_files(index);
            return Progress::Reported;
        }
        let matters =
            has_files || process.has_parts || process.has_used_network || process.unseen.is_some();
        if !(matters || is_needed || index == 0) {
            return Progress::PassedOver;
        }
        // What it wrote itself must not come to depend on all that its children did. An interpreter's
        // output is the work of its parts, though.
        let has_addition = process.writes.keys().any(|path| self.is_addition(index, path));
        let has_other_output = process.writes.len() > 1 || process.writes_to_pipe;
        if (process.has_parts && process.scanner.is_none()) || (has_addition && has_other_output) {
            self.add_steps_for_files(index);
        }
        if index == 0 {
            for (path, has_bytes) in std::mem::take(&mut self.output_files) {
                self.add_to_file(0, path, FileWrite::Written, has_bytes);
            }
        }
        let writes = std::mem::take(&mut self.processes[index].writes);
        let mut step = self.step_of(index, self.processes[index].id, writes);
        step.inside = self.step_around(index, &mut step);
        step.is_whole_process = true;
        let process = &self.processes[index];
        if let Some(end) = process.end {
            let millis = end.time.saturating_sub(process.started_at) / 1_000_000;
            step.data
                .extend((process.started_at > 0).then(|| ("duration_ms".into(), millis.into())));
            step.data.extend(end.code.map(|code| ("exit_code".into(), code.into())));
        }
        let effects = [(index == 0, "command"), (process.has_used_network, "network")];
        let effects: Vec<_> = effects.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        step.data.extend((!effects.is_empty()).then(|| ("effects".into(), effects.into())));
        self.add_step(step);
        Progress::Reported
    }

    fn reads_from(&self, reader: ProcessIndex, writer: ProcessIndex) -> bool {
        let pipes = self.processes[reader].pipes.iter();
        pipes.filter_map(|pipe| self.pipe_writers.get(pipe)).any(|found| found.contains(&writer))
    }

    fn is_descendant(&self, index: ProcessIndex, ancestor: ProcessIndex) -> bool {
        let parent = |index: &ProcessIndex| self.processes[*index].parent;
        std::iter::successors(parent(&index), parent).any(|found| found == ancestor)
    }

    /// Adds a step for part of the process's work: its reads so far, and these `writes`.
    fn add_inner_step(&mut self, index: ProcessIndex, writes: Writes) -> StepId {
        let (id, only_reads) = (self.new_id(), writes.is_empty());
        let mut step = self.step_of(index, id, writes);
        step.data.extend(only_reads.then(|| ("glue".into(), true.into())));
        let process = &mut self.processes[index];
        if !only_reads {
            process.written_in.push(id);
            for scanned in process.scanner.iter().flat_map(|scanner| &scanner.last_steps) {
                step.deps.push(Dependency { step: *scanned, via: "order".to_owned() });
            }
        }
        step.inside = self.step_for_parts(index).or_else(|| self.step_around(index, &mut step));
        self.add_step(step);
        id
    }

    /// The process's own step, if a further step can be a part of that.
    pub(super) fn step_for_parts(&mut self, index: ProcessIndex) -> Option<StepId> {
        let process = &mut self.processes[index];
        let is_own_script = process.scanner.as_ref().is_some_and(|it| it.id_offset == 0);
        let is_to_come = matches!(process.progress, Progress::Open | Progress::Reporting);
        (process.is_program && is_to_come && !is_own_script).then(|| {
            process.has_parts = true;
            process.id
        })
    }

    /// The nearest step still to come that the process ran inside.
    ///
    /// A scanned step that started it and has ended cannot have it as a part, so `step` depends on that.
    fn step_around(&mut self, mut index: ProcessIndex, step: &mut ReportedStep) -> Option<StepId> {
        loop {
            let parent = self.processes[index].parent?;
            match self.processes[index].started_by {
                Some(scanned) if !self.has_reported(parent, scanned) => return Some(scanned),
                Some(scanned) => step.add_dependency(scanned, "parent"),
                None => {}
            }
            if let Some(around) = self.step_for_parts(parent) {
                return Some(around);
            }
            index = parent;
        }
    }

    /// The step `id` of the process, with the reads that it has not reported, and these `writes`.
    fn step_of(&mut self, index: ProcessIndex, id: StepId, writes: Writes) -> ReportedStep {
        let mut reads = std::mem::take(&mut self.processes[index].reads);
        let mut deps = self.processes[index].deps.clone();
        let scanned_step = self.scanned_step_around(index);
        for path in writes.keys() {
            let Some(file) = self.files.get_mut(path).filter(|file| file.writers.contains(&index))
            else {
                continue;
            };
            let is_addition =
                (file.step.is_some() || file.has_older_start) && reads.insert(path.clone());
            deps.extend(file.step.map(|earlier| (earlier, "read")));
            file.writers.remove(&index);
            (file.step, file.scanned_step) = (Some(id), scanned_step);
            self.note_output(index, path, is_addition);
        }
        let process = &self.processes[index];
        let words = if index == 0 { &self.command } else { &process.start.words };
        let program = words.first().unwrap_or(&process.start.program);
        // A login shell has a dash before its name, and a program may put anything there.
        let name = program
            .rsplit('/')
            .next()
            .and_then(|name| name.trim_start_matches('-').split(' ').next());
        let mut data = json!({ "name": name.filter(|it| !it.is_empty()).unwrap_or("process"), "is_process": true });
        if let Some(reason) = process.unseen {
            data["unseen"] = reason.into();
            for earlier in &self.unfollowed {
                deps.entry(*earlier).or_insert("unseen");
            }
        }
        let written = |(path, write): (&String, &FileWrite)| match write {
            FileWrite::Removed => json!({ "path": self.places.name(path), "absent": true }),
            _ => json!({ "path": self.places.name(path) }),
        };
        let reads = reads.iter().map(|path| json!({ "path": self.places.name(path) })).collect();
        for (field, files) in [("reads", reads), ("writes", writes.iter().map(written).collect())] {
            let files: Vec<Value> = files;
            if !files.is_empty() {
                data[field] = files.into();
            }
        }
        let mut step = ReportedStep::new(id, data);
        step.deps =
            deps.into_iter().map(|(step, via)| Dependency { step, via: via.into() }).collect();
        step.follows_model_calls = process.has_used_proxy;
        step.add_item(
            "command",
            words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
        );
        step
    }

    /// Makes a step of a child process ready for the recorder.
    pub(super) fn add_step(&mut self, mut step: ReportedStep) {
        step.data.insert("in_child_process".into(), true.into());
        self.note_step(&step);
        self.ready.push(step);
    }

    /// Keeps account of the steps on which no other depends.
    pub(super) fn note_step(&mut self, step: &ReportedStep) {
        for dependency in &step.deps {
            self.unfollowed.remove(&dependency.step);
        }
        self.unfollowed.insert(step.id);
    }
}
