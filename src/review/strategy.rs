//! The choices in a review that a caller of the loop may make differently.

use super::evidence::Evidence;
use super::package::{Attachments, NodesShown};
use super::units::Unit;
use crate::error::Result;
use crate::fold::Seq;

/// Decides what an agent is shown, which units it judges, and which faults are repaired.
///
/// The default of each method is what an ordinary review does.
pub(super) trait Strategy {
    /// The name that a review's first event records.
    fn name(&self) -> &'static str {
        "graph_selected"
    }

    /// How much of the graph a package shows.
    fn detail(&self) -> NodesShown {
        NodesShown::Selected
    }

    /// What to add to each package about `pipeline`.
    fn attachments(&self, _evidence: &Evidence<'_>, _pipeline: usize) -> Result<Attachments> {
        Ok(Attachments::default())
    }

    /// Units to judge in place of those that the graph gives. They are all sent in one section.
    fn fixed_units(&self, _evidence: &Evidence<'_>, _pipeline: usize) -> Result<Option<Vec<Unit>>> {
        Ok(None)
    }

    /// The faulty steps to repair, in the order to try them.
    fn faults_to_repair(&self, evidence: &Evidence<'_>) -> Result<Vec<Seq>> {
        Ok(evidence.survey.root_causes(evidence.journal))
    }
}

/// The strategy of an ordinary review.
pub(super) struct DefaultStrategy;

impl Strategy for DefaultStrategy {}
