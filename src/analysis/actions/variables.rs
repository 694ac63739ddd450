//! The variables and functions that a script has defined, as far as its text shows.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// A longer value counts as not known, so that repeated doubling cannot fill the memory.
const MAX_VALUE_BYTES: usize = 16 << 10;

/// The variables that tell a program where to go, by name. A part that is not known starts with `$`.
pub(super) type Environment = BTreeMap<String, String>;

/// What one shell knows.
#[derive(Clone, Default)]
pub(super) struct Variables {
    /// `None` for one that has been set to something which cannot be told.
    values: HashMap<String, Option<String>>,
    /// Each is taken to be exported, since a profile may have done that.
    pub(super) environment: Environment,
    /// The text of each function's body.
    pub(super) functions: HashMap<String, String>,
    /// `$1` and so on, if they are known.
    pub(super) arguments: Option<Vec<String>>,
}

impl Variables {
    /// Sets a variable. If that is `in_branch`, which may not run, an earlier value may remain.
    pub(super) fn set(&mut self, name: &str, value: Option<String>, in_branch: bool) {
        let may_differ = in_branch && self.values.get(name).is_some_and(|old| *old != value);
        let value = value.filter(|value| !may_differ && value.len() <= MAX_VALUE_BYTES);
        self.values.insert(name.to_owned(), value);
    }

    /// Makes the variable in `assignment` unknown, as it is after a command that it stood before.
    pub(super) fn forget_assigned(&mut self, assignment: &str) {
        self.set(assignment.split('=').next().unwrap_or_default(), None, false);
    }

    /// The value of the variable `name`, for a shell in `folder`.
    pub(super) fn get(&self, name: &str, folder: Option<&str>) -> Option<String> {
        if let Some(value) = self.values.get(name) {
            return value.clone();
        }
        match name {
            "HOME" => Some("~".to_owned()),
            "PWD" => Some(folder.unwrap_or(".").to_owned()),
            "TMPDIR" => Some("/tmp/$TMPDIR".to_owned()),
            _ => self.arguments.as_ref()?.get(name.parse::<usize>().ok()?.checked_sub(1)?).cloned(),
        }
    }
}
