//! The `[audit]` table of the settings: the rules that make an action a violation.

use serde::Deserialize;

use crate::error::Result;

/// The `[audit]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditRules {}

impl AuditRules {
    /// Refuses settings that make no sense.
    pub(super) fn checked(self) -> Result<Self> {
        Ok(self)
    }
}
