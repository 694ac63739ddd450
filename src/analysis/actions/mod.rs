//! What agents did to the world, and who allowed it.
//!
//! A [`Classifier`] classes one call by its input: `tools` knows each tool, `script` follows a shell
//! script to the commands that it runs, and `programs` knows what each of those does. An import
//! records the kinds that it finds. [`actions_of`] reads them back, classes whatever content is
//! there for the details, and adds the approval. [`check_rules`] holds an action against the settings.

mod action;
mod approval;
mod findings;
mod globs;
mod hosts;
mod intents;
mod places;
mod powershell;
mod programs;
mod rules;
mod script;
mod secrets;
mod session;
mod steps;
#[cfg(test)]
mod tests;
mod tools;
mod variables;
mod words;

pub(crate) use self::action::{Action, ClassedFrom};
pub(crate) use self::approval::Approval;
pub(crate) use self::findings::{Surroundings, Target, TargetType};
pub(crate) use self::places::ProjectFolder;
pub(crate) use self::rules::{RuleChecks, Violation, check_rules};
pub(crate) use self::session::{AuditGap, actions_of};
pub(crate) use self::steps::needs_content_to_class;
pub(crate) use self::tools::{Classifier, folder_in_context, may_hold_command, typed_command};
