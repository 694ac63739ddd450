//! The tables that pass between steps: which they are, their shapes, and what looks wrong in them.

mod dataflow;
mod profile;
mod values;
mod warnings;

pub(crate) use self::dataflow::{Dataflow, StepInputs};
pub(crate) use self::profile::{CellKey, Shape};
pub(crate) use self::values::{StepValue, has_word};
pub(crate) use self::warnings::{DataWarning, DataWarningKind};
