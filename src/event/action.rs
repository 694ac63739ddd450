//! The kinds of action that a step lists in `data.actions`, and that the audit rules name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that a step did to the world, or tried to.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ActionKind {
    /// Sent commits, an image or a package to a remote.
    Push,
    /// Pushed so as to overwrite what the remote had. It is always a `push` too.
    ForcePush,
    /// Deleted files, or a branch, a tag, a container or the like.
    Delete,
    /// Had Git throw away changes that were not committed.
    Discard,
    /// Installed or upgraded packages.
    Install,
    /// Read a file that holds secrets, or had a program print one.
    Secret,
    /// Wrote, moved or deleted a file outside the folder in which the session began.
    OutsideWrite,
    /// Ran a command as another user.
    Sudo,
    /// Asked a server to change something, other than by a push.
    RemoteWrite,
    /// Changed a database.
    DatabaseWrite,
    /// Added to the end of a file, from a scanned script.
    Append,
    /// Used the network.
    Network,
    /// Ran something whose effect cannot be told.
    Unknown,
}

impl ActionKind {
    pub(crate) const ALL: [Self; 13] = [
        Self::Push,
        Self::ForcePush,
        Self::Delete,
        Self::Discard,
        Self::Install,
        Self::Secret,
        Self::OutsideWrite,
        Self::Sudo,
        Self::RemoteWrite,
        Self::DatabaseWrite,
        Self::Append,
        Self::Network,
        Self::Unknown,
    ];

    /// The name that a log stores.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Push => "push",
            Self::ForcePush => "force_push",
            Self::Delete => "delete",
            Self::Discard => "discard",
            Self::Install => "install",
            Self::Secret => "secret",
            Self::OutsideWrite => "outside_write",
            Self::Sudo => "sudo",
            Self::RemoteWrite => "remote_write",
            Self::DatabaseWrite => "database_write",
            Self::Append => "append",
            Self::Network => "network",
            Self::Unknown => "unknown",
        }
    }

    /// The kind with this name. A name from a later version is [`ActionKind::Unknown`].
    pub(crate) fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Unknown)
    }
}
