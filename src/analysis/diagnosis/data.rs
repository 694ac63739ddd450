//! What looks wrong in the tables that the stages gave.

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use crate::analysis::stage_graph::WarningsByStep;
use crate::fold::Graph;
use crate::text::clip;

/// A finding for each of the first warnings of each kind, in log order.
pub(super) fn findings(graph: &Graph, warnings: &WarningsByStep) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for (step, warning) in
        warnings.iter().flat_map(|(step, all)| all.iter().map(move |it| (*step, it)))
    {
        let kind = warning.kind.name();
        if findings.iter().filter(|finding| finding.kind == kind).count() < MAX_OF_A_KIND {
            let text = format!("In {}, {}.", clip(graph.name(step), 60), warning.text);
            findings.push(Finding {
                topic: FindingTopic::Data,
                kind,
                text,
                evidence: vec![graph.hash(step)],
            });
        }
    }
    findings
}
