//! How far faults spread, as an answer gives it.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::steps::{Step, StepSource};
use crate::analysis::{FaultSpread, LinkEvidence, places_changed_by};
use crate::error::Result;
use crate::fold::Seq;

/// The steps that used one fault, and the number of those that only saw it.
#[derive(JsonSchema)]
#[schemars(with = "FaultSpread", inline, description = "")]
pub(crate) struct Spread {
    source: StepSource,
    pub(crate) found: FaultSpread,
}

impl Spread {
    /// The spread of each of the first root causes.
    pub(super) fn of_root_causes(source: &StepSource) -> Result<Vec<Self>> {
        let found = FaultSpread::of_root_causes(
            source.session(),
            source.trust(),
            Some(&mut source.content()),
        )?;
        Ok(found.into_iter().map(|found| Self { source: source.clone(), found }).collect())
    }

    pub(super) fn of(source: &StepSource, fault: Seq) -> Result<Self> {
        let found =
            FaultSpread::of(source.session(), source.trust(), fault, Some(&mut source.content()))?;
        Ok(Self { source: source.clone(), found })
    }

    pub(crate) fn fault(&self) -> Step {
        self.source.step(self.found.fault)
    }

    /// Whether the log tells the steps that used something from those that only saw it.
    pub(crate) fn tells_use_from_sight(&self) -> bool {
        self.source.graph().has_evidence_of_use()
    }

    /// The first steps that used the fault, each with its evidence.
    pub(crate) fn users(&self) -> impl Iterator<Item = (Step, &LinkEvidence, String)> {
        let users = self.found.used_by.iter();
        users.map(|user| (self.source.step(user.step), &user.evidence, user.through.short()))
    }

    /// Files and tables that the fault changed, or that the latest steps which used it did.
    pub(crate) fn affected_places(&self) -> Result<Vec<String>> {
        const MAX_STEPS_READ: usize = 200;
        let users = self.found.users.iter().rev().take(MAX_STEPS_READ);
        let steps = [&self.found.fault].into_iter().chain(users).copied();
        places_changed_by(self.source.session(), &mut self.source.content(), steps)
    }
}

impl Serialize for Spread {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.found.serialize(serializer)
    }
}
