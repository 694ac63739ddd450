//! Joins the steps of a run to what led to the run: a job's item, an agent's call, and its sources.

use std::path::PathBuf;

use foldhash::HashSet;
use serde_json::{Value, json};

use super::agent_call::AgentCall;
use super::message::ReportedStep;
use crate::event::EventHash;

/// What led to one run.
pub(super) struct RunOrigin {
    /// The step that the run's arguments came from.
    pub(super) item_of: Option<EventHash>,
    /// The agent's call that started it.
    pub(super) call: Option<AgentCall>,
    /// The folder from which files are named.
    pub(super) root: PathBuf,
    /// The files that steps of the session are known to have written.
    pub(super) written_files: HashSet<String>,
}

impl RunOrigin {
    /// What a step that used no other step of the run depends on, each with how that was found.
    pub(super) fn first_deps(&self) -> impl Iterator<Item = (EventHash, &'static str)> {
        let of_call =
            self.call.iter().flat_map(|call| &call.follows).map(|step| (*step, "context"));
        self.item_of.map(|step| (step, "item")).into_iter().chain(of_call)
    }

    /// The `used_steps` of such a step. With them, it only saw the steps that its call follows.
    pub(super) fn first_uses(&self) -> Option<Value> {
        self.call.as_ref().map(|call| call.used_steps.clone().into())
    }

    /// Makes `step` name its source, if a step may have written that, and its files as an agent does.
    pub(super) fn name_files(&mut self, step: &mut ReportedStep) {
        let source = step.text("file").filter(|file| {
            self.call.is_some() || step.is("in_child_process") || self.written_files.contains(*file)
        });
        if let Some(list) = source.map(|file| json!([{ "path": file }])) {
            step.data.insert("named_files".into(), list);
        }
        let written = step.list("writes").iter().filter_map(|file| file["path"].as_str());
        self.written_files.extend(written.filter(|path| path.ends_with(".py")).map(Into::into));
        if self.call.is_none() {
            return;
        }
        // An agent's calls name a file by its whole path, which is content.
        let mut paths = Vec::new();
        let lists = step
            .data
            .iter_mut()
            .filter(|(field, _)| ["reads", "writes", "named_files"].contains(&field.as_str()));
        for file in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
            if let Some(name) = file["path"].as_str() {
                paths.push(self.root.join(name).to_string_lossy().into_owned());
                file["path_in"] = format!("path:{}", paths.len()).into();
            }
        }
        for (number, path) in (1..).zip(paths) {
            step.add_item(&format!("path:{number}"), path);
        }
    }
}
