//! Records a running Claude Code or Codex, through the hooks that the client calls.
//!
//! The agent waits for a hook, so [`accept`] only takes a job and starts a [`worker`] process. That
//! imports the client's transcript just as `import` does, which is why a later import adds nothing
//! twice. If content is kept, it also records a [`snapshot`] of the project's files.

mod accept;
mod config;
mod enclosing;
mod input;
mod listing;
mod preload;
mod recorder;
mod settings;
mod snapshot;
mod worker;

pub(crate) use self::accept::{accept_call, lost_warning};
pub(crate) use self::config::HookConfig;
pub(crate) use self::enclosing::enclosing_session;
pub(crate) use self::preload::{preload_in_session, preload_in_settings};
pub(crate) use self::settings::{SettingsEdit, install, uninstall};
pub(crate) use self::worker::{record_call, record_lost_calls};
