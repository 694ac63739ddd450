//! The store that a log and its sessions share, and how the library calls an operation on it.

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use crate::ops::context::{Context, StoreHandle};
use crate::ops::observer::Remarks;

/// An open store.
#[derive(Clone)]
pub(super) struct SharedStore(pub(super) Arc<StoreHandle>);

impl SharedStore {
    /// Calls `operation`, and returns its answer with its warnings.
    pub(super) fn call<T>(
        &self,
        operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        let mut remarks = Remarks::default();
        let answer = operation(&mut self.0.reopen().context(&mut remarks))?;
        Ok((answer, remarks.into_lines()))
    }

    /// Calls `operation`, for an answer that has no place for warnings. They go to `tracing`.
    pub(super) fn call_logging<T>(
        &self,
        operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let (answer, warnings) = self.call(operation)?;
        warnings.iter().for_each(|warning| tracing::warn!(?warning));
        Ok(answer)
    }
}

impl fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.folder().fmt(f)
    }
}
