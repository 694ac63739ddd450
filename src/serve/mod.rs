//! The store for browsers, programs and agents. Each part parses a request and calls an operation.

mod answer;
pub(crate) mod http;
pub(crate) mod mcp;
mod questions;
pub(crate) mod viewer;
mod workers;
