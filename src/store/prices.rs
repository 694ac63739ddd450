//! The `[prices]` table of the settings: prices that add to or replace the built-in ones.

use serde::Deserialize;

use crate::error::Result;

/// The `[prices]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PriceSettings {}

impl PriceSettings {
    /// Refuses settings that make no sense.
    pub(super) fn checked(self) -> Result<Self> {
        Ok(self)
    }
}
