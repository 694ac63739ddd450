//! How a call went, by the text of its output and by the commands and patches that ran for it.

use serde::{Deserialize, Serialize};

use crate::import::formats::common::refusals::is_refusal;
use crate::import::input::json::RawObject;

/// What the client has reported of the commands and patches of one call. A script can have many.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Actions {
    has_run: bool,
    has_failed: bool,
    was_declined: bool,
    /// The exit code of the first command that failed.
    exit_code: Option<i64>,
    /// Whether its patches were applied, if any has been reported.
    is_patched: Option<bool>,
}

impl Actions {
    /// Takes in a finished command or patch. False if `item` is neither.
    pub(super) fn add(&mut self, item: &RawObject<'_>) -> bool {
        let is_patch = match item.kind().as_str() {
            "CommandExecution" | "exec_command_end" => false,
            "FileChange" | "patch_apply_end" => true,
            _ => return false,
        };
        let status = item.name("status").unwrap_or_default();
        let exit_code = item.integer("exit_code").filter(|code| *code != 0);
        let is_declined = status == "declined";
        let has_failed =
            status == "failed" || exit_code.is_some() || item.flag("success") == Some(false);
        self.was_declined |= is_declined;
        self.has_run |= !is_declined;
        if !is_declined {
            self.has_failed |= has_failed;
            self.exit_code = self.exit_code.or(exit_code);
        }
        if is_patch {
            self.is_patched = self.is_patched.max(Some(!is_declined && !has_failed));
        }
        true
    }

    /// Whether any was declined or failed.
    pub(super) fn has_trouble(self) -> bool {
        self.has_failed || self.was_declined
    }
}

/// How a call went.
pub(super) struct ToolOutcome {
    pub(super) success: Option<bool>,
    pub(super) exit_code: Option<i64>,
    pub(super) status: Option<&'static str>,
    /// Whether the files that its patch names were written.
    pub(super) is_patched: bool,
    /// Whether more than the output's own header decided this.
    pub(super) is_correction: bool,
}

impl ToolOutcome {
    /// The outcome of a call that gave this `output`, and that output without any JSON around it.
    pub(super) fn of(output: String, actions: Actions) -> (Self, String) {
        let wrapper = RawObject::in_text(&output);
        let header = output.split("Output:").next().unwrap_or_default();
        let wrapped_code = wrapper.object("metadata").integer("exit_code");
        let exit_code = wrapped_code.or_else(|| header.lines().find_map(stated_exit_code));
        let is_script = output.starts_with("Script ");
        let success = match exit_code {
            Some(code) => Some(code == 0),
            None if output.starts_with("Script failed") => Some(false),
            None if output.starts_with("Script completed") || output.starts_with("Success.") => {
                Some(true)
            }
            // With no exit code, a failure and a success read alike, so neither is claimed.
            None => None,
        };
        let status = match success {
            Some(_) => None,
            None if header.contains("Process running with session ID") => Some("running"),
            None => Some("returned"),
        };
        let is_patched = actions.is_patched.unwrap_or(success == Some(true));
        let stated = Self { success, exit_code, status, is_patched, is_correction: false };
        let error = output
            .split_once("Script error:")
            .filter(|_| is_script)
            .map_or(&*output, |(_, error)| error);
        let says_refused = exit_code.is_none() && success != Some(true) && is_refusal(error);
        let actions = Actions { was_declined: actions.was_declined || says_refused, ..actions };
        let outcome = match success {
            _ if actions.was_declined => Self::of_actions(actions),
            _ if is_script && actions.has_failed => {
                Self { is_patched, ..Self::of_actions(actions) }
            }
            None if actions.has_run && !is_script && status != Some("running") => {
                Self::of_actions(actions)
            }
            _ => stated,
        };
        let unwrapped = wrapped_code.and_then(|_| wrapper.get("output")?.as_string());
        (outcome, unwrapped.unwrap_or(output))
    }

    /// The outcome of a call, going only by its `actions`. It is denied only if none of them ran.
    pub(super) fn of_actions(actions: Actions) -> Self {
        let status = match actions.has_trouble() {
            true if !actions.has_run => "denied",
            true => "failed",
            false => "completed",
        };
        Self {
            success: Some(!actions.has_trouble()),
            exit_code: actions.exit_code,
            status: Some(status),
            is_patched: actions.is_patched == Some(true),
            is_correction: true,
        }
    }
}

fn stated_exit_code(line: &str) -> Option<i64> {
    let prefixes = ["Exit code:", "Process exited with code"];
    prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))?.trim().parse().ok()
}
