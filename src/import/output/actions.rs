//! Records in each imported step which kinds of action it took, so that the log has them without content.

use std::borrow::Cow;

use serde_json::json;

use super::event::ParsedEvent;
use super::progress::Progress;
use crate::analysis::actions::{
    Classifier, ProjectFolder, Surroundings, folder_in_context, may_hold_command, typed_command,
};
use crate::event::own::{OwnData, PlaceNoted};
use crate::event::{Kind, NORMALIZED_INPUT};

/// Is given the events of one session in order, and classes the calls among them.
#[derive(Default)]
pub(super) struct ActionRecorder {
    classifier: Classifier,
    project: Option<ProjectFolder>,
    /// The folder that the main agent was last said to be in.
    folder: Option<String>,
    /// Whether it has classed a step that an older version imported.
    pub(super) has_classed_old_steps: bool,
}

impl ActionRecorder {
    /// Gives `event` its `actions`, if it is a call or a command that a person typed.
    ///
    /// Only the kinds are recorded. A path or a host can name a person or a customer, and `data`
    /// cannot be erased. A hook's `progress` keeps the project for the next hook.
    pub(super) fn record(&mut self, event: &mut ParsedEvent, progress: Option<&mut Progress>) {
        if event.type_name == PlaceNoted::TYPE && event.string("agent_id").is_none() {
            self.folder = item(event, "folder").map(Cow::into_owned);
        }
        if self.folder.is_none() && event.string("context_type") == Some("instructions") {
            self.folder =
                item(event, "text").as_deref().and_then(folder_in_context).map(Into::into);
        }
        let folder = event.folder.as_deref().or(self.folder.as_deref());
        let project = progress.map_or(&mut self.project, |progress| &mut progress.project);
        *project = project.or_else(|| folder.map(ProjectFolder::at));
        let surroundings = Surroundings { folder, project: *project, ..Surroundings::default() };
        let kinds = if event.kind() == Kind::ToolCalled {
            let input = item(event, NORMALIZED_INPUT).or_else(|| item(event, "input"));
            let found = self.classifier.call(event.standard_tool(), input.as_deref(), surroundings);
            found.map(|found| found.kinds)
        } else if let Some(context_type) = event.string("context_type") {
            let text = item(event, "text").unwrap_or_default();
            match typed_command(context_type, &text) {
                Some(command) => Some(self.classifier.command(&command, surroundings).kinds),
                None => may_hold_command(context_type).then(Default::default),
            }
        } else {
            None
        };
        if let Some(kinds) = kinds {
            event.data.insert("actions".to_owned(), json!(kinds));
        }
    }
}

/// The text of the item of content called `name`.
fn item<'a>(event: &'a ParsedEvent, name: &str) -> Option<Cow<'a, str>> {
    let plain = event.content.iter().find(|item| item.name == name);
    let masked = || event.masked_content.iter().find(|item| item.name == name);
    let plain = plain.map(|item| Cow::from(&item.text));
    plain.or_else(|| Some(String::from_utf8_lossy(&masked()?.bytes)))
}
