//! Works out which earlier steps an agent's step used, from what the steps said.
//!
//! A model sees its whole context, so every step follows all before it. What it *used* shows in the
//! files that it names (`commands`, `shell`, `files`) and in distinctive text that it repeats (`pieces`).
//! A [`UseTracker`] remembers where each of those came from. What it finds goes into the step's
//! event, so that it holds whether or not the content is kept.

mod commands;
mod common_words;
mod files;
#[cfg(test)]
pub(crate) mod fuzz;
mod pieces;
mod shell;
mod tracker;

pub(super) use self::commands::commands_of;
pub(super) use self::tracker::{FoundUse, SavedUses, StepReference, UseTracker};
