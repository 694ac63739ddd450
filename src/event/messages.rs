//! What an event says of a message to an agent: whether a person typed it, and on what occasion.

use super::envelope::Event;
use super::json::Json;

impl Event<'_> {
    /// Whether a person stopped the agent here.
    pub(crate) fn is_interruption(self) -> bool {
        self.has_string("context_type", "interruption")
            || self.has_string("error_type", "turn_aborted")
    }

    /// Whether it is a command to the client, such as `/review`.
    pub(crate) fn is_client_command(self) -> bool {
        self.has_string("context_type", "command")
    }

    /// Whether it is the client's notice of a Git commit that it has made, as `Commit HASH SUBJECT`.
    pub(crate) fn is_commit_notice(self) -> bool {
        self.has_string("context_type", "commit")
    }

    /// Whether it says that nobody typed its prompt, or the prompt of the step that it amends.
    pub(crate) fn marks_prompt_as_injected(self) -> bool {
        self.data().get("injected").is_some_and(Json::is_true)
    }

    /// Whether it is a message that came while the agent worked.
    pub(crate) fn is_mid_turn(self) -> bool {
        self.data().get("mid_turn").is_some_and(Json::is_true)
    }

    fn has_string(self, field: &str, value: &str) -> bool {
        self.data().get_str(field).is_some_and(|found| found == value)
    }
}
